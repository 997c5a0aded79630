"""The programs in bench/wins. Only the bench times them."""
import os
from pathlib import Path

from bench import measure
from bench.win_programs import Win, list_passes, win_sources

import pytest

ROUNDS = 2


def test_every_pass_has_a_program(hone):
    assert set(win_sources()) == set(list_passes(hone.path))


def made_for(win, has_pass):
    """A live process maps packages from the cache, where their names tell the passes apart."""
    command = win.optimized(has_pass, ROUNDS, "--verify")
    cache = Path(f"cache-{has_pass}").absolute() if win.is_live else os.environ["HONE_CACHE"]
    output = measure.run(command.with_environment(HONE_CACHE=str(cache))).output
    files = Path(cache).rglob("*") if win.is_live else [win.file(has_pass)]
    return output, sorted(file.read_bytes() for file in files if file.is_file())


@pytest.mark.parametrize("name", win_sources())
def test_the_pass_changes_its_program_and_not_the_output(hone, name):
    win = Win(win_sources()[name], Path.cwd(), hone.path)
    win.build_and_train(ROUNDS)
    (before, old), (after, new) = (made_for(win, has_pass) for has_pass in (False, True))
    assert before == after == measure.run(win.original(ROUNDS)).output != b""
    assert old != new
