"""`./dev test systemd` builds the packages and the container's image, and then runs these tests."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, ROOT

from .container import INSTALL, Container, Unit, wait_until


@pytest.fixture(scope="session")
def container() -> Iterator[Container]:
    """The packages are installed. Ann and Ben are in the group kiln, and Eve is not."""
    image = os.environ.get("KILN_CONTAINER") or pytest.skip("./dev test systemd runs these")
    binds = {
        "/usr/local/cuda": Path(os.environ["CUDA_HOME"]).resolve(),
        "/mnt/dist": ROOT / "dist",
        "/mnt/mocks": BUILD / "tests/hosts",
    }
    with Container(Path(image), binds) as booted:
        # With this file covered up, a user's manager may not mount a /proc for its units.
        booted.sh("umount /proc/kmsg")
        booted.sh(INSTALL)
        booted.sh("for name in ann ben; do useradd -m -G kiln $name; done; useradd -m eve")
        booted.sh("loginctl enable-linger eve")
        wait_until(
            lambda: booted.run("systemctl --user is-active default.target", "eve").returncode == 0
        )
        yield booted


def prepared(unit: Unit) -> Iterator[Unit]:
    unit.configure()
    unit.override("")
    unit.systemctl("start kiln.socket")
    yield unit
    print(unit.journal())
    unit.systemctl("stop kiln.socket kiln.service")


@pytest.fixture
def system(container: Container) -> Iterator[Unit]:
    """The system's unit on the CPU device, with its socket listening and its service stopped."""
    yield from prepared(Unit(container))


@pytest.fixture(params=["root", "eve"], ids=["system", "user"])
def unit(request: pytest.FixtureRequest, container: Container) -> Iterator[Unit]:
    """The same for each of the two units."""
    yield from prepared(Unit(container, request.param))


@pytest.fixture
def sample(container: Container, rng: np.random.Generator) -> str:
    """The path of a file of random bytes in the container."""
    size = 1 << (30 if os.environ.get("KILN_TEST_FULL") == "1" else 22)
    np.save(container.path("/srv/sample.npy"), rng.integers(0, 256, size, np.uint8))
    container.path("/srv/sample.npy").chmod(0o644)
    return "/srv/sample.npy"
