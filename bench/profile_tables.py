"""The table for the commands that read profiles."""
from dataclasses import dataclass
from pathlib import Path

from .file_tables import MEGABYTE
from .launcher import Launcher
from .measure import Command, note, run, timings
from .report import Table
from .subjects import Bench

ROUNDS = 5


@dataclass(frozen=True)
class Job:
    wall: float
    cpu: float
    peak_bytes: int

    def cells(self) -> list[str]:
        return [f"{self.wall:.2f} s", f"{self.cpu:.2f} s", f"{self.peak_bytes / MEGABYTE:.0f} MB"]


def measure_job(hone: Path, command: Command) -> Job:
    """The times are medians."""
    [timing] = timings(hone, [command], ROUNDS, "--warmup=0", "--ignore-output")
    return Job(timing.by("wall").seconds, timing.cost.seconds, timing.cost.peak_bytes)


def add_row(table: Table, job: str, command: Command) -> tuple[float, int]:
    """Returns the wall time of a command of hone's, and its peak memory in bytes."""
    measured = measure_job(Path(command.words[0]), command)
    table.add(job, *measured.cells())
    return measured.wall, measured.peak_bytes


def measure(table: Table, hone: Path, profiles: list[Path], merged: Path) -> None:
    def merge(count: int, *options: str) -> Command:
        inputs = profiles * (count // len(profiles))
        return Command([hone, "merge", *inputs, *options, "-o", merged])

    report_seconds, _ = add_row(table, "report", Command([hone, "report", profiles[0]]))
    add_row(table, "diff", Command([hone, "diff", *profiles]))
    _, few_bytes = add_row(table, "merge 10", merge(10))
    many_seconds, many_bytes = add_row(table, "merge 100", merge(100))
    add_row(table, "merge 100, each weighted 0.01",
            merge(100, "--weights", ",".join(["0.01"] * 100)))
    table.goal(report_seconds < 1, "the report takes under 1 s")
    table.goal(many_seconds < 10, "merging 100 profiles takes under 10 s")
    table.goal(many_bytes <= 1.1 * few_bytes, "100 take at most 10% more memory than 10")


def profiles(bench: Bench) -> Table:
    table = bench.report.table("Reading and merging exact profiles of llvm and its libraries",
                               ["job", "wall time", "CPU time", "peak memory"])
    for subject in (each for each in bench.subjects if each.name == "llvm"):
        note("llvm: recording two profiles, and timing the commands that read them")
        recorded = []
        for data in "train", "test":
            recorder = Launcher.recorder(bench.hone, subject.folder / f"profile-{data}", "exact")
            run(recorder.inside(subject.command([subject.workloads / subject.name], data)))
            recorded.append(recorder.profile)
        measure(table, bench.hone, recorded, subject.folder / "merged.prof")
    return table
