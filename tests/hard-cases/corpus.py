"""The hard cases: their variants, and how to build and run one. `hard-cases` is the command."""
import fcntl
import hashlib
import itertools
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

CASES = Path(__file__).resolve().parent / "cases"
DRIVERS = {
    ".c": {"gcc": "gcc", "clang": "clang", "musl": "musl-gcc"},
    ".cc": {"gcc": "g++", "clang": "clang++"},
    ".f90": {"gfortran": "gfortran"},
    ".rs": {"rustc": "rustc"},
    ".go": {"go": "go"},
}
LINK_FLAGS = {
    "pie": ["-fPIE", "-pie"],
    "nopie": ["-fno-pie", "-no-pie"],
    "static": ["-fno-pie", "-no-pie", "-static"],
    "static-pie": ["-fPIE", "-static-pie"],
}
KEYS = {"cc", "link", "tag", "flags", "ld", "libs", "plugins", "sections", "status"}


class CorpusError(Exception):
    """The directory of cases, or a build line in it, is wrong."""


def sources(directory=CASES):
    found = sorted(p for p in directory.resolve().glob("*") if p.suffix in DRIVERS)
    if not found:
        raise CorpusError(f"no cases in {directory}")
    return found


class Variant:
    """One way of building one case."""

    def __init__(self, source, keys, cc, link):
        self.source, self.keys, self.link = source, keys, link
        self.driver = DRIVERS[source.suffix][cc]
        self.name = f"{source.stem}." + "-".join(filter(None, [cc, link, keys.get("tag")]))
        self.names = [self.name] + [self.name + "-stripped"] * (keys.get("sections") != "no")

    def listed(self, key):
        return [word for word in self.keys.get(key, "").split(",") if word]

    def missing_tools(self):
        tools = [self.driver, "strip"] + [f"ld.{ld}" for ld in self.listed("ld")]
        return [tool for tool in tools if not shutil.which(tool)]

    def commands(self, ldflags):
        source, program = str(self.source), self.source.stem
        flags = shlex.split(self.keys.get("flags", ""))
        if self.driver == "go":
            mode = "pie" if self.link == "pie" else "exe"
            return [["go", "build", f"-buildmode={mode}", *flags, "-o", program, source]]
        if self.driver == "rustc":
            model = "pie" if self.link == "pie" else "static"
            flags += [f"-Clink-arg={flag}" for flag in ldflags]
            return [["rustc", "--edition=2021", "-Copt-level=2", f"-Crelocation-model={model}",
                     *flags, "-o", program, source]]
        common = [self.driver, "-O2", source, *flags, *ldflags]
        common += [f"-fuse-ld={ld}" for ld in self.listed("ld")]
        libraries = [[*common, f"-DLIB_{name}", "-fPIC", "-shared", "-o", f"lib/lib{name}.so"]
                     for name in self.listed("libs") + self.listed("plugins")]
        if libraries:
            common += ["-Llib", "-Wl,-rpath,$ORIGIN/lib,--no-as-needed"]
            common += [f"-l{name}" for name in self.listed("libs")] + ["-Wl,--as-needed"]
        return libraries + [[*common, *LINK_FLAGS[self.link], "-o", program]]

    def fingerprint(self, ldflags):
        """Changes with the source, the headers beside it, the commands, and the compiler's file."""
        compiler = os.stat(shutil.which(self.driver))
        recipe = (self.keys, self.commands(ldflags), compiler.st_size, compiler.st_mtime)
        digest = hashlib.sha256(repr(recipe).encode())
        for path in [self.source, *sorted(self.source.parent.glob("*.h"))]:
            digest.update(path.read_bytes())
        return digest.hexdigest()


def variants(source):
    lines = re.findall(r"^(?://|!) build:(.*)$", source.read_text(), re.M)
    if not lines:
        raise CorpusError(f"{source}: no build line")
    drivers = DRIVERS[source.suffix]
    for line in lines:
        keys = dict(word.partition("=")[::2] for word in shlex.split(line))
        compilers = keys["cc"].split(",") if "cc" in keys else [c for c in drivers if c != "musl"]
        links = keys.get("link", "pie,nopie").split(",")
        unknown = (set(keys) - KEYS) | (set(compilers) - set(drivers))
        unknown |= set(links) - set(LINK_FLAGS)
        if unknown:
            raise CorpusError(f"{source}: unknown in build line: {', '.join(sorted(unknown))}")
        for cc, link in itertools.product(compilers, links):
            yield Variant(source, keys, cc, link)


def remove_section_headers(path):
    image = bytearray(path.read_bytes())
    (phoff,) = struct.unpack_from("<Q", image, 32)
    phentsize, phnum = struct.unpack_from("<HH", image, 54)
    segments = [struct.unpack_from("<8xQ16xQ", image, phoff + i * phentsize) for i in range(phnum)]
    struct.pack_into("<Q", image, 40, 0)  # e_shoff
    struct.pack_into("<HHH", image, 58, 0, 0, 0)  # e_shentsize, e_shnum, e_shstrndx
    path.write_bytes(image[:max(offset + size for offset, size in segments)])


def build_variant(variant, root, ldflags=()):
    """Builds what is out of date, safely beside other builders. Returns an error, or None."""
    fingerprint = variant.fingerprint(ldflags)
    (root / ".stamps").mkdir(parents=True, exist_ok=True)
    with open(root / ".stamps" / variant.name, "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        finished = all((root / name / "status").exists() for name in variant.names)
        if finished and stamp.read() == fingerprint:
            return None
        stamp.truncate(0)
        if error := compile_variant(variant, root, ldflags):
            return error
        stamp.write(fingerprint)
    return None


def compile_variant(variant, root, ldflags):
    home, twin = root / variant.name, root / (variant.name + "-stripped")
    for directory in (home, twin):
        shutil.rmtree(directory, ignore_errors=True)
    has_libraries = variant.listed("libs") or variant.listed("plugins")
    (home / "lib" if has_libraries else home).mkdir(parents=True)
    env = dict(os.environ, GOCACHE=str(root / ".go-cache"), GOPROXY="off", CGO_ENABLED="0")

    def run(command):
        subprocess.run(command, cwd=home, env=env, check=True, text=True, capture_output=True)

    try:
        for command in variant.commands(ldflags):
            run(command)
        if variant.keys.get("sections") == "no":
            remove_section_headers(home / variant.source.stem)
        else:
            shutil.copytree(home, twin)
            run(["strip", str(twin / variant.source.stem), *map(str, twin.glob("lib/*.so"))])
    except subprocess.CalledProcessError as error:
        return f"{shlex.join(error.cmd)}\n{error.stderr.rstrip()}"
    for name in variant.names:  # Written last: marks the directory as a finished build.
        (root / name / "status").write_text(variant.keys.get("status", "0") + "\n")
    return None


def execute(command, binary, timeout):
    """Returns (how it ended, stdout, last line of stderr)."""
    with tempfile.TemporaryDirectory(prefix="hard-cases-") as scratch, \
            tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        if (binary.parent / "lib").is_dir():
            shutil.copytree(binary.parent / "lib", Path(scratch, "lib"))
        values = {"{}": str(binary), "{tmp}": scratch}
        argv = [re.sub(r"\{(tmp)?\}", lambda m: values[m[0]], word) for word in command]
        try:
            process = subprocess.Popen(argv, cwd=scratch, stdin=subprocess.DEVNULL, stdout=out,
                                       stderr=err, start_new_session=True)
        except OSError as error:
            return f"cannot start ({error})", b"", ""
        try:
            code = process.wait(timeout)
            ending = f"exit {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
        except subprocess.TimeoutExpired:
            ending = f"timeout after {timeout:g} s"
        finally:
            try:
                os.killpg(process.pid, signal.SIGKILL)  # Whatever the run left behind.
            except ProcessLookupError:
                pass
            process.wait()
        out.seek(0)
        err.seek(0)
        return ending, out.read(), err.read().decode(errors="replace").strip().rpartition("\n")[2]
