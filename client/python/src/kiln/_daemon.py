"""Which kilnd to start when no daemon is to be found."""

import importlib.util
import sys


def command() -> list[str]:
    """The daemon of the kiln-gpu-daemon wheel if that is installed, or else the one on PATH."""
    wheel = importlib.util.find_spec("kiln_daemon")
    if wheel and wheel.origin and sys.executable:
        # By its path, as the daemon starts in another folder and without this sys.path.
        return [sys.executable, wheel.origin]
    return ["kilnd"]
