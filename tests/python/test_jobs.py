"""Listing and cancelling work, by Ctrl-C and by a call."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from support import compile_kernels

import kiln


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Runaway:
    """A kernel that never ends by itself, on a connection with a worker of its own."""

    def __init__(self, daemon):
        self.socket = daemon.socket
        self.gpu = gpu = kiln.connect(daemon.socket, isolated=True)
        self.module, self.data = compile_kernels(gpu), gpu.upload(np.int32([41]))
        self.client = gpu.stats()["self"]["id"]
        self.flags = gpu.alloc(2, np.int32, kind="host")

    def start(self):
        started = self.flags.array
        started[0] = 0
        self.module["hold"](1, 1, (self.flags,), timeout_ms=20_000)
        wait_until(lambda: started[0])

    def jobs(self):
        return [job for job in kiln.jobs(self.socket) if job["client"] == self.client]

    def during_sync(self, action):
        """Does the action in another thread, once the daemon shows that a sync is waiting."""

        def act():
            wait_until(lambda: any(job.get("method") == "sync" for job in self.jobs()))
            action()

        threading.Thread(target=act).start()
        self.gpu.sync()

    def assert_stopped(self):
        wait_until(lambda: not self.jobs())
        before = self.data.read()
        self.module["add"](1, 1, (self.data, 1))
        assert self.data.read() == before + 1 > 41


@pytest.fixture
def runaway(daemon):
    runaway = Runaway(daemon)
    with runaway.gpu:
        runaway.start()
        yield runaway


def test_ctrl_c_stops_the_work_and_the_connection_goes_on(runaway):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            runaway.during_sync(lambda: os.kill(os.getpid(), signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, previous)
    wait_until(lambda: not runaway.jobs())
    # The module has globals, which went with the kernel, and one call says so.
    with pytest.raises(kiln.CancelledError) as raised:
        runaway.gpu.sync()
    assert "globals" in raised.value.lost
    runaway.assert_stopped()


def test_another_thread_cancels_a_call(runaway):
    with pytest.raises(kiln.CancelledError) as raised:
        runaway.during_sync(runaway.gpu.cancel)
    assert "work" in raised.value.lost
    runaway.assert_stopped()


def test_a_job_is_listed_and_cancelled_by_its_id(gpu, runaway):
    wait_until(runaway.jobs)
    (job,) = runaway.jobs()
    assert (job["pid"], job["kernels"]) == (os.getpid(), ["hold"])
    assert job["id"] in [listed["id"] for listed in gpu.jobs()]
    with pytest.raises(kiln.CancelledError):
        runaway.during_sync(lambda: kiln.cancel(job["id"], runaway.socket))
    runaway.assert_stopped()
    with pytest.raises(kiln.BadArgumentError, match="job"):
        kiln.cancel(job["id"], runaway.socket)


def test_cancelling_an_idle_or_closed_connection_does_nothing(gpu):
    data = gpu.upload([5])
    gpu.sync()
    gpu.cancel()
    assert data.read() == 5
    gpu.close()
    gpu.cancel()


def test_a_replay_takes_a_deadline(daemon):
    runaway = Runaway(daemon)
    with runaway.gpu as gpu:
        with gpu.graph() as graph:
            runaway.module["hold"](1, 1, (runaway.flags,))
        graph.replay(timeout_ms=200)
        with pytest.raises(kiln.DeadlineError, match="200 ms"):
            gpu.sync()
        runaway.assert_stopped()
