"""A hard case as the tests rewrite it, and the list of functions that may stay in place."""
import copy
import re
from collections import Counter, defaultdict, namedtuple
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import corpus
import pytest

import oracles
from harness import TESTS, VARIANTS, run

HOT_SHARE = 0.02  # of the execution
BREVITY = 50

Excuse = namedtuple("Excuse", "binaries function reason")
EXCUSES = [Excuse(*line.split())
           for line in (TESTS / "hard-cases" / "left-in-place.txt").read_text().splitlines()
           if line and not line.startswith(("#", " "))]

# What rightly runs outside the copies: the jumps at the old entries, and those of the PLT.
FORWARDING_JUMP = re.compile(rb"(\xf3\x0f\x1e\xfa)?(\xe9|\xeb|\xf2?\xff\x25)")


def representatives(names):
    """One variant of each case, and one of each special way of building it. They are taken in turn,
    so that compilers, link modes and stripped twins all get some."""
    kinds = defaultdict(list)
    for name in names:
        variant = VARIANTS[name]
        kinds[variant.source, variant.keys.get("tag"), variant.driver == "musl-gcc",
              "static" in variant.link].append(name)
    return {kind[3 * number % len(kind)] for number, kind in enumerate(kinds.values())}


def long_unless(is_quick):
    return [] if is_quick else [pytest.mark.long]


def brief_build(name, folder):
    """The program of a hard case, with fewer rounds, for those who run it slowly."""
    variant = copy.copy(VARIANTS[name])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "case.h").write_text((corpus.CASES / "case.h").read_text())
    text = re.sub(r"(\bROUNDS(?:: u64)? = )(\d+)", lambda m: f"{m[1]}{int(m[2]) // BREVITY}",
                  variant.source.read_text())
    variant.source = folder / variant.source.name
    variant.source.write_text(text)
    assert not variant.missing_tools() and not corpus.build_variant(variant, folder)
    return folder / name / variant.source.stem


class Case:
    """One binary and its libraries. Each rewritten set of them is made when first wanted."""

    def __init__(self, hone, program, folder):
        self.hone, self.home, self.folder = hone, program.parent, folder
        self.name = self.home.name
        self.variant = self.name.removesuffix("-stripped")
        self.files = [Path(program.name), *(path.relative_to(self.home)
                                            for path in sorted(self.home.glob("lib/*.so")))]
        self.status = int((self.home / "status").read_text())
        self.excuses = [each for each in EXCUSES if fnmatchcase(self.variant, each.binaries)
                        or fnmatchcase(self.name, each.binaries)]
        self.is_go = self.name.startswith("go-runtime.")
        self.profile = folder / "profile"

    def derive(self, name, source, rewrite):
        (self.folder / name / "lib").mkdir(parents=True, exist_ok=True)
        for file in self.files:
            rewrite(source / file, self.folder / name / file)
        return self.folder / name

    def output_of(self, home, profile="other.prof"):
        result = run(home / self.files[0], status=self.status, timeout=60,
                     env={"HONE_PROFILE": profile})
        assert "hone:" not in result.stderr
        return result.stdout

    @cached_property
    def expected(self):
        output = self.output_of(self.home)
        assert output
        return output

    @cached_property
    def instrumented(self):
        return self.derive("instrumented", self.home, self.hone.instrument)

    @cached_property
    def training_output(self):
        return self.output_of(self.instrumented, self.profile)

    @cached_property
    def report(self):
        assert self.training_output
        return self.hone.modules(self.profile)

    def optimized_by(self, passes, profile):
        """In the same folder each time."""
        return self.derive("trial", self.home, lambda file, to: self.hone.optimize(
            file, profile, to, "--passes", passes))

    @cached_property
    def optimized(self):
        if self.is_go:  # None of its code counts, so it writes no profile.
            return self.derive("optimized", self.home, lambda file, to: self.hone.train(to, file))
        assert self.training_output
        return self.derive("optimized", self.home,
                           lambda file, to: self.hone.optimize(file, self.profile, to))

    @cached_property
    def symbols(self):
        """By file. A stripped binary has the addresses of its twin."""
        twin = self.home.with_name(self.variant)
        return {file: oracles.Symbols(twin / file) for file in self.files}

    def defines(self, file, function, address):
        """Whether a function is surely the case's own. A static program also holds a C library."""
        return self.symbols[file].ranges.get(function, range(0)).start == address \
            and "static" not in VARIANTS[self.name].link \
            and re.search(rf"\b{re.escape(function)}\b", VARIANTS[self.name].source.read_text())

    def is_excused(self, function):
        return any(fnmatchcase(function, each.function) for each in self.excuses)

    def unexcused(self, file, counts):
        """Those counts by address of an optimized file that should be in new code, by function."""
        optimized, by_function = self.optimized / file, Counter()
        new_code = oracles.new_code(optimized)
        for address, count in counts.items():
            function = self.symbols[file].function_at(address)
            if address not in new_code and not self.is_excused(function) \
                    and not FORWARDING_JUMP.match(oracles.bytes_at(optimized, address, 7)):
                by_function[function] += count
        return by_function
