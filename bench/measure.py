"""Runs commands, and has `hone compare` time them."""
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class BenchError(Exception):
    """A command failed, or a rewritten program printed something else."""


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)  # Added to the caller's.
    leaves_behind: Path | None = None  # Removed before each timed run.

    def under(self, *wrapper: str | Path) -> "Command":
        return Command([*wrapper, *self.words], self.environment, self.leaves_behind)

    def with_environment(self, **settings: str) -> "Command":
        return Command(self.words, {**self.environment, **settings}, self.leaves_behind)

    def __str__(self) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        return " ".join([*settings, shlex.join(map(str, self.words))])


@dataclass(frozen=True)
class Run:
    output: bytes


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Comparison:
    """Time against a baseline. With six pairs or more, low to high is a 95% interval."""

    median: float
    low: float
    high: float
    seconds: float
    baseline_seconds: float

    def __str__(self) -> str:
        return f"{self.median:.3f} ({self.low:.3f}-{self.high:.3f})"


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(command: Command) -> Run:
    """Files, unlike pipes, do not wait for processes that the command leaves behind."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        status = subprocess.call(command.words, env={**os.environ, **command.environment},
                                 stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        output.seek(0)
        errors.seek(0)
        if status != 0:
            message = errors.read()[-2000:].decode(errors="replace").strip()
            raise BenchError(f"status {status} from {command}\n{message}")
        return Run(output.read())


def run_printing(command: Command, expected: bytes) -> None:
    if run(command).output != expected:
        raise BenchError(f"this prints something other than the original: {command}")


@dataclass(frozen=True)
class Timing:
    """One command's part of what `hone compare --json` says."""

    own: Any
    baseline: Any

    def by(self, clock: str) -> Comparison:
        own = self.own[clock]
        return Comparison(own["ratio"], own["low"], own["high"], own["median"],
                          self.baseline[clock]["median"])

    @property
    def cost(self) -> Cost:
        return Cost(self.own["cpu"]["median"], self.own["peak_bytes"])


def timings(hone: Path, commands: Sequence[Command | str], pairs: int,
            *options: str) -> list[Timing]:
    """All must succeed and, unless an option says otherwise, print what the first does."""
    litter = [each.leaves_behind for each in commands
              if isinstance(each, Command) and each.leaves_behind]
    if litter:
        options += ("--prepare", str(Command(["rm", "-f", *litter])))
    result = json.loads(run(Command([hone, "compare", "--json", "--pairs", str(pairs), *options,
                                     "--", *map(str, commands)])).output)
    for file in litter:
        file.unlink(missing_ok=True)
    baseline = result["commands"][0]
    if baseline["status"] != 0:
        raise BenchError(f"status {baseline['status']} from {commands[0]}")
    if result["output"] == "varies":
        raise BenchError(f"this prints something else in each run: {commands[0]}")
    return [Timing(each, baseline) for each in result["commands"]]


def compare(hone: Path, baseline: Command | str, rivals: Sequence[Command | str], pairs: int,
            *options: str) -> list[Comparison]:
    """By CPU time."""
    return [each.by("cpu") for each in timings(hone, [baseline, *rivals], pairs, *options)[1:]]


def first_run(hone: Path, baseline: Command, command: Command) -> Timing:
    """With no warm-up. The baseline only tells what it has to print."""
    return timings(hone, [baseline, command], 1, "--warmup=0")[1]


def cost_of(hone: Path, command: Command) -> Cost:
    return timings(hone, [command], 1, "--warmup=0")[0].cost
