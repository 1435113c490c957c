"""The commands that report, and the command line itself."""

import os
import re
import socket
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np
import pytest
from shell import Shell, kiln_fixture  # noqa: F401

COMMANDS = [
    "status",
    "jobs",
    "cancel",
    "top",
    "doctor",
    "compile",
    "run",
    "correlate",
    "buffers",
    "cache",
    "metrics",
    "load",
]
AWKWARD = 'a"b\\c\n\x1b[2J\u009b\u202eé} 1'
SAMPLE = re.compile(r'(kiln_\w+)(?:\{((?:\w+="(?:[^"\\\n]|\\["\\n])*",?)+)\})? ([-+.e\d]+)')


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(kiln: Shell, command: str) -> None:
    assert f"\n  {command} " in kiln("--help").stdout
    assert kiln(command, "--help").stdout.startswith(f"Usage: kiln {command}")
    assert "--nonsense" in kiln.refuses(command, "--nonsense")


@pytest.mark.parametrize(
    "words", ["", "stats", "status extra", "--socket", "cache drop", "buffers put x", "compile"]
)
def test_a_bad_command_line_exits_with_2(kiln: Shell, words: str) -> None:
    assert kiln.refuses(*words.split()).startswith("kiln: ")


def test_a_missing_daemon_exits_with_3(kiln: Shell) -> None:
    assert "none.sock" in kiln.refuses("status", "--socket", "none.sock", status=3)
    assert kiln.json("--socket=none.sock", "cache", status=3)["error"]["code"] == "disconnected"


def test_reports_open_no_session(kiln: Shell, start_daemon: Callable[..., Any]) -> None:
    kiln.env = start_daemon().env
    for command in ("status", "metrics", "buffers", "cache"):
        kiln(command)
    stats = kiln.json("status")
    assert (stats["workers"], stats["clients"]) == ([], [])


def test_a_clients_text_stays_text(kiln: Shell, daemon: Any) -> None:
    kiln.save(x=np.ones(512, np.float32))
    kiln("buffers", "put", AWKWARD, "x.npy")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(daemon.socket)
        client.sendall(msgpack.packb([0, 1, "hello", [{"version": 1, "name": AWKWARD}]]))
        client.recv(4096)
        status, buffers, metrics = (kiln(name).stdout for name in ("status", "buffers", "metrics"))
        clients = kiln.json("status")["clients"]
    listed = kiln.json("buffers")["buffers"]
    kiln("buffers", "remove", AWKWARD)
    escaped = r'a"b\c\x0a\x1b[2J\xc2\x9b\xe2\x80\xaeé} 1'
    assert re.search(rf"2\.0 KiB +f32 +\d+  {re.escape(escaped)}\n", buffers)
    assert 'a"b' in status
    assert all(line.isprintable() for line in status.split("\n"))
    assert any(client["name"].startswith('a"b\\c') for client in clients)
    assert [entry["size"] for entry in listed if entry["name"] == AWKWARD] == [2048]
    assert 'name="a\\"b\\\\c\\n\\\\x1b[2J' in metrics
    assert AWKWARD not in [entry["name"] for entry in kiln.json("buffers")["buffers"]]
    samples_of(metrics)


def samples_of(metrics: str) -> dict[tuple[str, str], float]:
    """Checks the format: each sample once, directly under its family's one TYPE line."""
    samples: dict[tuple[str, str], float] = {}
    families = [""]
    for line in metrics.removesuffix("\n").split("\n"):
        if line.startswith("# TYPE "):
            assert line.split()[2] not in families
            families.append(line.split()[2])
        elif not line.startswith("# HELP "):
            match = SAMPLE.fullmatch(line)
            assert match, line
            assert re.fullmatch(f"{families[-1]}(_bucket|_sum|_count)?", match[1])
            assert (match[1], match[2]) not in samples
            samples[match[1], match[2]] = float(match[3])
    return samples


def test_metrics_and_the_cache_follow_the_work(
    kiln: Shell, start_daemon: Callable[..., Any]
) -> None:
    kiln.env = start_daemon("--quota-device-memory", "64MiB").env
    kiln.write("k.cu", "__global__ void k() {}")
    for _ in range(3):
        kiln("run", "k.cu")
    kiln("buffers", "remove", "nothing", status=1)
    samples = samples_of(kiln("metrics").stdout)
    me = f'uid="{os.getuid()}"'
    assert samples["kiln_requests_total", f'{me},method="compile"'] == 3
    assert samples["kiln_request_errors_total", f'{me},method="remove"'] == 1
    assert samples["kiln_cache_lookups_total", f'{me},result="misses"'] == 1
    assert samples["kiln_quota", f'{me},resource="device_memory"'] == 64 << 20
    assert samples["kiln_faults_total", f'{me},cause="timeout"'] == 0
    buckets = [n for (_, labels), n in samples.items() if 'method="compile",le=' in (labels or "")]
    assert buckets == sorted(buckets)
    assert (buckets[0], buckets[-1]) == (0, 3)
    assert re.search(r"device +\S+ \S+ +64\.0 MiB", kiln("status").stdout)
    assert kiln.json("cache")["caches"][0]["entries"] == 1
    assert kiln("cache", "clear").stdout.startswith("Removed 1 entry")
    assert not kiln.json("compile", "k.cu")["cached"]


def test_a_name_is_found_on_whichever_device_holds_it(
    kiln: Shell, start_daemon: Callable[..., Any]
) -> None:
    kiln.env = start_daemon("--device", "cpu:2").env
    kiln.save(x=[1.5])
    for device, name in [(0, "both"), (1, "both"), (1, "second")]:
        kiln("buffers", "put", name, "x.npy", "--device", device)
    assert kiln.json("buffers", "get", "second", "y.npy", "--type", "f64")["device"] == 1
    assert kiln.load("y").tolist() == [1.5]
    assert "--device" in kiln.refuses("buffers", "remove", "both")


def test_doctor_passes_a_working_daemon(kiln: Shell) -> None:
    report = kiln.json("doctor")
    verdicts = {check["check"]: check["status"] for check in report["checks"]}
    assert report["ok"]
    assert {verdicts[name] for name in ("socket", "permissions", "toolkit", "kernel")} == {"ok"}


@pytest.mark.parametrize(
    ("path", "check"), [("missing", "socket"), ("file", "socket"), ("stale", "daemon")]
)
def test_doctor_gives_a_remedy(
    kiln: Shell, monkeypatch: pytest.MonkeyPatch, path: str, check: str
) -> None:
    kiln.write("file", "")
    monkeypatch.chdir(kiln.folder)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("stale")
    checks = kiln.json("doctor", "--socket", path, status=1)["checks"]
    failed = next(entry for entry in checks if entry["status"] == "failed")
    assert failed["check"] == check
    assert path in failed["detail"]
    assert failed["remedy"] in kiln("doctor", "--socket", path, status=1).stdout
    assert {"driver", "toolkit"} <= {entry["check"] for entry in checks}
