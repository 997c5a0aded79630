"""Moved code has the lines, scopes and variables of its original, for the tools that read them."""
import itertools
import os
import re
from collections import Counter
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from bench.samples import perf_record
from harness import PROGRAMS, assert_one_line, compile_program, run, stripped

SOURCE = "source_lines.c"
LINES = (PROGRAMS / SOURCE).read_text().splitlines()
LONG = pytest.mark.long
# The passes that keep each instruction once; test_reshaped_code.py is about the others.
PLAIN = "layout,module"
BUILDS = ["gcc -gdwarf-5", "clang -gdwarf-5", "gcc -gdwarf-4 -gstrict-dwarf -no-pie -gz",
          *(pytest.param(build, marks=LONG) for build in [
              "gcc -gdwarf-4", "clang -gdwarf-4 -no-pie", "gcc -g -O0", "clang -g -O0",
              "gcc -g -fcf-protection", "gcc -gdwarf-3", "gcc -g -static", "gcc -g -Os",
              "clang -g -ffunction-sections -fuse-ld=lld",
              "gcc -g -Wl,--compress-debug-sections=zstd"])]
# addr2line cannot read these even in the original.
BUILDS_FOR_GDB = [pytest.param(build, marks=LONG) for build in [
    "gcc -g -gdwarf64", "gcc -g -gz=zlib-gnu", "gcc -g3 -flto",
    "gcc -gdwarf-4 -fdebug-types-section", "gcc -gdwarf-5 -fdebug-types-section"]]
SYMBOLIZERS = [["addr2line", "-afi", "-e"], ["eu-addr2line", "-a", "-e"],
               ["llvm-symbolizer-22", "-a", "-e"]]


def line_of(text):
    (number,) = (number for number, line in enumerate(LINES, 1) if text in line)
    return number


def build(hone, how="gcc -g", passes=PLAIN):
    compiler, *flags = how.split()
    program = compile_program("program", SOURCE, *flags, compiler=compiler)
    return program, hone.train("output", program, passes=passes)


def gdb(commands, *program):
    Path("commands").write_text("\n".join(commands) + "\n")
    result = run("gdb", "--batch", "--nx", "-iex", "set debug-file-directory .", "-x", "commands",
                 "--args", *program)
    assert "warning" not in result.stderr.replace("warning: Error disabling address", "")
    return result.stdout


def hits(places, *program):
    """How often gdb stops at each place, while the program does what it does alone."""
    commands = [command for number, place in enumerate(places, 1)
                for command in (f"break {place}", f"ignore {number} 1000000")]
    text = gdb(["set breakpoint pending on", *commands, "run", "info breakpoints"], *program)
    assert run(*program).stdout in text and "exited normally" in text, text
    found = re.findall(r"^(\d+) +breakpoint.*(?:\n\s+breakpoint already hit (\d+))?", text, re.M)
    return {places[int(number) - 1]: int(count or 0) for number, count in found}


def line_hits(*program):
    return hits([f"{SOURCE}:{number}" for number in range(1, len(LINES))], *program)


def section_names(path):
    with open(path, "rb") as file:
        return {section.name for section in ELFFile(file).iter_sections()}


def instructions(path, *options):
    """The address and the mnemonic of each instruction, by symbol."""
    text = run("objdump", "-d", "--no-show-raw-insn", *options, path).stdout
    return {name: [(int(address, 16), mnemonic)
                   for address, mnemonic in re.findall(r"^ +(\w+):\t(\S+)", body, re.M)]
            for name, body in re.findall(r"^\w+ <(\S+)>:\n((?:.+\n)*)", text, re.M)}


def positions(symbolizer, path, addresses):
    Path("addresses").write_text("".join(f"{address:#x}\n" for address in addresses))
    with open("addresses") as file:
        text = run(*symbolizer, path, stdin=file, status=None).stdout
    return re.split(r"^0x\w+\n", text.replace(".cold\n", "\n"), flags=re.M)[1:]


def assert_same_positions(program, output, symbolizers=SYMBOLIZERS):
    """Apart from jumps and padding, each copy has the same instructions at the same positions."""
    old, new = instructions(program), instructions(output, "-j", ".hone.text")
    moved = {name.removesuffix(".cold") for name in new} - {"_start"}

    def by_position(symbolizer, path, functions):
        found = [(name.removesuffix(".cold"), address, mnemonic)
                 for name, body in functions.items() for address, mnemonic in body
                 if name.removesuffix(".cold") in moved
                 and not re.match("j|notrack|nop|xchg|cs|data16|int3|endbr", mnemonic)]
        answers = positions(symbolizer, path, [address for _, address, _ in found])
        return Counter((name, mnemonic, answer) for (name, _, mnemonic), answer
                       in zip(found, answers, strict=True) if re.search(r"\.\w+:[1-9]", answer))

    for symbolizer in symbolizers:
        expected = by_position(symbolizer, program, old)
        found = by_position(symbolizer, output, new)
        # Reading a new jump table can take one instruction more, or another one.
        assert all(name in ("choose", "interpret") and mnemonic.startswith(("mov", "lea"))
                   for name, mnemonic, _ in (found - expected) + (expected - found)), symbolizer
        assert {answer for _, _, answer in found} == {answer for _, _, answer in expected}
        # Without an index of addresses, eu-addr2line finds nothing in either.
        assert expected.total() > 50 or symbolizer[0] == "eu-addr2line"


def complaints(path):
    dump = run("readelf", "--all", "--debug-dump", path, status=None)
    # LLVM's check never ends at a call site that lies in a block, as gcc's do.
    is_checkable = not re.search(r"^ <([3-9]|\d\d+)><.*_call_site\)", dump.stdout, re.M)
    verdict = is_checkable and run("llvm-dwarfdump-22", "--verify", path, status=None).stdout
    return {re.sub(r"0x\w+|\d+", "", line)
            for line in re.findall("^(?:error|warning).*", verdict or "", re.M)
            + dump.stderr.splitlines()}


@pytest.mark.parametrize("how", BUILDS + BUILDS_FOR_GDB)
def test_breakpoints_are_hit_as_often(hone, how):
    program, output = build(hone, how)
    expected, found = line_hits(program, "unusual"), line_hits(output, "unusual")
    assert expected[f"{SOURCE}:{line_of('/* cold */')}"] > 0
    # A line whose only code is a jump may have no copy.
    for jump in ("continue;", "break;"):
        del expected[f"{SOURCE}:{line_of(jump)}"], found[f"{SOURCE}:{line_of(jump)}"]
    assert found == expected


@pytest.mark.parametrize("how", BUILDS[:2])
def test_breakpoints_in_a_function_that_is_not_inlined_are_hit_as_often(hone, how):
    program, output = build(hone, how, "-inline-calls,-inline-exits")
    places = [f"{SOURCE}:{line_of(text)}" for text in
              ["/* cold */", "/* hot */", "sink += value", "+= pointers", "value += 3", "printf"]]
    assert hits(places, output, "unusual") == hits(places, program, "unusual")
    assert complaints(output) <= complaints(program)


@pytest.mark.parametrize("how", BUILDS)
def test_copies_have_the_positions_of_their_originals(hone, how):
    program, output = build(hone, how)
    gnu, elfutils, llvm = SYMBOLIZERS
    if how.startswith("clang") and "-gdwarf-4" not in how:
        gnu = ["addr2line", "-a", "-e"]  # It misses some of the original's inlined calls.
    assert_same_positions(program, output, [gnu, elfutils, llvm])
    assert complaints(output) <= complaints(program)


@pytest.mark.parametrize("how", ["gcc -g", "clang -g", pytest.param("gcc -g -O0", marks=LONG)])
def test_a_session_reads_the_same(hone, how):
    program, output = build(hone, how)
    commands = ["break work", "run", "backtrace 2", "next", "next",
                f"break {SOURCE}:{line_of('/* cold */')}", "continue", "info line *$pc",
                "print i", "print is_unusual", "print program", "step", "backtrace 3", "finish",
                "delete", "tbreak mix", "continue", "backtrace 3"]

    def shown(path):
        text = gdb(commands, path, "unusual")
        text = re.sub(r"0x\w+ in |(?<=\w) \(.*\)(?= at)| starts at.*", "", text)
        return re.findall(r"^(?:#\d|\d+\t|\$\d|Line \d+ of).*", text, re.M)

    session = shown(output)
    assert session == shown(program) and "$2 = 1" in session


@pytest.mark.parametrize("how", ["clang -g", "gcc -g -O0"])
def test_a_function_that_is_called_through_its_patch_stops_once(hone, how):
    program, output = build(hone, how)
    assert hits(["main", "early"], output) == hits(["main", "early"], program)


def jumps_in(output):
    return [(start, end) for body in instructions(output, "-j", ".text").values()
            for (start, mnemonic), (end, _) in itertools.pairwise(body) if mnemonic == "jmp"]


@pytest.mark.parametrize("debug", ["-g", pytest.param("-gsplit-dwarf", marks=LONG)])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("how", ["instrument", "optimize"])
def test_no_breakpoint_lies_inside_a_patch(hone, how, compiler, debug):
    program = compile_program("program", SOURCE, "-g", debug, compiler=compiler)
    output = hone.rewrite(how, "output", program)
    places = [f"{SOURCE}:{number}" for number in range(1, len(LINES))]
    places += ["twice", "mix", "early", "tiny", "interpret:add", "interpret:stop"]
    text = gdb([*(f"break {place}" for place in places), "info breakpoints"], output)
    addresses = {int(address, 16) for address in re.findall(r" (0x\w+) in ", text)}
    jumps = jumps_in(output)
    assert len(jumps) > 5 and len(addresses) > 20
    assert not [address for address in addresses for start, end in jumps if start < address < end]
    hits(places, output, "unusual")


@pytest.mark.parametrize("version", ["-gdwarf-5", pytest.param("-gdwarf-4", marks=LONG)])
def test_inlined_code_of_a_split_unit_starts_behind_the_patch(hone, version):
    program, output = build(hone, f"clang {version} -gsplit-dwarf")
    entry = instructions(program)["early"][0][0]
    where = [f"python print(gdb.block_for_pc({entry + offset}).function)" for offset in (4, 5)]
    assert gdb(where, program).split() == ["twice", "twice"]
    assert gdb(where, output).split() == ["early", "twice"]


def test_stepping_into_a_call_through_a_pointer_stops(hone):
    _, output = build(hone, "clang -g")
    text = gdb([f"tbreak {SOURCE}:{line_of('+= pointers')}", "run", "step", "step", "backtrace"],
               output)
    assert re.search(r"^#\d .*early \(", text, re.M), text


@pytest.mark.parametrize("how", ["gcc -g -fuse-ld=gold -Wl,--gdb-index", "clang -g -gpubnames"])
def test_an_index_of_names_hides_nothing(hone, how):
    program, output = build(hone, how)
    assert section_names(program) & {".gdb_index", ".debug_names"}
    places = [f"{SOURCE}:{line_of('/* hot */')}", "work", "mix"]
    assert hits(places, output) == hits(places, program)


def test_library(hone):
    library = compile_program("old/liblines.so", SOURCE, "-g", "-shared", "-fPIC")
    run("gcc", "-o", "program", "-Lold", "-llines", "-Wl,-rpath,$ORIGIN/new:$ORIGIN/old")
    place = [f"{SOURCE}:{line_of('/* hot */')}"]
    os.mkdir("new")
    hone("optimize", "--passes", PLAIN, library, "-o", "new/liblines.so", "--", "./program")
    assert_same_positions(library, "new/liblines.so", SYMBOLIZERS[:1])
    assert hits(place, "./program") == {place[0]: 6}


def split(path, output):
    run("objcopy", "--only-keep-debug", path, f"{output}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={output}.debug", path, output)
    return Path(output).absolute()


def test_the_output_can_be_split(hone):
    _, output = build(hone)
    place = [f"{SOURCE}:{line_of('/* hot */')}"]
    assert hits(place, split(output, "shipped")) == {place[0]: 6}
    assert run(stripped(output, "bare")).stdout == run(output).stdout


def test_a_separate_debug_file_gets_a_companion(hone):
    program = compile_program("program", SOURCE, "-g", "-gz")
    shipped = split(program, "shipped")
    before = Path("shipped.debug").read_bytes()
    os.mkdir("new")
    output = hone.train("new/output", shipped, passes=PLAIN)
    (companion,) = Path("new").glob("hone-*.debug")
    assert Path("shipped.debug").read_bytes() == before
    assert ".debug_info" not in section_names(output)
    assert line_hits(output) == line_hits(hone.train("whole", program, passes=PLAIN))
    addresses = [address for address, _ in instructions("whole", "-j", ".hone.text")["work"]][:20]
    for symbolizer in [*SYMBOLIZERS[:2], ["llvm-symbolizer-22", "--functions=none", "-a", "-e"]]:
        assert positions(symbolizer, output, addresses) == positions(symbolizer, "whole", addresses)
    assert re.search(r" b sink\n(.*\n)*.* t work\.cold\n", run("nm", companion).stdout)


def test_a_companion_finds_the_file_that_dwz_made(hone):
    program = compile_program("program", SOURCE, "-g")
    run("dwz", "-m", "shared.debug", "-r", program, compile_program("other", SOURCE, "-g", "-O1"))
    os.mkdir("new")
    output = hone.train("new/output", split(program, "shipped"), passes=PLAIN)
    places = [f"{SOURCE}:{line_of('/* hot */')}", "mix"]
    assert hits(places, output) == hits(places, program)


def test_nothing_is_added_without_debug_information(hone):
    _, output = build(hone, "gcc")
    assert not [name for name in section_names(output) if "debug" in name]
    assert sorted(os.listdir()) == ["output", "program"]


@pytest.mark.parametrize("name", ["info", "abbrev", "line", "rnglists", "loclists"])
def test_damaged_debug_information_does_not_stop_optimizing(hone, name):
    program = compile_program("program", SOURCE, "-g")
    hone.record(program)
    with open(program, "rb") as file:
        section = ELFFile(file).get_section_by_name(f".debug_{name}").header
    for offset in range(0, section.sh_size - 4, section.sh_size // 6):
        damaged = bytearray(program.read_bytes())
        damaged[section.sh_offset + offset:section.sh_offset + offset + 4] = b"\xff\x80\xff\x7f"
        Path("damaged").write_bytes(damaged)
        os.chmod("damaged", 0o755)
        assert run(hone.optimize("damaged", "hone.prof", "output")).stdout == run(program).stdout


def with_section(path, name, contents):
    Path("contents").write_bytes(contents)
    run("objcopy", "--update-section", f"{name}=contents", path)


def section_bytes(path, name):
    with open(path, "rb") as file:
        return ELFFile(file).get_section_by_name(name).data()


def test_lines_leave_the_patches_of_a_unit_with_damaged_entries(hone):
    program = compile_program("program", SOURCE, "-g", compiler="clang")
    with_section(program, ".debug_info", section_bytes(program, ".debug_info")[:-1] + b"\x7f")
    output = hone.train("output", program)
    rows = run("llvm-dwarfdump-22", "--debug-line", output, status=None).stdout
    starts = [int(address, 16) for address in re.findall(r"^(0x\w+) .*is_stmt$", rows, re.M)]
    entry = instructions(program)["early"][0][0]
    assert starts and not [start for start in starts if entry <= start < entry + 5]


@pytest.mark.parametrize("shared", ["abbrev", "line"])
def test_units_that_all_name_one_large_table_are_refused(hone, shared):
    program = compile_program("program", SOURCE, "-g")
    table = section_bytes(program, f".debug_{shared}")
    if shared == "abbrev":  # One more, whose code takes a megabyte.
        table = table[:-1] + b"\xff" + b"\x80" * 2**20 + b"\x01\x24\0\0\0\0"
    else:
        table = (len(table) - 4 + 2**20).to_bytes(4, "little") + table[4:] + b"\x07" * 2**20
    with_section(program, f".debug_{shared}", table)
    with_section(program, ".debug_info", section_bytes(program, ".debug_info") * 300)
    assert_one_line(hone("instrument", program, "-o", "output", status=1), "too many times")
    assert not Path("output").exists()


@LONG
def test_perf_gives_lines(hone, perf):
    output = hone.train("output", compile_program("chain", "call_chain.c", "-g"), "300")
    run(*perf_record("perf.data", 1000), "--", output, "12000")
    assert "call_chain.c:" in run("perf", "report", "--stdio", "--sort=srcline").stdout


@LONG
def test_many_units_give_the_same_bytes_on_one_core(hone):
    units = [compile_program(f"{number}.o", SOURCE, "-g", "-c", f"-Dmain=main{number}",
                             compiler="clang")
             for number in range(8)]
    calls = "".join(f"main{number}(argc, argv);" for number in range(8))
    Path("main.c").write_text(f"int main(int argc, char **argv) {{ {calls} }}")
    run("gcc", "-w", "-std=gnu89", "main.c", *units, "-o", "program")
    hone.record("./program")
    output = hone.optimize("program", "hone.prof", "output")
    run("taskset", "-c", min(os.sched_getaffinity(0)),
        hone.path, "optimize", "program", "-p", "hone.prof", "-o", "again")
    assert output.read_bytes() == Path("again").read_bytes()
    assert complaints(output) <= complaints("program")
