"""The tables for rewritten files. Each also judges the goals that its figures bear on."""
import statistics
from collections.abc import Sequence
from pathlib import Path

from .measure import Cost, compare, note, run, run_printing
from .report import Table
from .samples import NEW_CODE_SECTION, samples_in_new_code, sections
from .subjects import Bench

MEGABYTE = 1 << 20
BREAKPOINT = 0xcc


def megabytes(size: int) -> str:
    return f"{size / MEGABYTE:.2f} MB"


def counting(bench: Bench) -> Table:
    table = bench.report.table(
        "CPU time while counting, against the original",
        ["workload", "hone", *(["BOLT"] if bench.bolt_counting else [])])
    ours, theirs = [], []
    for subject in bench.subjects:
        rivals = [subject.counting_command()]
        if subject.has_bolt and bench.bolt_counting:
            rivals.append(subject.command([subject.bolt_file(".bolt-inst")]))
        note(f"{subject.name}: timing the instrumented copies")
        hone, *bolt = compare(bench.hone, subject.command(subject.originals), rivals,
                              bench.pairs)
        table.add(subject.name, hone, *bolt)
        ours.append(hone.median)
        theirs += [peer.median for peer in bolt]
    table.add("geometric mean", *(f"{statistics.geometric_mean(ratios):.3f} (of {len(ratios)})"
                                  for ratios in (ours, theirs) if ratios))
    table.goal(statistics.geometric_mean(ours) <= 1.35, "at most 1.35x in the geometric mean")
    table.goal(max(ours) <= 1.7, "at most 1.7x on any workload")
    return table


def describe(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s, {cost.peak_bytes / MEGABYTE:.0f} MB"


def cost(bench: Bench) -> Table:
    table = bench.report.table(
        "The rewriter's own CPU time and peak memory",
        ["workload", "job", "hone", "BOLT", "BOLT/hone: time", "memory"])
    for subject in bench.subjects:
        jobs = [("optimize", subject.optimized.cost, ".bolt", 4, 4),
                ("instrument", subject.instrumented.cost, ".bolt-inst", 8, 10)]
        for job, hone, suffix, time_goal, memory_goal in jobs:
            if not subject.has_bolt:
                table.add(subject.name, job, describe(hone))
                continue
            bolt = subject.bolt_cost(suffix)
            time, memory = bolt.seconds / hone.seconds, bolt.peak_bytes / hone.peak_bytes
            table.add(subject.name, job, describe(hone), describe(bolt), f"{time:.1f}x",
                      f"{memory:.1f}x")
            if subject.name == "llvm":
                table.goal(time >= time_goal, f"{job} llvm in at most 1/{time_goal} of BOLT's time")
                table.goal(memory >= memory_goal,
                           f"{job} llvm in at most 1/{memory_goal} of BOLT's memory")
    return table


def file_bytes(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def section_bytes(files: Sequence[Path]) -> int:
    return sum(section.size for file in files for section in sections(file).values())


def abandoned_bytes(before: Path, after: Path) -> int:
    """A loaded section that moves leaves its old bytes in the file, outside any section."""
    old, new = ([section for section in sections(file).values() if section.address]
                for file in (before, after))
    return sum(section.size - sum(map(section.overlap, new)) for section in old)


def size(bench: Bench) -> Table:
    table = bench.report.table(
        "How the optimized file grows",
        ["workload", "original", "growth", "code", "tables and symbols", "headers and padding"])
    most_padding = 0
    for subject in bench.subjects:
        before, after = subject.originals, subject.optimized.files
        growth = file_bytes(after) - file_bytes(before)
        contents = (section_bytes(after) - section_bytes(before) +
                    sum(map(abandoned_bytes, before, after)))
        code = sum(sections(file)[NEW_CODE_SECTION].size for file in after)
        table.add(subject.name, *map(megabytes, [file_bytes(before), growth, code, contents - code,
                                                 growth - contents]))
        most_padding = max(most_padding, growth - contents)
    table.goal(most_padding < MEGABYTE, "no file gains a megabyte of padding")
    return table


def moved(bench: Bench) -> Table:
    table = bench.report.table(
        "Timer samples in the optimized module",
        ["workload", "samples", f"in {NEW_CODE_SECTION}"])
    shares = []
    for subject in bench.subjects:
        files = subject.optimized.files
        inside, total = samples_in_new_code(subject.command(files), files)
        shares.append(inside / max(total, 1))
        table.add(subject.name, total, f"{shares[-1]:.1%}")
    table.goal(min(shares) >= 0.95, "at least 95% land in new code on every workload")
    return table


def breakpoint_bytes(files: Sequence[Path]) -> int:
    texts = [(file, sections(file)[".text"]) for file in files]
    return sum(file.read_bytes().count(BREAKPOINT, text.offset, text.offset + text.size)
               for file, text in texts)


def traps(bench: Bench) -> Table:
    table = bench.report.table(
        "Bytes of original code under traps; each copy has printed what the original prints",
        ["workload", "instrument", "optimize", "optimize --passes all"])
    for subject in [*bench.subjects, *bench.untuned]:
        expected = run(subject.command(subject.originals)).output
        cells = []
        for action, *options in (["instrument"], ["optimize", f"--profile={subject.profile}"],
                                 ["optimize", f"--profile={subject.profile}", "--passes=all"]):
            files = subject.rewrite(action, *options, "--traps", folder="traps").files
            profile = subject.folder / "traps" / "profile"
            run_printing(subject.command(files, profile=profile, leaves_behind=profile), expected)
            cells.append(megabytes(breakpoint_bytes(files) - breakpoint_bytes(subject.originals)))
        table.add(subject.name, *cells)
    return table
