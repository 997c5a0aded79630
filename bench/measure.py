"""Runs commands and compares their CPU time."""
import math
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class BenchError(Exception):
    """A command failed, or a rewritten program printed something else."""


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)  # Added to the caller's.
    leaves_behind: Path | None = None  # Removed after each run, so that all runs start alike.

    def under(self, *wrapper: str | Path) -> "Command":
        return Command([*wrapper, *self.words], self.environment, self.leaves_behind)

    def with_environment(self, **settings: str) -> "Command":
        return Command(self.words, {**self.environment, **settings}, self.leaves_behind)

    def __str__(self) -> str:
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        return shlex.join([*settings, *map(str, self.words)])


@dataclass(frozen=True)
class Run:
    output: bytes
    seconds: float  # User and system time, of the command and all that it waited for.
    wall_seconds: float


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Comparison:
    """CPU time against a baseline. With six pairs or more, low to high is a 95% interval."""

    median: float
    low: float
    high: float
    baseline_seconds: float

    def __str__(self) -> str:
        return f"{self.median:.3f} ({self.low:.3f}-{self.high:.3f})"


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(command: Command) -> Run:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.monotonic()
        process = subprocess.Popen(command.words, env={**os.environ, **command.environment},
                                   stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if command.leaves_behind:
            command.leaves_behind.unlink(missing_ok=True)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            message = errors.read()[-2000:].decode(errors="replace").strip()
            raise BenchError(f"status {process.returncode} from {command}\n{message}")
        return Run(output.read(), usage.ru_utime + usage.ru_stime, wall_seconds)


def run_printing(command: Command, expected: bytes) -> Run:
    result = run(command)
    if result.output != expected:
        raise BenchError(f"this prints something other than the original: {command}")
    return result


def cost_of(command: Command) -> Cost:
    # A direct child's peak memory would start at this interpreter's; GNU time's child starts small.
    with tempfile.NamedTemporaryFile("r") as report:
        seconds = run(command.under("/usr/bin/time", "-f", "%M", "-o", report.name)).seconds
        return Cost(seconds, 1024 * int(report.read()))


def summarize(ratios: list[float], baseline_seconds: float) -> Comparison:
    """The interval is the sign test's, which assumes nothing about the shape of the noise."""
    ordered, count = sorted(ratios), len(ratios)
    dropped = 0
    while sum(math.comb(count, below) for below in range(dropped + 2)) <= 0.025 * 2 ** count:
        dropped += 1
    return Comparison(statistics.median(ordered), ordered[dropped], ordered[-1 - dropped],
                      baseline_seconds)


def shuffled_rounds(tasks: Sequence[Task], perform: Callable[[Task], Result],
                    rounds: int) -> list[list[Result]]:
    """Each round performs every task once, in a new order, so that drift hits them all alike."""
    results: list[list[Result]] = [[] for _ in tasks]
    shuffler = random.Random(1)
    for _ in range(rounds):
        for index in shuffler.sample(range(len(tasks)), len(tasks)):
            results[index].append(perform(tasks[index]))
    return results


def run_rounds(commands: Sequence[Command], rounds: int) -> list[list[Run]]:
    """All must print what the first does."""
    expected = run(commands[0]).output
    return shuffled_rounds(commands, lambda command: run_printing(command, expected), rounds)


def compare(baseline: Command, rivals: Sequence[Command], pairs: int) -> list[Comparison]:
    before, *others = run_rounds([baseline, *rivals], pairs)
    return [summarize([new.seconds / old.seconds for new, old in zip(after, before)],
                      statistics.median(old.seconds for old in before)) for after in others]
