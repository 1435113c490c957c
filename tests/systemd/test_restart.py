"""A restart, a crash and an upgrade lose nothing. Only a stop or a damaged registry does."""

import json
import os
from collections.abc import Callable

import pytest

from .container import PATIENCE, Unit, wait_until

ROUNDS = 50 if os.environ.get("KILN_TEST_FULL") == "1" else 2

EVENTS: dict[str, Callable[[Unit], object]] = {
    "restart": lambda unit: unit.systemctl("restart kiln"),
    "kill": lambda unit: unit.container.sh(f"kill -KILL {unit.pid}"),
    "reinstall": lambda unit: unit.container.sh("dpkg --install /mnt/dist/kilnd_*.deb"),
}


def check_kept(unit: Unit, sample: str) -> None:
    fetch = f"cd $(mktemp -d); kiln buffers get kept copy.npy; cmp -i 128 copy.npy {sample}"
    unit.container.sh(f"{fetch}; rm copy.npy", unit.client)


def clients(unit: Unit) -> list[int]:
    return sorted(client["pid"] for client in unit.kiln("status")["clients"])


def holdings(unit: Unit) -> tuple[int, int, int]:
    """The memory charged and the descriptors in the store and the daemon, once it is at rest."""

    def is_at_rest() -> object:
        status = unit.kiln("status")
        return not status["workers"] and not status["clients"] and status["devices"][0]["spares"]

    wait_until(is_at_rest)
    (user,) = unit.kiln("status")["users"]
    held = int(unit.container.sh(f"ls /proc/{unit.pid}/fd | wc -l"))
    return user["usage"]["device_memory"]["used"], int(unit.show("NFileDescriptorStore")), held


@pytest.mark.parametrize("event", EVENTS)
def test_buffers_and_busy_clients_survive(unit: Unit, sample: str, event: str) -> None:
    unit.configure("[limits]\nidle_timeout = 0\n")
    unit.kiln(f"buffers put kept {sample}")
    baseline = holdings(unit)

    command = "exec kiln load -c 2 -t 10min --rate 200 --mix launch=4,copy=2,alloc=1 --json"
    load = unit.container.spawn(f"echo $$; {command}", unit.client)
    assert load.stdout
    load_pid = int(load.stdout.readline())
    try:
        wait_until(lambda: "launch" in unit.kiln("status")["users"][0]["requests"])
        wait_until(lambda: len(clients(unit)) == 2)
        working = clients(unit)
        for _ in range(ROUNDS):
            pid = unit.pid
            EVENTS[event](unit)
            unit.await_successor(pid)
            wait_until(lambda: "launch" in unit.kiln("status")["users"][0]["requests"])
            assert clients(unit) == working
    finally:
        unit.container.run(f"kill -INT {load_pid}")
        report, errors = load.communicate(timeout=PATIENCE)
    print(report, errors)
    for kind in json.loads(report)["requests"]:
        assert kind["count"] > 0
        assert kind["wrong"] == 0
        # A crash interrupts the work that is in flight.
        assert kind["errors"] == 0 or event == "kill"

    check_kept(unit, sample)
    assert holdings(unit) == baseline


def test_a_stop_frees_everything(unit: Unit, sample: str) -> None:
    unit.kiln(f"buffers put kept {sample}")
    unit.systemctl("stop kiln.service")
    assert unit.show("NFileDescriptorStore") == "0"
    assert "kept" not in unit.container.sh("kiln buffers", unit.client)


def test_a_start_that_fails_loses_nothing(system: Unit, sample: str) -> None:
    system.kiln(f"buffers put kept {sample}")
    system.override("ExecStopPost=")
    system.configure("no_such_key = 1\n")
    system.container.run("systemctl restart kiln")
    wait_until(lambda: int(system.show("NRestarts")) > 1)
    system.configure()
    system.await_successor(0)
    check_kept(system, sample)


def test_a_damaged_registry_is_refused_whole(system: Unit, sample: str) -> None:
    system.kiln(f"buffers put kept {sample}")
    pid = system.pid
    system.container.sh(f"kill -STOP {pid}")
    (registry,) = (
        link
        for link in system.container.path(f"/proc/{pid}/fd").iterdir()
        if "memfd:kiln-registry" in os.readlink(link)
    )
    with registry.open("r+b") as file:
        file.seek(file.read().index(b"kept"))
        file.write(b"lost")
    system.container.sh(f"kill -KILL {pid}")
    system.await_successor(pid)
    assert "the registry is damaged" in system.journal()
    listed = system.container.sh("kiln buffers", system.client)
    assert "kept" not in listed
    assert "lost" not in listed
    system.kiln(f"buffers put kept {sample}")


def test_a_long_warm_list_does_not_hold_up_the_start(system: Unit) -> None:
    # Each source takes the compiler some seconds, and all of them far longer than the start may.
    for number in range(64):
        source = f"#include <cub/cub.cuh>\n__global__ void kernel{number}() {{}}\n"
        system.container.path(f"/srv/warm{number}.cu").write_text(source)
    system.configure("[warm]\n" + "".join(f"source = /srv/warm{n}.cu\n" for n in range(64)))
    system.override("TimeoutStartSec=20")
    system.systemctl("start kiln")
    assert system.show("NRestarts") == "0"
