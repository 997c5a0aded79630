"""Every hard case behaves the same while it is optimized, rolled back and optimized again."""
from pathlib import Path

import pytest

from hard_cases import Case, representatives
from harness import VARIANTS
from online import OPTIMIZERS, counts_in

ONE_OF_EACH = representatives(VARIANTS)
QUICK = ["coroutines", "dlopen-reload", "eh-cleanup", "longjmp", "signal-redzone", "switch-shared"]


def marks_for(name, optimizer):
    marks = [pytest.mark.xdist_group(VARIANTS[name].name)]
    if name not in ONE_OF_EACH:
        marks.append(pytest.mark.twin)
    if name not in ONE_OF_EACH or optimizer != "fickle" or VARIANTS[name].source.stem not in QUICK:
        marks.append(pytest.mark.long)
    return marks


@pytest.mark.parametrize("name, optimizer", [
    pytest.param(name, optimizer, marks=marks_for(name, optimizer))
    for name in VARIANTS for optimizer in OPTIMIZERS
    if name in ONE_OF_EACH or optimizer in ("built-in", "fickle")])
def test_case_behaves_the_same(hone, hard_case, name, optimizer, restless):
    case = Case(hone, hard_case(name), Path())
    command = [case.home / case.files[0]]
    if case.is_go or "static" in VARIANTS[name].link:
        result = hone("run", *restless.flags(optimizer), "--", *command, status=case.status)
        assert result.stdout == case.expected and not counts_in(result.stderr).codes
    else:
        restless.assert_same(optimizer, command, case.expected, status=case.status)
