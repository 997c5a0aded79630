"""Well-formed profiles that lie: no command crashes or hangs, and optimized code stays right."""
import json
import random
from pathlib import Path

import pytest

from harness import assert_one_line, compile_program, run
from hard_cases import long_unless
from hostile import MODES, spoil

FORMATS = ["llvm", "gcc", "bolt", "order", "lcov", "callgrind", "pprof", "folded"]
HARMS = ["counts", "graphs", "addresses", "counts+graphs+addresses"]
PATIENCE_SECONDS = 60


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("misled")
    return [compile_program(folder / name / "program", "misled.cc", "-g", *flags, compiler="g++")
            for name, flags in [("first", []), ("later", ["-DLATER"])]]


def stacks_and_branches(counted):
    """Samples where the program did run, with none of a timer's luck."""
    spans = [line.split() for line in Path(counted).read_text().splitlines()]
    places = sorted({f"0x{span[1]}" for span in spans if span[0] == "F"})
    choose = random.Random(0).choices
    return "".join(
        [f"sample 500 {place} {' '.join(choose(places, k=3))}\n" for place in places] +
        [f"{'range' if kind == 'F' else 'branch'} {count} 0x{start} 0x{end}\n"
         for kind, start, end, count, *_ in spans if "X" not in start + end])


def honest_listing(hone, program, mode):
    hone.record(program, flags=["--module", "program"])
    hone("export", "--format", "bolt", "-o", "counts.txt")
    if mode == "sample":
        Path("counts.txt").write_text(stacks_and_branches("counts.txt"))
    hone("import", "counts.txt", "--binary", program, "-o", "honest.prof")
    return "honest.prof"


def survive(hone, *arguments):
    """The output, or None after a refusal."""
    result = hone(*arguments, status=None, timeout=PATIENCE_SECONDS)
    if result.returncode == 0:
        return result.stdout
    assert_one_line(result)
    assert "damaged" not in result.stderr
    return None


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=long_unless(seed == 0))
                                  for seed in range(12)])
@pytest.mark.parametrize("harms", HARMS)
@pytest.mark.parametrize("mode", MODES)
def test_hostile_profile(hone, builds, mode, harms, seed):
    honest = honest_listing(hone, builds[0], mode)
    profile = spoil(honest, "hostile.prof", mode, f"{mode} {harms} {seed}", harms.split("+"))
    json.loads(hone("report", profile, "--json").stdout)
    hone("merge", profile, profile, honest, "--weights", "3,0.5,1", "-o", "merged.prof")
    for program in builds:
        if survive(hone, "optimize", program, "-p", profile, "-o", "fast") is not None:
            assert run("./fast").stdout == run(program).stdout
    for form in FORMATS:
        survive(hone, "export", profile, "--format", form, "-o", f"out.{form}")
    survive(hone, "report", profile, "--html", "page.html")
    hone.record(builds[1], flags=["--module", "program", "-o", "later.prof"])
    for command in [["report", profile], ["report", "merged.prof"],
                    ["report", profile, "--by", "module,function,line,loop,call"],
                    ["report", profile, "--by", "path"],
                    ["report", profile, "--annotate", "step"], ["diff", honest, profile],
                    ["diff", profile, "merged.prof"], ["diff", profile, "later.prof"]]:
        survive(hone, *command)
        json.loads(survive(hone, *command, "--json") or "{}", parse_constant=pytest.fail)
