"""Input past each size of docs/limits.md is refused without being read. The files are sparse, and
far too large to read within the CPU time that hone is given."""
import os
import resource
import struct
from pathlib import Path

import pytest

from harness import assert_one_line, compile_program, copied, run
from hostile import HEADER_BYTES, LISTING, RECORD_START, Reader, checksum, leb
from live import resident

HUGE = 1 << 40
CPU_SECONDS = 10
PLAN, SUMS = 1, 3
OWN_LIBRARIES = "-Wl,-rpath,$ORIGIN,--disable-new-dtags"


def hold_short():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


@pytest.fixture(autouse=True)
def remove_huge_file():
    yield
    for name in "huge", "libc.so.6":
        Path(name).unlink(missing_ok=True)


def make_huge(start):
    Path("huge").write_bytes(start)
    os.chmod("huge", 0o700)
    os.truncate("huge", HUGE)


def make_huge_c_library():
    os.truncate(copied(run("gcc", "-print-file-name=libc.so.6").stdout.strip(), "libc.so.6"), HUGE)


def record_header(kind, size, plan=0):
    return struct.pack("<IIQQ", kind, 0, size, plan).ljust(HEADER_BYTES, b"\0")


def profile_header(end):
    return struct.pack("<8sQQ", b"HONEPROF", 1, end).ljust(RECORD_START, b"\0")


HUGE_RECORD = profile_header(HUGE) + record_header(LISTING, HUGE - RECORD_START)


@pytest.mark.parametrize("start, cause, line", [
    *((None, "at most 16 GB", line) for line in (
        "instrument huge -o output", "optimize huge -p hone.prof -o output", "analyze huge",
        "optimize -o output -- ./huge once", "import counts --binary huge -o output")),
    *((HUGE_RECORD, "at most 4 GB", line) for line in (
        "report huge", "merge huge -o output", "run -p huge -- ./program once")),
    (None, "larger than 1024 MB", "run --tool ./huge -- ./program once"),
    (b"BC\xc0\xde", "at most 2 GB", "analyze huge"),
    (b"width 4\n", "at most 1048576 bytes", "analyze program --model ./huge"),
    (b"sample 1", "longer than 1048576 bytes", "import huge --binary program -o output"),
    (b"hone.prof", "longer than 1048576 bytes", "merge --list huge -o output")],
    ids=lambda value: value if isinstance(value, str) else "")
def test_huge_file_is_refused(hone, scenarios, start, cause, line):
    program = copied(scenarios, "program")
    Path("counts").write_text("B 1000 1010 1 0\n")
    make_huge(start or program.read_bytes())
    assert_one_line(hone(*line.split(), status=None, preexec_fn=hold_short), "huge", cause)
    assert not os.path.exists("output")


def test_huge_program_runs_unmeasured(hone, scenarios):
    make_huge(scenarios.read_bytes())
    result = hone.record("./huge", "once", flags=["--module", "huge"], preexec_fn=hold_short)
    assert "at most 16 GB" in result.stderr and result.stdout == run(scenarios, "once").stdout


@pytest.mark.parametrize("command", ["record", "record --mode cover", "run -p hone.prof"])
def test_exceptions_work_though_the_c_library_cannot_be_read(hone, command):
    program = compile_program("program", "misled.cc", OWN_LIBRARIES, compiler="g++")
    expected = hone.record(program, flags=["--module", "program", "--module", "ld-*"]).stdout
    make_huge_c_library()
    result = hone(*command.split(), "--", program)
    assert "unwinder" in result.stderr and result.stdout == expected


def test_attaching_is_refused_if_the_c_library_cannot_be_read(hone):
    program = compile_program("program", "resident.c", "-pthread", OWN_LIBRARIES)
    make_huge_c_library()
    with resident(program, "calling_loop") as process:
        said = hone("record", "-q", "--pid", process.pid, "--for", "1", status=1).stderr
    assert "unwinder" in said.splitlines()[-1]


def test_huge_debug_file_is_not_used(hone, scenarios):
    run("objcopy", "--only-keep-debug", scenarios, "huge")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=huge", scenarios, "program")
    os.truncate("huge", HUGE)
    hone("instrument", "program", "-o", "counting", preexec_fn=hold_short)
    run("./counting", "once")
    assert "at most 16 GB" in hone("report", "--by", "line", preexec_fn=hold_short).stderr


def test_segments_past_the_limit(hone, scenarios):
    image = bytearray(scenarios.read_bytes())
    (table,), (count,) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<H", image, 56)
    loads = [at for at in range(table, table + 56 * count, 56) if image[at:at + 4] == b"\1\0\0\0"]
    struct.pack_into("<Q", image, loads[-1] + 40, 1 << 31)
    Path("wide").write_bytes(image)
    assert_one_line(hone("instrument", "wide", "-o", "output", status=1), "2 GB")


@pytest.mark.parametrize("command", ["report", "merge -o output"])
def test_small_plan_with_many_counters(hone, counting_scenarios, command):
    run(counting_scenarios, "once")
    data = Path("hone.prof").read_bytes()[RECORD_START:]
    plan = Reader(data[HEADER_BYTES:struct.unpack_from("<Q", data, 8)[0]])
    plan.input.read(plan.number())
    summary = b"\1" + bytes(16) + b"\0/program\0" + leb(1 << 28) + b"\0"
    body = leb(len(summary)) + summary + plan.input.read()
    records = record_header(PLAN, HEADER_BYTES + len(body), checksum(body)) + body
    records += bytes(-len(records) % RECORD_START)
    records += record_header(SUMS, HEADER_BYTES + 1, checksum(body)) + b"\0"
    Path("greedy").write_bytes(profile_header(RECORD_START + len(records)) + records)
    assert_one_line(hone(*command.split(), "greedy", status=1, preexec_fn=hold_short),
                    "more counters")
