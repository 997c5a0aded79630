"""`hone diff`, on a program whose arguments say how often everything in it runs."""
import functools
import json

import pytest
from harness import PROGRAMS, TESTS, assert_one_line, compile_program, run

SPECIMENS = TESTS / "unit" / "specimens"
TABLES = ("hotter", "colder", "appeared", "vanished", "calls", "call_edges", "branches",
          "coverage_gained", "coverage_lost")


@pytest.fixture(scope="module")
def profile(hone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")

    @functools.cache
    def program(name, *flags):
        return compile_program(folder / name, "shifting.c", "-g", *flags)

    @functools.cache
    def record(rounds, percent, build=("shifting",), flags=()):
        output = tmp_path_factory.mktemp("profile") / "hone.prof"
        built = program(*build)
        hone.record(built, rounds, percent, flags=["-o", output, "--module", built.name, *flags])
        return output
    return record


def diff(hone, *arguments):
    return json.loads(hone("diff", "--json", *arguments).stdout)


def counts(rows):
    return {row["function"]: (row["count_a"], row["count_b"]) for row in rows}


def names(rows):
    return {row["function"] for row in rows}


def test_a_profile_is_the_same_as_itself(hone, profile):
    for path in profile(1000, 10), *SPECIMENS.glob("*.profile"):
        found = diff(hone, path, path)
        assert found["similarity"] == (None if "source" in found else 1)
        assert not any(found[table] for table in TABLES)
    assert "No function differs" in hone("diff", path, path).stdout


def test_a_multiple_has_the_same_shares(hone, profile):
    hone("merge", profile(1000, 10), "--weights", "3", "-o", "thrice")
    found = diff(hone, profile(1000, 10), "thrice")
    assert found["similarity"] == 1 and not found["colder"] and not found["branches"]
    assert counts(found["calls"])["left"] == (100, 300)


def test_heat_calls_and_bias(hone, profile):
    old, new = profile(1000, 10), profile(1000, 80)
    found = diff(hone, old, new)
    assert "left" in names(found["hotter"]) and found["colder"][0]["function"] == "right"
    assert counts(found["calls"]) == {"left": (100, 800), "right": (900, 200)}
    assert {(row["function"], row["callee"], row["count_b"]) for row in found["call_edges"]} == \
        {("choose", "left", 800), ("choose", "right", 200)}
    (branch,) = found["branches"]
    assert (branch["function"], branch["taken_a"], branch["taken_b"]) == ("choose", 0.9, 0.2)
    line = int(branch["source"].removeprefix("shifting.c:"))
    assert "goes_left" in (PROGRAMS / "shifting.c").read_text().splitlines()[line - 1]
    assert not found["coverage_gained"] and not found["coverage_lost"]

    def shares(path):
        functions = hone.modules(path)["shifting"]["functions"]
        costs = {(function["address"], index): block["count"] * block["instructions"]
                 for function in functions
                 for index, block in enumerate(function.get("blocks") or [])}
        return {key: cost / sum(costs.values()) for key, cost in costs.items()}

    before, after = shares(old), shares(new)
    overlap = sum(min(share, after.get(key, 0)) for key, share in before.items())
    assert found["similarity"] == pytest.approx(overlap, abs=1e-5)
    assert diff(hone, new, old)["similarity"] == found["similarity"]


@pytest.mark.parametrize("modes", [("exact", "exact"), ("cover", "cover"), ("exact", "cover")])
def test_coverage(hone, profile, modes):
    found = diff(hone, *(profile(100, percent, flags=("--mode", mode))
                         for percent, mode in zip((0, 100), modes)))
    assert names(found["appeared"]) == {"left"} and names(found["vanished"]) == {"right"}
    assert names(found["coverage_gained"]) == {"left", "choose"}
    assert names(found["coverage_lost"]) == {"right", "choose"}
    assert bool(found["calls"]) == ("cover" not in modes) != bool(found["notes"])


@pytest.mark.parametrize("name", ["later/shifting", "renamed"])
def test_another_build_with_its_branch_turned_round(hone, profile, name):
    same = diff(hone, profile(1000, 10), profile(1000, 10, (name, "-DLATER")))
    (module,) = same["modules"]
    assert not module["same_build"] and same["similarity"] > 0.8
    assert names(same["appeared"]) == names(same["calls"]) == {"novel"}
    assert not same["vanished"] and not same["branches"]
    (branch,) = diff(hone, profile(1000, 10), profile(1000, 80, (name, "-DLATER")))["branches"]
    assert (branch["taken_a"], branch["taken_b"]) == (0.1, 0.8)


def test_stripped_builds(hone, profile):
    found = diff(hone, profile(1000, 10, ("bare", "-s")),
                 profile(1000, 80, ("later/bare", "-s", "-DLATER")))
    assert sorted(counts(found["calls"]).values()) == [(0, 1), (100, 800), (900, 200)]


def test_samples_compare_with_counts_by_share_only(hone):
    found = diff(hone, SPECIMENS / "paths.profile", SPECIMENS / "sample.profile")
    assert 0 < found["similarity"] < 1 and "often" in names(found["hotter"])
    assert not any(found[table] for table in TABLES[4:]) and "only shares" in found["notes"][0]


def test_what_was_not_measured_has_not_vanished(hone, profile):
    found = diff(hone, profile(1000, 10), profile(1000, 10, flags=("--function", "left")))
    assert not found["vanished"] and not found["coverage_lost"] and found["similarity"] == 1
    assert "only one profile measured" in found["notes"][0]


def test_selection_and_text(hone, profile):
    old, new = profile(1000, 10), profile(1000, 80)
    found = diff(hone, old, new, "--function", "l*t", "--module", "shift*")
    assert names(row for table in TABLES for row in found[table]) == {"left"}
    assert len(diff(hone, old, new, "--top", "1")["calls"]) == 1
    text = hone("diff", old, new, "--top", "1").stdout
    assert all(part in text for part in ("Similarity: ", "+700.0%", "-70.00", "and 1 more"))


def test_a_module_on_one_side_only(hone, profile):
    library = compile_program("libother.so", "library.c", "-shared", "-fPIC")
    program = compile_program("shifting", "shifting.c", "-Wl,--no-as-needed", library)
    hone.instrument(library, "counting.so").replace(library)
    run(program, 1, 1, env={"HONE_PROFILE": "library"})
    hone("merge", "library", profile(1000, 10), "-o", "both")
    found = diff(hone, profile(1000, 10), "both")
    assert [row["path_b"] for row in found["modules"] if not row["path_a"]] == [str(library)]
    assert {row["module"] for row in found["appeared"]} == {str(library)}


@pytest.mark.parametrize("arguments, cause", [
    ("paths.profile", "two profiles"),
    ("paths.profile paths.profile paths.profile", "two profiles"),
    ("paths.profile missing", "missing: cannot open"),
    ("plain.c paths.profile", "plain.c: is not a hone profile"),
    ("cover.profile sample.profile", "coverage has no heat"),
    ("paths.profile burst.profile --module absent", "no module matches"),
    ("paths.profile burst.profile --function absent", "no function matches"),
    ("paths.profile burst.profile --top many", "--top needs a number"),
])
def test_refusals(hone, arguments, cause):
    result = hone("diff", *arguments.split(), status=None, cwd=SPECIMENS)
    assert_one_line(result, cause)
    assert not result.stdout
