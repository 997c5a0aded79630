"""Lua and Duktape, built from source with each kind of profile. Unchanged builds are kept."""
import hashlib
import shutil
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import profgen
from .measure import BenchError, Command, note, run
from .subjects import SOURCES

TRAIN_SEED, TEST_SEED = 11, 7919
LAYOUTS = 5
CLANG, GCC = "clang-22", "gcc"
LINKING = ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld", "-Wl,-z,keep-text-section-prefix", "-lm")


@dataclass(frozen=True)
class Program:
    name: str
    sources: Sequence[Path]
    flags: Sequence[str]
    arguments: Callable[[int], Sequence[str | Path]]  # For a seed.

    def command(self, binary: Path, seed: int) -> Command:
        return Command([binary, *self.arguments(seed)])


def fetch_lua(folder: Path) -> None:
    """Debian's source package, by way of lists of its own, so that apt's stay as they are."""
    note("fetching Lua's source")
    for name in ("none", "lists/partial", "cache/archives/partial"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    mirrors = run(Command(["apt-get", "indextargets", "--format", "$(REPO_URI)",
                           "Codename: bookworm"])).output.decode().split()
    if not mirrors:
        raise BenchError("apt knows no mirror of Debian 12; run apt-get update")
    (folder / "sources.list").write_text(f"deb-src {mirrors[0]} bookworm main\n")
    apt: list[str | Path] = [
        "env", "-C", folder, "apt-get", f"-oDir::Etc::SourceList={folder}/sources.list",
        f"-oDir::Etc::SourceParts={folder}/none", f"-oDir::State::Lists={folder}/lists",
        f"-oDir::Cache={folder}/cache"]
    run(Command([*apt, "update"]))
    run(Command([*apt, "source", "--download-only", "lua5.4"]))
    with tarfile.open(next(folder.glob("*.orig.tar.gz"))) as archive:
        archive.extractall(folder)


def lua(folder: Path) -> Program:
    if not any(folder.glob("lua-*/src")):
        fetch_lua(folder)
    sources = sorted(path for path in folder.glob("lua-*/src/*.c") if path.name != "luac.c")
    return Program("lua", sources, ["-DLUA_USE_POSIX", "-Dluai_makeseed(L)=0"], lambda seed: [
        "-e", f"SEED = {seed} ROUNDS = 450", SOURCES / "inputs" / "mixed.lua"])


def duktape() -> Program:
    library = Path("/usr/share/duktape")
    return Program("duktape", [library / "duktape.c", SOURCES / "src" / "javascript.c"],
                   [f"-I{library}"], lambda seed: [SOURCES / "inputs" / "mixed.js", str(seed)])


@dataclass(frozen=True)
class Method:
    """A way to build a program so that its profile can be exported."""

    name: str
    compiler: str
    flags: Sequence[str]
    advised: Sequence[str] = ()  # By the manual, for the build that uses the profile.


DISCRIMINATORS = Method("discriminators", CLANG, ["-g", "-fdebug-info-for-profiling"])
PROBES = Method("pseudo-probes", CLANG, ["-g", "-fpseudo-probe-for-profiling"])
LINES = Method("lines", GCC, ["-g"], ["-fno-tracer", "-fno-unroll-loops", "-fno-peel-loops"])


def is_newer(file: Path, other: Path) -> bool:
    return file.exists() and file.stat().st_mtime >= other.stat().st_mtime


@dataclass(frozen=True)
class Workshop:
    """Builds one program. A build is a list of binaries that differ in the order of functions."""

    program: Program
    folder: Path
    hone: Path

    def build(self, name: str, compiler: str, flags: Sequence[str],
              profiles: Sequence[Path] = (), through: Sequence[str | Path] = ()) -> list[Path]:
        """The flags name `profiles` without their folders. `through` is a command of hone's."""
        folder = self.folder / f"{compiler}-{name}"
        hone = [self.hone] if through else []
        words = [*hone, *through, compiler, "-O2", "-w", "-ffunction-sections",
                 *self.program.flags, *flags]
        inputs = b"".join(path.read_bytes() for path in [*self.program.sources, *profiles, *hone])
        fingerprint = hashlib.sha256(repr([words, LINKING]).encode() + inputs).hexdigest()
        binaries = [folder / f"{self.program.name}.{layout + 1}" for layout in range(LAYOUTS)]
        stamp = folder / "fingerprint"
        if stamp.exists() and stamp.read_text() == fingerprint:
            return binaries
        note(f"{self.program.name}: building {folder.name}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for profile in profiles:
            shutil.copy(profile, folder)
        run(Command(["env", "-C", folder, *words, "-c", *self.program.sources]))
        for binary in binaries:
            run(Command([*words, *sorted(folder.glob("*.o")), *LINKING, "-o", binary,
                         f"-Wl,--shuffle-sections=.text*={binary.suffix[1:]}"]))
        stamp.write_text(fingerprint)
        return binaries

    def prepared(self, method: Method) -> list[Path]:
        return self.build(method.name, method.compiler, method.flags)

    def plain(self, compiler: str) -> list[Path]:
        """Debug information does not change gcc's code."""
        return self.prepared(LINES) if compiler == GCC else self.build("plain", compiler, [])

    def instrumented(self, compiler: str) -> list[Path]:
        binary = self.build("counting", compiler, ["-fprofile-generate"])[0]
        raw, merged = binary.with_name("raw"), binary.with_name("default.profdata")
        pattern = "*.gcda" if compiler == GCC else merged.name
        if not any(binary.parent.glob(pattern)):
            training = self.program.command(binary, TRAIN_SEED)
            run(training.with_environment(LLVM_PROFILE_FILE=str(raw)))
            if compiler == CLANG:
                run(Command(["llvm-profdata-22", "merge", raw, "-o", merged]))
        return self.build("instrumented", compiler, ["-fprofile-use"],
                          sorted(binary.parent.glob(pattern)))

    def recorded(self, method: Method) -> tuple[Path, Path]:
        """The binary and its exact profile."""
        binary = self.prepared(method)[0]
        profile = binary.with_name("train.prof")
        if not is_newer(profile, binary):
            training = self.program.command(binary, TRAIN_SEED)
            run(training.under(self.hone, "record", "--module", binary.name, "-o", profile, "--")
                .with_environment(HONE_CACHE=str(self.folder / "cache")))
        return binary, profile

    def conversion(self, method: Method, tool: str, form: str) -> tuple[Command, Path]:
        """How "hone" or "llvm-profgen" makes a compiler's profile, and where that goes."""
        binary, profile = self.recorded(method)
        output, counts = binary.with_name(f"{tool}.out"), binary.with_name("train.counts")
        if tool == "hone":
            return Command([self.hone, "export", profile, "--format", form, "-o", output]), output
        if not is_newer(counts, profile):
            profgen.write_counts(self.hone, profile, binary, counts)
        return profgen.conversion(binary, counts, output), output

    def recompiled(self, method: Method, tool: str) -> list[Path]:
        command, output = self.conversion(method, tool,
                                          "gcc" if method.compiler == GCC else "llvm")
        run(command)
        option = "-fauto-profile" if method.compiler == GCC else "-fprofile-sample-use"
        return self.build(f"{method.name}-{tool}", method.compiler,
                          [*method.flags, *method.advised, f"{option}={output.name}"], [output])
