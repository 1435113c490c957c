"""Runs the Python in the manual, and the Dask example."""

import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kiln
import kiln.search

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
    bank = kiln.search.TaylorF2.from_masses(*rng.uniform(2, 9, (2, 23)), f_lower=20)
    spectra = np.fft.rfft(rng.normal(size=(2, 2048))) / np.sqrt(2 * 512)
    segments = kiln.search.Segments(spectra, np.ones(1025), n=2048, sample_rate=512)
    options = {"threshold": rng.uniform(2, 2.2, 23), "cluster": 100, "bands": 4}

    scheduler = {"cls": distributed.Scheduler, "options": {"port": 0, **local}}
    with (
        distributed.SpecCluster(workers, scheduler) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.wait_for_workers(2)
        sharded = search(client, bank, segments, shard_size=3, **options)

    whole, where = kiln.search.run(gpu, bank, segments, **options), ["template", "segment", "index"]
    assert set(whole["template"]) == set(range(23))
    assert sharded[where].tolist() == whole[where].tolist()
    for column in ("snr", "chisq", "sigmasq"):
        np.testing.assert_allclose(sharded[column], whole[column], rtol=1e-3)
    shards = [correlates(node) for node in nodes]
    assert sum(shards) == 8
    assert min(shards) > 0


def test_the_ptx_page(root, build, tmp_path):
    source = re.search(r"^```c\n(.*?)^```", (root / "docs/ptx.md").read_text(), re.M | re.S)[1]
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    program, lib = tmp_path / "example", build / "lib"
    flags = ["-Wall", "-Werror", f"-I{root}/client/include", f"-Wl,-rpath,{lib}", "-o", program]
    command = ["cc", *flags, "-xc", "-", "-xnone", lib / "libkiln_ptx.so.0"]
    subprocess.run(command, input=source, text=True, check=True)
    assert b"add.u32" in subprocess.check_output([program])
