"""Both units under a real service manager, and the packages' scripts."""

import pytest

from .container import INSTALL, Unit, wait_until

MOCK_DRIVER = "Environment=LD_LIBRARY_PATH=/mnt/mocks"


def test_the_first_client_starts_a_confined_daemon(unit: Unit) -> None:
    assert unit.show("ActiveState") == "inactive"
    verdicts = {entry["check"]: entry["status"] for entry in unit.kiln("doctor")["checks"]}
    assert verdicts["kernel"] == verdicts["confinement"] == "ok"
    assert unit.kiln("status")["pid"] == unit.pid
    assert unit.container.sh(f"stat -c %U /proc/{unit.pid}") == unit.client


def test_a_reload_applies_good_settings_and_refuses_bad_ones(unit: Unit) -> None:
    def quota() -> int:
        return unit.kiln("status")["users"][0]["usage"]["device_memory"]["limit"]

    unit.kiln("load -c 1 -t 20ms --mix alloc")
    pid = unit.pid
    unit.configure("[quota]\ndevice_memory = 8MiB\n")
    unit.systemctl("reload kiln")
    wait_until(lambda: quota() == 8 << 20)
    unit.configure("[quota]\ndevice_memory = plenty\n")
    with pytest.raises(AssertionError):
        unit.systemctl("reload kiln")
    assert "kilnd.conf:4: device_memory" in unit.journal()
    assert quota() == 8 << 20
    assert unit.pid == pid


def test_the_watchdog_replaces_a_daemon_that_hangs(unit: Unit) -> None:
    unit.override("WatchdogSec=2")
    pid = unit.kiln("status")["pid"]
    unit.container.sh(f"kill -STOP {pid}")
    unit.await_successor(pid)
    assert "Watchdog timeout" in unit.journal()
    assert unit.kiln("status")["pid"] == unit.pid


def test_a_client_hears_why_the_daemon_does_not_start(system: Unit) -> None:
    system.configure(device="cuda")
    refused = system.container.run("kiln buffers", "ann")
    assert refused.returncode != 0
    assert "the NVIDIA driver is not installed" in refused.stderr


def test_the_socket_outlasts_a_late_driver(unit: Unit) -> None:
    unit.container.sh("rm -rf /opt/driver; mkdir /opt/driver")
    unit.configure(device="cuda")
    unit.override("Environment=LD_LIBRARY_PATH=/opt/driver\nExecStopPost=")
    unit.systemctl("start --no-block kiln")
    wait_until(lambda: int(unit.show("NRestarts")) > 6)
    unit.container.sh("cp /mnt/mocks/libcuda.so.1 /opt; mv /opt/libcuda.so.1 /opt/driver")
    wait_until(lambda: unit.show("ActiveState") == "active")
    assert unit.kiln("status")["devices"][0]["kind"] == "cuda"


def test_two_users_are_kept_apart_and_a_third_is_kept_out(system: Unit, sample: str) -> None:
    system.configure(device="cuda")
    system.override(MOCK_DRIVER)
    run = system.container.run
    system.kiln(f"buffers put mine {sample}", "ann")
    assert "mine" in run("kiln buffers", "ann").stdout
    assert "mine" not in run("kiln buffers", "ben").stdout
    assert run("kiln buffers get mine ~/copy.npy", "ben").returncode == 1
    system.kiln("load -c 1 -t 20ms --mix alloc", "ben")
    assert "Permission denied" in run("kiln buffers", "eve").stderr
    assert "usermod -aG kiln" in run("kiln doctor", "eve").stdout


def test_the_operator_s_policy_can_forbid_a_restart(system: Unit) -> None:
    pid = system.kiln("status")["pid"]
    policy = system.container.path("/usr/sbin/policy-rc.d")
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    try:
        system.container.sh(INSTALL)
    finally:
        policy.unlink()
    assert system.pid == pid


def test_a_purge_leaves_only_the_account(system: Unit) -> None:
    container = system.container
    system.systemctl("enable --now kiln.socket kiln.service")
    system.kiln("doctor")
    pid = system.pid
    container.sh(f"rm -r {system.units}/kiln.service.d")
    try:
        container.sh("dpkg --purge kilnd-cpu kilnd kiln-client")
        assert not container.path(f"/proc/{pid}").exists()
        left = container.sh("find /etc /run/kiln /var/cache /usr -xdev -name '*kiln*'")
        assert left.split() == ["/run/kiln"]
    finally:
        container.sh(INSTALL)
