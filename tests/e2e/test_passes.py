"""Choosing passes, and looking at what they do."""
import os
import re
from pathlib import Path

import pytest

from harness import assert_one_line, run
from tangles import tangle
from trials import FULL_RECORDING, changes_by_pass, pass_names

LAYOUT = ["skip-jumps", "order-blocks", "align-loops"]


@pytest.fixture(scope="module")
def optimize(hone, tmp_path_factory):
    """Writes `fast` from a program whose main alone calls printf."""
    folder = tmp_path_factory.mktemp("passes")
    program, profile = folder / "program", folder / "profile"
    (folder / "program.c").write_text(tangle(4))
    run("gcc", "-O2", "-w", folder / "program.c", "-o", program)
    hone.record(program, "1", flags=[*FULL_RECORDING, "--module", "program", "-o", profile])

    def write(*flags, **options):
        return hone("optimize", "--verify", program, "-p", profile, "-o", "fast", *flags, **options)
    write.expected = run(program, "3").stdout
    return write


def output(optimize, *flags, **options):
    optimize(*flags, **options)
    return Path("fast").read_bytes()


def listed(hone, *flags):
    """The passes that would run, and the others."""
    on, _, off = hone("optimize", "--list-passes", *flags).stdout.partition("\noff\n")
    return [re.findall(r"^ {4}(\S+)", part, re.M) for part in (on, off)]


def pipeline(hone, passes):
    return listed(hone, "--passes", passes)[0]


def test_the_list_is_a_tree_of_all_passes(hone):
    on, off = listed(hone)
    assert on == pipeline(hone, "default") and set(on + off) == set(pass_names(hone.path))
    assert not set(on) & set(off)
    assert listed(hone, "--passes", "all")[1] == [] == pipeline(hone, "none")
    first, *lines = hone("optimize", "--list-passes", "--passes", "all").stdout.splitlines()
    assert first == "pipeline"
    for line in lines:
        assert re.fullmatch(r"  [a-z]+|    [a-z-]+ +[a-z]+s\b.*", line)


def test_groups_stand_for_their_passes(hone):
    text = hone("optimize", "--list-passes", "--passes", "all").stdout
    groups = dict.fromkeys(re.findall(r"^  (\S+)$", text, re.M))
    members = [name for group in groups for name in pipeline(hone, group)]
    assert sorted(members) == sorted(pipeline(hone, "all"))
    assert set(LAYOUT) <= set(pipeline(hone, "layout"))


@pytest.mark.parametrize("passes, expected", [
    ("inline-calls,skip-stubs", "inline-calls skip-stubs"),
    ("skip-stubs,inline-calls,skip-stubs", "skip-stubs inline-calls skip-stubs"),
    ("order-functions,align-loops,skip-jumps,skip-stubs",
     "skip-stubs align-loops skip-jumps order-functions"),
    ("order-functions,order-functions", "order-functions"),
    ("align-loops,+skip-jumps,+align-loops", "skip-jumps align-loops"),
    ("skip-stubs,skip-jumps,skip-stubs,-skip-stubs", "skip-jumps"),
    ("all,-all,skip-jumps", "skip-jumps"),
    ("skip-stubs, skip-jumps\n", "skip-stubs skip-jumps"),
])
def test_order_and_repeats(hone, passes, expected):
    assert pipeline(hone, passes) == expected.split()


def test_signs_change_the_default(hone):
    default = pipeline(hone, "default")
    assert pipeline(hone, "-align-loops") == [name for name in default if name != "align-loops"]
    assert pipeline(hone, "-align-loops,+align-loops") == default
    assert set(pipeline(hone, "+all")) == set(pass_names(hone.path))


@pytest.mark.parametrize("flags, cause", [
    (["--passes", "skip-stubs,inlien"], "'inlien'"),
    (["--passes", "-nothing"], "'nothing'"),
    (["--passes", "+"], "no pass"),
    (["--passes", ","], "no pass"),
    (["--passes", ",".join(["skip-stubs"] * 500)], "more than"),
    (["--passes", "layout", "--dump-after", "skip-stubs"], "'skip-stubs'"),
    (["--dump-after", "order-functions"], "'order-functions'"),
    (["--function", "main"], "--dump-after"),
    (["--limit", "-1"], "--limit"),
    (["--limit", "many"], "'many'"),
], ids=lambda value: " ".join(value)[:40] if isinstance(value, list) else "")
def test_refusals(optimize, flags, cause):
    assert_one_line(optimize(*flags, status=None), cause)
    assert not Path("fast").exists()


def test_looking_changes_nothing(optimize):
    assert output(optimize, "--passes", "all", "--stats", "--dump-after", "all") == \
        output(optimize, "--passes", "all")


def test_stats_have_a_row_for_each_run_of_a_pass(optimize):
    text = optimize("--passes", "skip-stubs,skip-stubs,order-blocks", "--stats").stderr
    first, second = (changes_by_pass(line)["skip-stubs"] for line in text.splitlines()
                     if "skip-stubs" in line)
    assert first > 0 == second and changes_by_pass(text)["order-blocks"] > 0
    assert not changes_by_pass(optimize().stderr)


def headings(result):
    return re.findall(r"^(\S+), (?:before|after) (.*)$", result.stdout, re.M)


def test_dumps(optimize):
    def dump(when, *functions):
        return optimize("--passes", "skip-stubs,order-blocks", "--dump-after", when,
                        *(word for name in functions for word in ["--function", name]))

    assert headings(dump("all", "main")) == [("main", "the first pass"), ("main", "skip-stubs"),
                                             ("main", "order-blocks")]
    assert {name for name, _ in headings(dump("order-blocks", "f1?", "note"))} == \
        {"f10", "f11", "note"}
    assert {"main", "f0"} < {name for name, _ in headings(dump("input"))}
    assert dump("input", "nowhere").stdout == ""
    made = re.compile(r"^ +new +\d+ +call", re.M)
    assert made.search(dump("skip-stubs", "main").stdout)
    assert not made.search(dump("input", "main").stdout)


def step_count(optimize, passes):
    return int(re.search(r"took none of (\d+) steps",
                         optimize("--passes", passes, "--limit", "0").stderr)[1])


def test_the_ends_of_the_limit(optimize):
    assert output(optimize, "--passes", "all", "--limit", "0") == \
        output(optimize, "--passes", "none")
    steps, whole = step_count(optimize, "all"), output(optimize, "--passes", "all")
    for limit in steps, steps + 1, 10**30:
        assert output(optimize, "--passes", "all", "--limit", limit) == whole


def test_any_limit_gives_a_right_program(optimize):
    steps = step_count(optimize, "all")
    for limit in range(1, steps, steps // 20):
        optimize("--passes", "all", "--limit", limit)
        assert run("./fast", "3").stdout == optimize.expected, limit


def test_bisection_finds_one_step(optimize):
    passes = "inline-calls,skip-stubs,layout"

    def shows_it(limit):
        optimize("--passes", passes, "--limit", limit)
        return re.search(r"call +\*.*<printf", run("objdump", "-d", "fast").stdout)

    good, bad = 0, step_count(optimize, passes)
    assert shows_it(bad) and not shows_it(good)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if shows_it(middle) else (middle, bad)
    told = optimize("--passes", passes, "--limit", bad).stderr
    assert "the last was skip-stubs on main\n" in told


def test_the_number_of_threads_changes_nothing(optimize):
    core = min(os.sched_getaffinity(0))
    for limit in [], ["--limit", step_count(optimize, "all") // 2]:
        flags = ["--passes", "all", "--dump-after", "all", *limit]
        assert (optimize(*flags).stdout, Path("fast").read_bytes()) == \
            (optimize(*flags, preexec_fn=lambda: os.sched_setaffinity(0, [core])).stdout,
             Path("fast").read_bytes())
