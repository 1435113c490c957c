"""Errors, recovery, threads, signals and fork."""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest
from support import compile_kernels

import kiln
from kiln import _native


def test_codec_agrees_with_stock_msgpack(rng):
    edges = [0, 1, 15, 16, 31, 32, 127, 128, 255, 256, 65535, 65536]
    value = {
        "numbers": [
            sign * 2**bits + step for sign in (1, -1) for bits in range(63) for step in (-1, 0)
        ],
        "extremes": [2**64 - 1, -(2**63), True, False, None, float(rng.normal())],
        "texts": ["é" * (n // 2) + "x" * (n % 2) for n in edges],
        "bins": [rng.bytes(n) for n in edges],
        "arrays": [[0] * n for n in edges],
        "maps": [{str(i): i for i in range(n)} for n in edges],
    }
    assert msgpack.unpackb(_native.pack(value, pytest.fail)) == value
    assert _native.unpack(msgpack.packb(value)) == value
    assert _native.unpack(msgpack.packb(0.5, use_single_float=True)) == 0.5


def test_every_code_has_an_exception_that_pickles(root):
    codes = re.findall(r"X\([A-Z_]+, (\w+)\)", (root / "proto/error.h").read_text())
    assert "device_fault" in codes
    for code in [*codes, "cancelled"]:
        error = kiln.errors.BY_CODE[code]("why")
        error.kernels = ("k",)
        copy = pickle.loads(pickle.dumps(error))
        assert (copy.code, str(copy), copy.kernels) == (code, "why", ("k",))
        assert getattr(kiln, type(copy).__name__) is type(error)


def test_no_daemon(tmp_path):
    with pytest.raises(ConnectionError, match="absent"):
        kiln.connect(tmp_path / "absent")


def test_options_and_statistics(daemon):
    with kiln.connect(daemon.socket, name="pythonic", device=0) as gpu:
        assert gpu.device["kind"] == ("cuda" if daemon.on_gpu else "cpu")
        assert gpu.limits["threads_per_block"] == 1024
        own = gpu.stats()["self"]["id"]
        assert {c["id"]: c["name"] for c in kiln.stats(daemon.socket)["clients"]}[own] == "pythonic"
    with pytest.raises(kiln.DisconnectedError, match="closed"):
        gpu.sync()
    with pytest.raises(kiln.NoDeviceError):
        kiln.connect(daemon.socket, device=99)


def test_raw_requests_and_their_errors(gpu):
    buffer = gpu.call("alloc", size=np.int16(3), kind=np.str_("host"))["buffer"]
    gpu.call("write", buffer=buffer, data=bytearray(b"abc"))
    assert gpu.call("read", buffer=buffer, size=3)["data"] == b"abc"
    with pytest.raises(kiln.UnknownMethodError, match="frobnicate"):
        gpu.call("frobnicate")
    with pytest.raises(kiln.BadArgumentError, match="sise"):
        gpu.call("alloc", size=1, sise=1)
    with pytest.raises(kiln.BadArgumentError, match="set"):
        gpu.call("alloc", size={1})
    with pytest.raises(TypeError, match="stay in their process"):
        pickle.dumps(gpu.alloc(1))


def test_unchecked_refusal_comes_with_the_next_wait(daemon):
    with kiln.connect(daemon.socket, checked=False) as gpu:
        add, data = compile_kernels(gpu)["add"], gpu.alloc(1, np.int32)
        for _ in range(500):
            add(1, 1, (data, 1))
        add(1, 4096, (gpu.alloc(1, np.int32), 1))  # its buffer is garbage at once
        with pytest.raises(kiln.BadArgumentError, match="an earlier launch"):
            gpu.sync()
        assert data.read() == 500


def test_buffers_survive_a_fault(daemon):
    with kiln.connect(daemon.socket, isolated=True) as gpu:
        module, data = compile_kernels(gpu), gpu.upload(np.int32(41))
        gpu.sync()

        def fault():
            module["insist"](1, 1, (0,))
            gpu.sync()

        with pytest.raises(kiln.DeviceFaultError) as raised:
            fault()
        assert "work" in raised.value.lost
        assert any("insist" in name for name in raised.value.kernels)
        module["add"](1, 1, (data, 1))
        assert data.read() == 42


def test_a_launch_with_a_lost_buffer_raises_at_its_line(daemon):
    with kiln.connect(daemon.socket, isolated=True) as gpu:
        module, lost = compile_kernels(gpu), gpu.alloc(1, np.int32, kind="managed")
        add = module["add"]
        add(1, 1, (lost, 1))
        module["insist"](1, 1, (0,))
        with pytest.raises(kiln.DeviceFaultError) as raised:
            gpu.sync()
        assert "managed" in raised.value.lost
        with pytest.raises(kiln.BadHandleError, match="was lost"):
            add(1, 1, (lost, 1))


@pytest.fixture
def held(gpu):
    """Starts a kernel that runs until the function given is called."""
    flags = gpu.alloc(2, np.int32, kind="host")
    array = flags.array
    compile_kernels(gpu)["hold"](1, 1, (flags,), timeout_ms=20_000)
    while not array[0] and not gpu.done:
        time.sleep(0.001)
    yield lambda: array.fill(1)
    array.fill(1)
    gpu.sync()


def test_waiting_releases_the_gil(gpu, held):
    threading.Timer(0.1, held).start()
    gpu.sync()
    assert gpu.done


def test_a_handler_that_returns_does_not_end_the_wait(gpu, held):
    def handler(*_):
        with pytest.raises(RuntimeError, match="signal handler"):
            gpu.close()
        held()

    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        gpu.sync()
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert gpu.done


def test_threads_share_a_connection(gpu):
    add = compile_kernels(gpu)["add"]

    def work(number):
        data = gpu.upload(np.int32(number))
        add(1, 1, (data, number))
        return int(data.read())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == list(range(0, 400, 2))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_leaves_the_parent_alone(gpu, daemon):
    data = gpu.upload([3])
    child = os.fork()
    if not child:
        status = 1
        try:
            with pytest.raises(kiln.ForkedError):
                data.read()
            gpu.close()
            status = int(kiln.connect(daemon.socket).upload([0]).read()[0])
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert data.read() == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_another_threads_call_does_not_hang(gpu, daemon, held):
    data, entered = gpu.alloc(4), threading.Event()

    def wait():
        with gpu._lock:
            entered.set()
            gpu.sync()

    waiter = threading.Thread(target=wait)
    waiter.start()
    entered.wait()
    child = os.fork()
    if not child:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(15)
            for use in (data.read, gpu.sync, gpu.graph().__enter__, lambda: gpu.alloc(1)):
                with pytest.raises(kiln.ForkedError):
                    use()
            data.free()
            gpu.close()
            status = int(not kiln.stats(daemon.socket)["clients"])
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    held()
    waiter.join()


@pytest.mark.parametrize("ending", ["gpu.close()", "", "os._exit(0)"])
def test_launches_on_a_named_buffer_outlast_a_client_that_does_not_wait(gpu, daemon, ending):
    total = gpu.alloc(1, np.int32)
    total.publish("total")
    program = f"""
import os, kiln
gpu = kiln.connect()
add, total = gpu.kernel("__global__ void add(int *x) {{ ++*x; }}", "add"), gpu.open("total", "i4")
for _ in range(3000):
    add(1, 1, (total,))
{ending}
"""
    try:
        subprocess.run([sys.executable, "-c", program], env=daemon.env, check=True)
    finally:
        gpu.remove("total")
    deadline = time.monotonic() + 20
    while total.read() < 3000 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert total.read() == 3000


def test_the_version_is_the_daemons(gpu):
    assert kiln.__version__ == gpu.stats()["version"]


def test_core_dumps_need_the_operators_consent(daemon):
    with pytest.raises(kiln.DeniedError, match="coredump_dir"):
        kiln.connect(daemon.socket, coredump=True)
