"""Every hard case behaves the same once it is rewritten, and its hot code really moves."""
import re
import shutil
from collections import Counter
from fnmatch import fnmatchcase

import pytest

import oracles
from hard_cases import EXCUSES, HOT_SHARE, Case, long_unless, representatives
from harness import VARIANTS, stripped

STRAY_SAMPLES = 5  # Start-up code can catch a few, however short the run.
QUICK = representatives(VARIANTS)


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=[pytest.mark.xdist_group(variant.name), *long_unless(name in QUICK)])
    for name, variant in VARIANTS.items()])
def case(request, hone, hard_case, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param, numbered=False)
    failures = request.session.testsfailed
    yield Case(hone, hard_case(request.param), folder)
    if request.session.testsfailed == failures:
        shutil.rmtree(folder)


def test_instrumented_behaves_the_same(case):
    assert case.training_output == case.expected
    assert case.output_of(case.derive("stripped", case.instrumented, stripped)) == case.expected


def test_optimized_by_all_passes_behaves_the_same(case):
    assert case.training_output
    optimized = case.optimized if case.is_go else case.optimized_by("all", case.profile)
    assert case.output_of(optimized) == case.expected
    assert case.output_of(case.derive("stripped", optimized, stripped)) == case.expected


@pytest.mark.parametrize("way", ["instrument", "optimize -p", "optimize --untrained"])
def test_nothing_escapes_into_the_traps(case, way):
    if case.is_go:
        return
    assert case.training_output
    words = [*way.split(), *([case.profile] if way.endswith("-p") else []), "--traps",
             *(["--verify", "--passes", "all"] if "optimize" in way else [])]
    said = []
    trapped = case.derive("trapped", case.home, lambda file, to: said.append(
        case.hone(*words, file, "-o", to).stderr))
    assert re.search(r"traps +[\d,]+ bytes", said[0])
    assert ("measured execution" in said[0]) == ("taken branches" in said[0]) == way.endswith("-p")
    assert case.output_of(trapped) == case.expected


@pytest.mark.long
def test_timer_samples_land_in_new_code(case, perf):
    modules = [case.optimized / file for file in case.files]
    _, samples = oracles.sample(modules, modules[0], frequency=10000, status=case.status)
    total = sum(counts.total() for counts in samples.values())
    stayed = sum((case.unexcused(file, samples[module])
                  for file, module in zip(case.files, modules)), Counter())
    assert total > 0
    assert stayed.total() <= max(STRAY_SAMPLES, HOT_SHARE * total), f"{stayed} of {total} samples"


def test_hot_functions_have_copies_and_the_list_is_current(case):
    if case.is_go:
        assert "Go code" in case.hone("instrument", case.home / case.files[0], "-o", "go").stderr
        return
    left, unlisted = set(), []
    for file in case.files:
        new_code = oracles.new_code(case.optimized / file)
        copies = oracles.Symbols(case.optimized / file).names_within(new_code)
        for function in case.report[file.name]["functions"]:
            address = int(function["address"], 16)
            name = case.symbols[file].function_at(address)
            if function["reason"]:
                left.add((name, function["reason"]))
                if case.defines(file, name, address) and not case.is_excused(name):
                    unlisted.append((name, function["reason"]))
            elif function["share"] > HOT_SHARE and not case.is_excused(name):
                assert (function["symbol"] or f"fn_{address:x}") in copies
    stale = [each for each in case.excuses if (each.function, each.reason) not in left]
    assert not stale
    assert not unlisted, str(unlisted)


@pytest.mark.parametrize("name", ["no-unwind-pointers.gcc-pie", "no-unwind-pointers.clang-pie",
                                  "zero-padding.gcc-nopie"])
def test_code_with_no_unwind_entries_or_symbols_moves(hone, hard_case, name):
    summary = hone("instrument", hard_case(f"{name}-stripped"), "-o", "counting").stderr
    moved, whole = re.search(r"(\d+) of (\d+) bytes", summary.replace(",", "")).groups()
    assert int(whole) - int(moved) <= 64, summary  # One of the start-up routines is never called.


@pytest.mark.parametrize("excuse", EXCUSES, ids=" ".join)
def test_the_list_names_real_binaries(excuse):
    assert any(fnmatchcase(name, excuse.binaries) for name in VARIANTS)


@pytest.mark.parametrize("name", ["go-runtime.go-pie", "go-runtime.go-nopie-stripped"])
def test_optimize_says_that_go_code_stays(hone, hard_case, name):
    summary = hone("optimize", "-o", "fast", "--", hard_case(name)).stderr
    assert "Go code" in summary and "in 0 of" in summary
