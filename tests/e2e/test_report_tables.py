"""`hone report --by` and `--annotate`."""
import json
import re
from pathlib import Path

import pytest

import oracles
from harness import PROGRAMS, assert_one_line, compile_program, copied, run, stripped

ALL_TABLES = "module,function,line,loop,path,call"
SOURCE = PROGRAMS / "annotated.c"
GRID_CALLS = {("common", "indirect"): 300, ("rare", "indirect"): 100, ("forward", "direct"): 50,
              ("rand", "direct"): 10}


def line_of(comment):
    (number,) = (number for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
                 if f"/* {comment} " in text)
    return number


def record(hone, program, *flags):
    """Gives the profile, which lies beside the program."""
    profile = program.with_suffix(".prof")
    hone.record(program, flags=("-o", profile, "--module", program.name, *flags))
    return profile


@pytest.fixture(scope="module", params=["gcc", "clang"])
def program(request, tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("annotated") / "annotated", SOURCE, "-g",
                           "-gdwarf-4", compiler=request.param)


@pytest.fixture(scope="module")
def profile(hone, program):
    return record(hone, program, "--paths")


def rows(hone, profile, table, *options):
    report = json.loads(hone("report", profile, "--by", table, "--json", *options).stdout)
    (table,) = report["tables"]
    return table["rows"]


def annotation(hone, profile, name, *options):
    report = hone("report", profile, "--annotate", name, "--json", *options)
    return json.loads(report.stdout)["annotation"]


def instructions(function):
    return {int(each["address"], 16): {**each, "count": block["count"]}
            for block in function["blocks"] for each in block["instructions"]}


def calls_from(edges, caller):
    return {(edge["callee"], edge["kind"]): edge["count"]
            for edge in edges if edge["caller"] == caller}


def test_tables_add_up_to_the_same_total(hone, profile):
    (module,) = rows(hone, profile, "module")
    functions = rows(hone, profile, "function")
    assert [row["cost"] for row in functions] == sorted((row["cost"] for row in functions),
                                                        reverse=True)
    assert sum(row["cost"] for row in functions) == module["cost"]
    assert {row["function"]: row["calls"] for row in functions}["common"] == 350
    paths = rows(hone, profile, "path", "--function", "grid")
    assert sum(row["cost"] for row in paths) == functions[0]["cost"]
    assert sum(row["share_of_paths"] for row in paths) == pytest.approx(1, abs=1e-4)


def test_lines_have_counts_and_text(hone, profile):
    lines = {row["line"]: row for row in rows(hone, profile, "line") if row["file"] == str(SOURCE)}
    assert [lines[line_of(name)]["count"] for name in ("inlined", "sometimes", "outer")] == \
        [400, 50, 10]
    assert lines[line_of("inlined")]["text"] == '    sink = value * 3; /* inlined "<b>\\ */'
    assert line_of("never") not in lines
    assert line_of("outer") not in \
        [row["line"] for row in rows(hone, profile, "line", "--function", "rare")]


def test_loops_are_nested_and_placed(hone, profile):
    outer, inner = rows(hone, profile, "loop", "--function", "grid")
    assert [(loop["depth"], loop["entries"], loop["iterations_per_entry"])
            for loop in (outer, inner)] == [(1, 1, 10), (2, 10, 40)]
    assert outer["cost"] == outer["own_cost"] + inner["cost"]
    assert line_of("inlining") <= inner["line"] <= line_of("inner")
    assert outer["line"] == line_of("outer")


def test_calls_of_each_kind(hone, profile):
    edges = rows(hone, profile, "call")
    assert calls_from(edges, "grid") == GRID_CALLS
    assert calls_from(edges, "forward") == {("common", "tail"): 50}
    assert [(edge["caller"], edge["imported"])
            for edge in rows(hone, profile, "call", "--function", "rand")] == [("grid", True)]
    assert {edge["caller"] for edge in rows(hone, profile, "call", "--function", "common")} == \
        {"grid", "forward"}


@pytest.mark.parametrize("flags", [["-fno-plt"], ["-fcf-protection", "-Wl,-z,ibtplt"], ["-no-pie"]])
def test_imports_have_names_however_they_are_called(hone, flags):
    profile = record(hone, compile_program("annotated", SOURCE, *flags))
    assert calls_from(rows(hone, profile, "call"), "grid") == GRID_CALLS
    assert "<rand@import>" in hone("report", profile, "--annotate", "grid").stdout


def test_disassembly_agrees_with_objdump_and_callgrind(hone, program, profile):
    listed = instructions(annotation(hone, profile, "grid"))
    dump = run("objdump", "--disassemble=grid", "-Mintel", "--no-show-raw-insn", program).stdout
    dumped = {int(address, 16): text
              for address, text in re.findall(r"^ +(\w+):\t(.*)", dump, re.M)}
    assert all("nop" in dumped[address] or "xchg" in dumped[address]
               for address in dumped.keys() - listed.keys())
    counts = oracles.read_counts(oracles.callgrind("reference", program), program.name)
    for address, instruction in listed.items():
        assert instruction["count"] == counts.get(address, 0)
        mnemonic = dumped[address].split()[0]
        if mnemonic in ("mov", "call", "add", "push", "lea", "ret"):
            assert instruction["text"].split()[0] == mnemonic
        if target := re.search(r"(\w+) <(.*)>$", dumped[address]):
            assert int(instruction["target"], 16) == int(target[1], 16)
            assert instruction["target_name"] == target[2].replace("@plt", "@import")


def test_inline_stacks_agree_with_addr2line(hone, program, profile):
    listed = instructions(annotation(hone, profile, "grid"))
    answers = run("addr2line", "-aife", program, *map(hex, listed)).stdout
    stacks = [re.findall(r"^(\w+)\n.*:(\d+|\?)", answer, re.M)
              for answer in re.split(r"^0x\w+\n", answers, flags=re.M)[1:]]
    assert [[(frame["function"], str(frame["line"] or "?")) for frame in each["source"]]
            for each in listed.values()] == stacks
    assert [("note", str(line_of("inlined"))), ("grid", str(line_of("inlining")))] in stacks


def test_annotated_text_has_source_probabilities_and_targets(hone, profile):
    text = hone("report", profile, "--annotate", "grid").stdout
    assert re.search(rf" 50 +{line_of('sometimes')} +forward\(column\);", text)
    assert f"; annotated.c:{line_of('inlining')} inlines note\n" in text
    assert re.search(r"taken (12.50% \(50\)|87.50% \(350\))", text)
    assert "-> common  75.00% (300)\n" in text and "-> rare  25.00% (100)\n" in text
    function = annotation(hone, profile, "grid")
    for block in function["blocks"]:
        if block["end"] == "branch" and block["count"]:
            assert sum(edge["probability"] for edge in block["edges"]) == pytest.approx(1, abs=1e-4)
    lines = {line["line"]: line for line in function["lines"]}
    assert lines[line_of("inlining")]["cost"] >= lines[line_of("inlined")]["own_cost"] > 0


def test_a_function_that_never_ran_is_annotated_with_zeros(hone, profile):
    function = annotation(hone, profile, "idle")
    assert {each["count"] for each in instructions(function).values()} == {0}
    assert {line["line"]: line["count"] for line in function["lines"]}[line_of("never")] == 0


def test_a_function_left_in_place_is_annotated_without_counts(hone, hard_case):
    run(hone.instrument(hard_case("data-in-text.gcc-pie"), "counting"))
    function = annotation(hone, "hone.prof", "inside")
    assert function["cost"] is None and function["reason"] == "unreached-bytes"
    assert {each["count"] for each in instructions(function).values()} == {None}
    assert "Not measured" in hone("report", "--annotate", "inside").stdout
    (row,) = rows(hone, "hone.prof", "function", "--function", "inside")
    assert row["cost"] is row["calls"] is None


def test_jump_table_targets_are_shown(hone, hard_case):
    run(hone.instrument(hard_case("switch-basic.gcc-pie"), "counting"))
    functions = hone.modules()["switch-basic"]["functions"]
    switch = next(each for each in functions for block in each.get("blocks", ())
                  if block["end"] == "indirect-jump" and block["count"])
    assert re.search(r"jmp r\w+\n(.* jumps together:\n)? +; +-> 0x\w+ +[\d.]+% \(",
                     hone("report", "--annotate", switch["address"]).stdout)


def test_a_function_is_found_by_any_of_its_names(hone):
    Path("overloads.cc").write_text("namespace n { int f(int x) { return x; }\n"
                                    "int f(char) { return 0; } }\n"
                                    "int main() { return n::f(0) + n::f('a'); }\n")
    program = compile_program("overloads", Path("overloads.cc").absolute(), "-O0", compiler="g++")
    profile = record(hone, program)
    start = oracles.Symbols(program).ranges["_ZN1n1fEi"].start
    for name in ("_ZN1n1fEi", "n::f(int)", "*f(i*", hex(start), f"{start + 1:x}"):
        assert annotation(hone, profile, name)["function"] == "n::f(int)"
    several = hone("report", profile, "--annotate", "n::f", status=1)
    assert_one_line(several, "2 functions", f"n::f(int) at {start:#x}", "n::f(char)")
    assert several.stdout == ""


@pytest.mark.parametrize("options, cause", [
    (["--annotate", "absent"], "no function has the name or address 'absent'"),
    (["--annotate", "0xffffffffffffffff"], "no function"),
    (["--by", "function,lop"], "'lop' is not a table"),
    (["--by", ""], "is not a table"),
    (["--module", "absent"], "no module matches"),
    (["--function", "absent", "--json"], "no function matches"),
])
def test_what_is_not_there_is_refused(hone, profile, options, cause):
    result = hone("report", profile, *options, status=None)
    assert_one_line(result, cause)
    assert result.stdout == ""


def test_top_and_patterns_narrow_every_form(hone, profile):
    assert len(rows(hone, profile, "function", "--top", "2")) == 2
    text = hone("report", profile, "--by", "function", "-n", "1").stdout
    assert " grid\n" in text and "common" not in text and "more rows)" in text
    assert "grid" not in hone("report", profile, "--function", "r*").stdout
    for options in (["--top", "1"], ["--function", "gr?d"]):
        (module,) = json.loads(hone("report", profile, "--json", *options).stdout)["modules"]
        assert [function["name"] for function in module["functions"]] == ["grid"]


def test_without_debug_information_and_then_without_the_binary(hone, program):
    bare = stripped(program, "bare")
    profile = record(hone, bare)
    grid = hex(oracles.Symbols(program).ranges["grid"].start)
    result = hone("report", profile, "--by", ALL_TABLES, "--annotate", grid)
    assert "<rand@import>" in result.stdout
    assert result.stderr.count("\n") == 1 and "no debug information" in result.stderr
    loops = rows(hone, profile, "loop")

    moved = copied(bare, "elsewhere/moved")
    bare.unlink()
    result = hone("report", profile, "--by", ALL_TABLES, "--annotate", grid)
    assert result.stderr.count("\n") == 1 and "--binary" in result.stderr
    assert "taken " in result.stdout and "<rand@import>" not in result.stdout
    assert [loop["entries"] for loop in rows(hone, profile, "loop")] == \
        [loop["entries"] for loop in loops]
    assert "<rand@import>" in hone("report", profile, "--annotate", grid, "--binary", moved).stdout


def test_many_notices_are_counted(hone):
    for number in range(5):
        hone.record(compile_program(f"bare{number}", SOURCE, f"-Wl,--build-id=0x0{number}"),
                    flags=("--module", f"bare{number}", "-o", f"{number}.prof"))
    hone("merge", *Path().glob("?.prof"), "-o", "hone.prof")
    *notices, last = hone("report", "--by", "line").stderr.splitlines()
    assert len(notices) == 3 and "and 2 more notices" in last
    assert "bare4 has no debug" in hone("report", "--by", "line", "--module", "bare4").stderr


def test_coverage_says_what_ran_and_claims_no_counts(hone, program):
    profile = record(hone, copied(program, "annotated"), "--mode", "cover")
    assert {loop["entries"] for loop in rows(hone, profile, "loop")} == {None}
    assert ("forward", "direct") in calls_from(rows(hone, profile, "call"), "grid")
    text = hone("report", profile, "--annotate", "grid", "--by", ALL_TABLES).stdout
    assert "both ways" in text and "taken 1" not in text
    assert re.search(r"never +\w+: +mov", hone("report", profile, "--annotate", "idle").stdout)


def test_every_mode_has_every_table_and_marks_its_estimates(hone, programs, mode):
    """What bursts and samples catch varies, so this holds for whatever they did."""
    hone.record(programs("annotated"), 500_000 if mode in ("burst", "sample") else 10,
                flags=("--mode", mode, "--module", "annotated"))
    hone("report", "--by", ALL_TABLES)
    is_estimated = mode in ("burst", "sample")
    for table in json.loads(hone("report", "--by", ALL_TABLES, "--json").stdout)["tables"]:
        assert table["mode"] == mode and all(0 <= row["share"] <= 1 for row in table["rows"])
        if table["by"] == "loop":
            assert table["estimated"] == is_estimated
        if table["by"] == "function" and "grid" in (row["function"] for row in table["rows"]):
            assert annotation(hone, "hone.prof", "grid")["estimated"] == is_estimated
            assert ("~" in hone("report", "--annotate", "grid").stdout) == is_estimated
