"""Among functions with no unwind entries, the functions move and the data keeps its bytes."""
import re

import pytest

import gaps
from harness import compile_program, run

ROUNDS = 1000


@pytest.fixture(scope="module", params=["-pie", "-no-pie"])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gaps")
    (folder / "gaps.s").write_text(gaps.source())
    return compile_program(folder / "gaps", "gaps.c", folder / "gaps.s", request.param, "-s",
                           "-fno-asynchronous-unwind-tables", "-Wa,-mrelax-relocations=no")


@pytest.mark.parametrize("way", ["instrument --traps", "optimize --untrained --traps"])
def test_data_that_decodes_is_not_patched(hone, program, way):
    hone(*way.split(), program, "-o", "rewritten")
    assert run("./rewritten").stdout == run(program).stdout


def test_functions_are_counted_and_labels_are_none(hone, program):
    run(hone.instrument(program, "counting"))
    calls = [each["calls"] or 0 for each in hone.modules()[program.name]["functions"]]
    # The first one behind a table may be taken for a part of it.
    assert calls.count(1) >= len(re.findall(r"^step\d+_[2-9]:", gaps.source(), re.M))
    assert ROUNDS in calls and max(calls) < 1.5 * ROUNDS  # Each label is reached twice a round.
