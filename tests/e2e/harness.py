"""Running programs, compilers and hone."""
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import corpus

TESTS = Path(__file__).resolve().parent.parent
PROGRAMS = TESTS / "e2e" / "programs"
WORKLOADS = TESTS.parent / "bench" / "workloads"
VARIANTS = {name: variant for source in corpus.sources() for variant in corpus.variants(source)
            for name in variant.names}
HANG_SECONDS = 300

# Calls of work() in scenarios.c.
THREADS = 3 * 5
FORKS = 1 + 5


@contextlib.contextmanager
def started(*command, env=None, **options):
    """A process in a group of its own, none of which outlives the block. `env` adds variables."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               **options}
    environment = {name: str(value) for name, value in {**os.environ, **(env or {})}.items()}
    with subprocess.Popen([str(word) for word in command], env=environment, text=True,
                          errors="replace", start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, status=0, timeout=HANG_SECONDS):
    """Waits for a process, and checks its status unless `status` is None."""
    stdout, stderr = process.communicate(timeout=timeout)
    assert status in (None, process.returncode), \
        f"{shlex.join(process.args)} ended with {process.returncode}:\n{(stderr or '')[-2000:]}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*command, status=0, timeout=HANG_SECONDS, **options):
    with started(*command, **options) as process:
        return finish(process, status, timeout)


def assert_one_line(result, *causes):
    assert result.returncode in (1, 2, 126, 127), result.stderr
    assert result.stderr.startswith("hone: ") and result.stderr.count("\n") == 1, result.stderr
    assert all(cause in result.stderr for cause in causes), result.stderr


def compile_program(output, source, *flags, compiler="gcc"):
    output = Path(output).absolute()
    output.parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O2", "-D_GNU_SOURCE", PROGRAMS / source, *flags, "-o", output)
    return output


def compile_library(output, *flags):
    return compile_program(output, "library.c", "-shared", "-fPIC", *flags)


def compile_helped(folder):
    """helped.c, with its library beside it."""
    helper = compile_program(folder / "libhelper.so", "helped.c", "-shared", "-fPIC", "-DHELPER")
    return compile_program(folder / "helped", "helped.c", helper)


def stripped(path, output):
    run("strip", path, "-o", output)
    return Path(output).absolute()


def copied(path, output):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(path, output)).absolute()


def files_under(folder):
    """The contents of each file by its relative path, and None for anything else."""
    return {str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
            for path in Path(folder).rglob("*")}


def function_named(module, name):
    """A function in one module of `hone report --json`."""
    (function,) = (each for each in module["functions"] if each["symbol"] == name)
    return function


class Hone:
    def __init__(self, path, prefix=()):
        self.path, self.prefix = path, prefix

    def __call__(self, *arguments, **options):
        return run(*self.prefix, self.path, *arguments, **options)

    def instrument(self, file, output):
        self("instrument", file, "-o", output)
        return Path(output).absolute()

    def optimize(self, file, profile, output, *flags):
        self("optimize", "--verify", *flags, file, "-p", profile, "-o", output)
        return Path(output).absolute()

    def train(self, output, *command, passes=None, **options):
        """Optimizes the command's own executable."""
        flags = ["--passes", passes] if passes else []
        self("optimize", "--verify", *flags, "-o", output, "--", *command, **options)
        return Path(output).absolute()

    def rewrite(self, how, output, program, *arguments):
        """For tests that hold for both "instrument" and "optimize"."""
        if how == "instrument":
            return self.instrument(program, output)
        return self.train(output, program, *arguments)

    def record(self, *command, flags=(), **options):
        return self("record", "--quiet", *flags, "--", *command, **options)

    def modules(self, profile="hone.prof"):
        """The JSON report's modules, by their files' names."""
        report = json.loads(self("report", profile, "--json").stdout)
        return {Path(module["path"]).name: module for module in report["modules"]}

    def runs(self, profile="hone.prof"):
        """How many processes had each module, by its file's name. It is quick on large profiles."""
        text = self("report", profile, "--top", "1").stdout
        return {Path(path).name: int(count.replace(",", ""))
                for path, count in re.findall(r"^(/.*)\n.* in ([\d,]+) runs?$", text, re.M)}

    def export(self, profile, output):
        self("export", profile, "--format", "callgrind", "-o", output)
        return output
