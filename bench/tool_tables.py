"""The table for tools: each shipped one live and baked, beside valgrind and DynamoRIO."""
import os
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .launcher import Launcher, wrapped
from .measure import BenchError, compare, first_run, note
from .report import Table
from .subjects import Bench, Subject

INTERPRETERS = ("python", "sqlite", "lua")
COMPILERS = ("llvm", "cc1plus")
PEERS = ("dynamorio", "valgrind")
WAYS = ("hone run", "hone run, cold", "baked")
GEOMETRY = ("I1=32768,8,64", "D1=32768,8,64", "LL=8388608,16,64")

Row = dict[str, float]  # Ratios, by workload.


@dataclass(frozen=True)
class Tool:
    name: str
    options: Sequence[str] = ()
    goal: float | None = None
    sample: str | None = None  # DynamoRIO's closest; with none, plain drrun is a lower bound.
    valgrind: Sequence[str] = ()

    @property
    def flags(self) -> list[str]:
        return ["--tool", self.name,
                *(word for option in self.options for word in ("--tool-option", option))]


# DynamoRIO's `wrap` sample makes allocations fail, its `cbr` sees each branch only once, and its
# `cbrtrace` makes a system call for each.
TOOLS = {
    "empty": Tool("empty", goal=1.1, valgrind=["--tool=none"]),
    "inscount": Tool("inscount", goal=1.6, sample="inscount",
                     valgrind=["--tool=callgrind", "--callgrind-out-file=/dev/null"]),
    "opcodemix": Tool("opcodemix", sample="opcodes"),
    "edges": Tool("edges", sample="bbcount"),
    "callgraph": Tool("callgraph", sample="countcalls"),
    "malloctrace": Tool("malloctrace"),
    "memtrace": Tool("memtrace", goal=6, sample="memtrace_x86_binary",
                     valgrind=["--tool=lackey", "--basic-counts=no", "--detailed-counts=yes"]),
    "memtrace-unread": Tool("memtrace", ["format=none"], goal=6, sample="memtrace_x86_binary"),
    "cachesim": Tool("cachesim", GEOMETRY, sample="memtrace_x86_binary",
                     valgrind=["--tool=cachegrind", "--cache-sim=yes",
                               "--cachegrind-out-file=/dev/null",
                               *(f"--{cache}" for cache in GEOMETRY)]),
    "branchsim": Tool("branchsim"),
}


@contextmanager
def drrun(home: Path, sample: str | None) -> Iterator[list[str | Path]]:
    """A sample writes its trace into its own folder, so it is loaded from one that takes none."""
    if not sample:
        yield [home / "bin64" / "drrun", "--"]
        return
    paths = [home / folder / f"lib{sample}.so" for folder in ("samples/bin64", "api/bin")]
    found = next((path for path in paths if path.exists()), None)
    if not found:
        raise BenchError(f"DYNAMORIO_HOME has neither {paths[0]} nor {paths[1]}")
    with found.open("rb") as file:
        yield [home / "bin64" / "drrun", "-c", f"/proc/{os.getpid()}/fd/{file.fileno()}", "--"]


@dataclass
class Contest:
    """One workload, with what has been timed on it."""

    subject: Subject
    peers: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = self.subject.name
        self.original = self.subject.command(self.subject.originals)

    def time_tool(self, tool: Tool, pairs: int, bakes: bool) -> list[float]:
        """In the order of WAYS."""
        subject = self.subject
        launcher = Launcher.without_profile(subject.hone, subject.folder / "tool", *tool.flags)
        live = launcher.inside(self.original)
        cold = first_run(subject.hone, self.original, live).cost.seconds
        rivals = [live]
        if bakes:
            files = subject.rewrite("instrument", *tool.flags, folder="tool").files
            rivals.append(subject.command(files))
        warm, *baked = compare(subject.hone, self.original, rivals, pairs)
        return [warm.median, cold / warm.baseline_seconds, *(each.median for each in baked)]

    def time_peer(self, label: str, words: Sequence[str | Path], rounds: int) -> float:
        """DynamoRIO's samples print into the program's stdout, so that goes unchecked."""
        if label not in self.peers:
            note(f"{self.name}: timing {label}")
            [result] = compare(self.subject.hone, self.original, [wrapped(self.original, words)],
                               rounds, "--ignore-output", "--warmup=0")
            self.peers[label] = result.median
        return self.peers[label]


def mean_of(row: Row) -> float | None:
    if not all(name in row for name in INTERPRETERS):
        return None
    return statistics.geometric_mean(row[name] for name in INTERPRETERS)


def add_row(table: Table, tool: str, way: str, row: Row) -> Row:
    figures = [row.get(head, mean_of(row) if head == "geometric mean" else None)
               for head in table.heads[2:]]
    table.add(tool, way, *(f"{figure:.2f}" if figure else "" for figure in figures))
    return row


def add_goal_half(table: Table, ours: Row, theirs: Row, names: Sequence[str], text: str) -> None:
    shares = {name: ours[name] / theirs[name] for name in names if name in theirs}
    if shares:
        figures = ", ".join(f"{name} {share:.2f}" for name, share in shares.items())
        table.goal(max(shares.values()) <= 0.5, f"{text}, when warm ({figures})")


def add_dynamorio(table: Table, bench: Bench, contests: Sequence[Contest], name: str,
                  warm: Row) -> None:
    home, sample = os.environ.get("DYNAMORIO_HOME"), TOOLS[name].sample
    if not home or "dynamorio" not in bench.peers:
        return
    label = f"DynamoRIO {sample or 'with no tool'}"
    with drrun(Path(home).resolve(), sample) as words:
        row = {each.name: each.time_peer(label, words, bench.peer_rounds) for each in contests}
    add_goal_half(table, warm, add_row(table, "", label, row), COMPILERS,
                  f"{name}: at most half the time of {label}")


def add_valgrind(table: Table, bench: Bench, contests: Sequence[Contest], name: str,
                 warm: Row) -> None:
    flags = TOOLS[name].valgrind
    if not flags or "valgrind" not in bench.peers:
        return
    label = f"valgrind {flags[0].removeprefix('--tool=')}"
    row = add_row(table, "", label, {
        each.name: each.time_peer(label, ["valgrind", "--quiet", *flags], bench.peer_rounds)
        for each in contests})
    if name == "cachesim":
        add_goal_half(table, warm, row, list(row), "cachesim: at most half the time of cachegrind")


def tools(bench: Bench) -> Table:
    subjects = {subject.name: subject for subject in bench.subjects}
    contests = [Contest(subjects[name]) for name in INTERPRETERS + COMPILERS if name in subjects]
    heads = [each.name for each in contests]
    if set(INTERPRETERS) <= set(heads):
        heads.insert(len(INTERPRETERS), "geometric mean")
    table = bench.report.table(
        f"CPU time under each tool, against the original; peers over {bench.peer_rounds} pairs",
        ["tool", "run by", *heads])
    for name in bench.tools if contests else ():
        note(f"timing {name}")
        tool = TOOLS[name]
        results = {each.name: each.time_tool(tool, bench.pairs, bench.baked) for each in contests}
        warm, *_ = [add_row(table, "" if way != WAYS[0] else name, way, dict(zip(results, row)))
                    for way, row in zip(WAYS, zip(*results.values()))]
        if tool.goal and (mean := mean_of(warm)):
            table.goal(mean <= tool.goal,
                       f"{name}: at most {tool.goal}x in the geometric mean, when warm")
        add_dynamorio(table, bench, contests, name, warm)
        add_valgrind(table, bench, contests, name, warm)
    return table
