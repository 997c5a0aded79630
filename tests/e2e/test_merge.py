"""`hone merge`. A sum is judged by an instrumented program that counted the same runs itself."""
import itertools
import json
import os
from pathlib import Path

import pytest
from harness import (TESTS, assert_one_line, compile_program, copied, files_under, function_named,
                     run, stripped)

SPECIMENS = TESTS / "unit" / "specimens"
RUNS = {"a": (1000, 10), "b": (200, 50), "c": (4000, 100)}


@pytest.fixture(scope="module")
def shifting(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("shifting") / "shifting", "shifting.c")


@pytest.fixture(scope="module")
def counting(hone, shifting):
    return hone.instrument(shifting, shifting.with_suffix(".counting"))


@pytest.fixture
def profiles(counting):
    for name, arguments in RUNS.items():
        run(counting, *arguments, env={"HONE_PROFILE": name})


def calls(hone, profile, name="left"):
    return function_named(hone.modules(profile)["shifting"], name)["calls"]


def merged(hone, *arguments, **options):
    hone("merge", *arguments, "-o", "merged", **options)
    return Path("merged").read_bytes()


def test_the_sum_is_what_one_profile_of_all_the_runs_holds(hone, counting, profiles):
    for name in "abbbc":
        run(counting, *RUNS[name], env={"HONE_PROFILE": "together"})
    result = hone("merge", "a", "b", "c", "--weights", "1,3,1", "-o", "merged")
    assert "1 module from 3 profiles" in result.stderr
    assert hone.modules("merged") == hone.modules("together")
    assert calls(hone, "merged") == 100 + 3 * 100 + 4000


def test_order_and_grouping_change_no_byte(hone, profiles):
    others = sorted(SPECIMENS.glob("*.profile"))
    expected = merged(hone, *RUNS, *others)
    for first, second, third in itertools.permutations(RUNS):
        hone("merge", first, *others[:2], second, "-o", "part")
        assert merged(hone, *reversed(others[2:]), third, "part") == expected


def test_the_output_may_be_an_input_and_takes_further_runs(hone, counting, shifting, profiles):
    hone("merge", "a", "b", "-o", "a")
    run(counting, 100, 100, env={"HONE_PROFILE": "a"})
    assert calls(hone, "a") == 300
    run(hone.optimize(shifting, "a", "fast"), 100, 50)


def test_fractions_are_added_before_they_are_rounded(hone, counting, shifting, profiles):
    merged(hone, *"a" * 10, "--weights", ",".join(["0.1"] * 10))
    assert hone.modules("merged") == hone.modules("a")
    merged(hone, "a", "c", "--weights", "0.5,0.001")
    assert [calls(hone, "merged", name) for name in ("left", "right", "steady")] == [54, 450, 1]
    run(hone.optimize(shifting, "merged", "fast"), 100, 50)
    run(counting, 100, 100, env={"HONE_PROFILE": "merged"})
    assert calls(hone, "merged") == 154


def test_sums_stop_at_the_limit(hone, profiles):
    for _ in range(2):
        result = hone("merge", "c", "--weights", "1e9", "-o", "c")
    assert "limit" in result.stderr
    assert calls(hone, "c") == 2 ** 63 - 1 and calls(hone, "c", "right") == 0
    assert "counts-lost" in hone.modules("c")["shifting"]["caveats"]


def test_one_build_is_one_module_wherever_it_ran(hone, shifting, profiles):
    programs = [copied(shifting, "elsewhere/shifting"), stripped(shifting, "stripped")]
    for index, program in enumerate(programs):
        hone.record(program, 100, 100, flags=["-o", f"recorded-{index}", "--module", program.name])
    merged(hone, "a", "recorded-0", "recorded-1")
    (module,) = hone.modules("merged").values()
    assert module["runs"] == 3 and function_named(module, "left")["calls"] == 300


def test_builds_and_modes_stay_apart(hone):
    for name, flags, mode in ("old", [], "exact"), ("seen", [], "cover"), \
            ("new", ["-DLATER"], "exact"):
        program = compile_program("shifting", "shifting.c", *flags)
        hone.record(program, 100, 30, flags=["-o", name, "--mode", mode, "--module", "shifting"])
    result = hone("merge", "old", "new", "seen", "seen", "-o", "merged")
    assert "several builds" in result.stderr
    modules = json.loads(hone("report", "merged", "--json").stdout)["modules"]
    assert sorted((module["mode"], function_named(module, "left")["calls"] or 1)
                  for module in modules) == [("cover", 1), ("exact", 30), ("exact", 30)]


def test_samples_keep_their_stacks(hone):
    def calls_on_stacks(profile):
        (table,) = json.loads(hone("report", profile, "--by", "call", "--json").stdout)["tables"]
        return {(row["caller"], row["callee"]): row["count"] for row in table["rows"]}

    sampled = SPECIMENS / "sample.profile"
    merged(hone, sampled, sampled, "--weights", "2,5")
    once = calls_on_stacks(sampled)
    assert once and calls_on_stacks("merged") == {call: 7 * cost for call, cost in once.items()}


def test_lists_read_as_people_save_them(hone, profiles):
    os.rename("b", "b, with spaces")
    expected = merged(hone, "a", "b, with spaces", "c", "--weights", "1,1,2")
    Path("list").write_bytes(b"\xef\xbb\xbf# the fleet\r\n\r\na \r\nb, with spaces\r\n2, c")
    assert merged(hone, "--list", "list") == expected
    with open("list") as names:
        assert merged(hone, "-", stdin=names) == expected


def test_thousands_of_files_in_folders(hone, profiles):
    for index in range(3000):
        Path(f"fleet/{index % 3}").mkdir(parents=True, exist_ok=True)
        os.link("a", f"fleet/{index % 3}/{index}.prof")
    Path("fleet/.unfinished").write_text("no profile")
    run("prlimit", "--nofile=32", hone.path, "merge", "fleet", "b", "--weights", "2,1", "-o", "sum")
    assert calls(hone, "sum") == 2 * 3000 * 100 + 100


@pytest.mark.parametrize("arguments, causes", [
    ("a missing", ["missing: cannot open"]),
    ("a text", ["text: is not a hone profile"]),
    ("a short b", ["short: is cut short"]),
    ("a flipped", ["flipped: is damaged"]),
    ("flipped a", ["flipped: is damaged"]),
    ("a empty", ["empty: the folder has no files"]),
    ("", ["no profiles are named"]),
    ("-", ["no profiles are named"]),
    ("--list missing", ["missing: cannot open"]),
    ("--list text", ["text", "line 2", "'0' is not a weight"]),
    ("--list a", ["a: "]),
    ("a b --weights 1", ["one weight for each"]),
    ("a --weights 1,2", ["one weight for each"]),
    ("a b --weights 1,", ["'' is not a weight"]),
    *[(f"a --weights={weight}", [f"'{weight}' is not a weight"])
      for weight in ("-1", "nan", "inf", "0x10", "1e99", "1e-9", "2x")],
])
def test_bad_input_is_named_and_nothing_is_written(hone, profiles, arguments, causes):
    whole = bytearray(Path("a").read_bytes())
    Path("short").write_bytes(whole[:5000])
    whole[4096 + 300] ^= 1
    Path("flipped").write_bytes(whole)
    Path("text").write_text("a\n0,b\n")
    Path("empty").mkdir()
    before = files_under(".")
    assert_one_line(hone("merge", *arguments.split(), "-o", "c", status=None), *causes)
    assert files_under(".") == before
