"""The files that an operator installs: units, the example settings, and the manual."""

import re
from pathlib import Path

import pytest
from conftest import ROOT

from .harness import KILN, KILND, need, run

UNITS = ROOT / "systemd"
MAN = ROOT / "docs" / "man"
managers = pytest.mark.parametrize("manager", ["system", "user"])


def analyze(manager: str, folder: Path, *words: str) -> tuple[int, str]:
    """Runs systemd-analyze on the units, with the built daemon in place of the installed one."""
    for unit in (UNITS / manager).iterdir():
        (folder / unit.name).write_text(unit.read_text().replace("/usr/bin/kilnd", str(KILND)))
    units = ["kiln.service", "kiln.socket"] if words[0] == "verify" else ["kiln.service"]
    done = run(
        need("systemd-analyze"),
        f"--{manager}",
        *words,
        *(folder / unit for unit in units),
        env={"XDG_RUNTIME_DIR": str(folder)},
    )
    return done.returncode, done.stdout + done.stderr


@managers
def test_the_units_verify_without_a_remark(manager: str, tmp_path: Path) -> None:
    assert analyze(manager, tmp_path, "verify", "--man=no") == (0, "")


@managers
def test_the_service_s_exposure_is_low(manager: str, tmp_path: Path) -> None:
    _, report = analyze(manager, tmp_path, "security", "--offline=true")
    level = re.search(r"Overall exposure level for kiln.service: ([\d.]+)", report)
    assert level, report
    assert float(level[1]) <= 2.5


def test_sysusers_makes_the_account_and_its_group(tmp_path: Path) -> None:
    (tmp_path / "etc").mkdir()
    sysusers = need("systemd-sysusers")
    done = run(sysusers, f"--root={tmp_path}", "--dry-run", UNITS / "kiln.sysusers")
    assert done.returncode == 0, done.stderr
    assert "Creating group 'kiln'" in done.stderr
    assert "Creating user 'kiln'" in done.stderr


def daemon_keys() -> dict[str, str]:
    """Each key, from --help, with its default if that is a plain value."""
    sections = run(KILND, "--help").stdout.split("[daemon]", 1)[1]
    found = re.findall(r"^  --([\w-]+).*\n.*?(?:\(default: (\w+)\))?$", sections, re.MULTILINE)
    prefix = r"^quota-|^warm-(?=source|fft)"
    keys = {re.sub(prefix, "", flag).replace("-", "_"): default for flag, default in found}
    assert {"socket", "warm_memory", "cache_bytes", "fft"} <= keys.keys()
    return keys


def test_the_example_shows_every_key_at_its_default(tmp_path: Path) -> None:
    text = (UNITS / "kilnd.conf").read_text()
    shown = dict(re.findall(r"^#(\w+) = (.*)$", text, re.MULTILINE))
    keys = daemon_keys()
    assert shown.keys() == keys.keys()
    assert all(shown[key] == default for key, default in keys.items() if default)

    config = tmp_path / "kilnd.conf"
    config.write_text(re.sub(r"^#(?!source)(?=\w)", "", text, flags=re.MULTILINE))
    done = run(KILND, "--config", config, "--check-config")
    assert done.returncode == 0, done.stderr


def test_the_manual_has_every_key_and_command() -> None:
    for key in daemon_keys():
        assert f"`{key}`" in (ROOT / "docs" / "operation.md").read_text()
        assert re.search(rf"^\.BR? {key}\b", (MAN / "kilnd.conf.5").read_text(), re.MULTILINE), key
    commands = re.findall(r"^  ([a-z]+)  ", run(KILN, "--help").stdout, re.MULTILINE)
    assert "load" in commands
    page = (MAN / "kiln.1").read_text().replace("\\-", "-")
    for command in commands:
        assert f'.SS "kiln {command}' in page
        for flag in re.findall(r"--[a-z-]+", run(KILN, command, "--help").stdout):
            assert flag in page


@pytest.mark.parametrize("page", ["kiln.1", "libkiln.3", "kilnd.conf.5", "kilnd.8"])
def test_man_pages_render_without_warnings(page: str) -> None:
    done = run(need("groff"), "-man", "-Tutf8", "-ww", "-z", MAN / page)
    assert (done.returncode, done.stderr) == (0, "")
