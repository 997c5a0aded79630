"""A workload, and what hone and BOLT make of it. Each is made when first asked for."""
import fcntl
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .measure import Command, Cost, cost_of, note, run, run_printing
from .report import Report

SOURCES = Path(__file__).resolve().parent / "workloads"
UNTUNED = ("postgres", "gdb", "ld")  # No choice in hone may rest on them.
AS_SHIPPED = ("cc1plus", "clang", *UNTUNED)  # No symbols and no relocations, so nothing for BOLT.
# For programs whose work is in libraries.
LIBRARIES = {"clang": ["/usr/lib/llvm-22/lib/libLLVM.so.22.1",
                       "/usr/lib/llvm-22/lib/libclang-cpp.so.22.1"],
             "ld": ["/usr/lib/x86_64-linux-gnu/libbfd-2.40-system.so"]}


def workload_names() -> list[str]:
    return run(Command([SOURCES / "workloads", "list"])).output.decode().split()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Several runs may share the workloads, and only one may make what is missing there."""
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def build_workloads(directory: Path) -> None:
    """Builds them unless `directory` holds a build of the present sources."""
    sources = sorted([SOURCES / "workloads", *SOURCES.glob("src/*"), *SOURCES.glob("inputs/*.cc")])
    fingerprint = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamp = directory / "fingerprint"
    if not stamp.exists() or stamp.read_text() != fingerprint:
        note(f"building the workloads in {directory}")
        run(Command([SOURCES / "workloads", "build", directory]))
        stamp.write_text(fingerprint)


@dataclass(frozen=True)
class Rewritten:
    files: list[Path]
    cost: Cost


@dataclass
class Subject:
    name: str
    workloads: Path  # Where the workloads were built. BOLT's outputs are kept there too.
    output: Path  # For hone's outputs.
    hone: Path

    @property
    def folder(self) -> Path:
        return self.output / self.name

    @property
    def has_bolt(self) -> bool:
        return self.name not in AS_SHIPPED

    @property
    def originals(self) -> list[Path]:
        """The files that hone rewrites."""
        program = self.workloads / self.name
        if self.name in LIBRARIES:
            return list(map(Path, LIBRARIES[self.name]))
        return [program if self.name in AS_SHIPPED else program.with_suffix(".stripped")]

    def command(self, files: Sequence[Path], data: str = "test", profile: Path | None = None,
                leaves_behind: Path | None = None) -> Command:
        """Runs the workload with `files` in place of the originals."""
        words: list[str | Path] = [SOURCES / "workloads", "run", self.workloads, self.name, data]
        environment = {"HONE_PROFILE": str(profile)} if profile else {}
        if self.name in LIBRARIES:
            environment["LD_LIBRARY_PATH"] = str(files[0].parent)
        else:
            words.append(files[0])
        return Command(words, environment, leaves_behind)

    def rewrite(self, action: str, *options: str | Path, folder: str = "") -> Rewritten:
        note(f"{self.name}: hone {action}")
        directory = self.folder / (folder or action)
        directory.mkdir(parents=True, exist_ok=True)
        files = [directory / original.name for original in self.originals]
        costs = [cost_of(self.hone, Command([self.hone, action, original, *options, "-o", file]))
                 for original, file in zip(self.originals, files)]
        return Rewritten(files, Cost(sum(cost.seconds for cost in costs),
                                     max(cost.peak_bytes for cost in costs)))

    @cached_property
    def instrumented(self) -> Rewritten:
        return self.rewrite("instrument")

    @cached_property
    def profile(self) -> Path:
        profile = self.folder / "train.prof"
        profile.unlink(missing_ok=True)
        run_printing(self.command(self.instrumented.files, "train", profile),
                     run(self.command(self.originals, "train")).output)
        return profile

    @cached_property
    def optimized(self) -> Rewritten:
        return self.rewrite("optimize", "-p", self.profile)

    def counting_command(self) -> Command:
        profile = self.folder / "test.prof"
        return self.command(self.instrumented.files, profile=profile, leaves_behind=profile)

    def bolt_file(self, suffix: str) -> Path:
        """One of the files that the script `bolt` writes; it runs if that one is out of date."""
        program = self.workloads / self.name
        file = program.with_name(self.name + suffix)
        with locked(program):
            if not file.exists() or file.stat().st_mtime < program.stat().st_mtime:
                note(f"{self.name}: BOLT")
                run(Command([SOURCES / "bolt", self.workloads, self.name]))
        return file

    def bolt_cost(self, suffix: str) -> Cost:
        user, system, kilobytes = self.bolt_file(suffix + ".cost").read_text().split()
        return Cost(float(user) + float(system), 1024 * int(kilobytes))


@dataclass(frozen=True)
class Bench:
    """What a table is made from, and where it goes."""

    subjects: Sequence[Subject]
    untuned: Sequence[Subject]
    pairs: int
    long_pairs: int
    together: bool
    passes: Sequence[str]  # All, if it is empty.
    hone: Path
    output: Path
    bolt_counting: bool
    tools: Sequence[str]
    baked: bool
    peers: Sequence[str]
    peer_rounds: int
    report: Report

    @property
    def timing_options(self) -> list[str]:
        return ["--together"] if self.together else []
