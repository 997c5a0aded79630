"""The tables for live processes: `hone record`, its sparse profiles, and `hone run`."""
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .launcher import Launcher
from .measure import (BenchError, Command, Comparison, compare, first_run, note, run, run_printing,
                      timings)
from .report import Table, share_of_gain
from .subjects import Bench, Subject

RECORDING_GOALS = {"exact": 1.5, "cover": 1.15, "burst": 1.03, "sample": 1.02}
TRACING_MODES = ("exact", "cover", "burst")
PYTHON = "/usr/bin/python3.11"
SPINNER = Path(__file__).resolve().with_name("spinner.py")
ATTACH_SECONDS = 0.5
LONG_TRAINING_ROUNDS = 30
# At the usual rate, one training run gives too few samples for hone to move anything.
TIMER_HERTZ = 10000


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.1f} ms"


def cold_and_warm(subject: Subject, launchers: Sequence[Launcher],
                  pairs: int) -> list[tuple[float, Comparison]]:
    """Each launcher's first run fills its empty cache, and is the cold figure."""
    original = subject.command(subject.originals)
    rivals = [launcher.inside(original) for launcher in launchers]
    cold = [first_run(subject.hone, original, rival).cost.seconds for rival in rivals]
    return [(seconds / warm.baseline_seconds, warm)
            for seconds, warm in zip(cold, compare(subject.hone, original, rivals, pairs))]


def recording(bench: Bench) -> Table:
    table = bench.report.table(
        "CPU time under `hone record` with all libraries, against the original",
        ["workload", *(head for mode in RECORDING_GOALS for head in (mode, "cold"))])
    rows = []
    for subject in bench.subjects:
        note(f"{subject.name}: timing each mode of hone record")
        launchers = [Launcher.recorder(bench.hone, subject.folder / f"record-{mode}", mode)
                     for mode in RECORDING_GOALS]
        rows.append(cold_and_warm(subject, launchers, bench.pairs))
        table.add(subject.name,
                  *(cell for cold, warm in rows[-1] for cell in (warm, f"{cold:.2f}")))
    means = [(statistics.geometric_mean(cold for cold, _ in column),
              statistics.geometric_mean(warm.median for _, warm in column))
             for column in zip(*rows)]
    table.add("geometric mean",
              *(cell for cold, warm in means for cell in (f"{warm:.3f}", f"{cold:.2f}")))
    for (mode, goal), (_, warm) in zip(RECORDING_GOALS.items(), means):
        table.goal(warm <= goal, f"{mode}: at most {goal}x in the geometric mean, when warm")
    return table


def startup(bench: Bench) -> Table:
    table = bench.report.table("What `hone record` adds to `python3.11 -c pass`",
                               ["time", "original", "added, warm", "added, cold"])
    note("timing the start of hone record")
    original = Command([PYTHON, "-c", "pass"])
    recorded = Launcher.recorder(bench.hone, bench.output / "startup", "exact").around(original)
    cold = first_run(bench.hone, original, recorded)
    _, warm = timings(bench.hone, [original, recorded], bench.pairs)
    for clock in "wall", "CPU":
        ratio = warm.by(clock.lower())
        before = ratio.baseline_seconds
        added, low, high = (before * (each - 1) for each in (ratio.median, ratio.low, ratio.high))
        table.add(clock, milliseconds(before),
                  f"{milliseconds(added)} ({1000 * low:.1f}-{1000 * high:.1f})",
                  milliseconds(cold.by(clock.lower()).seconds - before))
        table.goal(added <= 0.025, f"at most 25 ms more {clock} time, when warm")
    return table


def longest_stall(spinner: "subprocess.Popen[bytes]") -> float:
    """Since the last call."""
    assert spinner.stdin and spinner.stdout
    if spinner.poll() is None:
        spinner.stdin.write(b"\n")
        if answer := spinner.stdout.readline():
            return float(answer)
    raise BenchError(f"the process to attach to ended with status {spinner.wait()}")


def stalls_while_attached(launcher: Launcher | None) -> list[float]:
    """The longest in each of two attaches to a new process: the second meets the first's code."""
    stalls = []
    with subprocess.Popen([PYTHON, "-I", SPINNER], bufsize=0, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as spinner:
        longest_stall(spinner)
        for _ in range(2):
            if launcher:
                run(launcher.attach(spinner.pid, ATTACH_SECONDS))
            else:
                time.sleep(ATTACH_SECONDS)
            stalls.append(longest_stall(spinner))
    return stalls


def pause(bench: Bench) -> Table:
    table = bench.report.table(
        "The longest pause of python3.11 during `hone record --pid`, with a warm cache",
        ["mode", "first attach: median", "longest", "second attach: median", "longest"])
    note("timing the pauses of an attached process")
    launchers = {mode: Launcher.recorder(bench.hone, bench.output / "pause" / mode, mode)
                 for mode in TRACING_MODES}
    for launcher in launchers.values():
        stalls_while_attached(launcher)  # Fills the cache.
    names = ["no attach", *launchers]
    rounds = [[stalls_while_attached(launchers.get(name)) for name in names]
              for _ in range(bench.pairs)]
    for name, stalls in zip(names, zip(*rounds)):
        table.add(name, *(milliseconds(figure) for column in zip(*stalls)
                          for figure in (statistics.median(column), max(column))))
        if name in launchers:
            table.goal(all(max(pair) <= 0.020 for pair in stalls),
                       f"{name}: no pause is over 20 ms")
    return table


def train(subject: Subject, name: str, mode: str, rounds: int = 1, *flags: str) -> Path:
    """Returns the profile of a training run. Only llvm can repeat its work in one process."""
    note(f"{subject.name}: hone record --mode {mode}")
    launcher = Launcher.recorder(subject.hone, subject.folder / name, mode, *flags)
    training = subject.command(subject.originals, "train")
    recorded = launcher.inside(training) if rounds == 1 else launcher.around(
        Command([subject.originals[0], subject.workloads / "train.ll", str(rounds)]))
    run_printing(recorded, run(training).output * rounds)
    return launcher.profile


def optimized_from(subject: Subject, mode: str, rounds: int = 1, *flags: str) -> list[Path]:
    name = f"from-{mode}-{rounds}"
    profile = train(subject, name, mode, rounds, *flags)
    return subject.rewrite("optimize", "-p", profile, folder=name).files


def sparse(bench: Bench) -> Table:
    table = bench.report.table(
        "CPU time once optimized from a sparse profile, against the original",
        ["workload", "profile", "time", "share of exact's gain"])
    timer = f"timer at {TIMER_HERTZ} Hz"
    long_burst = f"burst, {LONG_TRAINING_ROUNDS} rounds"
    long_timer = f"timer, {LONG_TRAINING_ROUNDS} rounds"
    from_timer = {}
    for subject in bench.subjects:
        copies = {timer: optimized_from(subject, "sample", 1, "--frequency", str(TIMER_HERTZ))}
        if subject.name == "llvm":
            copies[long_timer] = optimized_from(subject, "sample", LONG_TRAINING_ROUNDS)
            copies[long_burst] = optimized_from(subject, "burst", LONG_TRAINING_ROUNDS)
            copies["exact"] = subject.optimized.files
        note(f"{subject.name}: timing the optimized copies")
        results = dict(zip(copies, compare(bench.hone, subject.command(subject.originals),
                                           list(map(subject.command, copies.values())),
                                           bench.pairs)))
        exact = results.get("exact")
        for kind, result in results.items():
            table.add(subject.name, kind, result,
                      share_of_gain(result, exact, "exact's") if exact else "")
            if kind in (timer, long_timer):
                from_timer[f"{subject.name} ({kind})"] = result
        if exact:
            table.goal(exact.median < 1 and
                       1 - results[long_burst].median >= 0.9 * (1 - exact.median),
                       "llvm gets at least 90% of the exact profile's gain from bursts")
    table.goal_none_slower(from_timer, "no timer profile makes a workload slower beyond noise")
    return table


def running(bench: Bench) -> Table:
    table = bench.report.table("CPU time under `hone run -p`, against the original",
                               ["workload", "original", "warm", "cold"])
    for subject in bench.subjects:
        if subject.name == "clang":
            profile = train(subject, "run-training", "exact")
            note("clang: timing hone run")
            launcher = Launcher.runner(bench.hone, subject.folder / "run", profile)
            [(cold, warm)] = cold_and_warm(subject, [launcher], bench.pairs)
            table.add(subject.name, f"{warm.baseline_seconds:.2f} s", warm, f"{cold:.2f}")
            table.goal(warm.median <= 0.92, "clang takes at least 8% less time, when warm")
    return table
