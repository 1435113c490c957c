"""`kiln load`. Nothing here judges speed."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from .harness import KILN, PATIENCE, Service, run, wait_until


def test_the_default_mix_reaches_the_daemon_and_adds_up(service: Service) -> None:
    service.start()
    report = service.ask("load", "--clients", "2", "--duration", "1500ms")
    rows = {row["kind"]: row for row in report["requests"]}
    total = rows.pop("all")
    assert list(rows) == ["compile", "alloc", "launch", "copy", "correlate"]
    assert total["count"] == sum(row["count"] for row in rows.values())
    assert total["per_s"] == pytest.approx(total["count"] / report["seconds"], abs=0.1)
    served = service.user()["requests"]
    for kind, row in rows.items():
        assert (row["errors"], row["wrong"]) == (0, 0)
        assert 0 < row["count"] <= served["write" if kind == "copy" else kind]["count"]
        assert 0 < row["p50_us"] <= row["p99_us"] <= row["p99.9_us"] <= row["max_us"]
        assert 0 <= row["fairness"] <= 1


def test_a_fixed_rate_is_a_ceiling(service: Service) -> None:
    service.start()
    done = service.kiln("load", "-c", "2", "-t", "1s", "--rate", "20", "--mix", "copy")
    assert done.returncode == 0, done.stderr
    table = [line.split() for line in done.stdout.splitlines()[2:]]
    assert [row[0] for row in table] == ["KIND", "copy", "all"]
    assert 0 < int(table[1][1]) <= 20


@contextlib.contextmanager
def long_load(service: Service) -> Iterator[subprocess.Popen[str]]:
    words = ["load", "-c", "2", "-t", "10min", "--mix", "copy", "--json"]
    command = [str(KILN), *words, "--socket", str(service.socket)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as load:
        try:
            wait_until(lambda: reads_served(service) > 50)
            yield load
        finally:
            load.kill()


def reads_served(service: Service) -> int:
    user = service.user()
    return int(user["requests"].get("read", {}).get("count", 0)) if user else 0


def test_ctrl_c_still_reports(service: Service) -> None:
    service.start()
    with long_load(service) as load:
        load.send_signal(signal.SIGINT)
        output, errors = load.communicate(timeout=PATIENCE)
    assert load.returncode == 0, errors
    assert json.loads(output)["requests"][0]["count"] > 0


def test_a_daemon_that_stops_is_reported(service: Service) -> None:
    service.start("--drain-timeout", "100ms")
    with long_load(service) as load:
        assert service.stop() == 0
        output, errors = load.communicate(timeout=PATIENCE)
    assert load.returncode != 0
    assert "copy: " in errors
    assert json.loads(output)["requests"][0]["errors"] >= 2


def relay_with_damage(listener: socket.socket, daemon: Path, size: int) -> None:
    """Serves the command's look at the device and its one client. From the third read on, the
    last byte of the data is wrong."""
    reads = 0
    for _ in range(2):
        with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(os.fspath(daemon))
            while True:
                source = select.select([client, upstream], [], [])[0][0]
                data = bytearray(source.recv(1 << 16))
                if not data:
                    break
                if source is upstream and len(data) > size:
                    reads += 1
                    data[-1] ^= reads > 2
                (client if source is upstream else upstream).sendall(data)


def test_a_wrong_result_is_caught(service: Service) -> None:
    service.start()
    path = str(service.folder / "relay.sock")
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        arguments = (listener, service.socket, 2000)
        threading.Thread(target=relay_with_damage, args=arguments, daemon=True).start()
        words = ["-c", "1", "-t", "500ms", "--mix", "copy", "--size", "2000", "--json"]
        done = run(KILN, "load", *words, env={"KILN_SOCKET": path, "KILN_RING": "0"})
    assert done.returncode == 1
    assert "copy: wrong result" in done.stderr
    row = json.loads(done.stdout)["requests"][0]
    assert row["count"] == 1
    assert row["wrong"] > 0


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--mix", "launch,fft"], 2, '"fft" is none of'),
        (["--mix", "launch=0"], 2, "a weight above zero"),
        (["--mix", "copy,copy=2"], 2, "names copy twice"),
        (["--clients", "0"], 2, "--clients must be from 1"),
        (["--rate=-1"], 2, "--rate"),
        ([], 3, "absent.sock"),
    ],
)
def test_mistakes_are_named(service: Service, words: list[str], status: int, message: str) -> None:
    done = run(KILN, "load", "--socket", service.folder / "absent.sock", *words)
    assert done.returncode == status
    assert message in done.stderr
