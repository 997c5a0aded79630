"""The programs in bench/wins. Only the bench times them."""
from pathlib import Path

from bench import measure
from bench.win_programs import Win, list_passes, win_sources

import pytest

ROUNDS = 2
TRAILER_BYTES = 32  # Of an entry in the cache. They depend on the names of the passes.


def test_every_pass_has_a_program(hone):
    assert set(win_sources()) == set(list_passes(hone.path))


def made_for(win, has_pass):
    """The output, and the code: a file, or what a live process maps from the cache."""
    command = win.optimized(has_pass, ROUNDS, "--verify")
    cache = Path(f"cache-{has_pass}").absolute()
    output = measure.run(command.with_environment(HONE_CACHE=str(cache))).output
    if not win.is_live:
        return output, win.file(has_pass).read_bytes()
    return output, {entry.read_bytes()[:-TRAILER_BYTES] for entry in cache.glob("*.hone-entry")}


@pytest.mark.parametrize("name", win_sources())
def test_the_pass_changes_its_program_and_not_the_output(hone, name):
    win = Win(win_sources()[name], Path.cwd(), hone.path)
    win.build_and_train(ROUNDS)
    (before, old), (after, new) = (made_for(win, has_pass) for has_pass in (False, True))
    assert before == after == measure.run(win.original(ROUNDS)).output != b""
    assert old != new
