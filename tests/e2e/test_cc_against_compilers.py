"""Statement counts from `hone cc` at -O2, held against clang's source-based coverage and against
gcov at -O0. Each of those has known blind spots, and there the other has to agree."""
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from bench.recompiling import duktape, lua
from harness import PROGRAMS, run
from interpreters import lua_script
from source_counts import COMPILERS, Build

CSMITH = ["csmith", "--max-funcs", "6", "--max-block-depth", "4", "--max-array-dim", "2",
          "--max-array-len-per-dim", "5", "--max-expr-complexity", "4"]
QUICK_SEEDS, LONG_SEEDS, SEEDS_PER_TEST = 2, 320, 8
PATIENCE_SECONDS = 1  # Programs end within milliseconds, or never.

EQUAL = "equal in all three"
NO_CODE = "gcov has no code on the line"
CROWDED = "gcov counts each entry into a line, and the statement is not alone on one"
BORROWED = "gcc has given the line to a loop's jump, an exit or a second block; clang agrees"
CLANG_ASSUMES = "clang takes each call to return once; gcov agrees"
BOTH = "both of those, and clang's count is negative, or off by as much where gcov agrees"
NEGATIVE = 2**63 - 1  # as llvm-cov prints it


def explain(ours, clang_counts, gcov_counts):
    """Counts the statements by the kind of difference."""
    by_clang = {place: clang_counts(each.function, *place) for place, each in ours.items()}

    def error_of_clang(place):
        return place[0], ours[place].function, sum(by_clang[place][:1]) - ours[place].count

    confirmed = {error_of_clang(place) for place, each in ours.items()
                 if gcov_counts.get(place[:2]) == each.count}
    kinds, unexplained = Counter(), []
    for place, each in ours.items():
        gcov = gcov_counts.get(place[:2])
        excuse = NO_CODE if gcov is None else None if each.is_alone else CROWDED
        if each.count in by_clang[place]:
            kind = EQUAL if gcov == each.count else excuse or BORROWED
        elif gcov == each.count:
            kind = CLANG_ASSUMES
        else:
            is_wrong = NEGATIVE in by_clang[place] or error_of_clang(place) in confirmed
            kind = BOTH if excuse and is_wrong else None
        kinds[kind] += 1
        if not kind:
            unexplained.append((place, each, by_clang[place], gcov))
    assert not unexplained, f"{len(unexplained)}: {unexplained[:20]}"
    return kinds


def compare(hone, build, compilers=COMPILERS):
    output, clang_counts = build.by_clang()
    gcov_output, gcov_counts = build.by_gcov()
    results = [build.by_hone(hone, compiler) for compiler in compilers]
    assert {gcov_output, *(each for each, _ in results)} == {output}
    kinds = Counter()
    for _, ours in results:
        kinds = explain(ours, clang_counts, gcov_counts)
        assert kinds[EQUAL] > kinds.total() / 4 and kinds[BORROWED] <= 2 + kinds.total() / 500
    print(kinds)
    return kinds


def test_constructs(hone):
    assert compare(hone, Build([PROGRAMS / "constructs.c"], []))[CLANG_ASSUMES]


@pytest.mark.parametrize("seeds", [range(1, 1 + QUICK_SEEDS), *(
    pytest.param(range(first, first + SEEDS_PER_TEST), marks=pytest.mark.long)
    for first in range(100, 100 + LONG_SEEDS, SEEDS_PER_TEST))], ids=lambda seeds: seeds[0])
def test_csmith(hone, seeds, monkeypatch, tmp_path):
    compared = 0
    for seed in seeds:
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        Path("random.c").write_text(run(*CSMITH, "--seed", seed).stdout)
        build = Build(["random.c"], ["-isystem/usr/include/csmith", "-lm"],
                      timeout=PATIENCE_SECONDS)
        try:
            build.output("plain", "gcc")
        except subprocess.TimeoutExpired:
            continue
        build.patience = {}
        assert not compare(hone, build, [COMPILERS[seed % 2]])[CLANG_ASSUMES]
        compared += 1
    assert compared


@pytest.mark.long
def test_lua(hone):
    program = lua(hone.path.parent / "lua-source")
    # Its cache of strings goes by their addresses.
    flags = [*program.flags, "-DSTRCACHE_N=1", "-DSTRCACHE_M=1", "-lm"]
    compare(hone, Build(program.sources, flags, ["-e", "SEED = 1", lua_script("mixed.lua", 20)]))


@pytest.mark.long
def test_duktape(hone):
    program = duktape()
    text = program.sources[0].read_text()
    # The files that it names are not there, and it would draw on addresses and the clock.
    for pattern, replacement in [(r"(?m)^#line.*", ""), (r"(->hash_seed =) .*;", r"\1 1;"),
                                 (r"(res->rnd_state\[.\] \^?=) .*;", r"\1 1;"),
                                 (r"\(duk_uintptr_t\) str;", "0;")]:
        text, changes = re.subn(pattern, replacement, text)
        assert changes, pattern
    Path("duktape.c").write_text(text)
    compare(hone, Build(["duktape.c", program.sources[1]], [*program.flags, "-lm"],
                        program.arguments(1)))
