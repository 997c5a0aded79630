"""Bad input gets one line that names the cause, a non-zero exit and no partial output."""
import os
import random
import resource
import struct
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import oracles
from harness import (assert_one_line, compile_library, compile_program, copied, files_under, run,
                     stripped)


@pytest.fixture
def refuses(hone):
    """Also checks that no file, temporary or not, appears or changes."""
    def check(causes, *arguments, **options):
        before = files_under(".")
        result = hone(*arguments, status=None, env={"TMPDIR": os.getcwd()}, **options)
        assert_one_line(result, *causes)
        assert files_under(".") == before
    return check


def section_offset(path, name):
    with open(path, "rb") as file:
        return ELFFile(file).get_section_by_name(name)["sh_offset"]


def text(contents):
    return lambda hone, program: Path("bad").write_text(contents)


def cut_to(length):
    return lambda hone, program: Path("bad").write_bytes(program.read_bytes()[:length])


def overwritten(offset, layout, *values, section=None):
    def make(hone, program):
        image = bytearray(program.read_bytes())
        start = section_offset(program, section) if section else 0
        struct.pack_into(layout, image, start + offset, *values)
        Path("bad").write_bytes(image)
    return make


def program_for(target):
    def make(hone, program):
        Path("start.c").write_text("void _start(void) { for (;;); }\n")
        run("clang", f"--target={target}", "-nostdlib", "-static", "-fuse-ld=lld", "start.c",
            "-o", "bad")
    return make


BAD_FILES = {
    "empty": (text(""), "empty"),
    "text": (text("Nothing but words.\n" * 20), "not an ELF"),
    "script": (text("#!/bin/sh\necho hello\n"), "script"),
    "directory": (lambda *_: os.mkdir("bad"), "directory"),
    "pipe": (lambda *_: os.mkfifo("bad"), "not a regular file"),
    "object": (lambda *_: compile_program("bad", "library.c", "-c"), "object file"),
    "debug-file": (lambda _, program: run("objcopy", "--only-keep-debug", program, "bad"), "debug"),
    "aarch64": (program_for("aarch64-linux-gnu"), "another architecture"),
    "i386": (program_for("i386-linux-gnu"), "another architecture"),
    "big-endian": (program_for("powerpc64-linux-gnu"), "another architecture"),
    "cut-in-header": (cut_to(40), "cut short"),
    "cut-in-program-headers": (cut_to(200), "cut short"),
    "cut-in-code": (cut_to(5000), "cut short"),
    "cut-by-one-byte": (cut_to(-1), "cut short"),
    "program-header-size": (overwritten(54, "<H", 7), "corrupt program headers"),
    "section-names": (overwritten(62, "<H", 999), "corrupt section headers"),
    "symbols": (overwritten(48, "<I", 1 << 30, section=".symtab"), "corrupt symbol table"),
    "dynamic-symbols": (overwritten(24, "<I", 1 << 30, section=".dynsym"), "corrupt dynamic"),
    "relocations": (overwritten(0, "<Q", 1 << 40, section=".rela.dyn"), "corrupt relocations"),
    "instrumented": (lambda hone, program: hone.instrument(program, "bad"), "by hone"),
    "optimized": (lambda hone, program: hone.train("bad", program, "once"), "by hone"),
    "optimized-and-stripped":
        (lambda hone, program: stripped(hone.train("fast", program, "once"), "bad"), "by hone"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_file(hone, scenarios, counting_scenarios, refuses, kind):
    make, cause = BAD_FILES[kind]
    make(hone, scenarios)
    os.chmod("bad", 0o700)
    run(counting_scenarios, "once")
    Path("earlier").write_text("an earlier output\n")
    refuses(["bad", cause], "instrument", "bad", "-o", "output")
    refuses(["bad", cause], "optimize", "bad", "-p", "hone.prof", "-o", "earlier")
    refuses(["bad", cause], "optimize", "-o", "output", "--", "./bad")


def test_corrupt_unwind_tables(hone, scenarios, refuses):
    overwritten(0, "<I", 1 << 30, section=".eh_frame")(hone, scenarios)
    os.chmod("bad", 0o700)
    refuses(["bad", "corrupt unwind"], "instrument", "bad", "-o", "output")
    refuses(["bad", "corrupt unwind"], "optimize", "-o", "output", "--", "./bad")


def flip_a_plan_byte(profile):
    return profile[:4200] + bytes([profile[4200] ^ 1]) + profile[4201:]


@pytest.mark.parametrize("damage, cause", [
    pytest.param(lambda profile: b"", "empty", id="empty"),
    pytest.param(lambda profile: b"Nothing but words.\n" * 20, "not a hone profile", id="text"),
    pytest.param(lambda profile: profile[:-100], "cut short", id="cut"),
    pytest.param(lambda profile: profile[:8] + b"\x63" + profile[9:], "version 99", id="version"),
    pytest.param(flip_a_plan_byte, "damaged", id="flipped")])
def test_bad_profile(scenarios, counting_scenarios, refuses, damage, cause):
    run(counting_scenarios, "once")
    Path("bad").write_bytes(damage(Path("hone.prof").read_bytes()))
    refuses(["bad", cause], "optimize", scenarios, "-p", "bad", "-o", "output")
    refuses(["bad", cause], "run", "-p", "bad", "--", scenarios, "describe", "log")
    refuses(["bad", cause], "report", "bad")
    refuses(["bad", cause], "export", "bad", "--format", "callgrind", "-o", "output")


def test_profile_of_another_binary(hone, refuses):
    """Even one of the same name, with the same build id."""
    flag = "-Wl,--build-id=0x0123456789abcdef"
    run(hone.instrument(compile_program("program", "call_chain.c", flag), "counting"), "5")
    compile_program("program", "scenarios.c", flag, "-pthread")
    refuses(["another binary"], "optimize", "program", "-p", "hone.prof", "-o", "output")


def test_empty_profile_after_training(scenarios, refuses):
    unused = compile_library("libunused.so")
    refuses(["profile is empty"], "optimize", unused, "-o", "output", "--", scenarios, "once")


@pytest.mark.parametrize("cause, line", [
    ("No such file", "instrument missing -o output"),
    ("No such file", "instrument program -o missing/output"),
    ("directory", "instrument program -o ."),
    ("-o", "instrument program"),
    ("--fast", "instrument program --fast -o output"),
    ("more than one", "instrument program program -o output"),
    ("No such file", "optimize program -p missing -o output"),
    ("COMMAND", "optimize program -o output"),
    ("not found", "optimize -o output -- no-such-command"),
    ("No such file", "optimize -o missing/output -- ./program describe log"),
    ("-o", "optimize -- ./program describe log"),
    ("replace the profile", "optimize program -p hone.prof -o hone.prof"),
    ("replace the profile", "export hone.prof --format callgrind -o hone.prof"),
    ("replace a binary", "export --format callgrind --binary program -o program"),
    ("replace a binary", "report --html program"),
    ("replace a binary", "merge hone.prof -o program"),
    ("replace a binary", "import - -o program"),
    ("replace a binary", "record -o program -- ./program once"),
    ("replace the list", "merge --list hone.prof -o hone.prof"),
    ("already a hone profile", "import hone.prof -o output"),
    ("not a format", "export hone.prof --format prose -o output"),
    ("No such file", "report missing"),
    ("either", "record"),
    ("either", "record --pid 2147483647 -- ./program once"),
    ("not found", "record -- no-such-command"),
    ("No such file", "record -o missing/profile -- ./program describe log"),
    ("not a mode", "record --mode guess -- ./program describe log"),
    ("exact", "record --mode cover --paths -- ./program describe log"),
    ("seconds", "record --for ever -- ./program describe log"),
    ("COMMAND", "run"),
    ("not found", "run -- no-such-command"),
    ("no such process", "run --pid 2147483647"),
    ("seconds", "run --after soon -- ./program describe log"),
    ("seconds", "run --after -1 -- ./program describe log"),
    ("seconds", "run --every 0 -- ./program describe log"),
    ("--cache-size", "run --cache-size 0 -- ./program describe log"),
    ("--cache-size", "run --cache-size 1025 -- ./program describe log"),
    ("--cache-size", "run --cache-size big -- ./program describe log"),
    ("heat", "run --placement random -- ./program describe log"),
    ("polish", "run --passes polish -- ./program describe log"),
    ("-p PROFILE", "run --stats -- ./program describe log"),
    ("--tool", "run -o output -- ./program describe log"),
    ("No such file", "run --save missing/profile -- ./program describe log"),
    ("replace a binary", "run --save program -- ./program describe log"),
    ("--restore", "run -p hone.prof --restore -- ./program describe log"),
    ("no optimizer", "run --tool empty --after 1 -- ./program describe log"),
    ("No such file", "run -p missing -- ./program describe log"),
    ("takes no file", "optimize program --all -p hone.prof -o folder"),
    ("number", "report --top many"),
    ("not a command", "polish program")])
def test_bad_command_line(scenarios, counting_scenarios, refuses, cause, line):
    copied(scenarios, "program")
    run(counting_scenarios, "once")
    refuses([cause], *line.split())


@pytest.fixture(params=["instrument", "optimize", "export"])
def writing_command(request, scenarios, counting_scenarios):
    run(counting_scenarios, "fork-threads")
    return {"instrument": ["instrument", scenarios],
            "optimize": ["optimize", scenarios, "-p", "hone.prof"],
            "export": ["export", "hone.prof", "--format", "callgrind"]}[request.param]


def test_file_size_limit(refuses, writing_command):
    Path("output").write_text("an earlier output\n")
    refuses(["output", "too large"], *writing_command, "-o", "output",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))


def on_full_disk(*command, **options):
    """Runs with a full file system at ./disk, and then lists on stdout what it holds."""
    os.mkdir("disk")
    private = ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0), "sh", "-c"]
    mount = "mount -t tmpfs -o size=4k none disk && echo earlier >disk/earlier"
    if (probe := run(*private, mount, status=None)).returncode:
        pytest.skip(f"cannot mount a small file system: {probe.stderr.strip()}")
    return run(*private, mount + '; "$@"; status=$?; ls -A disk; cat disk/earlier; exit $status',
               "sh", *command, status=None, **options)


@pytest.mark.parametrize("output", ["disk/new", "disk/earlier"])
def test_full_disk(hone, writing_command, output):
    result = on_full_disk(hone.path, *writing_command, "-o", output)
    assert_one_line(result, output, "No space left")
    assert result.stdout == "earlier\nearlier\n"


def test_training_needs_no_room_for_temporary_files_or_a_cache(hone, scenarios):
    result = on_full_disk(hone.path, "optimize", "-o", "output", "--", scenarios, "once",
                          env={"TMPDIR": "disk", "HONE_CACHE": "disk/cache"})
    assert result.returncode == 0, result.stderr
    assert "work" in oracles.copied_functions("output")


def test_counting_program_survives_a_full_disk(scenarios, counting_scenarios):
    result = on_full_disk(counting_scenarios, "threads", env={"HONE_PROFILE": "disk/hone.prof"})
    assert result.returncode == 0 and result.stdout.startswith(run(scenarios, "threads").stdout)
    assert result.stderr.startswith("hone: ") and result.stderr.count("\n") == 1


def test_report_to_a_full_device(hone, counting_scenarios):
    run(counting_scenarios, "once")
    with open("/dev/full", "w") as full:
        assert_one_line(hone("report", stdout=full, status=None), "No space left")


@pytest.mark.parametrize("name", ["eh-cleanup.gcc-pie", "switch-basic.clang-nopie-stripped"])
@pytest.mark.parametrize("seeds", [
    pytest.param(range(100), id="quick"),
    pytest.param(range(100, 4000), id="many", marks=pytest.mark.long)])
def test_randomly_damaged_file_is_rewritten_or_refused(hone, hard_case, name, seeds):
    original = hard_case(name).read_bytes()
    in_use = [offset for offset in range(len(original)) if any(original[offset:offset + 8])]
    for seed in seeds:
        image, generator = bytearray(original), random.Random(seed)
        for offset in generator.sample(in_use, generator.choice([1, 4, 16])):
            image[offset] = generator.randrange(256)
        Path(damaged := f"seed-{seed}").write_bytes(image)
        result = hone("instrument", damaged, "-o", "output", status=None, timeout=60)
        assert os.path.exists("output") == (result.returncode == 0), damaged
        if result.returncode:
            assert result.returncode == 1, damaged
            assert_one_line(result, damaged)
        for path in Path().iterdir():
            path.unlink()
