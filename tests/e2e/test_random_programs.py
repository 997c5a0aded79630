"""Seeded programs print the same checksums, whatever the passes, their order and the profile."""
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import run
from misleading import LIES, mislead
from tangles import tangle
from trials import FULL_RECORDING, changes_by_pass, digest, pass_names, shuffled_passes

CSMITH = ["csmith", "--concise", "--max-funcs", "6", "--max-block-depth", "4", "--max-array-dim",
          "2", "--max-array-len-per-dim", "5", "--max-expr-complexity", "4", "--no-packed-struct"]
ENDLESS_SEEDS = [11, 12, 27]  # of those below QUICK_SEEDS
QUICK_SEEDS, QUICK_TANGLES = 40, 16
ONLINE_TANGLES, ONLINE_ROUNDS = 64, 3000
SEEDS_PER_TEST, SEEDS_PER_TANGLE = 16, 6
PATIENCE_SECONDS = 0.1  # Programs end within milliseconds, or never.


def compilation(seed):
    """Each 8 seeds in a row have both compilers at each level, and each 32 with and without PIE."""
    compiler, level, turn = ["gcc", "clang"][seed % 2], seed // 2 % 4, seed // 8
    return [compiler, f"-O{level}", "-w", "-I/usr/include/csmith",
            *(["-fPIE", "-pie"] if (seed // 2 + turn) % 2 else ["-fno-pie", "-no-pie"]),
            *(["-fno-omit-frame-pointer"] if seed % 3 == 0 else []),
            *(["-fcf-protection"] if seed % 5 == 0 else []),
            # Compilers then leave choices as branches.
            *(["-fno-if-conversion", "-fno-if-conversion2"] if seed % 14 == 4 else [])]


@functools.cache
def version(tool):
    return run(tool, "--version").stdout


class Program:
    """It is compiled and trained once, and kept in the build directory."""

    def __init__(self, hone, kind, seed):
        self.hone, self.kind, self.seed, self.seen = hone, kind, seed, set()
        self.command = compilation(seed)
        if kind == "csmith":
            self.recipe, self.training, self.arguments = [CSMITH, version("csmith")], [], []
        else:
            self.recipe, self.training, self.arguments = tangle(seed), ["1"], ["3"]
            if seed // 8 % 2:
                self.command[:1] = [{"gcc": "g++", "clang": "clang++"}[self.command[0]], "-xc++"]
        key = digest(self.recipe, self.command, version(self.command[0]), FULL_RECORDING)
        self.home = hone.path.parent / "trials" / f"{kind}-{seed}-{key}"
        self.path, self.profile = self.home / "program", self.home / "profile"

    def prepare(self, **patience):
        """Whether the program is of use: some of csmith's never end."""
        expected = self.home / "expected"
        if not expected.exists():
            shutil.rmtree(self.home, ignore_errors=True)
            self.home.mkdir(parents=True)
            source = self.home / "program.c"
            source.write_text(run(*CSMITH, "--seed", self.seed).stdout if self.kind == "csmith"
                              else self.recipe)
            run(*self.command, source, "-o", self.path)
            Path("expected").write_text(self.train(patience))
            shutil.move("expected", expected)
        self.expected = expected.read_text()
        return bool(self.expected)

    def train(self, patience):
        try:
            result = run(self.path, *self.arguments, status=None, **patience)
        except subprocess.TimeoutExpired:
            return ""
        if result.returncode:
            return ""
        self.hone.record(self.path, *self.training,
                         flags=[*FULL_RECORDING, "--module", "program", "-o", self.profile])
        return result.stdout

    def assert_same(self, passes, profile):
        """Returns the changes that each pass made."""
        result = self.hone("optimize", "--verify", "--stats", "--passes", passes, self.path,
                           "-p", profile, "-o", "fast")
        if (key := digest(Path("fast").read_bytes())) not in self.seen:
            outcome = run("./fast", *self.arguments, status=None, timeout=60)
            assert (outcome.returncode, outcome.stdout) == (0, self.expected), " ".join(result.args)
            self.seen.add(key)
        return changes_by_pass(result.stderr)

    def try_out(self, record_property):
        hone, seed, names = self.hone, self.seed, pass_names(self.hone.path)
        self.assert_same("default", self.profile)
        record_property("changed", (self.kind, self.assert_same("all", self.profile)))
        self.assert_same(shuffled_passes(hone, seed), self.profile)
        # Both kinds of lie, one of them loose, with no tie to the way of compiling.
        lies = [LIES[0], LIES[3]] if seed // 3 % 2 else [LIES[1], LIES[2]]
        sound, loose = (mislead(hone, self.profile, Path.cwd() / lie, lie, seed) for lie in lies)
        record_property("changed", (f"misled {self.kind}", self.assert_same("all", sound)))
        self.assert_same(shuffled_passes(hone, -seed - 1) if seed % 5 < 2 else "all", loose)
        alone = names[(seed + seed // 8 // len(names)) % len(names)]
        self.assert_same(alone, self.profile)
        self.assert_same(alone, sound)
        for path in "fast", sound, loose:
            os.remove(path)


def pytest_generate_tests(metafunc):
    if "seeds" in metafunc.fixturenames:
        first, count = (metafunc.config.getoption(name) for name in ["--first-seed", "--seeds"])
        seeds = range(first, first + count // (SEEDS_PER_TANGLE if "tangles" in
                                               metafunc.function.__name__ else 1))
        metafunc.parametrize("seeds", [seeds[i:i + SEEDS_PER_TEST]
                                       for i in range(0, len(seeds), SEEDS_PER_TEST)],
                             ids=lambda some: f"{some[0]}-{some[-1]}")


@pytest.mark.parametrize("kind, seed", [
    *(("csmith", seed) for seed in range(QUICK_SEEDS) if seed not in ENDLESS_SEEDS),
    *(("tangle", seed) for seed in range(QUICK_TANGLES))])
def test_program(hone, kind, seed, record_property):
    program = Program(hone, kind, seed)
    assert program.prepare(timeout=60)
    program.try_out(record_property)


@pytest.mark.long
def test_many_from_csmith(hone, seeds, record_property):
    for seed in seeds:
        if (program := Program(hone, "csmith", seed)).prepare(timeout=PATIENCE_SECONDS):
            program.try_out(record_property)


@pytest.mark.long
def test_many_tangles(hone, seeds, record_property):
    for seed in seeds:
        assert (program := Program(hone, "tangle", seed)).prepare()
        program.try_out(record_property)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(ONLINE_TANGLES))
def test_tangle_while_it_is_optimized_online(hone, restless, seed):
    """Its threads pass between the original and the copies in the middle of loops."""
    program = Program(hone, "tangle", seed)
    Path("program.c").write_text(program.recipe)
    run(*program.command, f"-DROUNDS={ONLINE_ROUNDS}", "program.c", "-o", "program")
    command = ["./program", *program.arguments]
    restless.assert_same("fickle", command, run(*command).stdout,
                         ["--passes", "all" if seed % 2 else "default"], every=0.02)
