"""`hone optimize -- COMMAND`: the run, what it leaves behind, and what it says."""
import contextlib
import os
import pty
import re
import shutil
import signal
from pathlib import Path

import pytest

import oracles
from harness import (PROGRAMS, compile_library, compile_program, copied, files_under, finish, run,
                     started)
from oracles import copied_functions


@pytest.fixture(autouse=True)
def temporary_files_are_removed(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    assert os.listdir(folder) == []


def application(*link_flags):
    """A program that finds its library through $ORIGIN."""
    library = compile_library("app/lib/libstep.so", "-Wl,-soname,libstep.so")
    return library, compile_program("app/bin/user", "library_user.c", "-pthread", "-Lapp/lib",
                                    "-Wl,-rpath,$ORIGIN/../lib,--no-as-needed", *link_flags)


def test_command_runs_once_with_its_arguments_and_streams(hone, scenarios):
    Path("input").write_text("from stdin")
    command = [scenarios, "describe", "log", "-o", "two words", ""]
    with open("input") as first, open("input") as second:
        result = hone("optimize", "-o", "fast", "--", *command, stdin=first)
        assert Path("log").read_text() == "ran\n"
        assert result.stdout == run(*command, stdin=second).stdout
    assert sorted(os.listdir()) == ["fast", "input", "log"]


def test_only_what_ran_is_copied(hone, scenarios):
    copies = copied_functions(hone.train("fast", scenarios, "once"))
    assert {"work", "tick"} <= copies and not {"threads", "often"} & copies


def test_command_is_found_on_the_path_and_through_links(hone, scenarios):
    os.mkdir("bin")
    os.symlink(scenarios, "bin/alias")
    assert "work" in copied_functions(hone.train("fast", "alias", "once", env={"PATH": "bin"}))


def test_the_users_own_profile_is_not_touched(hone, scenarios):
    hone.train("fast", scenarios, "once", env={"HONE_PROFILE": "mine"})
    assert os.listdir() == ["fast"]


def test_origin_libraries_are_found_and_nothing_is_written_beside_the_file(hone):
    _, program = application("-lstep")
    before = files_under("app"), program.parent.stat().st_mtime_ns
    result = hone("optimize", "-o", "fast", "--", program)
    assert (files_under("app"), program.parent.stat().st_mtime_ns) == before
    assert "user_step" in copied_functions("fast")
    assert result.stdout == run(program).stdout == run(copied("fast", "app/bin/fast")).stdout


@pytest.mark.parametrize("link_flags, arguments", [
    pytest.param(["-lstep"], [], id="linked"),
    pytest.param([], ["libstep.so"], id="dlopen-by-name"),
    pytest.param([], ["app/lib/libstep.so"], id="dlopen-by-path")])
def test_file_is_a_library_that_the_command_loads(hone, link_flags, arguments):
    library, program = application(*link_flags)
    before = files_under("app"), library.parent.stat().st_mtime_ns
    result = hone("optimize", library, "-o", "fast.so", "--", program, *arguments)
    assert (files_under("app"), library.parent.stat().st_mtime_ns) == before
    assert result.stdout == run(program, *arguments).stdout
    assert "library_step" in copied_functions("fast.so")
    os.replace("fast.so", library)
    assert result.stdout == run(program, *arguments).stdout


@pytest.mark.parametrize("library", ["libwrap.so", "libbase.so"])
def test_library_keeps_its_origin_and_its_place_in_the_search_order(hone, hard_case, library):
    program = hard_case("caller-module.gcc-pie")
    result = hone("optimize", program.parent / "lib" / library, "-o", "fast.so", "--", program)
    assert result.stdout == run(program).stdout and "status" not in result.stderr


@pytest.mark.parametrize("script", [
    pytest.param('"$0" once; "$0" indirect', id="twice"),
    pytest.param('cd / && env -i "$0" once && exec "$0" indirect', id="with-no-environment"),
    pytest.param('"$0" once & "$0" indirect & exit', id="in-the-background")])
def test_file_is_reached_through_a_script(hone, scenarios, script):
    hone("optimize", scenarios, "-o", "fast", "--", "sh", "-c", script, scenarios)
    assert {"work", "often"} <= copied_functions("fast")
    assert run("./fast", "threads").stdout == run(scenarios, "threads").stdout


def test_file_is_reached_through_make_and_the_gcc_driver(hone):
    assembler = Path(shutil.which("as")).resolve()
    Path("Makefile").write_text(f"VPATH = {PROGRAMS}\nCC = gcc\nall: call_chain.o library.o\n")
    hone("optimize", assembler, "-o", "as", "--", "make", "-j2")
    assert len(copied_functions("as")) > 100
    run("gcc", "-B.", "-c", PROGRAMS / "call_chain.c", "-o", "again.o")
    assert Path("again.o").read_bytes() == Path("call_chain.o").read_bytes()


@pytest.mark.parametrize("scenario, message", [("fail", "status 3"), ("crash", "signal 9")])
def test_failed_command_is_reported_and_its_counts_are_used(hone, scenarios, scenario, message):
    assert message in hone("optimize", "-o", "fast", "--", scenarios, scenario).stderr
    assert "work" in copied_functions("fast")


def test_ctrl_c_ends_the_command_and_its_counts_are_used(hone, scenarios):
    with started(hone.path, "optimize", "-o", "fast", "--", scenarios, "await-signal",
                 preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert "signal 2" in finish(process).stderr
    assert "work" in copied_functions("fast")


@pytest.mark.parametrize("request_to_stop", [signal.SIGTERM, signal.SIGHUP])
def test_request_to_stop_ends_both_and_leaves_nothing(hone, scenarios, request_to_stop):
    with started(hone.path, "optimize", "-o", "fast", "--", scenarios, "await-signal",
                 preexec_fn=lambda: signal.signal(request_to_stop, signal.SIG_DFL)) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(request_to_stop)
        finish(process, -request_to_stop)  # It waits for the command to close its pipes too.
    assert os.listdir() == []


def on_terminal(hone, *arguments):
    """What hone writes to stderr when that is a terminal."""
    reader, terminal = pty.openpty()
    text = b""
    with started(hone.path, *arguments, stderr=terminal) as process, open(reader, "rb", 0) as file:
        os.close(terminal)
        with contextlib.suppress(OSError):  # EIO is a terminal's end of file.
            while chunk := file.read(4096):
                text += chunk
        finish(process)
    return text.decode().replace("\r\n", "\n")


def test_progress_shows_only_on_a_terminal(hone, scenarios):
    arguments = ["-o", "fast", "--", scenarios, "once"]
    summary = hone("optimize", *arguments).stderr
    shown = on_terminal(hone, "optimize", *arguments)
    assert summary.startswith("hone: wrote fast") and shown.endswith(summary)
    assert re.search("running.*optimizing", shown.removesuffix(summary), re.S)
    assert on_terminal(hone, "optimize", "--quiet", *arguments) == ""


def test_summary(hone, hard_case):
    summary = hone("optimize", "-o", "fast", "--", hard_case("longjmp.gcc-pie")).stderr
    summary = re.sub(r"(?<=\d),", "", summary)
    assert 99 <= float(re.search(r"moved +([\d.]+)%", summary)[1]) <= 100
    before, after = re.search(r"taken branches +(\d+) before, (\d+) after", summary).groups()
    assert 0 < int(after) <= int(before)
    assert 0 < int(re.search(r"hot code +(\d+) bytes", summary)[1]) <= len(oracles.new_code("fast"))
    assert re.search(r"left alone +1 function.*no branch leads to", summary)
    assert len(summary.splitlines()) < 10


def taken_branches(program, *arguments):
    """Within the whole process, by callgrind."""
    trace = Path(oracles.callgrind("trace", "--collect-jumps=yes", program, *arguments))
    return sum(map(int, re.findall(r"^(?:jump|jcnd)=(\d+)", trace.read_text(), re.M)))


# How the runs divide between the copies of a repeated block is a guess.
@pytest.mark.parametrize("passes, error", [("-paths", 0.02), ("default", 0.05)])
def test_summary_saves_the_branches_that_callgrind_sees_saved(hone, passes, error):
    program = compile_program("scenarios", "scenarios.c", "-pthread", "-O0")
    summary = hone("optimize", "--passes", passes, "-o", "fast", "--", program,
                   "once").stderr.replace(",", "")
    before, after = map(int, re.search(r"(\d+) before (\d+) after", summary).groups())
    saved = taken_branches(program, "once") - taken_branches("./fast", "once")
    assert saved > before / 4
    assert before - after == pytest.approx(saved, rel=error)


def test_summary_counts_the_branches_of_inlined_code_once(hone):
    program = compile_program("chain", "call_chain.c")
    summary = hone("optimize", "--stats", "--passes", "calls,layout", "-o", "fast", "--", program,
                   "300").stderr.replace(",", "")
    before, after = map(int, re.search(r"(\d+) before (\d+) after", summary).groups())
    saved = taken_branches(program, "300") - taken_branches("./fast", "300")
    assert re.search(r"inline-calls +[1-9]", summary)
    assert before - after == pytest.approx(saved, abs=0.02 * before)
