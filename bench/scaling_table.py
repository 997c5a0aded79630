"""The table of how the rewriter's time and memory grow with the size of a library."""
import statistics
from pathlib import Path

from .file_tables import MEGABYTE
from .measure import Command, Cost, cost_of, note
from .report import Table
from .samples import sections
from .subjects import Bench

LIBRARIES = ["libsqlite3.so.0", "libcrypto.so.3", "libz3.so.4", "libclang-cpp.so.22.1",
             "libLLVM.so.22.1"]
LIBRARY_FOLDER = Path("/usr/lib/x86_64-linux-gnu")
JOBS: dict[str, list[str]] = {"instrument": [], "optimize": ["--untrained"]}
MOST_GROWTH = 1.5


def scaling(bench: Bench) -> Table:
    table = bench.report.table(
        "The rewriter's CPU time and peak memory, from a small library to a large one",
        ["library", "file", "code", "job", "CPU time", "per MB of code", "peak memory",
         "per MB of code"])
    output = bench.output / "scaling.so"
    rates: dict[str, list[Cost]] = {job: [] for job in JOBS}
    for library in (LIBRARY_FOLDER / name for name in LIBRARIES):
        note(f"{library.name}: instrumenting and optimizing")
        code = sections(library)[".text"].size / MEGABYTE
        for job, options in JOBS.items():
            cost = cost_of(bench.hone, Command([bench.hone, job, library, *options, "-o", output],
                                               leaves_behind=output))
            rate = Cost(cost.seconds / code, round(cost.peak_bytes / code))
            rates[job].append(rate)
            table.add(library.name, f"{library.stat().st_size / MEGABYTE:.1f} MB", f"{code:.1f} MB",
                      job, f"{cost.seconds:.2f} s", f"{rate.seconds:.3f} s",
                      f"{cost.peak_bytes / MEGABYTE:.0f} MB",
                      f"{rate.peak_bytes / MEGABYTE:.1f} MB")
    for job, (*others, largest) in rates.items():
        time = largest.seconds / statistics.median(each.seconds for each in others)
        memory = largest.peak_bytes / statistics.median(each.peak_bytes for each in others)
        table.goal(max(time, memory) <= MOST_GROWTH,
                   f"{job}: a MB of the largest costs at most {MOST_GROWTH} times the median of "
                   f"the others (time {time:.2f}, memory {memory:.2f})")
    return table
