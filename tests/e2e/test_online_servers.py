"""PostgreSQL and Redis serve a changing load while hone optimizes them again and again."""
import contextlib
import itertools
import os
import time
from collections import namedtuple
from pathlib import Path

import pytest

import live
from harness import HANG_SECONDS, started
from online import notices_in
from servers import Postgres, Redis

MEGABYTE = 1 << 20
LOADS_PER_PHASE = 8
LEEWAY = 32 * MEGABYTE

Memory = namedtuple("Memory", "cache hone server")


def cache_bytes(pid):
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "hone-code" in os.readlink(path):
                return path.stat().st_size
    return 0


def private_bytes(pid):
    return int(live.status_field(pid, "RssAnon")) * 1024


class Service:
    """A server under load. Each request is checked."""

    def __init__(self, server):
        self.server, self.numbers = server, itertools.count()
        self.counted = self.others = 0

    def load(self):
        """Then rests for as long, which leaves hone a core."""
        start, phase = time.monotonic(), next(self.numbers) // LOADS_PER_PHASE
        if phase % 2:
            self.others += self.server.other_load(phase // 2)
        else:
            self.counted += self.server.load()
        time.sleep(time.monotonic() - start)


def rounds_so_far():
    said = Path("said").read_text()
    return said.count("patched\n"), said.count("rolled back\n")


@pytest.mark.parametrize("kind, seconds, every, megabytes, least_rounds", [
    (Redis, 0, 0.1, 256, 4),
    pytest.param(Postgres, 0, 0.1, 256, 4, marks=pytest.mark.long),
    *(pytest.param(kind, 600, 1.5, 128, 20, marks=pytest.mark.long) for kind in (Postgres, Redis))])
def test_serving_under_forced_rounds(hone, guest, chronicle, kind, seconds, every, megabytes,
                                     least_rounds):
    server, readings = kind(guest), []
    service = Service(server)
    with server.running(), open("said", "w") as said:
        server.fill()
        with started(hone.path, "run", *chronicle, "--after", 0, "--every", every, "--cache-size",
                     megabytes, "--verify", "--pid", server.pid, stderr=said) as optimizer:
            end = time.monotonic() + seconds
            while time.monotonic() < end or sum(rounds_so_far()) < least_rounds:
                service.load()
                assert optimizer.poll() is None and time.monotonic() < end + HANG_SECONDS
                readings.append(Memory(cache_bytes(optimizer.pid), private_bytes(optimizer.pid),
                                       private_bytes(server.pid)))
        for _ in range(2 * LOADS_PER_PHASE if seconds else 1):  # hone has been killed.
            service.load()
        assert server.requests_served() == service.counted
    early, late = readings[:len(readings) // 2 + 1], readings[-1]
    print(f"{service.counted + service.others} requests; patched, rolled back: {rounds_so_far()};",
          f"halfway: {early[-1]}; at the end: {late}")
    assert not [line for line in notices_in(Path("said").read_text()) if "is full" not in line]
    assert 0 < late.cache <= megabytes * MEGABYTE
    if seconds:  # hone keeps a description of all that is in the cache.
        allowed = 2 * (late.cache - early[-1].cache) + LEEWAY
        assert min(each.hone for each in readings[-LOADS_PER_PHASE:]) <= \
            max(each.hone for each in early) + allowed
        assert late.server <= max(each.server for each in early) + LEEWAY
