"""The table for PostgreSQL and Redis under `hone run`. They listen in a private folder."""
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .launcher import Launcher
from .measure import BenchError, Command, note, run, timings
from .report import Table
from .subjects import Bench

POSTGRES = Path("/usr/lib/postgresql/15/bin")
# PostgreSQL refuses root. In a user namespace, root has another number and keeps its files.
UNPRIVILEGED = [] if os.geteuid() else ["unshare", "--map-user=65534", "--map-group=65534"]
TRAINING_SECONDS = 30


@dataclass(frozen=True)
class Server:
    command: Command
    fill: Command
    load: Command
    requests: int


def postgres(folder: Path) -> Server:
    run(Command([*UNPRIVILEGED, POSTGRES / "initdb", "--no-sync", "--no-locale", "--auth=trust",
                 "--username=bench", folder / "data"]))
    client: list[str | Path] = [POSTGRES / "pgbench", "-h", folder, "-p", "5432", "-U", "bench"]
    return Server(Command([*UNPRIVILEGED, POSTGRES / "postgres", "-D", folder / "data", "-F", "-h",
                           "", "-p", "5432", "-k", folder, "-c", "autovacuum=off"]),
                  Command([*client, "--initialize", "postgres"]),
                  Command([*client, "--client=4", "--transactions=1000", "postgres"]), 4000)


def redis(folder: Path) -> Server:
    # Debian's redis-server is such a link, in a package that also starts a service.
    (folder / "redis-server").symlink_to(shutil.which("redis-check-rdb") or "redis-check-rdb")
    load = Command(["redis-benchmark", "-s", folder / "socket", "-q", "-P", "16", "-r", "10000",
                    "-n", "150000", "-t", "set,get,incr,lpush,lpop,sadd,hset,zadd"])
    return Server(Command([folder / "redis-server", "--port", "0", "--unixsocket",
                           folder / "socket", "--save", "", "--dir", folder]),
                  load, load, 8 * 150000)


def cpu_seconds(pid: int) -> float:
    """With its descendants, living or dead."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # It has just ended.
        return 0
    return (sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") +
            sum(cpu_seconds(int(child)) for child in children))


@contextmanager
def serving(make: Callable[[Path], Server], launcher: Launcher | None,
            log: Path) -> Iterator[tuple[Server, int]]:
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        server = make(Path(folder))
        command = launcher.around(server.command) if launcher else server.command
        with subprocess.Popen(command.words, env={**os.environ, **command.environment},
                              stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process:
            try:
                while "ready to accept" not in log.read_text().lower():
                    if process.poll() is not None:
                        raise BenchError(f"the server did not start: see {log}")
                    time.sleep(0.1)
                run(server.fill)
                end = time.monotonic() + TRAINING_SECONDS
                while time.monotonic() < end:
                    run(server.load)
                yield server, process.pid
            finally:
                process.send_signal(signal.SIGINT)


def online_servers(bench: Bench) -> Table:
    table = bench.report.table(
        f"Servers under `hone run`, after {TRAINING_SECONDS} s of load",
        ["load", "requests a second: before", "after", "wall time", "server's CPU time"])
    for name, make in ("pgbench", postgres), ("redis-benchmark", redis):
        note(f"timing {name}")
        folder = bench.output / name
        launcher = Launcher.without_profile(bench.hone, folder)
        with serving(make, None, folder / "original.log") as (original, original_pid), \
                serving(make, launcher, folder / "optimized.log") as (optimized, optimized_pid):
            servers, pids = [original, optimized], [original_pid, optimized_pid]
            starts = list(map(cpu_seconds, pids))
            _, timing = timings(bench.hone, [f"{each.load} >/dev/null" for each in servers],
                                bench.pairs)
            before, after = (cpu_seconds(pid) - start for pid, start in zip(pids, starts))
        wall = timing.by("wall")
        table.add(name, *(f"{original.requests / seconds:,.0f}"
                          for seconds in (wall.baseline_seconds, wall.seconds)),
                  wall, f"{after / before:.3f}")
    return table
