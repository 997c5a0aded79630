"""Every hard case behaves the same while it is optimized, rolled back and optimized again."""
import functools
from pathlib import Path

import pytest

from hard_cases import Case, representatives
from harness import VARIANTS, compile_program
from online import EXAMPLES, RESTLESS, counts_in, notices_in
from tooling import TOOLS, compile_tool

ONE_OF_EACH = representatives(VARIANTS)
QUICK = ["coroutines", "dlopen-reload", "eh-library", "signal-redzone", "switch-shared", "threads"]
OPTIMIZERS = {"built-in": None, "fickle": TOOLS / "fickle.c",
              **{path.stem: path for path in sorted(EXAMPLES.glob("*.c"))}}
LEAST_TRIALS = 6  # each of which goes into the new code and back
REPEATS = [3, 12, 48, 192, 768]


def marks_for(name, optimizer):
    marks = [pytest.mark.xdist_group(VARIANTS[name].name)]
    if name not in ONE_OF_EACH:
        marks.append(pytest.mark.twin)
    if name not in ONE_OF_EACH or optimizer != "fickle" or VARIANTS[name].source.stem not in QUICK:
        marks.append(pytest.mark.long)
    return marks


@pytest.fixture(scope="session")
def repeater(tmp_path_factory):
    """It names no C library, so it suits musl too."""
    return compile_program(tmp_path_factory.mktemp("repeater") / "repeater.so", "repeater.c",
                           "-shared", "-fPIC", "-nostdlib", "-fno-stack-protector")


@pytest.fixture(scope="session")
def flags_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optimizers")
    return functools.cache(lambda name: [
        "--tool", compile_tool(folder / f"{name}.so", OPTIMIZERS[name])] if OPTIMIZERS[name] else [])


def run_repeatedly(case, flags, repeater, repeats):
    result = case.hone("run", *RESTLESS, *flags, "--", "env", f"LD_PRELOAD={repeater}",
                       f"REPEATS={repeats}", case.home / case.files[0], status=case.status)
    assert result.stdout == case.expected * repeats
    return result.stderr


def is_enough(counts, optimizer):
    return counts.trials >= LEAST_TRIALS and \
        (optimizer != "fickle" or min(counts.patches, counts.rollbacks) >= LEAST_TRIALS / 2)


@pytest.mark.parametrize("name, optimizer", [
    pytest.param(name, optimizer, marks=marks_for(name, optimizer))
    for name in VARIANTS for optimizer in OPTIMIZERS
    if name in ONE_OF_EACH or optimizer in ("built-in", "fickle")])
def test_case_behaves_the_same(hone, hard_case, name, optimizer, flags_for, repeater):
    """The case is repeated more and more often, until hone has had time for enough rounds."""
    case = Case(hone, hard_case(name), Path())
    if case.is_go or "static" in VARIANTS[name].link:
        result = hone("run", *RESTLESS, *flags_for(optimizer), "--", case.home / case.files[0],
                      status=case.status)
        assert result.stdout == case.expected and not counts_in(result.stderr).codes
        return
    for repeats in REPEATS:
        said = run_repeatedly(case, flags_for(optimizer), repeater, repeats)
        assert not notices_in(said)
        if is_enough(counts_in(said), optimizer):
            return
    pytest.fail(f"too few rounds: {said}")
