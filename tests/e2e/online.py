"""Running the online optimizer, and reading what it says at the end."""
import contextlib
import re
import signal
import time
from collections import namedtuple

import live
from harness import TESTS, compile_program, finish, started
from live import read_line
from tooling import TOOLS, compile_tool

EXAMPLES = TESTS.parent / "examples" / "optimizers"
OPTIMIZERS = {"built-in": None, "fickle": TOOLS / "fickle.c",
              **{path.stem: path for path in sorted(EXAMPLES.glob("*.c"))}}
LEAST_TRIALS = 6  # each of which goes into the new code and back
LEAST_CHANGES = 3
REPEATS = [3, 12, 48, 192, 768]
AT_ONCE, SHORTEST_ROUND = ["--after", "0", "--verify"], 0.004
RESTLESS = [*AT_ONCE, "--every", SHORTEST_ROUND]

Counts = namedtuple("Counts", "observations codes reuses trials patches rollbacks megabytes",
                    defaults=[0] * 7)
COUNTS = re.compile(r"hone: observations: (\d+), new codes: (\d+), reused: (\d+), trials: (\d+), "
                    r"patched in: (\d+), rolled back: (\d+); cache: ([\d.]+) MB")
VERDICT = re.compile(r"hone: (moved \d+ function|kept the original code|left the program alone)")


def counts_in(said):
    found = COUNTS.search(said)
    return Counts(*map(float, found.groups())) if found else Counts()


def notices_in(said):
    """hone's lines, but for its summary."""
    return [line for line in said.splitlines()
            if line.startswith("hone:") and not COUNTS.match(line) and not VERDICT.match(line)]


def await_news(optimizer, news, times=1):
    """Until hone or chronicle.c has said that so often. Returns all that they said."""
    said, deadline = "", time.monotonic() + times * live.PATIENCE
    while said.count(news) < times:
        line = read_line(optimizer.stderr)
        assert line and time.monotonic() < deadline, f"no '{news}' in: {said[-2000:]}"
        said += line
    return said


@contextlib.contextmanager
def optimizing(hone, process, *flags):
    """Ctrl-C ends hone after the block. Its last words are then in `said`."""
    with started(hone.path, "run", *flags, "--pid", process.pid) as optimizer:
        yield optimizer
        optimizer.send_signal(signal.SIGINT)
        optimizer.said = finish(optimizer, timeout=live.PATIENCE).stderr
    assert not live.is_traced(process.pid)


class Restless:
    """Optimizes a command again and again, with any of OPTIMIZERS."""

    def __init__(self, hone, folder):
        self.hone, self.folder = hone, folder
        # It names no C library, so it suits musl too.
        self.repeater = compile_program(folder / "repeater.so", "repeater.c", "-shared", "-fPIC",
                                        "-nostdlib", "-fno-stack-protector")

    def flags(self, optimizer, every=SHORTEST_ROUND):
        tool = self.folder / f"{optimizer}.so"
        if OPTIMIZERS[optimizer] and not tool.exists():
            compile_tool(tool, OPTIMIZERS[optimizer])
        return [*AT_ONCE, "--every", every, *["--tool", tool] * tool.exists()]

    def assert_same(self, optimizer, command, expected, flags=(), every=SHORTEST_ROUND, **options):
        """The command is repeated more and more often, until hone has had time for its rounds."""
        is_fickle = optimizer == "fickle"
        for repeats in REPEATS:
            result = self.hone("run", *self.flags(optimizer, every), *flags, "--", "env",
                               f"LD_PRELOAD={self.repeater}", f"REPEATS={repeats}", *command,
                               **options)
            assert result.stdout == expected * repeats and not notices_in(result.stderr)
            counts = counts_in(result.stderr)
            changes = min(counts.patches, counts.rollbacks)  # The others keep what is not measured.
            if counts.trials >= LEAST_TRIALS and (changes >= LEAST_CHANGES or not is_fickle):
                return
        raise AssertionError(f"too few rounds: {result.stderr}")
