"""Rewritten copies of all that Debian has installed, and a view of the system in which they stand
in for the originals."""
import functools
import os
import re
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import run

WAYS = {"instrumented": ["instrument", "--traps"],
        "optimized": ["optimize", "--untrained", "--traps", "--verify", "--passes", "all"]}
LONGEST_REWRITE = 900
X86_64 = b"\x7fELF\x02\x01"
EXECUTABLE, SHARED, MACHINE = 2, 3, 62
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def is_binary(path):
    with open(path, "rb") as file:
        head = file.read(20)
    return head.startswith(X86_64) and len(head) == 20 and \
        struct.unpack_from("<HH", head, 16) in ((EXECUTABLE, MACHINE), (SHARED, MACHINE))


@functools.cache
def installed_binaries():
    """Programs and libraries, the largest first."""
    packages = re.findall(r"^(\S+)/", run("apt", "list", "?installed ?origin(Debian)").stdout, re.M)
    listed = set(map(os.path.realpath, run("dpkg", "--listfiles", *packages).stdout.splitlines()))
    found = [Path(path) for path in listed if path.startswith("/usr/") and
             not path.startswith("/usr/lib/debug/") and os.path.isfile(path) and
             os.access(path, os.R_OK) and is_binary(path)]
    one_name_each = {path.stat().st_ino: path for path in sorted(found)}.values()
    return sorted(one_name_each, key=lambda path: (-path.stat().st_size, path))


def number(text):
    return int(text.replace(",", ""))


class Mirror:
    """Kept between runs. A copy is made anew if hone or the original is newer."""

    def __init__(self, hone, way, folder):
        self.hone, self.way, self.folder = hone, way, folder / way

    def copy_of(self, path):
        return self.folder / path.relative_to("/")

    def rewrite(self, path):
        """Returns hone's status and what it said."""
        copy, log = self.copy_of(path), self.folder / "said" / path.relative_to("/")
        if not log.exists() or \
                log.stat().st_mtime < max(self.hone.path.stat().st_mtime, path.stat().st_mtime):
            for each in copy, log:
                each.parent.mkdir(parents=True, exist_ok=True)
                each.unlink(missing_ok=True)
            result = self.hone(*WAYS[self.way], path, "-o", copy, status=None,
                               timeout=LONGEST_REWRITE)
            log.write_text(f"{result.returncode}\n{result.stderr}")
        status, said = log.read_text().split("\n", 1)
        return int(status), said

    @functools.cached_property
    def outcomes(self):
        paths = installed_binaries()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return dict(zip(paths, pool.map(self.rewrite, paths)))

    def tally(self):
        """Of an instrumented mirror: all bytes of code, and by cause and file those that stay."""
        total, left = 0, {}
        for path, (_, said) in self.outcomes.items():
            total += sum(map(number, re.findall(r"of ([\d,]+) bytes? of code$", said, re.M)))
            for size, cause in re.findall(r"([\d,]+) bytes?: (?:each|it) (.*)$", said, re.M):
                left.setdefault(cause, Counter())[path.name] += number(size)
        return total, left

    @property
    def prefix(self):
        """Runs a command with the copies over /usr, in a mount namespace of its own. What it writes
        there is dropped at its end. One of CPython's tests wants some of the disk to be used."""
        assert self.outcomes
        (self.folder / "scratch").mkdir(exist_ok=True)
        script = """mount -t tmpfs scratch "$0/scratch" && echo > "$0/scratch/used" &&
            mkdir "$0/scratch/new" "$0/scratch/work" &&
            mount -t overlay -o "lowerdir=$0/usr:/usr,upperdir=$0/scratch/new" \\
                -o "workdir=$0/scratch/work" mirror /usr && exec "$@" """
        return ["unshare", "--mount", "sh", "-c", script, self.folder]


def may_mount():
    return run("unshare", "--mount", "true", status=None).returncode == 0
