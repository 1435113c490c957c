"""The PTX builder. Loops also run on a small interpreter, since the CPU device cannot run PTX."""

import itertools
import operator
import re
import struct
import subprocess

import numpy as np
import pytest

import kiln
from kiln.ptx import Builder

MAX_TURNS = 40
OPERATIONS = {
    "mov": lambda a: a,
    "cvt": lambda a: a,
    "abs": abs,
    "add": operator.add,
    "sub": operator.sub,
    "fma": lambda a, b, c: a * b + c,
    "selp": lambda a, b, p: a if p else b,
    "setp.lt": operator.lt,
    "setp.gt": operator.gt,
    "setp.eq": operator.eq,
    "setp.ne.and": lambda a, b, p: (a < b or a > b) and p,
}


def as_type(value, name):
    if name[0] == "f":
        return float(np.dtype(f"f{int(name[1:]) // 8}").type(value))
    size = 2 ** int(name[1:])
    return (value + size // 2) % size - size // 2 if name[0] == "s" else value % size


def interpret(text):
    """Runs one thread of a kernel without parameters; gives what its `// yield` lines name."""
    lines = [line.strip(" ;") for line in text[text.index("{") :].splitlines()]
    registers, seen = {}, []

    def value(word, type_name):
        if word.startswith("%pred"):
            return registers[word]
        if word[:2] in ("0f", "0d"):
            return struct.unpack(f">{word[1]}", bytes.fromhex(word[2:]))[0]
        return as_type(registers[word] if word[0] == "%" else int(word), type_name)

    at = lines.index("")
    for _ in range(100 * MAX_TURNS):
        at += 1
        negated, guard, opcode, rest = re.match(r"(?:@(!?)(\S+) )?(\S+) ?(.*)", lines[at]).groups()
        if opcode.endswith(":") or (guard and registers[guard] == bool(negated)):
            continue
        if opcode == "ret":
            return seen
        if opcode == "bra":
            at = lines.index(f"{rest}:")
        elif opcode == "//":
            seen.append(value(rest.split()[1], rest.split()[1][1:4]))
        else:
            target, *sources = rest.split(", ")
            name = opcode.rsplit(".", 1)[0] if "setp" in opcode else opcode.split(".")[0]
            result = OPERATIONS[name](*(value(word, opcode[-3:]) for word in sources))
            registers[target] = result if "setp" in name else as_type(result, target[1:4])
    pytest.fail(f"this does not end:\n{text}")


def turns(type_name, bounds, in_registers):
    p = Builder()
    with p.kernel("k"):
        types = [type_name, type_name, type_name.replace("u", "s") if bounds[2] < 0 else type_name]
        operands = [
            p.register(kind, bound) if held else bound
            for kind, bound, held in zip(types, bounds, in_registers, strict=True)
        ]
        with p.loop(*operands, type=type_name) as i:
            p.raw("// yield %0", i)
            for register in itertools.compress(operands, in_registers):
                p.op("mov", register, 1)  # the loop has read it already
    return interpret(p.render())


@pytest.mark.parametrize("type_name", ["s16", "u16", "s32", "u32", "s64", "u64"])
def test_integer_loops_equal_range(type_name, rng):
    half = 2 ** (int(type_name[1:]) - 1)
    low = -half if type_name[0] == "s" else 0
    places = [
        low,
        low + 1,
        low + 7,
        low + half - 2,
        low + half + 3,
        low + 2 * half - 6,
        low + 2 * half - 1,
    ]
    steps = [1, -1, 3, -4, half - 1, -half, low + 2 * half - 1]
    for bounds in itertools.product(places, places, steps):
        expected = list(itertools.islice(range(*bounds), MAX_TURNS))
        if len(expected) < MAX_TURNS:
            assert turns(type_name, bounds, rng.integers(2, size=3)) == expected, bounds


@pytest.mark.parametrize("in_registers", [(0, 0, 0), (1, 1, 0), (1, 1, 1)])
def test_float_loops(in_registers):
    assert turns("f32", (2, 4, 1), in_registers) == [2, 3]
    assert turns("f64", (1, 0, -0.25), in_registers) == [1, 0.75, 0.5, 0.25]
    assert turns("f32", (4, 2, 1), in_registers) == []
    assert turns("f32", (0, np.nan, 1), in_registers) == []
    assert len(turns("f64", (0, 1, 0.1), in_registers)) == 10
    # Adding the step would never move this counter.
    assert set(turns("f32", (2**24, 2**24 + 4, 0.5), in_registers)) == {2**24, 2**24 + 2}


@pytest.mark.parametrize(
    ("type_name", "step"), [("s32", 0), ("u32", 0), ("f32", 0), ("f32", np.nan)]
)
def test_a_register_without_a_step_runs_no_turn(type_name, step):
    assert turns(type_name, (0, 5, step), (0, 0, 1)) == []
    assert turns(type_name, (5, 0, step), (0, 0, 1)) == []


def test_nests_branches_and_early_exits():
    p = Builder()
    with p.kernel("k"):
        test = p.register("pred")
        with p.loop(5) as i, p.loop(i, 0, -1) as j:
            p.op("setp.eq", test, j, 3)
            p.continue_(test)
            p.op("setp.lt", test, j, 2)
            with p.if_(~test):
                p.raw("// yield %0", j)
                p.else_()
                p.raw("// yield %0", i)
                p.break_()
    assert interpret(p.render()) == [1, 2, 2, 2, 3, 4, 2, 4]


def test_rendering():
    p = Builder()
    table = p.variable("const", "s16", "table", initial=[-1, 2])
    outside = p.extern("outside", "f32", ["f32"])
    with p.kernel("k"):
        v, done = p.vector("f32", [1, np.float32(0.5)]), p.label("done")
        p.call(outside, v[1], result=v[0])
        p.op("bra", done)
        p.place(done)
        assert p.format("ld", p.special("tid.x"), table.at(2)) == "ld.const.s16 %u32_0, [table+2];"
    text = p.render("sm_90")
    for part in (
        ".target sm_90",
        "table[2] = {-1, 2}",
        "%v2f32_0.y, 0f3F000000",
        "outside, ($arg0)",
    ):
        assert part in text


def test_misuse_raises_at_its_line_and_sticks():
    p = Builder()
    p.kernel("k").__enter__()
    x = p.register("f32", 0)
    with pytest.raises(kiln.PtxError, match="not one of"):
        p.register("float")
    with pytest.raises(kiln.PtxError, match="known only on the device"):
        bool(x)
    with pytest.raises(kiln.PtxError, match="str is not an operand"):
        p.op("mov", x, "1")
    p.release(x)
    with pytest.raises(kiln.PtxError, match=r"kernel k, instruction 2: neg %f32_0.*released"):
        p.op("neg", x, x)
    with pytest.raises(kiln.PtxError, match="released"):
        p.render()


def test_the_c_example(build, daemon, gpu):
    example = build / "examples/example-ptx-saxpy"
    if not example.exists():
        pytest.skip("the examples are not built")
    built = kiln.Input("ptx", subprocess.check_output([example]))
    assert b"saxpy" in gpu.link([built], load=False).fetch("cubin")
    if daemon.on_gpu:
        assert subprocess.check_output([example, "--run"], env=daemon.env) == b"12 24 36 48\n"
