"""Every hard case behaves the same under each kind of recording, and under `hone run`."""
from pathlib import Path

import pytest

from hard_cases import Case, long_unless, representatives
from harness import VARIANTS
from live import remarks, weights
from trials import FULL_RECORDING

QUICK = representatives(VARIANTS)


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=[pytest.mark.xdist_group(variant.name), *long_unless(name in QUICK)])
    for name, variant in VARIANTS.items()])
def case(request, hone, hard_case):
    return Case(hone, hard_case(request.param), Path())


def assert_same_under(case, *arguments):
    """hone has nothing to remark on either, so it has not just left the program alone."""
    result = case.hone(*arguments, "--quiet", "--", case.home / case.files[0], status=case.status,
                       timeout=120)
    assert result.stdout == case.expected
    assert case.is_go or not [line for line in remarks(result.stderr) if line.startswith("hone:")]


def blocks_that_ran(module):
    return {block["address"] for function in module["functions"]
            for block in function.get("blocks", []) if block["count"] and block["instructions"]}


def always_covered(case, file, blocks):
    """And never counted. A wrong probe fires on each run, unlike the way that strlen takes, or
    does not take, at a random address."""
    def ran(mode):
        assert_same_under(case, "record", "-o", "again", "--mode", mode)
        return blocks_that_ran(case.hone.modules("again")[file.name])

    for _ in range(8):
        if blocks:
            blocks &= ran("cover") - ran("exact")
    return blocks


def test_exact_and_cover(case):
    assert_same_under(case, "record", "-o", "exact")
    assert_same_under(case, "record", "-o", "cover", "--mode", "cover")
    if case.is_go:
        return
    exact, cover = case.hone.modules("exact"), case.hone.modules("cover")
    for file in case.files:
        assert weights(exact[file.name]) and weights(cover[file.name])
        # Threads and timers take other ways on each run, above all within a static C library.
        if not case.name.startswith(("thread", "lock-prefix", "signal-redzone", "tls-models")):
            assert not always_covered(case, file, blocks_that_ran(cover[file.name]) -
                                      blocks_that_ran(exact[file.name]))


@pytest.mark.parametrize("passes", ["all", pytest.param("default", marks=pytest.mark.long)])
def test_full_recording_and_run(case, passes):
    assert_same_under(case, "record", "-o", "full", *FULL_RECORDING)
    assert_same_under(case, "run", "-p", "full", "--passes", passes, "--verify")


def test_burst(case):
    assert_same_under(case, "record", "--mode", "burst")


def test_sample(case, perf):
    assert_same_under(case, "record", "--mode", "sample")
