"""The daemon that a client starts when it finds none."""

import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import BUILD

from .account import KILN, PATIENCE, Account, await_end


def test_racing_clients_start_one_daemon(account: Account) -> None:
    counted = account.folder / "bin"
    counted.mkdir()
    shutil.copy(KILN, counted)
    (counted / "kilnd").write_text(
        f'#!/bin/sh\necho start >>{account.folder}/starts\nexec {BUILD}/bin/kilnd "$@"\n'
    )
    (counted / "kilnd").chmod(0o755)
    env = {**account.env, "LD_LIBRARY_PATH": str(BUILD / "lib")}
    np.save(account.folder / "x.npy", np.arange(4, dtype=np.float32))
    clients = [
        subprocess.Popen(
            [counted / "kiln", "buffers", "put", f"n{i}", "x.npy"], env=env, cwd=account.folder
        )
        for i in range(8)
    ]
    assert [client.wait(PATIENCE) for client in clients] == [0] * 8
    assert (account.folder / "starts").read_text() == "start\n"
    listed = account.run(KILN, "buffers").stdout.split()
    assert {f"n{i}" for i in range(8)} <= set(listed)


def test_it_stays_for_a_named_buffer_and_then_exits(account: Account) -> None:
    account.env["KILN_EXIT_WHEN_IDLE"] = "500ms"
    np.save(account.folder / "x.npy", np.arange(4, dtype=np.float32))
    account.ask("buffers", "put", "kept", "x.npy")
    (pid,) = account.daemons()
    time.sleep(1.5)
    assert account.ask("status")["pid"] == pid
    account.ask("buffers", "remove", "kept")
    await_end(pid)
    assert not list(account.runtime.glob("*.sock"))
    account.ask("buffers")


def test_a_killed_one_is_replaced(account: Account) -> None:
    account.ask("buffers")
    (pid,) = account.daemons()
    await_end(pid, signal.SIGKILL)
    account.ask("buffers")
    assert account.ask("status")["pid"] != pid


def test_the_cpu_device_serves_only_those_who_ask_for_it(account: Account) -> None:
    account.ask("buffers", KILN_DEVICE="cpu")
    del account.env["KILN_DEVICE"]
    done = account.run(KILN, "buffers", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 3
    assert "pip install 'kiln-gpu[cuda]'" in done.stderr
    assert "KILN_DEVICE=cpu" in done.stderr
    assert account.run(KILN, "status").returncode == 3


def test_a_missing_daemon_is_named_with_what_to_install(account: Account) -> None:
    alone = shutil.copy(KILN, account.folder / "client")
    env = {"PATH": "/nonexistent", "LD_LIBRARY_PATH": str(BUILD / "lib"), "KILN_DEVICE": "cpu"}
    done = account.run(alone, "buffers", **env)
    assert done.returncode == 3
    assert "kilnd is not installed" in done.stderr
    assert "pip install 'kiln-gpu[cpu]'" in done.stderr


@pytest.mark.parametrize("words", ["status", "metrics", "jobs", "top", "buffers --socket absent"])
def test_watching_or_naming_a_socket_starts_none(account: Account, words: str) -> None:
    assert account.run(KILN, *words.split()).returncode == 3
    assert not list(account.runtime.glob("*.log"))


def test_the_user_s_settings_apply_and_their_mistakes_are_reported(account: Account) -> None:
    settings = account.folder / "config/kiln/kilnd.conf"
    settings.parent.mkdir(parents=True)
    settings.write_text("[limits]\nmax_timeout = 300\n")
    assert f"{settings}:2: max_timeout" in account.run(KILN, "buffers").stderr


def test_a_folder_that_others_can_enter_is_refused(account: Account) -> None:
    account.runtime.mkdir()
    account.runtime.chmod(0o777)
    done = account.run(KILN, "buffers")
    assert done.returncode == 3
    assert f"{account.runtime} is not a folder for you alone" in done.stderr
