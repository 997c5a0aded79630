"""Unwinders and debuggers in code that passes have inlined, repeated and shrink-wrapped."""
import re
from pathlib import Path

import pytest

import oracles
from harness import PROGRAMS, compile_program, run
from trials import changes_by_pass

# Promotion would only inline the callers too.
PASSES = "-promote-calls"
WATCH = """
import gdb
FACTORS = {"once": 1, "twice": 2, "thrice": 3, "five_times": 5}
gdb.execute("set suppress-cli-notifications on")
gdb.execute("break main")
gdb.execute("run")
gdb.execute("delete")
while (turn := int(gdb.parse_and_eval("turn"))) < 3:
    frame = gdb.newest_frame()
    text = frame.architecture().disassemble(frame.pc())[0]["asm"]
    while frame.name() != "main":
        for name, factor in FACTORS.items():
            try:
                value = int(frame.read_var(name))
            except (ValueError, gdb.error):
                continue
            print("value", frame.name(), name, frame.find_sal().line, value == turn * factor)
        frame = frame.older()
    gdb.execute("nexti" if "printf" in text or "*" in text else "stepi")
"""


def optimize(hone, program, passes, *fired, arguments=()):
    said = hone("optimize", "--verify", "--stats", "--passes", passes, "-o", "fast", "--", program,
                *arguments).stderr
    changes = changes_by_pass(said)
    assert all(changes[name] for name in fired), changes
    return Path("fast").absolute()


def listing(path):
    """The text of each instruction by its address, for each function's copy."""
    text = run("objdump", "-d", "--no-show-raw-insn", "-j", ".hone.text", path).stdout
    copies = {}
    for name, body in re.findall(r"^\w+ <(\S+?)(?:\.cold)?>:\n((?:.+\n)*)", text, re.M):
        copies.setdefault(name, {}).update(
            (int(address, 16), code) for address, code in re.findall(r"(\w+):\t(.*)", body))
    return copies


@pytest.fixture
def frames(hone):
    compile_program("libstepper.so", "stepper.c", "-shared", "-fPIC")
    program = compile_program("frames", "reshaped_frames.cc", "-fno-shrink-wrap", "-pthread",
                              "-fnon-call-exceptions", "-L.", "-lstepper",
                              "-Wl,-rpath,$ORIGIN,-z,now", compiler="g++")
    return program, optimize(hone, program, PASSES, "inline-calls", "shrink-wrap",
                             arguments=["train"])


def assert_each_shape_runs(copies, stepped):
    def ran(name, pattern):
        return [code for address, code in copies[name].items()
                if address in stepped and re.match(pattern, code)]

    inside = r" +\w+ <frameless(\+|\.cold)"
    for caller in ("call_", "guard_"):
        assert not ran(caller + "leaf", "call") and not ran(caller + "tail_with_table", "call")
        assert ran(caller + "frameless", "call" + inside)
    assert not copies["frameless"][min(copies["frameless"])].startswith("push")
    assert ran("frameless", "push") and ran("framed", r"(push +%r1[2-5]|mov +%r1[2-5],.*\(%rsp\))")
    assert ran("call_tail", "call" + inside) or ran("tail", "jmp" + inside)


def test_every_way_to_unwind(frames):
    program, fast = frames
    steps = [(int(address, 16), is_right == "1")
             for address, is_right in map(str.split, run(fast, "step").stdout.splitlines())]
    assert_each_shape_runs(listing(fast), {address for address, _ in steps})
    symbols = oracles.Symbols(fast)
    assert not {(symbols.function_at(address), hex(address))
                for address, is_right in steps if not is_right}

    for mode, sign in [("throw", "caught 1"), ("cancel", "cancelled"), ("fault", "caught 2")]:
        expected = run(program, mode).stdout
        assert expected.count(sign) >= 10 and expected.count("kept 11 22 33 44 55 66") >= 5
        assert run(fast, mode).stdout == expected


def watch(program):
    Path("watch.py").write_text(WATCH)
    text = run("gdb", "--batch", "--nx", "-x", "watch.py", "--args", program, "short").stdout
    found = re.findall(r"^value (\w+) (\w+) (\d+) (\w+)", text, re.M)
    return ({(function, name) for function, name, _, verdict in found if verdict == "True"},
            {tuple(place) for *place, verdict in found if verdict == "False"})


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.long)])
def test_no_variable_has_a_wrong_value(hone, compiler):
    program = compile_program("program", "watched_values.c", "-g", compiler=compiler)
    _, wrong_before = watch(program)
    _, wrong = watch(optimize(hone, program, "default", "inline-calls", "shrink-wrap"))
    assert {place[:2] for place in wrong} <= {place[:2] for place in wrong_before}
    right, wrong = watch(optimize(hone, program, "paths,layout", "unroll-loops"))
    assert {place[:2] for place in wrong} <= {place[:2] for place in wrong_before}
    assert {("loops", "twice"), ("wrapped", "thrice"), ("inlines", "twice")} <= right


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_breakpoint_stops_in_each_copy_of_a_line(hone, compiler):
    program = compile_program("program", "watched_values.c", "-g", compiler=compiler)
    fast = optimize(hone, program, "paths,values,layout", "unroll-loops")
    lines = (PROGRAMS / "watched_values.c").read_text().splitlines()
    (line,) = (number for number, text in enumerate(lines, 1) if "repeated" in text)
    text = run("gdb", "--batch", "--nx", "-ex", f"break watched_values.c:{line}", "-ex",
               "ignore 1 1000", "-ex", "run", "-ex", "info breakpoints", "--args", fast,
               "short").stdout
    assert "already hit 120 times" in text and re.search(r"^1\.3 ", text, re.M), text


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_rows_start_instructions_and_calls_keep_their_lines(hone, compiler):
    def lines_of_calls(path, *options):
        text = run("objdump", "-d", "--no-show-raw-insn", *options, path).stdout
        calls = re.findall(r"\tcall .*<(?:note|printf|early|work|choose)\b.*\n +(\w+):", text)
        found = run("llvm-symbolizer-22", "--no-inlines", "--functions=none", "-e", path,
                    *(hex(int(after, 16) - 1) for after in calls)).stdout.split()
        return set(found)

    program = compile_program("program", "source_lines.c", "-g", compiler=compiler)
    fast = optimize(hone, program, "all", "inline-calls", "skip-stubs")
    starts, new_code = set().union(*listing(fast).values()), oracles.new_code(fast)
    table = run("llvm-dwarfdump-22", "--debug-line", fast).stdout
    rows = {int(address, 16) for address in re.findall(r"^(0x\w+) (?!.*end_seq)", table, re.M)}
    assert len(rows & starts) > 50 and {row for row in rows if row in new_code} <= starts
    assert set() < lines_of_calls(fast, "-j", ".hone.text") <= lines_of_calls(program)
