"""Debian's PostgreSQL and Redis under load, and a parallel build."""
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import live
from hard_cases import long_unless
from harness import TESTS, files_under, function_named, run
from servers import Postgres, Redis

MAX_VISITS = 400


@pytest.fixture(params=[Postgres, Redis])
def server(request, guest):
    return request.param(guest)


@pytest.mark.parametrize("mode", [
    pytest.param(mode, marks=long_unless(mode == "exact")) for mode in live.MODES], indirect=True)
def test_recorded_from_launch(hone, server, mode):
    with server.running(hone.path, "record", "--mode", mode, "--"):
        server.fill()
        requests = server.load(30 if mode == "burst" else 1)  # A brief process gets no burst.
        assert server.requests_served() == requests
    if mode == "exact":
        work = function_named(hone.modules()[server.MODULE], server.WORK)
        assert requests <= work["calls"] <= 8 * requests
    assert server.MODULE in hone("report").stdout


@pytest.mark.parametrize("server, modes, visits", [
    (Redis, ["burst", "exact"], 20),
    *(pytest.param(kind, modes, 100, marks=pytest.mark.long) for kind in (Postgres, Redis)
      for modes in (["burst", "exact"], ["cover", "sample"]))],
    indirect=["server"], ids=lambda value: "-".join(value) if isinstance(value, list) else None)
def test_attached_and_left_under_load(hone, server, modes, visits):
    """A visit can fall between two loads, so there are more until some have seen work."""
    def keep_loading():
        requests = 0
        while not is_over.is_set():
            requests += server.load()
        return requests

    is_over, profiles_with_work = threading.Event(), 0
    with server.running(), ThreadPoolExecutor() as pool:
        server.fill()
        load = pool.submit(keep_loading)
        try:
            with server.processes() as pids:
                for number in range(MAX_VISITS):
                    if number >= visits and profiles_with_work > 1:
                        break
                    live.visit(hone, pids, modes[number % len(modes)])
                    if number % 5 == 0:
                        profiles_with_work += server.WORK in hone("report", "-n", 9999).stdout
        finally:
            is_over.set()
        assert load.result() == server.requests_served()
    assert profiles_with_work > 1


def test_parallel_build_is_recorded_whole(hone):
    """The project is a part of hone itself."""
    source = TESTS.parent / "src"
    objects = [f"{path.stem}.o" for path in source.glob("base/*.c")]
    for folder in ("plain", "recorded"):
        os.mkdir(folder)
        Path(folder, "Makefile").write_text(
            f"VPATH = {source}/base\nCC = gcc\nCFLAGS = -O1 -fPIC -D_GNU_SOURCE -I{source}\n"
            f"libbase.so: {' '.join(objects)}\n\t$(CC) -shared $^ -o $@\n")
    run("make", "-j2", "-C", "plain")
    assert hone.record("make", "-j2", "-C", "recorded").stderr == ""
    assert files_under("recorded") == files_under("plain")
    runs = hone.runs()
    assert runs["cc1"] == runs["x86_64-linux-gnu-as"] == len(objects) > 3
    assert runs["make"] and runs["collect2"] and runs["x86_64-linux-gnu-ld.bfd"]
