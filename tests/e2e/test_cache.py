"""The overlay cache: private, shared by concurrent runs, bounded, and never trusted blindly."""
import contextlib
import os
import random
import stat
from pathlib import Path

import pytest

from harness import THREADS, compile_program, copied, finish, function_named, run, started

NARROW = ["--module", "scenarios"]


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HONE_CACHE", str(tmp_path / "cache"))


def entries():
    return {path: path.stat().st_ino for path in Path("cache").glob("*.hone-entry")}


@pytest.mark.parametrize("environment, folder", [
    ({"HONE_CACHE": "", "XDG_CACHE_HOME": "", "HOME": "{}"}, ".cache/hone"),
    ({"HONE_CACHE": "", "XDG_CACHE_HOME": "{}/shared"}, "shared/hone"),
    ({}, "cache")])
def test_folder_is_private(hone, scenarios, environment, folder):
    hone.record(scenarios, "once", flags=NARROW, umask=0,
                env={name: value.format(os.getcwd()) for name, value in environment.items()})
    assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700 and os.listdir(folder)


def test_folder_that_others_can_enter_is_not_used(hone, scenarios, assert_work_done):
    os.mkdir("cache")
    os.chmod("cache", 0o777)
    notice = hone.record(scenarios, "once", flags=NARROW).stderr
    assert "other users" in notice and notice.count("\n") == 1
    assert os.listdir("cache") == []
    assert_work_done(1)


def test_entries_go_by_content_and_options(hone, scenarios):
    def record(program, *flags):
        hone.record(program, "once", flags=[*NARROW, *flags])
        return entries()
    first = record(scenarios)
    assert first and record(scenarios) == first == record(copied(scenarios, "other/scenarios"))
    assert hone.modules()["scenarios"]["path"] == os.path.abspath("other/scenarios")
    for flags in (["--mode", "cover"], ["--paths"], ["--function", "tick"]):
        count = len(entries())
        assert len(record(scenarios, *flags)) > count


def test_concurrent_first_use(hone, scenarios, assert_work_done):
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(started(hone.path, "record", "-q", "-o", number, "--",
                                                 scenarios, "threads")) for number in range(6)]
        assert [finish(process).stderr for process in processes] == [""] * 6
    for number in range(6):
        assert_work_done(THREADS, number)
    assert not list(Path("cache").glob("*.hone-part"))


@pytest.mark.parametrize("limit", [0, 300_000])
def test_size_is_bounded(hone, scenarios, assert_work_done, limit):
    for number in range(12):
        hone.record(scenarios, "once", flags=[*NARROW, "--function=*", f"--function={number}"],
                    env={"HONE_CACHE_LIMIT": limit})
        assert sum(path.stat().st_size for path in entries()) <= limit
    assert_work_done(1)
    assert bool(entries()) == bool(limit)


def scrambled(contents, others):
    generator = random.Random(1)
    return bytes(generator.randrange(256) if at % 16 == 0 else byte
                 for at, byte in enumerate(contents[:-64])) + contents[-64:]


@pytest.mark.parametrize("damage", [
    pytest.param(lambda contents, others: b"", id="emptied"),
    pytest.param(lambda contents, others: contents[:len(contents) // 2], id="cut"),
    pytest.param(lambda contents, others: bytes(len(contents)), id="zeroed"),
    pytest.param(lambda contents, others: others[others.index(contents) - 1], id="swapped"),
    pytest.param(scrambled, id="scrambled")])
@pytest.mark.parametrize("pattern", ["*.hone-entry", "*"])
def test_damaged_files_are_not_trusted(hone, scenarios, assert_work_done, pattern, damage):
    expected = hone.record(scenarios, "threads", flags=NARROW).stdout
    contents = {path: path.read_bytes() for path in sorted(Path("cache").glob(pattern))}
    for path in contents:
        before = path.stat()
        path.chmod(0o600)
        path.write_bytes(damage(contents[path], list(contents.values())))
        path.chmod(before.st_mode)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(contents) > 1 and hone.record(scenarios, "threads", flags=NARROW).stdout == expected
    assert_work_done(THREADS)


def test_file_that_changes_in_place_is_not_served_stale(hone):
    """Its inode, size, time and build id all stay."""
    program = compile_program("chain", "call_chain.c", "-O0")
    original, times = program.read_bytes(), program.stat()
    add_one = bytes.fromhex("83c001 8905")  # sink++
    assert original.count(add_one) == 1
    outputs = set()
    for step in (1, 2, 3):
        program.write_bytes(original.replace(add_one, add_one.replace(b"\1", bytes([step]))))
        os.utime(program, ns=(times.st_atime_ns, times.st_mtime_ns))
        outputs.add(output := hone.record(program, 5, flags=["--module", "chain"]).stdout)
        assert output == run(program, 5).stdout
        assert function_named(hone.modules()["chain"], "inner")["calls"] == 5
    assert len(outputs) == 3
