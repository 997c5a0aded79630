"""Failed allocations, bad writes and kills in each command that writes files. A command gives the
right output, or one line and no change."""
import functools
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from hard_cases import long_unless
from harness import assert_one_line, compile_program, files_under, run

EARLIER = {"output": b"an earlier output\n"}
COMMANDS = {
    "instrument": "instrument -q ../program -o",
    "optimize": "optimize -q ../program -p ../exact.prof -o",
    "optimize-with-debug-file": "optimize -q ../stripped -p ../exact.prof -o",
    "merge": "merge -q ../exact.prof ../exact.prof --weights 1,0.5 -o",
    "import": "import -q ../counts.txt --binary ../program -o",
    "export": "export -q ../exact.prof --format callgrind -o",
    "export-compressed": "export -q ../exact.prof --format pprof -o",
    "report": "report ../exact.prof --html",
    "record": "record -q --module program -o"}
QUICK_POINTS = 4


@pytest.fixture(scope="module")
def inputs(hone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    run_there = functools.partial(run, cwd=folder)
    program = compile_program(folder / "program", "misled.cc", "-g", "-gz", compiler="g++")
    run_there("objcopy", "--only-keep-debug", program, "stripped.debug")
    run_there("objcopy", "--strip-all", "--add-gnu-debuglink=stripped.debug", program, "stripped")
    hone.record(program, flags=["--module", "program", "-o", folder / "exact.prof"])
    run_there(hone.path, "export", "exact.prof", "--format", "bolt", "-o", "counts.txt")
    compile_program(folder / "scarcity.so", "scarcity.c", "-shared", "-fPIC")
    compile_program(folder / "mishap", "mishap.c")
    return folder


class Trial:
    """One command, run again and again in a folder that holds `before`, with an empty cache."""

    def __init__(self, hone, inputs, name, kind, before=EARLIER):
        self.hone, self.kind, self.before = hone, kind, before
        self.folder, self.cache, self.count = inputs / "work", Path("cache"), Path("count")
        self.records = name == "record"
        self.words = [hone.path, *COMMANDS[name].split(), "output",
                      *["--", "../program"] * self.records]
        self.environment = {"HONE_CACHE": self.cache.absolute(), "TMPDIR": self.folder,
                            "FAULT_KIND": kind, "FAULT_COUNT": self.count.absolute()}
        if kind in ("once", "lasting", "sites"):
            self.environment["LD_PRELOAD"] = inputs / "scarcity.so"
        else:
            self.words.insert(0, inputs / "mishap")
        result, self.right = self.strike(0)
        assert result.returncode == 0 and not result.stderr, result.stderr
        self.calls = int(self.count.read_text())
        assert self.calls and self.right != before

    def strike(self, number):
        for folder in self.folder, self.cache:
            shutil.rmtree(folder, ignore_errors=True)
        self.folder.mkdir()
        for name, contents in self.before.items():
            (self.folder / name).write_bytes(contents)
        return self.repeat(number)

    def repeat(self, number):
        result = run(*self.words, status=None, cwd=self.folder,
                     env={**self.environment, "FAULT_AT": number})
        return result, files_under(self.folder)

    def points(self, most):
        """Spread evenly, and the last ones, where the output takes its place."""
        spread = range(1, self.calls + 1, -(-self.calls // most))
        return sorted({*spread, *range(max(self.calls - 2, 1), self.calls + 1)})

    def assert_cache_recovers(self):
        if self.records:
            result, after = self.repeat(0)
            assert (result.returncode, result.stderr, after) == (0, "", self.right)
            assert not list(self.cache.glob("*.hone-part"))

    def assert_right_or_refused(self, number, cause):
        result, after = self.strike(number)
        print(f"{self.kind} at {number} of {self.calls}: {result.returncode} {result.stderr}")
        if result.returncode:
            result.stderr = re.sub(r"^hone: cannot keep a cache.*\n", "", result.stderr)
            assert_one_line(result)
            is_late = after == self.right and "out of memory" in result.stderr  # In the summary.
            assert re.search(cause, result.stderr) and (after == self.before or is_late)
        elif self.records and result.stderr:  # The program comes first: it runs on, unmeasured.
            assert re.search(cause, result.stderr) and set(after) == set(self.right)
        else:
            assert (result.stderr, after) == ("", self.right)
        self.assert_cache_recovers()
        return result.returncode != 0


def depths(quick, long):
    return pytest.mark.parametrize("most", [pytest.param(most, marks=long_unless(most == quick))
                                            for most in (quick, long)])


@pytest.mark.parametrize("kind, most", [
    ("sites", 100), *(pytest.param(kind, 1000, marks=pytest.mark.long)
                      for kind in ("once", "lasting"))])
@pytest.mark.parametrize("name", COMMANDS)
def test_failed_allocation(hone, inputs, name, kind, most):
    trial = Trial(hone, inputs, name, kind)
    assert any([trial.assert_right_or_refused(number, "memory") for number in trial.points(most)])


@depths(QUICK_POINTS, 1000)
@pytest.mark.parametrize("kind, cause", [
    ("full", "No space left"), ("interrupted", "Interrupted|Input/output"), ("short", None)])
@pytest.mark.parametrize("name", COMMANDS)
def test_bad_write(hone, inputs, name, kind, cause, most):
    trial = Trial(hone, inputs, name, kind)
    refusals = [trial.assert_right_or_refused(number, cause or ".")
                for number in trial.points(most)]
    assert any(refusals) == bool(cause)


@depths(QUICK_POINTS, 1000)
@pytest.mark.parametrize("before", [pytest.param({}, id="new"), pytest.param(EARLIER, id="old")])
@pytest.mark.parametrize("name", COMMANDS)
def test_kill(hone, inputs, name, before, most):
    """Only a rename replaces a file, so for one system call the new one has another name."""
    trial = Trial(hone, inputs, name, "kill", before)
    strays = 0
    for number in trial.points(most):
        result, after = trial.strike(number)
        assert result.returncode == 128 + signal.SIGKILL
        for stray in [name for name in after if name.startswith(".hone-")]:
            assert after.pop(stray) == trial.right["output"]
            os.unlink(trial.folder / stray)
            strays += 1
        assert after in (before, {**trial.right, **before}, trial.right) or \
            after == {name: contents for name, contents in trial.right.items() if name != "output"}
        trial.assert_cache_recovers()
    assert strays <= len(before)
