"""Puts `hone record` or `hone run` before a command, with a cache of its own."""
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .measure import BenchError, Command


def empty_cache(folder: Path) -> Path:
    cache = folder / "cache"
    if cache.exists():
        shutil.rmtree(cache)
    cache.mkdir(mode=0o700, parents=True)
    return cache


def wrapped(workload: Command, words: Sequence[str | Path]) -> Command:
    """The words go before the workload's program, and leave out the script that starts it."""
    prefix = " ".join(map(str, words))
    if len(prefix.split()) != len(words):
        raise BenchError(f"these paths may hold no spaces: {prefix}")
    return workload.with_environment(WRAP=prefix)


@dataclass(frozen=True)
class Launcher:
    """A new one's cache is empty, so its first run is cold."""

    words: list[str | Path]
    profile: Path
    cache: Path

    @staticmethod
    def recorder(hone: Path, folder: Path, mode: str, *flags: str) -> "Launcher":
        profile = folder / "hone.prof"
        return Launcher([hone, "record", "--quiet", "--mode", mode, *flags, "-o", profile],
                        profile, empty_cache(folder))

    @staticmethod
    def runner(hone: Path, folder: Path, profile: Path) -> "Launcher":
        return Launcher([hone, "run", "-p", profile], profile, empty_cache(folder))

    @staticmethod
    def without_profile(hone: Path, folder: Path, *flags: str) -> "Launcher":
        return Launcher([hone, "run", *flags], Path(os.devnull), empty_cache(folder))

    def around(self, command: Command) -> Command:
        return command.under(*self.words, "--").with_environment(HONE_CACHE=str(self.cache))

    def inside(self, workload: Command, *prefix: str) -> Command:
        return wrapped(workload, [*self.words, "--", *prefix]).with_environment(
            HONE_CACHE=str(self.cache))

    def attach(self, pid: int, seconds: float) -> Command:
        return Command([*self.words, "--pid", str(pid), "--for", str(seconds)],
                       {"HONE_CACHE": str(self.cache)})
