"""The table of every command's own time, on three programs that hone is not tuned to."""
import shutil
from dataclasses import dataclass
from pathlib import Path

from .file_tables import MEGABYTE
from .measure import Command, note, run, timings
from .report import Table
from .subjects import Bench

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
ROUNDS = 3
Words = list[str | Path]


@dataclass(frozen=True)
class Input:
    name: str
    file: Path
    job: Words  # It runs the file's code.
    function: str
    has_lines: bool = False


def inputs(hone: Path, folder: Path) -> list[Input]:
    gzip, own = Path("/usr/bin/gzip"), Path(shutil.copy(hone, folder / "own"))
    rust: Words = ["/usr/bin/rustc", "-O", "--emit=asm", "-o", folder / "rust.s",
                   ROOT / "tests/hard-cases/cases/rust-panic.rs"]
    return [Input("gzip", gzip, [gzip, "-c", ROOT / "README.md"], "read"),
            Input("hone", own, [own, "analyze", "/usr/bin/bash"], "lift_function", True),
            Input("rustc", next(LIBRARIES.glob("librustc_driver-*.so")), rust, "malloc")]


def jobs(subject: Input) -> dict[str, Words | None]:
    """Each may use the files of those before it. A live command's first run fills the cache."""
    file, job = subject.file, ["--", *subject.job]
    only: Words = ["--module", file.name]
    found: dict[str, Words | None] = {
        "record": ["record", "-o", "exact", *job],
        "record --mode sample": ["record", "--mode", "sample", "-o", "samples", *job],
        "run": ["run", *job],
        "run -p": ["run", "-p", "exact", *job],
        "run --tool inscount": ["run", "--tool", "inscount", *job],
        "run --tool cachesim": ["run", "--tool", "cachesim", *only, *job],
        "probe": ["probe", "--at", subject.function, *job],
        "instrument": ["instrument", file, "-o", "out"],
        "instrument --tool opcodemix": ["instrument", file, "--tool", "opcodemix", "-o", "out"],
        "optimize": ["optimize", file, "-p", "exact", "-o", "out"],
        "optimize --tool peephole.c": ["optimize", file, "-p", "exact", "-o", "out", "--tool",
                                       ROOT / "examples/optimizers/peephole.c"],
        "analyze": ["analyze", file],
        "analyze --plugin intensity.c": ["analyze", file, "--plugin",
                                         ROOT / "examples/intensity.c"],
        "report": ["report", "exact"],
        "report --json": ["report", "exact", "--json"],
        "report --by loop": ["report", "exact", "--by", "loop"],
        "report --by line": ["report", "exact", "--by", "line"] if subject.has_lines else None,
        "report --html": ["report", "exact", "--html", "page.html"],
        "merge": ["merge", "exact", "exact", "-o", "twice"],
        "diff": ["diff", "exact", "twice"]}
    for form in "llvm", "gcc", "lcov", "callgrind", "pprof", "folded", "bolt":
        is_possible = subject.has_lines or form not in ("llvm", "gcc", "lcov")
        found[f"export --format {form}"] = \
            ["export", "exact", *only, "--format", form, "-o", form] if is_possible else None
    found["import"] = ["import", "bolt", "--binary", file, "-o", "imported"]
    return found


def cell(hone: Path, folder: Path, words: Words) -> str:
    command = Command(["env", "-C", folder, *words], {"HONE_CACHE": str(folder / "cache")})
    run(command)
    cost = timings(hone, [command], ROUNDS, "--warmup=0", "--ignore-output")[0].cost
    return f"{cost.seconds:.3f} s, {cost.peak_bytes / MEGABYTE:.0f} MB"


def commands(bench: Bench) -> Table:
    root = bench.output / "commands"
    root.mkdir(exist_ok=True)
    subjects = inputs(bench.hone, root)
    table = bench.report.table(
        f"CPU time and peak memory of each command; medians of {ROUNDS} runs, with a warm cache",
        ["command", *(f"{each.name}, {each.file.stat().st_size / MEGABYTE:.1f} MB"
                      for each in subjects)])
    for subject in subjects:
        (root / subject.name).mkdir(exist_ok=True)
    table.add("(the job alone)", *(cell(bench.hone, root, each.job) for each in subjects))
    for name in jobs(subjects[0]):
        note(f"timing hone {name}")
        table.add(name, *(cell(bench.hone, root / each.name, [bench.hone, *words])
                          if (words := jobs(each)[name]) else "" for each in subjects))
    return table
