"""What a service manager and an operator expect of the running daemon."""

import json
import os
import shutil
import socket
import stat
import time
from pathlib import Path

import pytest
from conftest import BUILD, DEVICE

from .harness import KILND, Service, Word, need, run, wait_until

MIB = 1 << 20
EXIT_RESOURCE = 6
NOBODY = 65534


def test_it_is_ready_only_once_it_serves_and_announces_its_end(service: Service) -> None:
    service.start()
    assert service.ask("status")["devices"][0]["spares"] == 1
    assert stat.S_IMODE(service.socket.stat().st_mode) == 0o600
    assert service.stop() == 0
    service.expect("STOPPING=1")
    assert not service.socket.exists()


def test_the_first_client_starts_it_through_a_passed_socket(service: Service) -> None:
    activate = need("systemd-socket-activate")
    passed = ["NOTIFY_SOCKET", "CUDA_HOME", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS"]
    kept = [f"--setenv={name}" for name in passed if name in service.environment()]
    unused = service.folder / "unused.sock"
    service.spawn("--socket", unused, through=[activate, "--listen", service.socket, *kept])
    wait_until(lambda: "Listening on" in service.log)
    assert Path(f"/proc/{service.pid}/comm").read_text().startswith("systemd-socket")

    done = service.allocate(MIB)
    assert done.returncode == 0, done.stderr
    assert service.ask("status")["pid"] == service.pid
    assert not unused.exists()
    assert service.stop() == 0
    assert service.socket.is_socket(), "the manager's socket must outlive the daemon"


def test_it_feeds_the_watchdog(service: Service) -> None:
    service.start(through=["env", "WATCHDOG_USEC=400000"])
    for _ in range(4):
        service.expect("WATCHDOG=1")


def test_it_ignores_another_process_s_watchdog(service: Service) -> None:
    service.start(through=["env", "WATCHDOG_USEC=20000", f"WATCHDOG_PID={os.getpid()}"])
    deadline = time.monotonic() + 0.3
    while time.monotonic() < deadline:
        service.hear()
    assert "WATCHDOG=1" not in service.heard


def test_a_reload_changes_a_quota_and_flags_still_win(service: Service) -> None:
    service.configure("[quota]\ndevice_memory = 1GiB\n")
    service.start("--quota-handles", "777")
    assert service.allocate(8 * MIB).returncode == 0

    service.reload("[quota]\ndevice_memory = 64MiB\nhandles = 5\n")
    refused = service.allocate(128 * MIB)
    assert refused.returncode == EXIT_RESOURCE
    assert "device_memory" in refused.stderr
    assert service.user()["usage"]["handles"]["limit"] == 777

    service.reload("")
    assert service.allocate(128 * MIB).returncode == 0


def test_a_bad_reload_keeps_all_the_old_settings(service: Service) -> None:
    service.configure("[quota]\nhandles = 1000\n")
    service.start()
    service.reload("[quota]\nhandles = 2000\nworkers = many\n")
    assert f"{service.config}:3: workers" in service.log
    assert service.allocate(MIB).returncode == 0
    assert service.user()["usage"]["handles"]["limit"] == 1000


def test_a_reload_leaves_what_needs_a_restart(service: Service) -> None:
    other = service.folder / "other.sock"
    service.configure(f"[daemon]\nsocket = {service.socket}\n")
    service.spawn()
    service.expect("READY=1")
    service.reload(f"[daemon]\nsocket = {other}\n")
    assert service.allocate(MIB).returncode == 0
    assert not other.exists()
    assert service.stop() == 0
    assert not service.socket.exists()


def test_a_check_starts_nothing_and_names_the_mistake(service: Service) -> None:
    service.configure(f"[daemon]\nsocket = {service.socket}\n")
    assert run(KILND, "--config", service.config, "--check-config").returncode == 0
    assert not service.socket.exists()

    service.configure(f"[daemon]\nsocket = {service.socket}\n[limits]\nidle_timeout = 5 weeks\n")
    for flags in (["--check-config"], []):
        done = run(KILND, "--config", service.config, *flags)
        assert done.returncode != 0
        assert f"{service.config}:4: idle_timeout: expected a time" in done.stderr


def test_the_warm_list_spares_the_first_client_its_compile(service: Service) -> None:
    msgpack = pytest.importorskip("msgpack")
    source = service.folder / "warm.cu"
    source.write_text('extern "C" __global__ void warm(int *x) { *x = 7; }\n')
    (service.folder / "broken.cu").write_text("not CUDA")
    service.cache = service.folder / "cache"
    service.configure(
        "[warm]\nsource = gone.cu\nsource = broken.cu\nsource = warm.cu\nfft = 1000\n"
    )
    service.start()
    wait_until(lambda: service.ask("status")["devices"][0]["spares"] == 1)
    assert "gone.cu" in service.log
    assert "broken.cu" in service.log

    # The command adds a #line to what it sends, so this speaks the protocol itself.
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(service.socket))
        client.sendall(msgpack.packb([0, 0, "hello", [{"version": 1}]]))
        replies = msgpack.Unpacker(client.makefile("rb", buffering=0))
        next(replies)
        for text, cached in ((source.read_text(), True), (source.read_text() + "// new", False)):
            client.sendall(msgpack.packb([0, 1, "compile", [{"source": text}]]))
            assert next(replies)[3]["cached"] == cached


def test_it_works_unprivileged_with_no_new_privileges(service: Service) -> None:
    through: list[Word] = [need("setpriv"), "--no-new-privs"]
    uid = os.getuid()
    # The build may lie where only its owner can reach it.
    for part in ("bin", "lib", "libexec"):
        shutil.copytree(BUILD / part, service.folder / part, symlinks=True)
    service.cache = service.folder / "cache"
    if uid == 0:
        uid = NOBODY
        through += [f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--inh-caps=-all"]
        for path in (service.folder, *service.folder.rglob("*")):
            os.chown(path, uid, uid, follow_symlinks=False)
        toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
        if run(*through, "test", "-x", toolkit).returncode:
            pytest.skip(f"other users cannot enter {toolkit}")
    service.start(through=through, program=service.folder / "bin" / "kilnd")
    status = Path(f"/proc/{service.pid}/status").read_text()
    assert f"Uid:\t{uid}\t{uid}\t" in status
    assert "NoNewPrivs:\t1" in status or "NoNewPrivs" not in status

    words = ["load", "-c", "2", "-t", "500ms", "--json", "--socket", str(service.socket)]
    done = run(*through, service.folder / "bin" / "kiln", *words)
    assert done.returncode == 0, done.stderr
    assert all(row["count"] > 0 for row in json.loads(done.stdout)["requests"])

    if uid != os.getuid():
        # The CPU device runs clients' code natively, so it serves nobody else.
        assert (service.allocate(MIB).returncode == 0) == (not DEVICE.startswith("cpu"))
