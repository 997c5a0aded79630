"""The table for in-source metrics and `hone probe`: what it costs to time one small function."""
import json
import re
import shlex
import shutil
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .launcher import empty_cache
from .measure import BenchError, Command, note, run, timings
from .report import Table
from .subjects import Bench

SOURCES = Path(__file__).resolve().with_name("intervals")
INCLUDE = SOURCES.parent.parent / "include"
LEAF = "measured_leaf"
WARMING_CALLS = 1000  # As in intervals.c.
MANY, SOME, FEW = 50_000_000, 5_000_000, 1_000_000
# By default, XRay takes back the records of any call under 5 microseconds.
FLIGHT_RECORDER = "func_duration_threshold_us=0:no_file_flush=true"

NOTHING = "nothing"
RDTSC, RDTSC_TWICE = "two bare rdtsc", "two bare rdtsc, on two threads"
UNBOUND = "hone: unbound"
WALL, WALL_TWICE = "hone: wall time", "hone: wall time, on two threads"
PROBE = "hone probe"


@dataclass(frozen=True)
class Sample:
    """Nanoseconds for one call."""

    in_thread: float
    in_all: float  # With the threads and processes that take its records.


@dataclass(frozen=True)
class Way:
    program: Path
    calls: int
    threads: int = 1
    setting: str = ""
    recorder: Command | None = None

    def command(self, calls: int) -> Command:
        words: list[str | Path] = [self.program, str(calls), str(self.threads)]
        words += [self.setting] if self.setting else []
        if not self.recorder:
            return Command(words)
        return Command([*self.recorder.words, *words], self.recorder.environment)


@dataclass(frozen=True)
class Spread:
    low: float
    median: float
    high: float

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        """The quartiles. Each value is there twice, so that one is enough."""
        return Spread(*statistics.quantiles([*values, *values], method="inclusive"))

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f} to {self.high:.2f})"


def take_samples(bench: Bench, ways: Sequence[Way], folder: Path) -> list[list[Sample]]:
    """The programs time their own threads. A run with one call shows a recorder's start."""
    logs = [folder / f"{index}.log" for index in range(len(ways))]
    for log in logs:
        log.write_text("")
    commands = [f"{way.command(way.calls)} >>{shlex.quote(str(log))}"
                for way, log in zip(ways, logs)]
    commands += [str(way.command(1)) for way in ways if way.recorder]
    seconds = [each.own["cpu"]["times"] for each in
               timings(bench.hone, commands, bench.pairs, "--warmup=0", "--ignore-output")]
    starts = iter(seconds[len(ways):])
    samples = []
    for way, log, totals in zip(ways, logs, seconds):
        in_thread = in_all = list(map(float, log.read_text().split()))
        if way.recorder:
            in_all = [1e9 * (total - start) / way.calls
                      for total, start in zip(totals, next(starts))]
        samples.append(list(map(Sample, in_thread, in_all)))
    return samples


def build(output: Path, *flags: str | Path, source: str = "intervals.c") -> Path:
    """One compiler for all, and XRay is clang's."""
    run(Command(["clang-22", "-O2", "-pthread", SOURCES / source, *flags, "-o", output]))
    return output


def prober(hone: Path, folder: Path, plain: Path) -> Command:
    result = folder / "probe.json"
    probe = Command([hone, "probe", "-q", "--at", f"function:{LEAF}", "--json", "-o", result, "--"],
                    {"HONE_CACHE": str(empty_cache(folder))})
    run(Way(plain, FEW, recorder=probe).command(FEW))
    if f'"count": {WARMING_CALLS + FEW}' not in json.dumps(json.loads(result.read_text())):
        raise BenchError(f"hone probe did not count every call: see {result}")
    return probe


def uftrace(data: Path, plain: Path) -> Command:
    record = Command(["uftrace", "record", "-d", data, "--no-libcall", "--no-event", "-P", LEAF])
    run(Way(plain, 1, recorder=record).command(1))
    report = run(Command(["uftrace", "report", "-d", data])).output.decode()
    if not re.search(rf"\b{WARMING_CALLS + 1}\s+{LEAF}\b", report):
        raise BenchError(f"uftrace did not record every call:\n{report}")
    return record


def make_ways(hone: Path, folder: Path) -> dict[str, Way]:
    plain = build(folder / "plain")
    rdtsc = build(folder / "rdtsc", "-DWITH_RDTSC")
    marked = build(folder / "marked", "-DWITH_HONE", f"-I{INCLUDE}", f"-L{hone.parent}",
                   "-lhone-metrics", "-lm")
    timer = build(folder / "libtimer.so", "-shared", "-fPIC", source="timer.c")
    library = build(folder / "library", "-DWITH_LIBRARY", timer)
    xray = build(folder / "xray", "-DWITH_XRAY", "-fxray-instrument", "-fxray-ignore-loops")
    tracer = uftrace(folder / "uftrace" / "data", plain)
    return {
        NOTHING: Way(plain, MANY),
        RDTSC: Way(rdtsc, SOME),
        RDTSC_TWICE: Way(rdtsc, SOME, threads=2),
        UNBOUND: Way(marked, MANY),
        WALL: Way(marked, SOME, setting="plain"),
        WALL_TWICE: Way(marked, SOME, threads=2, setting="plain"),
        "hone: with a window": Way(marked, SOME, setting="window"),
        "hone: with a histogram": Way(marked, SOME, setting="histogram"),
        PROBE: Way(plain, SOME, recorder=prober(hone, folder, plain)),
        "a library call: off": Way(library, MANY),
        "a library call: on": Way(library, SOME, setting="on"),
        "XRay: off": Way(xray, MANY),
        "XRay: flight recorder": Way(xray, FEW, setting=FLIGHT_RECORDER),
        "uftrace: patched, off": Way(plain, FEW, recorder=Command([*tracer.words, "--disable"])),
        "uftrace: recording": Way(plain, FEW, recorder=tracer),
    }


def ratio(first: Sequence[float], second: Sequence[float]) -> Spread:
    return Spread.of([above / below for above, below in zip(first, second)])


def judge(table: Table, costs: dict[str, list[float]]) -> None:
    table.goal(statistics.median(costs[UNBOUND]) <= 0.3, "unbound: at most 0.3 ns")
    table.goal(ratio(costs[WALL], costs[RDTSC]).median <= 1.25,
               "bound to wall time: at most 1.25 times two bare rdtsc")
    both = ratio(costs[WALL_TWICE], costs[WALL])
    table.goal(both.low <= 1.02, f"no slower on two threads, beyond a noise of 2%: {both}, "
                                 f"where bare rdtsc is {ratio(costs[RDTSC_TWICE], costs[RDTSC])}")
    table.goal(statistics.median(costs[PROBE]) <= 35, "hone probe: at most 35 ns in the thread")


def metrics(bench: Bench) -> Table:
    table = bench.report.table(
        "Nanoseconds of CPU time that timing adds to a call of a leaf function",
        ["timed by", "in its thread", "against two rdtsc", "with the recorder's own"])
    note("timing intervals")
    folder = bench.output / "metrics"
    (folder / "uftrace").mkdir(parents=True, exist_ok=True)
    ways = make_ways(bench.hone, folder)
    samples = dict(zip(ways, take_samples(bench, list(ways.values()), folder)))
    shutil.rmtree(folder / "uftrace")

    bare = [sample.in_thread for sample in samples.pop(NOTHING)]
    costs = {name: [sample.in_thread - call for sample, call in zip(rounds, bare)]
             for name, rounds in samples.items()}
    for name, rounds in samples.items():
        in_all = [sample.in_all - call for sample, call in zip(rounds, bare)]
        table.add(name, Spread.of(costs[name]), f"{ratio(costs[name], costs[RDTSC]).median:.2f}",
                  Spread.of(in_all) if ways[name].recorder else "")
    judge(table, costs)
    return table
