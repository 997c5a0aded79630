"""The table for the speed of optimized programs, beside BOLT's."""
import statistics
from dataclasses import dataclass

from .launcher import Launcher
from .live_tables import train
from .measure import Comparison, compare, note
from .report import Table
from .subjects import UNTUNED, Bench, Subject, workload_names

SAVING_GOALS = {"llvm": 0.22, "python": 0.05, "cc1plus": 0.05}


@dataclass(frozen=True)
class Speeds:
    file: Comparison
    live: Comparison
    bolt: Comparison | None

    @property
    def medians(self) -> tuple[float, float, float]:
        """Where BOLT cannot work, the program stays as it is."""
        return self.file.median, self.live.median, self.bolt.median if self.bolt else 1


def add_row(table: Table, bench: Bench, subject: Subject) -> Speeds:
    original = subject.command(subject.originals)
    runner = Launcher.runner(bench.hone, subject.folder / "run",
                             train(subject, "run-training", "exact"))
    rivals = [subject.command(subject.optimized.files), runner.inside(original)]
    if subject.has_bolt:
        rivals.append(subject.command([subject.bolt_file(".bolt")]))
    note(f"{subject.name}: timing the optimized copies")
    file, live, *bolt = compare(bench.hone, original, rivals, bench.pairs,
                                *bench.timing_options)
    table.add(subject.name, f"{file.baseline_seconds:.2f} s", file, live, *bolt)
    return Speeds(file, live, bolt[0] if bolt else None)


def add_means(table: Table, label: str, results: dict[str, Speeds]) -> list[float]:
    """Returns the savings."""
    means = [statistics.geometric_mean(column)
             for column in zip(*(each.medians for each in results.values()))]
    table.add(f"geometric mean of {len(results)}{label}", "", *(f"{mean:.3f}" for mean in means))
    table.add("saving", "", *(f"{1 - mean:.1%}" for mean in means))
    return [1 - mean for mean in means]


def judge(table: Table, results: dict[str, Speeds], savings: list[float]) -> None:
    ours, _, theirs = savings
    if set(results) | set(UNTUNED) == set(workload_names()):
        table.goal(ours >= 2 * theirs, f"at least twice BOLT's saving in the geometric mean "
                                       f"({ours:.1%} against {theirs:.1%})")
    behind = [name + (" within noise" if each.file.low <= (each.bolt.high if each.bolt else 1)
                      else "")
              for name, each in results.items() if each.file.median > each.medians[-1]]
    table.goal(not behind, "behind BOLT on none" + (f" ({', '.join(behind)})" if behind else ""))
    for name, goal in SAVING_GOALS.items():
        if name in results:
            table.goal(results[name].file.median <= 1 - goal,
                       f"{name} takes at least {goal:.0%} less time")


def speed(bench: Bench) -> Table:
    table = bench.report.table(
        "CPU time once optimized, against the original" +
        (", with each round on one core" if bench.together else ""),
        ["workload", "original", "hone optimize", "hone run -p, all libraries", "BOLT"])
    tuned = {subject.name: add_row(table, bench, subject) for subject in bench.subjects}
    if tuned:
        judge(table, tuned, add_means(table, "", tuned))
    untuned = {subject.name: add_row(table, bench, subject) for subject in bench.untuned}
    if untuned:
        add_means(table, ", not tuned to", untuned)
    table.goal_none_slower({name: each.file for name, each in (tuned | untuned).items()},
                           "no workload is slower beyond noise")
    return table
