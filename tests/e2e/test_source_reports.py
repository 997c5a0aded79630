"""What report, export, merge and diff make of the counts from `hone cc`."""
import json
import random
import re
import struct
from pathlib import Path

import pytest

from browser import chromium
from hard_cases import long_unless
from harness import TESTS, assert_one_line, compile_program, copied, run
from hostile import RECORD_START, WILD
from source_counts import calls, counted_files, counted_functions
from source_plans import Branch, Function, Region, Unit, write_profile

APP = """\
#include "twice.h"
#define CHECK(x) do { if (!(x)) abort(); } while (0)
int atoi(const char *), other(int), lost(void);
void abort(void);
volatile int sink;
static void never(void) { sink = 1; }
static int pick(int n)
{
    CHECK(n >= 0);
    if (n > 100 &&
        sink)
        never();
    switch (n % 3) {
    case 0: return /* é */ n < 50 ? 1 : 2;
    case 7: sink++;
    }
    return twice(
        n > 500 && sink);
}
int nested(int n) { int inner(int k) { return k + n; } return inner(0); }
int main(int argc, char **argv)
{
    for (int i = 0; i < atoi(argv[1]); i++)
        sink += pick(i);
    return other(nested(lost()));
}
"""
SOURCES = {"app.c": APP,
           "twice.h": "static inline int twice(int n) { return n * 2; }\n",
           "other.c": '#include "twice.h"\nint other(int n) { return twice(n); }\n',
           "odd.c": "_Decimal32 money;\nint lost(void) { return 0; }\n"}
LINES_AFTER_TEN = {6: 0, 7: 10, 9: 10, 10: 10, 11: 0, 12: 0, 13: 10, 14: 4, 15: 0, 17: 6, 18: 6,
                   21: 1, 23: 11, 24: 10, 25: 1}
TABLE_ROWS, SOURCE_ROWS = ".table .rows .row", ".code[aria-label=Source] .rows .row"


def build(hone, folder, sources):
    for name, text in sources.items():
        Path(folder, name).write_text(text)
    hone("cc", "gcc", *(name for name in sources if name.endswith(".c")), cwd=folder)


def count(folder, rounds, profile):
    run(Path(folder, "a.out").absolute(), rounds, env={"HONE_PROFILE": profile})
    return profile


@pytest.fixture(scope="module")
def tree(hone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    build(hone, folder, SOURCES)
    return folder


@pytest.fixture(scope="module")
def few(tree):
    return count(tree, 10, tree / "few.prof")


@pytest.fixture(scope="module")
def many(tree):
    return count(tree, 200, tree / "many.prof")


@pytest.fixture(scope="module")
def binary(hone, tree):
    """A program that hone cc did not build, and its profile."""
    Path(tree, "plain.c").write_text("int main(void)\n{\n    return 0;\n}\n")
    program = compile_program(tree / "plain", tree / "plain.c", "-g")
    run(hone.instrument(program, tree / "counting"), env={"HONE_PROFILE": tree / "plain.prof"})
    return program, tree / "plain.prof"


@pytest.fixture(scope="module")
def mixed(tree, binary):
    return count(tree, 10, copied(binary[1], tree / "mixed.prof"))


@pytest.fixture(scope="module")
def session():
    with chromium() as opened:
        opened.resize(1400, 1400)
        yield opened


@pytest.fixture
def browser(session):
    yield session
    assert session.complaints() == []


def as_json(hone, *arguments):
    return json.loads(hone(*arguments, "--json").stdout, parse_constant=pytest.fail)


def line_counts(file):
    return {line["line"]: line["count"] for line in file["lines"]}


def place(span):
    return span["line"], span["column"], span["end_column"]


def traced(hone, profile, *options):
    """The lines of each record of the tracefile, by the name of its file."""
    text = hone("export", profile, "--format", "lcov", "-o", "-", *options).stdout
    return {Path(path).name: rest.split() for path, rest in
            re.findall(r"^SF:(.*?)\n(.*?)^end_of_record", text, re.M | re.S)}


def test_overview(hone, few):
    text = hone("report", few).stdout
    assert re.search(r"\(11/15\) .*\(13/21\) .*\(8/17\) .*\(2/3\) +app\.c\n", text)
    assert re.search(r"\(13/17\) .*\(15/23\) .*\(8/17\) .*\(4/5\) +\(total\)\n", text)
    measured, unmeasured = text.split("Not measured")
    assert "odd.c" not in measured and "nested" not in measured
    assert "odd.c: libclang cannot parse line 1" in unmeasured
    assert "nested (app.c:20): libclang cannot parse line 20" in unmeasured


def test_json_has_lines_and_the_columns_of_regions_and_branches(hone, few):
    files, functions = counted_files(hone, few), counted_functions(hone, few)
    assert line_counts(files["app.c"]) == LINES_AFTER_TEN
    assert calls(hone, few) == {"never": 0, "pick": 10, "nested": None, "main": 1, "twice": 7,
                                "other": 1}
    assert files["odd.c"]["reason"] and not any(files["odd.c"]["totals"].values())
    assert [place(each) for each in functions["pick"]["regions"]
            if not each["count"] and each["kind"] == "operand"] == \
        [(11, 9, 13), (14, 42, 43), (18, 20, 24)]
    arms = {place(each): [arm["count"] for arm in each["arms"]]
            for each in functions["pick"]["branches"]}
    assert arms[10, 9, 16] == [0, 10] and arms[13, 13, 18] == [4, 0, 6]


def test_tables(hone, few):
    tables = as_json(hone, "report", few, "--by", "module,function,line")["tables"]
    files, functions, lines = (table["rows"] for table in tables)
    assert [(Path(row["module"]).name, row["cost"]) for row in files[1:]] == \
        [("twice.h", 7), ("other.c", 1), ("odd.c", None)]
    assert [row["function"] for row in functions] == ["pick", "main", "twice", "other"]
    assert (lines[0]["line"], lines[0]["count"], lines[0]["text"]) == (23, 11, APP.split("\n")[22])
    assert "never" in hone("report", few, "--by", "function", "--function", "n*").stdout
    assert "app.c" not in hone("report", few, "--module", "*.h").stdout


def test_annotation(hone, few):
    text = hone("report", few, "--annotate", "pick").stdout
    assert re.search(r"never +12 +never\(\);", text) and "int main" not in text
    for remark in ["!  10:9-16 `n > 100` true 0, false 10", "!  14:42-43 `2` never ran",
                   "`case 7:` never taken", "`CHECK(n >= 0)` in the macro, 1 of 2 regions ran"]:
        assert remark in text
    assert re.search(r"^ +20  int nested.*\n +;  nested is not measured",
                     hone("report", few, "--annotate", "app.c").stdout, re.M)
    assert "never" not in hone("report", few, "--annotate", "odd.c").stdout
    (file,) = as_json(hone, "report", few, "--annotate", "twice")["source_annotation"]["files"]
    assert file["lines"] == [{"line": 1, "count": 7, "text": SOURCES["twice.h"].strip()}]


def test_lcov_agrees_with_the_report(hone, few):
    records = traced(hone, few)
    assert set(records) == {"app.c", "twice.h", "other.c"}
    assert [each for each in records["app.c"] if each.startswith("DA:")] == \
        [f"DA:{line},{runs}" for line, runs in LINES_AFTER_TEN.items()]
    assert {"FNDA:10,pick", "BRDA:10,9,1,10", "BRDA:11,9,0,-", "BRDA:18,9,1,6"} <= \
        set(records["app.c"])
    assert "1 file and 1 function" in hone("export", few, "--format", "lcov", "-o", "info").stderr
    result = run("genhtml", "--branch-coverage", "info", "-o", "html")
    assert re.findall(r"\((\d+ of \d+) ", result.stdout) == ["13 of 17", "4 of 5", "8 of 17"]
    assert result.stderr == ""


def test_lcov_keeps_each_branch_of_macros(hone):
    build(hone, ".", {"app.c": "#define BOTH(x) ((x) > 1 && (x) < 9)\n"
                               "int main(int argc, char **argv)\n{\n"
                               "    return BOTH(argc) + BOTH(argc + 9) - 1 +\n"
                               "        BOTH(argc + 20);\n}\n"})
    count(".", 0, "hone.prof")
    totals = counted_files(hone)["app.c"]["totals"]
    hone("export", "--format", "lcov", "-o", "info")
    summary = run("lcov", "--rc", "lcov_branch_coverage=1", "--summary", "info")
    assert totals["branches"] >= 6
    assert f"({totals['branches_run']} of {totals['branches']} branches)" in summary.stdout


def test_export_shares_a_redirection_with_other_commands(hone, few):
    with open("all", "w") as out:
        run("sh", "-c", '"$0" export "$1" --format lcov -o -; echo after', hone.path, few,
            stdout=out)
    assert re.fullmatch(r"TN:\n.*end_of_record\nafter\n", Path("all").read_text(), re.S)


def test_merging_is_as_running_into_one_profile(hone, tree, few, many):
    hone("merge", few, many, few, "-o", "merged")
    hone("merge", many, few, "--weights", "1,2", "-o", "weighed")
    count(tree, 10, count(tree, 10, copied(many, "together")))
    assert counted_files(hone, "merged") == counted_files(hone, "together")
    assert Path("merged").read_bytes() == Path("weighed").read_bytes()


def test_fractions_keep_what_ran_and_what_did_not(hone, tree, few, many):
    hone("merge", few, many, "--weights", "0.5,0.25", "-o", "merged")
    assert calls(hone, "merged")["pick"] == 55
    hone("merge", "merged", "--weights", "0.2", "-o", "merged")
    assert calls(hone, count(tree, 10, "merged"))["pick"] == 11 + 10
    hone("merge", few, "--weights", "0.001", "-o", "tiny")
    assert line_counts(counted_files(hone, "tiny")["app.c"]) == \
        {line: min(runs, 1) for line, runs in LINES_AFTER_TEN.items()}


def test_diff(hone, few, many):
    found = as_json(hone, "diff", few, many)["source"]
    assert (found["lines_run_a"], found["lines_run_b"]) == (13, 16) and not found["coverage_lost"]
    assert {(14, 42, "operand", 50), (10, 9, "true", 99)} <= \
        {(row["line"], row["column"], row["kind"], row["count"])
         for row in found["coverage_gained"]}
    assert re.search(r"ran only in A\n(.*\n)*.* app\.c:14:42 ", hone("diff", many, few).stdout)
    assert "No function differs" in hone("diff", few, few).stdout


def test_an_edit_loses_only_the_functions_whose_structure_changed(hone):
    build(hone, ".", SOURCES)
    before = copied(count(".", 10, "hone.prof"), "before")
    old = copied("app.c", "old/app.c")
    edited = "\n\n" + APP.replace("n > 100", "n > 99").replace("sink += pick", "if (argc) pick")
    Path("app.c").write_text(edited)
    text = hone("report", "--annotate", "pick").stdout
    assert "has changed since it was compiled" in text and "CHECK" not in text
    assert "app.c" not in traced(hone, before)
    assert "app.c" in traced(hone, before, "--source-dir", old.parent)

    build(hone, ".", {**SOURCES, "app.c": edited})
    count(".", 10, "hone.prof")
    file = counted_files(hone)["app.c"]
    assert (file["text"], file["versions"], file["functions_left_out"]) == ("current", 2, 1)
    assert line_counts(file) == {line + 2: runs * (2 if line < 20 else 1)
                                 for line, runs in LINES_AFTER_TEN.items()}
    changed = as_json(hone, "diff", before, count(".", 10, "after"))["source"]["changed_functions"]
    assert [(row["function"], row["remark"]) for row in changed] == [("main", "structure changed")]

    copied(old, "app.c")
    assert line_counts(counted_files(hone)["app.c"])[7] == 20


def test_a_profile_with_both_kinds_of_counts(hone, binary, few, mixed):
    hone("merge", mixed, mixed, "--weights", "0.5,0.5", "-o", "merged")
    for profile in mixed, "merged":
        assert hone.modules(profile) == hone.modules(binary[1])
        assert counted_files(hone, profile) == counted_files(hone, few)
    tables = as_json(hone, "report", mixed, "--by", "function,call")["tables"]
    assert [table["mode"] for table in tables] == ["exact", "source", "exact"]
    assert {"annotation", "source_annotation"} <= \
        set(as_json(hone, "report", mixed, "--annotate", "main"))
    assert set(traced(hone, mixed)) == {"app.c", "twice.h", "other.c", "plain.c"}
    assert "left out the source" in hone("export", mixed, "--format", "pprof", "-o", "out").stderr
    assert "No function differs" in hone("diff", mixed, "merged").stdout
    run(hone.optimize(binary[0], mixed, "fast"))


def test_refusals(hone, binary, few):
    program, recorded = binary
    formats = ["llvm", "gcc", "bolt", "order", "callgrind", "pprof", "folded"]
    for command in [["optimize", program, "-p", few, "-o", "out"],
                    ["run", "-p", few, "--", program], ["analyze", program, "-p", few],
                    ["diff", recorded, few],
                    *(["export", few, "--format", each, "-o", "out"] for each in formats)]:
        assert_one_line(hone(*command, status=None), "only source counts")
    assert_one_line(hone("report", few, "--by", "loop", status=1), "no table 'loop'")
    assert_one_line(hone("report", few, "--annotate", "absent", status=1), "'absent'")
    assert_one_line(hone("export", few, "--format", "lcov", "--module", "odd.c", "-o", "out",
                         status=1), "no source code is measured")
    assert not Path("out").exists()


def test_page(hone, browser, few, mixed):
    hone("report", few, "--html", "page.html")
    browser.open("page.html")
    assert browser.texts("nav a:not([hidden])") == ["Source coverage"]
    assert "15 of 23 regions" in browser.find(".figures").text
    *numbers, name = browser.rows(TABLE_ROWS)[-1]
    assert set(numbers) == {"–"} and "odd.c" in name and "not measured" in name
    browser.click("a.name", "app.c")
    assert {int(line): int(runs) for runs, line, _ in browser.rows(SOURCE_ROWS) if runs} == \
        LINES_AFTER_TEN
    assert browser.texts("mark.never-ran") == \
        ["sink = 1;", "sink", "never();", "2", "case 7:", "sink++;", "sink"]
    assert browser.texts(".partly-missed") == ["CHECK(n >= 0)"]

    hone("report", mixed, "--html", "mixed.html")
    browser.open("mixed.html", "source?list=function")
    assert {"Functions", "Source coverage"} < set(browser.texts("nav a:not([hidden])"))
    assert "pick" in browser.rows(TABLE_ROWS)[0][-1]


def test_names_and_source_stay_text(hone, browser):
    markup = "<img src=x onerror=alert(1)>"
    text = f"</script><!--{markup}"
    path = Path(f"{markup}\n\x1b.c")
    path.write_bytes(text.encode() + b"\x1b\xff\n")
    missed = Function(text + "\n\udcff", (1, 1, 1, 99), 1, [Region((1, 4, 1, 30), 0)],
                      [Branch((1, 1, 1, 99), (1, 0))])
    write_profile("hone.prof", [Unit([path], [missed, Function("f", (1, 2, 1, 3), reason=text)])])
    hone("report", "--html", "page.html")
    for route in "source", "source?list=function", "source-file?file=0":
        browser.open("page.html", route)
        assert markup in browser.find("main").text and browser.texts("main img") == []
    assert browser.rows(SOURCE_ROWS)[0][2] == text + r"\x1b\xff"
    for command in [["report"], ["report", "--by", "module,function,line"],
                    ["report", "--annotate", "*.c"], ["export", "--format", "lcov", "-o", "-"]]:
        assert not re.search("[\x1b\ufffd]", hone(*command).stdout)
    assert len(hone("export", "--format", "lcov", "-o", "-").stdout.splitlines()) == 14


def test_the_specimen_still_reads(hone):
    """A run of 100 rounds at a weight of 0.5, and one of 8 on top of that."""
    specimen = TESTS / "unit" / "specimens" / "source.profile"
    functions = counted_functions(hone, specimen)
    assert calls(hone, specimen) == {"step": 58, "nested": None, "main": 2}
    assert [(place(each), [arm["count"] for arm in each["arms"]])
            for each in functions["step"]["branches"]] == \
        [((4, 9, 19), [15, 44]), ((6, 13, 18), [15, 15, 15])]


def wild_unit(chance):
    """Well-formed, but with places and counts that no program has."""
    def span():
        line = chance.choice([0, 1, 2, 3, 2**31, 2**32 - 3])
        column, end_column = chance.choices([0, 1, 5, 999, 2**32 - 2], k=2)
        return line, column, line + chance.randrange(2), end_column, chance.randrange(2)

    def some(make):
        return [make() for _ in range(chance.randrange(5))]

    def region():
        return Region(span(), chance.choice(WILD), chance.randrange(2), chance.randrange(4),
                      chance.random() < 0.3)

    def branch():
        labels = some(span)
        return Branch(span(), chance.choices(WILD, k=len(labels) or 2), chance.randrange(2),
                      labels, chance.random() < 0.3)

    def function():
        return Function(chance.choice(["f", "g", ""]), span(), chance.choice(WILD), some(region),
                        some(branch), chance.randrange(2), chance.choice(["", "", "", "why"]))

    for name in "a.c", "b.c":
        Path(name).write_text(chance.choice(["", "é\n", "one\n\ttwo\r\nthree"]))
    return Unit(chance.choices(["a.c", "b.c"], k=2), some(function),
                chance.choice([""] * 5 + ["why"]))


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=long_unless(seed < 6))
                                  for seed in range(200)])
def test_wild_and_damaged_plans(hone, seed):
    chance = random.Random(seed)
    units = [wild_unit(chance) for _ in range(4)]
    write_profile("other.prof", units[:2])
    is_damaged = seed % 2
    if is_damaged:
        at = chance.randrange(len(units[3].bytes))
        units[3].bytes = units[3].bytes[:at] + chance.randbytes(1) + units[3].bytes[at + 1:]
    write_profile("hone.prof", units[:1], units[1:])
    for command in ["report", "report --by module,function,line", "report --html page.html",
                    "report --annotate a.c", "report --annotate f --module b.c",
                    "export --format lcov -o info", "diff other.prof hone.prof",
                    "merge hone.prof other.prof --weights 0.5,3 -o merged", "report merged"]:
        result = hone(*command.split(), status=None, timeout=60)
        if result.returncode:
            assert_one_line(result)
            assert is_damaged or "is damaged" not in result.stderr
    if not is_damaged:
        as_json(hone, "report")
        as_json(hone, "diff", "other.prof", "merged")


def test_a_damaged_plan_is_refused_before_anything_has_been_counted(hone):
    Path("a.c").write_text("int f(void) { return 0; }\n")
    unit = Unit(["a.c"], [Function("f", (1, 5, 1, 26))])
    counted, uncounted = (bytes([2, flags, flags]) for flags in (7, 6))
    for blocks, status in (counted, 0), (uncounted, 1):
        unit.bytes = unit.bytes.replace(counted, blocks)
        whole = Path(write_profile("hone.prof", [unit])).read_bytes()
        end = RECORD_START + struct.unpack_from("<Q", whole, RECORD_START + 8)[0]
        Path("hone.prof").write_bytes(whole[:16] + struct.pack("<Q", end) + whole[24:end])
        assert ("is damaged" in hone("report", status=status).stderr) == bool(status)
