"""Restarts through a descriptor store, crashes of the supervisor, and restarts under load."""

import contextlib
import gzip
import itertools
import json
import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, DEVICE

import kiln

from .harness import KILN, Service, wait_until
from .keeper import Keeper, Raw

MIB = 1 << 20
ON_GPU = not DEVICE.startswith("cpu")
FULL = ON_GPU or os.environ.get("KILN_TEST_FULL") == "1"
STORED = Path(__file__).parent / "registry-1"
SPIN = """extern "C" __global__ void spin(volatile int *flags) {
    flags[1] = 1;
    __threadfence_system();
    while (!flags[0]) {}
}"""


@pytest.fixture
def keeper(service_cache: Path) -> Iterator[Keeper]:
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as folder:
        keeper = Keeper(Path(folder), service_cache)
        yield keeper
        keeper.close()


def publish(service: Service, name: str, data: np.ndarray) -> None:
    with kiln.connect(str(service.socket)) as gpu:
        gpu.upload(data).publish(name)


def fetch(service: Service, name: str) -> np.ndarray:
    with kiln.connect(str(service.socket)) as gpu:
        return gpu.open(name, np.uint32).read()


def words(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.integers(0, 1 << 32, size // 4, dtype=np.uint32)


def test_a_restart_keeps_everything_and_a_stop_nothing(keeper: Keeper, rng) -> None:
    keeper.launch()
    bank = words(rng, 3 * MIB)
    publish(keeper, "bank", bank)
    raw = Raw(keeper.socket)
    cell = raw.call("alloc", size=8)["buffer"]
    raw.call("write", buffer=cell, data=b"12345678")
    with kiln.connect(str(keeper.socket)) as gpu:
        buffer = gpu.upload(bank[:1000])
        for _ in range(2):
            assert keeper.stop() == 0
            keeper.launch()
            assert raw.call("read", buffer=cell, size=8)["data"] == b"12345678"
            assert np.array_equal(buffer.read(), bank[:1000])
        assert np.array_equal(fetch(keeper, "bank"), bank)

        assert keeper.stop() == 0
        keeper.empty()
        with pytest.raises(kiln.DisconnectedError):
            buffer.read()
    keeper.launch()
    assert keeper.user()["names"] == []


def test_a_crash_costs_only_the_work_in_flight(keeper: Keeper, rng) -> None:
    keeper.launch()
    bank = words(rng, 3 * MIB)
    publish(keeper, "bank", bank)
    publish(keeper, "removed", bank)
    with kiln.connect(str(keeper.socket)) as idle, kiln.connect(str(keeper.socket)) as busy:
        idle.remove("removed")
        buffers = [gpu.upload(bank[i::2].copy()) for i, gpu in enumerate((idle, busy))]
        flags = busy.alloc(2, np.int32, kind="host")
        idle.sync()
        busy.kernel(SPIN, "spin")((1,), (1,), (flags,), timeout_ms=20000)
        wait_until(lambda: flags.array[1] == 1)
        # The second crash comes before anybody has resumed.
        for _ in range(2):
            keeper.crash()
            keeper.launch()
        assert np.array_equal(buffers[0].read(), bank[0::2])
        with pytest.raises(kiln.Error, match=r"crashed.*work in flight"):
            busy.sync()
        assert np.array_equal(buffers[1].read(), bank[1::2])
        assert [name["name"] for name in keeper.user()["names"]] == ["bank"]
        assert np.array_equal(fetch(keeper, "bank"), bank)
        idle.remove("bank")
    wait_until(lambda: set(keeper.kinds()) == set("BJL"))
    wait_until(lambda: keeper.user()["usage"]["slabs"]["used"] == 0)


def test_crashes_at_random_moments_tear_nothing(keeper: Keeper, rng) -> None:
    """The client counts a step only once it has succeeded, and checks all that it has counted."""
    keeper.launch()
    data = words(rng, 4096)
    stop = threading.Event()

    def retried(step):
        while True:
            with contextlib.suppress(kiln.WorkInterruptedError):
                return step()

    def churn() -> int:
        with kiln.connect(str(keeper.socket)) as gpu:
            kept = retried(lambda: gpu.upload(data))
            for turn in itertools.count():
                if stop.is_set():
                    return turn
                with contextlib.suppress(kiln.WorkInterruptedError):
                    kind = ("device", "host")[turn % 2]
                    with gpu.alloc(data.shape, np.uint32, kind=kind) as buffer:
                        buffer.write(data)
                        buffer.publish(f"bank {turn}")
                for name in retried(gpu.names):
                    with contextlib.suppress(kiln.WorkInterruptedError):
                        with gpu.open(name, np.uint32) as named:
                            assert np.array_equal(named.read(), data)
                        gpu.remove(name)
                assert np.array_equal(retried(kept.read), data)

    with ThreadPoolExecutor() as pool:
        client = pool.submit(churn)
        try:
            for _ in range(100 if FULL and not ON_GPU else 8):
                wait_until(lambda: client.done() or "list" in keeper.user()["requests"])
                time.sleep(rng.uniform(0, 0.01))
                keeper.crash()
                keeper.launch()
        finally:
            stop.set()
        assert client.result() > 0
    assert "dropping" not in keeper.log
    names = len(keeper.user()["names"])
    wait_until(lambda: keeper.kinds().lstrip("B") == "JL" + "S" * names)


@pytest.mark.parametrize("place", ["magic", "version", "size", "checksum", "record"])
def test_a_damaged_registry_is_refused_whole(keeper: Keeper, rng, place: str) -> None:
    keeper.launch()
    publish(keeper, "bank", words(rng, 4096))
    with kiln.connect(str(keeper.socket)) as gpu:
        keeper.crash()
        journal = keeper.journal()
        last = 47 + int.from_bytes(os.pread(journal, 8, 8), "little")
        at = {"magic": 0, "version": 7, "size": 12, "checksum": 20, "record": last}[place]
        os.pwrite(journal, bytes([os.pread(journal, 1, at)[0] ^ 2]), at)
        keeper.launch()
        assert "the registry is damaged" in keeper.log
        assert keeper.user()["names"] == []
        with pytest.raises(kiln.DisconnectedError):
            gpu.sync()
    assert set(keeper.kinds()) == set("BJL")
    assert keeper.allocate(MIB).returncode == 0


def test_a_full_store_loses_only_what_did_not_fit(keeper: Keeper, rng) -> None:
    keeper.capacity = 16
    keeper.launch()
    data = words(rng, 4096)
    with kiln.connect(str(keeper.socket)) as gpu:
        for i in range(16):
            gpu.upload(data).publish(f"bank {i}")
    assert "descriptor store is full" in keeper.log
    keeper.crash()
    keeper.launch()
    assert "'bank 15'" in keeper.log
    assert np.array_equal(fetch(keeper, "bank 0"), data)


def test_a_long_journal_is_replaced_by_a_short_one(keeper: Keeper, rng) -> None:
    keeper.launch()
    data = words(rng, 4096)
    first = os.fstat(keeper.journal()).st_ino
    raw = Raw(keeper.socket)
    buffer = raw.call("alloc", size=data.nbytes, exportable=True)["buffer"]
    raw.call("write", buffer=buffer, data=data.tobytes())
    for _ in range(3000):
        raw.call("publish", buffer=buffer, name="x" * 255)
        raw.call("remove", name="x" * 255)
    wait_until(
        lambda: keeper.kinds().count("J") == 1 and os.fstat(keeper.journal()).st_ino != first
    )
    raw.call("publish", buffer=buffer, name="bank")
    keeper.crash()
    keeper.launch()
    assert np.array_equal(fetch(keeper, "bank"), data)


def test_the_first_version_of_the_registry_still_opens(keeper: Keeper) -> None:
    """The folder holds what the store held after a crash. Never write these files anew."""
    if ON_GPU or os.getuid() != 0 or "=thread" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("it was written by root on the CPU device, at the usual addresses")
    for path in STORED.glob("*.gz"):
        keeper.store[path.stem] = os.memfd_create(path.stem)
        os.write(keeper.store[path.stem], gzip.decompress(path.read_bytes()))
    keeper.launch()
    assert np.array_equal(fetch(keeper, "bank"), np.arange(256))
    client = json.loads((STORED / "client.json").read_text())
    raw = Raw(keeper.socket, resume=client["token"])
    assert raw.call("read", buffer=client["buffer"], size=4)["data"] == b"kiln"
    assert "stored" in [client["name"] for client in keeper.ask("status")["clients"]]


def test_readiness_does_not_wait_for_a_long_warm_list(service: Service) -> None:
    (service.folder / "endless.cu").write_text(
        "template <int n, long m> struct T {"
        "    static const int v = T<n - 1, 2 * m>::v % 2 + T<n - 1, 2 * m + 1>::v % 2; };"
        "template <long m> struct T<0, m> { static const int v = 1; };"
        "__global__ void slow(int *x) { *x = T<28, 1>::v; }"
    )
    service.start(*["--warm-source", "endless.cu"] * 64, "--spares", "0")
    assert service.ask("status")["devices"][0]["spares"] == 0
    assert service.allocate(MIB).returncode == 0


def footprint(service: Service, raw: Raw) -> dict[str, int]:
    stats = raw.call("stats")
    (user,) = stats["users"]
    status = Path(f"/proc/{service.pid}/status").read_text()
    return {
        "descriptors": len(os.listdir(f"/proc/{service.pid}/fd")),
        "workers": len(stats["workers"]) + stats["devices"][0]["spares"],
        "charged_mib": user["usage"]["device_memory"]["used"] // MIB,
        "slabs": user["usage"]["slabs"]["used"],
        "resident_kib": int(status.split("VmRSS:")[1].split()[0]),
        "device_free_mib": stats["self"]["memory_free"] // MIB,
    }


def test_many_restarts_under_load(service: Service, rng) -> None:
    restarts = int(os.environ.get("KILN_TEST_RESTARTS") or (50 if FULL else 8))
    service.start("--warm-memory", "0", "--memory-cache", "0")
    bank = words(rng, 1024 * MIB if FULL else 32 * MIB)
    publish(service, "bank", bank)
    raw = Raw(service.socket)
    own = rng.bytes(MIB)
    buffer = raw.call("alloc", size=MIB)["buffer"]
    raw.call("write", buffer=buffer, data=own)

    def is_at_rest() -> bool:
        now = footprint(service, raw)
        return (now["slabs"], now["workers"]) == (2, 2)

    wait_until(is_at_rest)
    before = footprint(service, raw)
    command = [KILN, "load", "--socket", service.socket, "-c", "4", "-t", "60min", "--json"]
    pace = [] if ON_GPU else ["--rate", "400"]
    pauses = []
    with contextlib.ExitStack() as stack:
        load = stack.enter_context(subprocess.Popen([*command, *pace], stdout=subprocess.PIPE))
        stack.callback(load.kill)

        def await_load() -> None:
            def syncs() -> int:
                return raw.call("stats")["users"][0]["requests"].get("sync", {}).get("count", 0)

            start = syncs()
            wait_until(lambda: syncs() > start + 40)

        await_load()
        for _ in range(restarts):
            worker = raw.call("stats")["self"]["worker"]
            os.kill(service.pid, signal.SIGUSR2)
            longest, served_by = 0.0, worker
            while served_by == worker:
                time.sleep(0.002)
                start = time.monotonic()
                served_by = raw.call("stats")["self"]["worker"]
                longest = max(longest, time.monotonic() - start)
            pauses.append(longest)
            service.expect("READY=1")
            await_load()
        load.send_signal(signal.SIGINT)
        total = json.loads(load.communicate()[0])["requests"][-1]
    assert (load.returncode, total["errors"], total["wrong"]) == (0, 0, 0)

    assert raw.call("read", buffer=buffer, size=MIB)["data"] == own
    assert np.array_equal(fetch(service, "bank"), bank)
    wait_until(is_at_rest)
    wait_until(lambda: footprint(service, raw)["descriptors"] <= before["descriptors"])
    after = footprint(service, raw)
    print(f"{restarts} restarts beside {total['count']} checked requests")
    print(f"pause: median {statistics.median(pauses):.3f} s, longest {max(pauses):.3f} s")
    print(f"before: {before}\nafter:  {after}")
    assert after["charged_mib"] <= before["charged_mib"]
