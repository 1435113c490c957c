"""Runs the kilnd of this wheel, with the toolkit from NVIDIA's wheels where those are installed."""

import os
import sys
from pathlib import Path

# Other packages, such as PyTorch, install only some of NVIDIA's wheels.
PARTS = ("lib/libnvrtc.so.13", "lib/libnvJitLink.so.13", "include/cccl", "include/crt")


def main() -> None:
    package = Path(__file__).parent
    for site in (str(package.parent), *sys.path):
        toolkit = Path(site, "nvidia/cu13").absolute()
        if all((toolkit / part).exists() for part in PARTS):
            # $CUDA_HOME is often set for other programs. The setting cuda_home overrides this.
            os.environ["CUDA_HOME"] = str(toolkit)
            break
    kilnd = str(package / "bin/kilnd")
    os.execv(kilnd, [kilnd, *sys.argv[1:]])


if __name__ == "__main__":
    main()
