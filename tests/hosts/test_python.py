"""The cases that need the Python client, which a build with sanitizers cannot load."""

import sys

from .account import Account
from .test_drivers import mock


def python(account: Account, statement: str) -> str:
    done = account.run(sys.executable, "-c", f"import kiln, numpy as np; {statement}")
    return done.stdout + done.stderr


def test_connect_starts_a_private_daemon_and_stats_does_not(account: Account) -> None:
    assert "no daemon was found" in python(account, "kiln.stats()")
    assert not account.daemons()
    assert python(account, "print(kiln.connect().upload(np.arange(3)).read())") == "[0 1 2]\n"
    assert [int(python(account, "print(kiln.stats()['pid'])"))] == account.daemons()


def test_a_card_with_little_shared_memory_states_its_own_fused_lengths(account: Account) -> None:
    mock(account, "turing")
    row = "np.ones(8, np.complex64)"
    said = python(account, f"kiln.connect().correlate({row}, {row}, n=2**21, path='fused')")
    assert "with this device's 64 KiB of shared memory it takes 2 to 2^20" in said
