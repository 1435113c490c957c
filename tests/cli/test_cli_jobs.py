"""kiln jobs, cancel and top, beside a kernel that runs until it is stopped."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest
from shell import Shell, kiln_fixture  # noqa: F401

SPIN = 'extern "C" __global__ void spin(volatile int *flag) { while (!*flag) {} }'


def eventually(find: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline, "this never came true"
        time.sleep(0.02)
    return found


def spinning(kiln: Shell) -> list[Any]:
    return [job for job in kiln.json("jobs")["jobs"] if job["kernels"] == ["spin"]]


@pytest.fixture
def runner(kiln: Shell, start_daemon: Callable[..., Any]) -> Iterator[subprocess.Popen[str]]:
    """A `kiln run` whose kernel has started."""
    kiln.env = start_daemon("--default-timeout", "30s").env
    assert kiln("jobs").stdout == "No jobs are running.\n"
    kiln.write("spin.cu", SPIN)
    kiln.save(flag=np.zeros(1, np.int32))
    command = [kiln.program, "run", "spin.cu", "--grid", "1", "--block", "1", "flag.npy"]
    with subprocess.Popen(
        command, cwd=kiln.folder, env=kiln.env, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            eventually(lambda: spinning(kiln) or process.poll())
            assert process.poll() is None, process.communicate()[1]
            yield process
        finally:
            process.kill()


def test_a_job_is_shown_and_cancelled(kiln: Shell, runner: subprocess.Popen[str]) -> None:
    (job,) = spinning(kiln)
    assert (job["pid"], job["uid"], job["name"]) == (runner.pid, os.getuid(), "kiln run")
    assert re.search(rf"^ *{job['id']} .* running .* kiln run +spin$", kiln("jobs").stdout, re.M)

    screen = kiln("top").stdout
    assert "GPU_%" in screen
    assert "spin" in screen
    updates = kiln("top", "--json", "--count", "2", "--interval", "400ms").stdout.splitlines()
    first, second = (json.loads(line)["clients"][0] for line in updates)
    assert second["gpu_s"] > first["gpu_s"] > 0
    assert second["gpu_%"] > 0
    assert second["device_memory"] > 0
    metrics = kiln("metrics").stdout
    assert f'kiln_jobs{{uid="{os.getuid()}"}} 1\n' in metrics
    assert re.search(r'kiln_client_gpu_seconds_total{.*name="kiln run"} \d*\.?\d*[1-9]', metrics)

    assert kiln("cancel", job["id"]).stdout == f"Cancelled job {job['id']}\n"
    assert "cancelled" in runner.communicate(timeout=60)[1]
    assert runner.returncode == 5
    eventually(lambda: not spinning(kiln))
    assert "finished" in kiln.refuses("cancel", job["id"], status=1)
    assert "no client" in kiln.refuses("cancel", "--client", 999, status=1)
    assert "spin" in kiln.refuses("cancel", "spin")


def test_ctrl_c_ends_the_commands_kernel(kiln: Shell, runner: subprocess.Popen[str]) -> None:
    runner.send_signal(signal.SIGINT)
    runner.wait(60)
    eventually(lambda: not spinning(kiln))
    (user,) = kiln.json("status")["users"]
    assert (user["faults"]["cancelled"], user["faults"]["timeout"]) == (1, 0)
