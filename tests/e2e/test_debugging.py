"""gdb, perf, USDT tracers and libgcc's unwinder all find their way through moved code."""
import re
from collections import Counter

import pytest

import oracles
from bench.samples import perf_record
from harness import compile_program, run, stripped
from interpreters import LUA_FLAGS

CHAIN = ["inner", "middle", "outer", "main"]
LUA_SCRIPT = """
    local words, total = {}, 0
    for i = 1, 12 do words[i] = ("%d:%5.2f"):format(i * 7 % 5, i / 3) end
    table.sort(words, function(a, b) return a > b end)
    local text = table.concat(words, " "):gsub("(%d):", "<%1>")
    local object = setmetatable({}, {__index = function(_, key) return #key end})
    for word in text:gmatch("%S+") do total = total * 3 ~ object[word] end
    return text .. total
"""

pytestmark = pytest.mark.parametrize("how", ["instrument", "optimize"])


def with_all_frames(hone, how, program):
    """`inner` is inlined otherwise."""
    if how == "instrument":
        return hone.instrument(program, "output")
    return hone.train("output", program, "300", passes="-inline-calls,-inline-exits")


def gdb(commands, *program):
    options = [word for command in commands for word in ("-ex", command)]
    return run("gdb", "--batch", "--nx", *options, "--args", *program, status=None).stdout


@pytest.mark.parametrize("flag", ["-pie", "-no-pie", "-static", "-g"])
def test_gdb_backtrace(hone, how, flag):
    output = hone.rewrite(how, "output", compile_program("chain", "call_chain.c", flag), "300")
    where = ["info symbol $pc", "up"] * len(CHAIN)
    text = gdb(["run", "backtrace", "echo end of backtrace\\n", *where], output, "3", "fault")
    frames = re.findall(r"^#\d+ .* in (\w+)", text.partition("end of backtrace")[0], re.M)
    assert frames[:len(CHAIN)] == CHAIN, text
    assert re.findall(r"^(\w+)\S*(?: \+ \d+)? in section \.hone\.text", text, re.M) == CHAIN, text


def test_gdb_backtrace_without_symbols(hone, how):
    program = compile_program("chain", "call_chain.c")
    output = hone.rewrite(how, "output", stripped(program, "stripped"), "300")
    text = gdb(["run", "backtrace"], output, "3", "fault")
    ranges = oracles.Symbols(program).ranges
    assert re.findall(r"^#\d+ .* in (\w+)", text, re.M)[:len(CHAIN)] == \
        [f"fn_{ranges[name].start:x}" for name in CHAIN], text


def test_gdb_breakpoint_by_name(hone, how):
    program = compile_program("chain", "call_chain.c")
    output = with_all_frames(hone, how, program)
    text = gdb(["break inner", "run", "backtrace", "delete", "continue"], output, "3")
    assert re.findall(r"^#\d+ .* in (\w+)", text, re.M)[:len(CHAIN)] == CHAIN, text
    assert run(program, "3").stdout in text and "exited normally" in text


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_perf_names_and_call_chains(hone, perf, how, flag):
    output = with_all_frames(hone, how, compile_program("chain", "call_chain.c", flag))
    for rounds in (12000, 36000, 108000):  # A faster machine needs more for as many samples.
        run(*perf_record("perf.data", 1000), "--call-graph=dwarf,2048", "--", output, rounds)
        script = run("perf", "script", "-i", "perf.data", "--no-inline", "-F", "ip,sym").stdout
        chains = Counter(tuple(re.findall(r"^\s*\w+ (\S+)", sample, re.M)[:len(CHAIN)])
                         for sample in script.strip().split("\n\n"))
        if chains.total() > 150:
            break
    assert chains[tuple(CHAIN)] > max(10, 0.8 * chains.total()), chains


def probes(path):
    found = re.findall(r"Name: (\w+)\s+Location: (\w+)", run("readelf", "--notes", path).stdout)
    return {(name, int(address, 16)) for name, address in found}


def probe_hits(program):
    """What a tracer sees, in order."""
    with open("commands", "w") as commands:
        for name in ("entry", "loop", "rare"):
            commands.write(f"break -probe-stap test:{name}\ncommands\nsilent\n"
                           f'printf "hit {name} %ld\\n", $_probe_arg0\ncontinue\nend\n')
    text = gdb(["source commands", "run"], program, "with-rare")
    assert "exited normally" in text
    return re.findall(r"^hit .*", text, re.M)


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_usdt_probes_are_kept_and_listed_for_each_copy(hone, how, flag):
    program = compile_program("probes", "probes.c", flag)
    output = hone.rewrite(how, "output", program)
    expected = probe_hits(program)
    assert len(expected) == 15
    for path in (output, stripped(output, "stripped")):
        listed, new_code = probes(path), oracles.new_code(path)
        assert all(oracles.bytes_at(path, address, 1) == b"\x90" for _, address in listed)
        assert sorted(name for name, address in listed if address in new_code) == \
            sorted(name for name, _ in probes(program))
        assert probe_hits(path) == expected


def test_unwinding_is_right_at_every_instruction(hone, how):
    compile_program("libstepper.so", "stepper.c", "-shared", "-fPIC")
    program = compile_program("lua", "stepped_lua.c", *LUA_FLAGS, "-pie", "-L.", "-lstepper",
                              "-Wl,-rpath,$ORIGIN,-z,now")
    # The training leaves some of what is stepped in the cold parts, and some in the old code.
    output = hone.rewrite(how, "output", program, "local t = {3, 1} table.sort(t) return t[1] .. 1")
    frames = ["all"] * (how == "optimize")
    result, *lines = run(output, LUA_SCRIPT, "step", *frames).stdout.splitlines()
    assert result + "\n" == run(program, LUA_SCRIPT).stdout
    steps = {(int(address, 16), unwinds == "1") for address, unwinds in map(str.split, lines)}
    new_code, symbols = oracles.new_code(output), oracles.Symbols(output)
    assert sum(address in new_code for address, _ in steps) > 5000
    wrong = {address for address, unwinds in steps if not unwinds and address < new_code.stop}
    assert not wrong, {symbols.function_at(address): hex(address) for address in sorted(wrong)}
