"""Running processes as the tests watch them. Every wait is for a condition; only a hang ends it."""
import contextlib
import os
import pwd
import re
import select
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import Hone, copied, finish, run, started

COUNTING_MODES = ["exact", "cover", "burst"]
MODES = [*COUNTING_MODES, "sample"]
PATIENCE = 60  # seconds
WITNESS = "signal-witness"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.001)
    return result


def read_line(stream):
    """Reads no further, so that `finish` gets the rest."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([stream], [], [], PATIENCE)[0], f"no more came after {line}"
        if not (byte := os.read(stream.fileno(), 1)):
            break
        line += byte
    return line.decode()


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def threads_of(pid):
    return os.listdir(f"/proc/{pid}/task")


def named_children(pid):
    lines = run("ps", "-o", "pid=,comm=", "--ppid", pid, status=None).stdout.splitlines()
    return [(int(line.split()[0]), line.split()[-1]) for line in lines]


def children_of(pid):
    """But for hone's witness of signals."""
    return [child for child, name in named_children(pid) if name != WITNESS]


def witness_of(pid):
    (witness,) = [child for child, name in named_children(pid) if name == WITNESS]
    return witness


def mappings(pid):
    return Path(f"/proc/{pid}/maps").read_text().splitlines()


def code_in_memory(pid, name="/"):
    """Of the files with that in their paths, as mapped now. Gives a function that reads it."""
    ranges = [[int(word, 16) for word in line.split()[0].split("-")]
              for line in mappings(pid) if " r-xp " in line and "/ld-" not in line
              and name in line]

    def read():
        with open(f"/proc/{pid}/mem", "rb", 0) as memory:
            return [os.pread(memory.fileno(), end - start, start) for start, end in ranges]
    return read


def descriptors(pid):
    return sorted(os.listdir(f"/proc/{pid}/fd"))


def is_traced(pid):
    return status_field(pid, "TracerPid") != "0"


def is_stopped(pid):
    return all(status_field(thread, "State") == "T" for thread in threads_of(pid))


def wait_for_work(pid, ticks):
    """Until the process has computed for that many more ticks of the kernel's clock."""
    def used():
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])
    start = used()
    wait_until(lambda: used() >= start + ticks, "the process has done some work")


def ask(process, line="check"):
    process.stdin.write(line + "\n")
    process.stdin.flush()
    return read_line(process.stdout)


def assert_well(process, line="check"):
    assert ask(process, line) == "ok\n", finish(process, None)


@contextlib.contextmanager
def resident(*command, **options):
    """A command that starts programs/resident.c. It must be well from start to end."""
    with started(*command, stdin=subprocess.PIPE, **options) as process:
        assert_well(process)
        yield process
        assert_well(process)
        finish(process)


def remarks(said):
    """hone's lines, but for those that an idle program or a busy machine can cause."""
    return [line for line in said.splitlines()
            if "which is empty" not in line and "because hone fell behind" not in line]


def visit(hone, pids, mode, seconds=0.05, *flags):
    """Attaches, records and leaves, with nothing to remark on. With no mode, hone chooses."""
    said = hone("record", "--quiet", "--pid", pids, "--for", seconds, *flags,
                *["--mode", mode] if mode else [], timeout=PATIENCE).stderr
    assert not remarks(said)


@contextlib.contextmanager
def attached(hone, pid, mode, *flags):
    """hone has at least begun to trace the process. Ctrl-C ends the recording after the block."""
    with started(hone.path, "record", "--mode", mode, "--pid", pid, *flags) as process:
        wait_until(lambda: process.poll() is not None or is_traced(pid), "hone has attached")
        yield process
        if process.returncode is None:
            process.send_signal(signal.SIGINT)
            finish(process, timeout=PATIENCE)


def wait_for_arrival(pid):
    wait_until(lambda: any("hone-counters" in line for line in mappings(pid)), "hone has arrived")


def weights(module):
    """The instructions or samples of each function that was seen to run, by name."""
    return {function["name"]: weight for function in module["functions"]
            if (weight := function.get("samples") or function.get("instructions_run"))}


def has_seen(hone, module, *functions):
    return set(functions) <= set(weights(hone.modules().get(module, {"functions": []})))


def record_until_seen(hone, pid, mode, module, functions):
    """On a busy machine a short recording can miss a thread, so longer ones follow."""
    for seconds in (0.1, 0.4, 1.6, 6.4, 12.8):
        visit(hone, pid, mode, seconds, "--module", module)
        if has_seen(hone, module, *functions):
            return
    pytest.fail(f"not all of {functions} showed in {hone('report').stdout}")


class Guest:
    """A user who is not root, with a folder that holds hone: the build may be out of reach."""

    def __init__(self, hone, folder):
        self.folder = Path(folder)
        self.prefix = ["env", f"--chdir={folder}", f"HONE_CACHE={folder}/cache"]
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            self.prefix = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}",
                           "--clear-groups", *self.prefix]
        self.hone = Hone(self.give(hone.path), self.prefix)

    def give(self, file):
        return copied(file, self.folder / Path(file).name)


@contextlib.contextmanager
def guest(hone):
    with tempfile.TemporaryDirectory(prefix="hone-test-") as folder:
        yield Guest(hone, folder)
