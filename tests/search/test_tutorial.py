"""Runs the whole tutorial. Its last part needs ObsPy, so the other tests leave that out."""

import re
import subprocess
import sys


def test_the_tutorial_prints_what_it_shows(root, daemon, tmp_path):
    page = (root / "docs/tutorial.md").read_text()
    code = "\n".join(re.findall(r"^```py(?:thon)?\n(.*?)^```", page, re.M | re.S))
    (shown,) = re.findall(r"^```text\n(.*?)^```", page, re.M | re.S)
    env = {**daemon.env, "MPLBACKEND": "agg"}
    printed = subprocess.check_output(
        [sys.executable, "-"], input=code, env=env, cwd=tmp_path, text=True, timeout=300
    )
    for refusal in ["float64", "illegal", "deadline"]:
        assert refusal in printed
    assert printed.endswith(shown)
    assert (tmp_path / "repeats.png").read_bytes().startswith(b"\x89PNG")
