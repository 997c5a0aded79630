"""One function for each table. Each also judges the goals that its figures bear on."""
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .measure import Comparison, Cost, compare, note
from .samples import NEW_CODE_SECTION, samples_in_new_code, sections
from .subjects import Subject

MEGABYTE = 1 << 20


@dataclass
class Table:
    title: str
    heads: list[str]
    rows: list[list[str]] = field(default_factory=list)
    goals: list[tuple[bool, str]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        self.rows.append([str(cell) for cell in cells] + [""] * (len(self.heads) - len(cells)))

    def goal(self, met: bool, text: str) -> None:
        self.goals.append((met, text))

    def __str__(self) -> str:
        """Markdown that also reads well on a terminal."""
        widths = [max(map(len, column)) for column in zip(self.heads, *self.rows)]
        grid = [self.heads, ["-" * width for width in widths], *self.rows]
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in grid]
        verdicts = [f"- {'met' if met else 'MISSED'}: {text}" for met, text in self.goals]
        return "\n".join([f"## {self.title}", "", *lines, "", *verdicts, ""])


def megabytes(size: int) -> str:
    return f"{size / MEGABYTE:.2f} MB"


def share_of_gain(hone: Comparison, bolt: Comparison) -> str:
    if bolt.high >= 1:
        return "BOLT's is within noise"
    return f"{(1 - hone.median) / (1 - bolt.median):.0%}"


def speed(subjects: Sequence[Subject], pairs: int) -> Table:
    table = Table("CPU time once optimized, against the original",
                  ["workload", "original", "hone", "BOLT", "share of BOLT's gain"])
    slower = []
    for subject in subjects:
        rivals = [subject.command(subject.optimized.files)]
        if subject.has_bolt:
            rivals.append(subject.command([subject.bolt_file(".bolt")]))
        note(f"{subject.name}: timing the optimized copies")
        hone, *bolt = compare(subject.command(subject.originals), rivals, pairs)
        table.add(subject.name, f"{hone.baseline_seconds:.2f} s", hone, *bolt,
                  *(share_of_gain(hone, peer) for peer in bolt))
        if hone.low > 1:
            slower.append(subject.name)
        if subject.name == "llvm":
            table.goal(1 - hone.median >= 0.85 * (1 - bolt[0].median),
                       "llvm gets at least 85% of BOLT's gain")
        if subject.name == "cc1plus":
            table.goal(hone.median <= 0.95, "cc1plus takes at least 5% less time")
    table.goal(not slower, "no workload is slower beyond noise" +
               (f" (slower: {', '.join(slower)})" if slower else ""))
    return table


def counting(subjects: Sequence[Subject], pairs: int) -> Table:
    table = Table("CPU time while counting, against the original", ["workload", "hone", "BOLT"])
    ours, theirs = [], []
    for subject in subjects:
        rivals = [subject.counting_command()]
        if subject.has_bolt:
            rivals.append(subject.command([subject.bolt_file(".bolt-inst")]))
        note(f"{subject.name}: timing the instrumented copies")
        hone, *bolt = compare(subject.command(subject.originals), rivals, pairs)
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


def cost(subjects: Sequence[Subject], _pairs: int) -> Table:
    table = Table("The rewriter's own CPU time and peak memory",
                  ["workload", "job", "hone", "BOLT", "BOLT/hone: time", "memory"])
    for subject in subjects:
        jobs = [("optimize", subject.optimized.cost, ".bolt", 5),
                ("instrument", subject.instrumented.cost, ".bolt-inst", 10)]
        for job, hone, suffix, memory_goal in jobs:
            if not subject.has_bolt:
                table.add(subject.name, job, describe(hone))
                continue
            bolt = subject.bolt_cost(suffix)
            time, memory = bolt.seconds / hone.seconds, bolt.peak_bytes / hone.peak_bytes
            table.add(subject.name, job, describe(hone), describe(bolt), f"{time:.1f}x",
                      f"{memory:.1f}x")
            if subject.name == "llvm":
                table.goal(time >= 8, f"{job} llvm in at most 1/8 of BOLT's time")
                table.goal(memory >= memory_goal,
                           f"{job} llvm in at most 1/{memory_goal} of BOLT's memory")
    return table


def file_bytes(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def section_bytes(files: Sequence[Path]) -> int:
    return sum(section.size for file in files for section in sections(file).values())


def size(subjects: Sequence[Subject], _pairs: int) -> Table:
    table = Table("How the optimized file grows",
                  ["workload", "original", "growth", "code", "tables and symbols",
                   "headers and padding"])
    most_padding = 0
    for subject in subjects:
        before, after = subject.originals, subject.optimized.files
        growth = file_bytes(after) - file_bytes(before)
        contents = section_bytes(after) - section_bytes(before)
        code = sum(sections(file)[NEW_CODE_SECTION].size for file in after)
        table.add(subject.name, *map(megabytes, [file_bytes(before), growth, code, contents - code,
                                                 growth - contents]))
        most_padding = max(most_padding, growth - contents)
    table.goal(most_padding < MEGABYTE, "no file gains a megabyte of padding")
    return table


def moved(subjects: Sequence[Subject], _pairs: int) -> Table:
    table = Table("Timer samples in the optimized module",
                  ["workload", "samples", f"in {NEW_CODE_SECTION}"])
    shares = []
    for subject in subjects:
        files = subject.optimized.files
        inside, total = samples_in_new_code(subject.command(files), files)
        shares.append(inside / max(total, 1))
        table.add(subject.name, total, f"{shares[-1]:.1%}")
    table.goal(min(shares) >= 0.95, "at least 95% land in new code on every workload")
    return table


TABLES: dict[str, Callable[[Sequence[Subject], int], Table]] = {
    "speed": speed, "counting": counting, "cost": cost, "size": size, "moved": moved,
}
