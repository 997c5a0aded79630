"""The programs in bench/wins. Only the bench times them."""
import filecmp
import re
from pathlib import Path

import pytest
from harness import run

from bench.win_programs import Win, list_passes, win_sources

ROUNDS = 2


def test_every_pass_has_a_program(hone):
    assert set(win_sources()) == set(list_passes(hone.path))


@pytest.mark.parametrize("name", win_sources())
def test_the_pass_changes_its_program_and_not_the_output(hone, name):
    win = Win(win_sources()[name], Path.cwd(), hone.path)
    win.build_and_train(ROUNDS)
    before, after = (run(*win.optimized(has_pass, ROUNDS, "--verify", "--stats").words)
                     for has_pass in (False, True))
    assert before.stdout == after.stdout == run(*win.original(ROUNDS).words).stdout != ""
    if win.is_live:
        assert re.search(rf"^  {name} +[1-9]", after.stderr, re.M), after.stderr
    else:
        assert not filecmp.cmp(win.file(False), win.file(True), shallow=False)
