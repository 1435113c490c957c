"""kiln under, with `env` as the tool. test_tools.py has the cases with NVIDIA's tools."""

import re
from pathlib import Path

import pytest

from .account import KILN, Account

# Prints the variable that the tool set and the seccomp filters, for the daemon and for a worker.
INSPECT = """
daemon=$(kiln status --json | sed -E 's/.*"version": *"[^"]*", *"pid": *([0-9]+).*/\\1/')
for pid in $daemon $(cut -d' ' -f1 /proc/$daemon/task/$daemon/children); do
    cd /proc/$pid
    echo $(grep -az ^TOOL= environ | tr -d '\\0') $(grep Seccomp_filters status)
done
"""


def test_the_program_gets_a_daemon_of_its_own_which_is_gone_afterwards(account: Account) -> None:
    done = account.run(KILN, "under", "env", "--", KILN, "doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    folder = re.search(r"socket +(\S+)/kiln.sock", done.stdout)
    assert folder
    assert not Path(folder[1]).exists()
    assert not account.daemons()


def test_the_tool_s_environment_reaches_an_unconfined_worker(account: Account) -> None:
    done = account.run(KILN, "under", "env", "TOOL=here", "--", "sh", "-c", INSPECT)
    daemon, worker = done.stdout.splitlines()
    assert daemon.startswith("TOOL=here")
    assert worker == daemon


def test_only_the_setting_lifts_the_confinement(account: Account) -> None:
    account.ask("buffers", KILN_INSTRUMENTED="1")
    daemon, worker = account.run("sh", "-c", INSPECT).stdout.splitlines()
    assert int(worker.split()[-1]) == int(daemon.split()[-1]) + 1


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["env", "--", "sh", "-c", "exit 7"], 7),
        (["env", "--", "sh", "-c", "kill -TERM $$"], 143),
        (["sh", "-c", '"$@"; exit 9', "sh", "--", "true"], 9),
        (["false", "--", "true"], 3),
        (["no-such-tool", "--", "true"], 2),
        (["env", "--", "no-such-program"], 2),
        (["env", "true"], 2),
    ],
)
def test_the_exit_status(account: Account, words: list[str], status: int) -> None:
    assert account.run(KILN, "under", *words).returncode == status
