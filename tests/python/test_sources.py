"""Sources that are files, and the files that they include."""

import numpy as np
import pytest

import kiln

REPORT = "__global__ void report(int *out) { out[0] = OUTER; out[1] = INNER; }\n"


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def reported(gpu, kernel):
    out = gpu.alloc(2, np.int32)
    kernel(1, 1, (out,))
    return out.read().tolist()


def test_each_file_includes_from_its_own_folder(gpu, tmp_path):
    files = {
        "main.cu": '#include "config.h"\n#include "lib/part.h"\n' + REPORT,
        "config.h": "#define OUTER 1\n",
        "lib/part.h": '#define NAME "config.h"\n#include NAME\n',
        "lib/config.h": "#define INNER 2\n",
    }
    write(tmp_path, files)
    assert reported(gpu, gpu.kernel(tmp_path / "main.cu", "report")) == [1, 2]
    assert gpu.compile(tmp_path / "main.cu").cached
    write(tmp_path, {"lib/config.h": "#define INNER 3\n"})
    assert reported(gpu, gpu.kernel(tmp_path / "main.cu", "report")) == [1, 3]


@pytest.mark.parametrize(
    "settings",
    [
        {"include_folders": ["first", "second"]},
        {"options": ("-Ifirst", "-I", "second")},
        {"options": ["--include-path=second"], "include_folders": ["./first/"]},
    ],
)
def test_folders_are_searched_in_order(gpu, tmp_path, monkeypatch, settings):
    files = {
        "first/a.h": "#define OUTER 4\n",
        "second/a.h": "#error",
        "second/b.h": "#define INNER 5",
    }
    write(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    module = gpu.compile('#include <a.h>\n#include "b.h"\n' + REPORT, **settings)
    assert reported(gpu, module["report"]) == [4, 5]


def test_files_as_editors_save_them(gpu, tmp_path):
    main = ('\ufeff#include "größe.h"\n' + REPORT).replace("\n", "\r\n")
    header = "// Größe\n#define OUTER 6\n#define INNER 7".encode("latin-1")
    write(tmp_path, {"a b/main.cu": main, "a b/größe.h": header, "wide.cu": main.encode("utf-16")})
    assert reported(gpu, gpu.kernel(tmp_path / "a b/main.cu", "report")) == [6, 7]
    with pytest.raises(kiln.BadArgumentError, match=r"wide\.cu.*UTF-8"):
        gpu.compile(tmp_path / "wide.cu")


def test_mistakes_name_their_cause(gpu, tmp_path):
    write(tmp_path, {"main.cu": '\n#include "absent.h"\n'})
    with pytest.raises(kiln.CompileError, match=r"main\.cu\(2\).*absent\.h"):
        gpu.compile(tmp_path / "main.cu")
    with pytest.raises(FileNotFoundError, match=r"none\.cu"):
        gpu.compile(tmp_path / "none.cu")
    with pytest.raises(kiln.BadArgumentError, match="include_folders must be a list"):
        gpu.compile("", include_folders=tmp_path)
    with pytest.raises(kiln.BadArgumentError, match="-I needs a folder"):
        gpu.compile("", ["-I"])


def test_each_input_of_a_link_has_its_own_files(gpu, tmp_path):
    p = kiln.ptx.Builder()
    with p.function("third", "s32"):
        p.return_(3)
    computed = '#define NAME "own.h"\n#include NAME\n'
    files = {
        "a/main.cu": computed + "__global__ void use(int *x) { *x = second() + third(); }",
        "a/own.h": 'extern "C" __device__ int second(), third();',
        "b/own.h": 'extern "C" __device__ int second() { return 2; }',
        "third.ptx": p.render(),
    }
    write(tmp_path, files)
    inputs = [
        kiln.Input("source", tmp_path / "a/main.cu"),
        kiln.Input("source", computed, include_folders=[tmp_path / "b"]),
        kiln.Input("ptx", tmp_path / "third.ptx"),
    ]
    assert b"use" in gpu.link(inputs, load=False).fetch("cubin")
