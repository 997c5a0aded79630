"""The tables for single passes: what each is worth on the workloads, and on its own program."""
import filecmp
import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path

from .launcher import empty_cache
from .measure import BenchError, Comparison, compare, note
from .report import Table
from .subjects import Bench, Subject
from .win_programs import Win, list_passes, win_sources

TRAINING_ROUNDS, TIMED_ROUNDS = 10, 100
RIVALS_AT_ONCE = 7  # Each takes its memory, and a share of the caches.


def chosen_passes(bench: Bench) -> dict[str, bool]:
    passes = list_passes(bench.hone)
    if unknown := set(bench.passes) - set(passes):
        raise BenchError(f"there is no pass {min(unknown)}")
    return {name: is_on for name, is_on in passes.items() if name in (bench.passes or passes)}


def time_flips(bench: Bench, subject: Subject, passes: dict[str, bool]) -> dict[str, Comparison]:
    """Leaves out the passes that change nothing."""
    def optimized(index: int, *options: str) -> Sequence[Path]:
        return subject.rewrite("optimize", "-p", subject.profile, *options,
                               folder=f"ablation/{index:02}").files

    default, rivals = optimized(0), {}
    for index, (name, is_on) in enumerate(passes.items(), 1):
        files = optimized(index, f"--passes={'-' if is_on else '+'}{name}")
        if not all(filecmp.cmp(*pair, shallow=False) for pair in zip(files, default)):
            rivals[name] = subject.command(files, "short")
    note(f"{subject.name}: timing {len(rivals)} pipelines against the default")
    commands, results = list(rivals.values()), []
    for start in range(0, len(commands), RIVALS_AT_ONCE):
        results += compare(bench.hone, subject.command(default, "short"),
                           commands[start:start + RIVALS_AT_ONCE], bench.pairs, "--together")
    shutil.rmtree(subject.folder / "ablation")
    return dict(zip(rivals, results))


def ablation(bench: Bench) -> Table:
    subjects, passes = [*bench.subjects, *bench.untuned], chosen_passes(bench)
    table = bench.report.table(
        "CPU time with one pass turned off or on, against the default pipeline",
        ["pass", "turned", *(subject.name for subject in subjects), "geometric mean"])
    columns: list[dict[str, Comparison]] = []
    for subject in subjects:
        columns.append(time_flips(bench, subject, passes))
        table.rows.clear()
        for name, is_on in passes.items():
            cells = [column.get(name) for column in columns]
            mean = statistics.geometric_mean(cell.median if cell else 1 for cell in cells)
            table.add(name, "off" if is_on else "on", *(cell or "same file" for cell in cells),
                      *[""] * (len(subjects) - len(cells)), f"{mean:.3f}")
    return table


def wins(bench: Bench) -> Table:
    table = bench.report.table("CPU time of each pass's own program with the pass, against without",
                               ["pass", "without", "with"])
    sources, losers = win_sources(), []
    for name in chosen_passes(bench):
        if name not in sources:
            raise BenchError(f"bench/wins has no program for {name}")
        note(f"timing the program for {name}")
        win = Win(sources[name], bench.output / "wins" / name, bench.hone)
        win.build_and_train(TRAINING_ROUNDS)
        cache = str(empty_cache(win.folder))
        before, after = (win.optimized(has_pass, TIMED_ROUNDS).with_environment(HONE_CACHE=cache)
                         for has_pass in (False, True))
        [result] = compare(bench.hone, before, [after], bench.pairs, "--together")
        table.add(name + (" (live)" if win.is_live else ""), f"{result.baseline_seconds:.2f} s",
                  result)
        losers += [name] if result.high >= 1 else []
    table.goal(not losers, "each pass wins beyond noise" +
               (f" (not: {', '.join(losers)})" if losers else ""))
    return table
