"""The tables for `hone run` with no profile: its gain, its cost and its pauses."""
import re
import statistics
from pathlib import Path

from .launcher import Launcher, wrapped
from .live_tables import milliseconds
from .measure import Command, compare, note, run, timings
from .report import Table
from .subjects import Bench, Subject

STALLS = Path(__file__).resolve().with_name("stalls.c")
LONG_ROUNDS = 30
WORST_ROUNDS = 4  # The program ends just as its new code is ready.
JUDGED_ROUNDS = slice(15, 20)
PAUSE_ROUNDS = 8


def llvm_of(bench: Bench) -> list[Subject]:
    return [subject for subject in bench.subjects if subject.name == "llvm"]


def repeated(llvm: Subject, rounds: int) -> Command:
    return Command([llvm.originals[0], llvm.workloads / "test.ll", str(rounds)])


def logged(command: Command, log: Path) -> str:
    log.parent.mkdir(parents=True, exist_ok=True)
    log.unlink(missing_ok=True)
    return f"{command} 2>>{Command([log])}"


def figures_in(log: Path, label: str) -> list[float]:
    return [float(each) for each in re.findall(rf"{label}: ([\d.]+) s$", log.read_text(), re.M)]


def late_round_times(log: Path) -> list[float]:
    """One for each run."""
    times = figures_in(log, r"round \d+")
    return [statistics.mean(times[first:][JUDGED_ROUNDS])
            for first in range(0, len(times), LONG_ROUNDS)]


def online(bench: Bench) -> Table:
    table = bench.report.table(
        f"llvm under `hone run`, against the original, in {bench.long_pairs} pairs",
        ["what", "original", "CPU time", "wall time"])
    for llvm in llvm_of(bench):
        launcher = Launcher.without_profile(bench.hone, llvm.folder / "online")
        logs = [llvm.folder / "online" / name for name in ("original.log", "optimized.log")]
        for rounds in WORST_ROUNDS, LONG_ROUNDS:
            note(f"llvm: timing {rounds} rounds under hone run")
            command = repeated(llvm, rounds)
            _, whole = timings(bench.hone, list(map(logged, [command, launcher.around(command)],
                                                    logs)), bench.long_pairs, "--warmup=0")
            table.add(f"{rounds} rounds, with hone's own time",
                      f"{whole.by('cpu').baseline_seconds:.1f} s", whole.by("cpu"),
                      whole.by("wall"))
        before, after = map(late_round_times, logs)
        ratios = [new / old for old, new in zip(before, after)]
        late = statistics.median(ratios)
        table.add("rounds 16 to 20", f"{statistics.median(before):.2f} s",
                  f"{late:.3f} ({min(ratios):.3f}-{max(ratios):.3f})")
        [offline] = compare(bench.hone, llvm.command(llvm.originals),
                            [llvm.command(llvm.optimized.files)], bench.pairs)
        table.add("one round after `hone optimize`", f"{offline.baseline_seconds:.2f} s", offline)
        share = (1 - late) / (1 - offline.median)
        table.goal(share >= 0.8, f"by round 20, at least 80% of the offline gain ({share:.0%})")
        table.goal(whole.by("cpu").median < 1, f"{LONG_ROUNDS} rounds take less CPU time in all")
    return table


def online_cost(bench: Bench) -> Table:
    table = bench.report.table("CPU time of the workloads under `hone run`, against the original",
                               ["workload", "original", "hone run"])
    results = {}
    for subject in bench.subjects:
        note(f"{subject.name}: timing hone run")
        original = subject.command(subject.originals, "short")
        launcher = Launcher.without_profile(bench.hone, subject.folder / "online")
        [result] = compare(bench.hone, original, [launcher.inside(original)], bench.pairs,
                           *bench.timing_options)
        table.add(subject.name, f"{result.baseline_seconds:.2f} s", result)
        results[subject.name] = result.median
    slower = [name for name, ratio in results.items() if ratio > 1.02]
    table.goal(not slower, "none is over 2% slower" + (f" ({', '.join(slower)})" if slower else ""))
    return table


def online_pause(bench: Bench) -> Table:
    table = bench.report.table(
        f"The longest pause in each of {bench.long_pairs} runs, with `hone run --after 0.2`",
        ["workload", "original: median", "longest", "hone run: median", "longest"])
    library = bench.output / "stalls.so"
    run(Command(["gcc", "-O2", "-shared", "-fPIC", "-o", library, STALLS]))
    preload = ["env", f"LD_PRELOAD={library}"]
    longest = 0.0
    for subject in bench.subjects:
        note(f"{subject.name}: timing the pauses")
        folder = subject.folder / "online"
        launcher = Launcher.without_profile(bench.hone, folder, "--after", "0.2")
        if subject.name == "llvm":
            original = repeated(subject, PAUSE_ROUNDS).under(*preload)
            commands = [original, launcher.around(original)]
        else:
            workload = subject.command(subject.originals)
            commands = [wrapped(workload, preload), launcher.inside(workload, *preload)]
        logs = [folder / "original.log", folder / "optimized.log"]
        timings(bench.hone, list(map(logged, commands, logs)), bench.long_pairs, "--warmup=0")
        stalls = [figures_in(log, "longest stall") for log in logs]
        table.add(subject.name, *(milliseconds(figure) for each in stalls
                                  for figure in (statistics.median(each), max(each))))
        longest = max(longest, *stalls[1])
    table.goal(longest <= 0.010, "no pause is over 10 ms")
    return table
