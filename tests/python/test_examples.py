"""Runs the Python in the manual, and the Dask example."""

import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, noise

import kiln

ROOT = Path(__file__).parents[2]
NEEDS_DATA = "KILN_GW150914"


def examples(page):
    """Each block, after enough blank lines that a traceback gives the page's line numbers."""
    text = page.read_text()
    return [
        "\n" * text.count("\n", 0, found.start(1)) + found[1]
        for found in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S)
    ]


def run(page, blocks, env, folder):
    script = f"for block in {blocks!r}: exec(compile(block, {str(page)!r}, 'exec'))"
    done = subprocess.run(
        [sys.executable, "-"],
        input=script,
        env=env,
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


PAGES = [page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, daemon, tmp_path):
    run(page, [block for block in examples(page) if NEEDS_DATA not in block], daemon.env, tmp_path)


def test_the_pages_with_examples_are_found():
    assert {"protocol.md", "python.md"} <= {page.name for page in PAGES}


def test_gw150914_in_ten_lines(daemon, gw150914, tmp_path):
    page = ROOT / "docs/python.md"
    (block,) = (block for block in examples(page) if NEEDS_DATA in block)
    assert len(block.strip().splitlines()) <= 10
    printed = run(page, [block], {**daemon.env, NEEDS_DATA: str(gw150914)}, tmp_path)
    assert printed.splitlines() == ["index 67336, SNR 18.561", "index 67307, SNR 13.219"]


def correlates(daemon):
    users = kiln.stats(daemon.socket)["users"]
    return sum(user["requests"].get("correlate", {}).get("count", 0) for user in users)


def test_dask_shards_equal_one_daemon(gpu, start_daemon, rng, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.syspath_prepend(ROOT / "client/python/examples")
    search = importlib.import_module("dask_bank").search
    nodes = [start_daemon(), start_daemon()]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    workers = {
        name: {
            "cls": distributed.Nanny,
            "options": {"env": {"KILN_SOCKET": node.socket}, "nthreads": 1, **local},
        }
        for name, node in enumerate(nodes)
    }
    bank, data = noise(rng, 7, 500), noise(rng, 2, 500)
    bank[6, 100] = np.nan
    options = {"n": 1000, "kmin": np.arange(7), "scale": rng.uniform(1, 1.1, (7, 2))}
    options |= {"threshold": 60, "cluster": 100}

    scheduler = {"cls": distributed.Scheduler, "options": {"port": 0, **local}}
    with (
        distributed.SpecCluster(workers, scheduler) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.wait_for_workers(2)
        sharded = search(client, bank, data, **options)

    whole, where = gpu.correlate(bank, data, **options), ["template", "segment", "index"]
    assert set(whole["template"]) == set(range(6))
    assert sharded[where].tolist() == whole[where].tolist()
    assert_close(sharded["z"], whole["z"])
    assert (sharded.total, sharded.nonfinite) == (whole.total, 2)
    assert [correlates(node) for node in nodes] == [1, 1]


def test_the_ptx_page(root, build, tmp_path):
    source = re.search(r"^```c\n(.*?)^```", (root / "docs/ptx.md").read_text(), re.M | re.S)[1]
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    program, lib = tmp_path / "example", build / "lib"
    flags = ["-Wall", "-Werror", f"-I{root}/client/include", f"-Wl,-rpath,{lib}", "-o", program]
    command = ["cc", *flags, "-xc", "-", "-xnone", lib / "libkiln_ptx.so.0"]
    subprocess.run(command, input=source, text=True, check=True)
    assert b"add.u32" in subprocess.check_output([program])
