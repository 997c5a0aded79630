"""Exit statuses, closed streams, and what a terminal gets."""
import contextlib
import os
import pty
import signal
from pathlib import Path

import pytest

from harness import assert_one_line, copied, finish, run, started
from usage import COMMANDS

# Those that pass their command's status on.
WRAPPERS = ["record -q --", "run -q --", "run -q -p hone.prof --", "run --tool empty --",
            "probe -o table --at libc:malloc --", "cc"]

WRONG_LINES = [
    "optimize", "optimize program -o out", "optimize -- ./program",
    "optimize --passes polish -o out -- ./program", "optimize --pairs 3 -o out -- ./program",
    "optimize --check program -p hone.prof -o out", "optimize --all -p hone.prof",
    "optimize --limit x -o out -- ./program", "instrument", "instrument program",
    "instrument program --marks --tool empty -o out", "instrument program --tool-option a -o out",
    "record", "record ./program", "record --mode guess -- ./program", "record --pid 0",
    "record --for ever -- ./program", "run", "run --placement random -- ./program",
    "run -p hone.prof --restore -- ./program", "run --cache-size 0 -- ./program", "probe",
    "probe ./program", "probe --list", "probe --metric mood -- ./program",
    "probe --at libc: -- ./program", "report --top many", "report --by mood",
    "report --html page --json", "export -o out", "export -f prose -o out", "export -f pprof",
    "import", "import hone.prof", "import - -f prose -o out", "merge -o out", "merge hone.prof",
    "merge hone.prof --weights 1,2 -o out", "diff hone.prof", "analyze",
    "analyze program --width 0", "analyze program --units alu", "analyze program --svg mood",
    "analyze program --calibrate", "compare", "compare true true --expect wonders",
    "compare true true --pairs 0", "cc", "help polish", "polish", "--polish"]

MISSING_FILES = [
    "optimize absent -p hone.prof -o out", "instrument absent -o out", "run -p absent -- ./program",
    "record -o absent/out -- ./program", "probe --list absent", "report absent",
    "export absent -f pprof -o out", "import absent -o out", "merge absent -o out",
    "diff hone.prof absent", "analyze absent", "cc --use absent gcc"]

PRINTING_LINES = [
    "--version", "--help", "run --help", "run --tool inscount --help", "report",
    "report --json", "export -f callgrind -o -", "diff hone.prof hone.prof", "analyze program",
    "probe --list --at main program", "optimize --list-passes", "compare --pairs 1 true true",
    "compare --pairs 1 --expect faster true true"]


@pytest.fixture(autouse=True)
def program_and_profile(scenarios, counting_scenarios):
    copied(scenarios, "program")
    run(counting_scenarios, "once")


def test_a_wrong_command_line_gives_2(hone):
    for line in WRONG_LINES + [f"{command} --polish" for command in COMMANDS]:
        assert_one_line(hone(*line.split(), status=2), "; see 'hone ")
    assert sorted(os.listdir()) == ["hone.prof", "program"]


def test_an_error_gives_1(hone):
    for line in MISSING_FILES:
        assert_one_line(hone(*line.split(), status=1), "absent")


@pytest.mark.parametrize("line", [*WRAPPERS, "optimize -o out --", "optimize program -o out --",
                                  "optimize program -p hone.prof --check -o out --"])
def test_a_command_that_cannot_start_gives_what_a_shell_does(hone, line):
    Path("text").touch(), os.mkdir("folder")
    for command, status in ("absent", 127), ("./absent", 127), ("./text", 126), ("./folder", 126):
        assert run("sh", "-c", command, status=status)
        assert_one_line(hone(*line.split(), command, status=status), command)


@pytest.mark.parametrize("line", [*WRAPPERS, "optimize program -o out --"])
def test_a_missing_interpreter_gives_127(hone, line):
    Path("script").write_text("#!/absent\n")
    os.chmod("script", 0o700)
    assert "./script: No such file" in hone(*line.split(), "./script", status=127).stderr


@pytest.mark.parametrize("line", WRAPPERS)
def test_the_commands_status_and_signal_are_passed_on(hone, line):
    hone(*line.split(), "sh", "-c", "exit 42", status=42)
    hone(*line.split(), "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)


def test_the_commands_failure_counts_before_hones(hone):
    for own, status in (0, 1), (42, 42):
        result = hone("record", "-o", "/dev/full", "--", "sh", "-c", f"exit {own}", status=status)
        assert "No space left" in result.stderr


@pytest.mark.parametrize("line", PRINTING_LINES)
def test_standard_output_that_cannot_be_written(hone, line):
    with open("/dev/full", "w") as full:
        assert "No space left" in hone(*line.split(), stdout=full, status=1).stderr
    assert hone(*line.split(), preexec_fn=lambda: os.close(1), status=1).stderr

    reader, writer = os.pipe()
    os.close(reader)
    assert hone(*line.split(), stdout=writer, status=-signal.SIGPIPE).stderr == ""
    assert "Broken pipe" in hone(*line.split(), stdout=writer, restore_signals=False,
                                 status=1).stderr
    os.close(writer)


@pytest.mark.parametrize("closed", [[2], [1, 2], [0, 1, 2]])
def test_messages_stay_out_of_files_if_streams_are_closed(hone, closed):
    """A child outlives the command, which makes hone speak while the profile is open."""
    hone("record", "-o", "out", "--", "sh", "-c", "sleep 0.4 &",
         preexec_fn=lambda: [os.close(stream) for stream in closed])
    assert b"hone: " not in Path("out").read_bytes()
    assert hone.modules("out")


@pytest.mark.parametrize("line", WRAPPERS)
def test_closed_streams_stay_closed_for_the_command(hone, line):
    hone(*line.split(), "sh", "-c", "cd /proc/$$/fd && [ ! -e 0 ] && [ ! -e 1 ] && [ ! -e 2 ]",
         preexec_fn=lambda: os.closerange(0, 3))


def on_terminal(hone, line, variables, status=0):
    """What the terminal gets, with only these of TERM and NO_COLOR set."""
    master, terminal = pty.openpty()
    with started("env", "-u", "TERM", "-u", "NO_COLOR", *variables.split(), hone.path,
                 *line.split(), stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        screen = b""
        with contextlib.suppress(OSError):
            while data := os.read(master, 4096):
                screen += data
        finish(process, status)
    os.close(master)
    return screen.replace(b"\r\n", b"\n")


@pytest.mark.parametrize("line", [
    "compare --pairs 2 true true",
    pytest.param("optimize --check --pairs 2 -o out -- ./program once", marks=pytest.mark.long),
    pytest.param("probe --at libc:malloc -- sleep 1.5", marks=pytest.mark.long),
    pytest.param("run --status -- sleep 1.5", marks=pytest.mark.long)])
def test_the_cursor_moves_only_on_a_terminal_that_can_do_that(hone, line):
    assert b"\x1b[" in on_terminal(hone, line, "TERM=xterm")
    for variables in "TERM=dumb", "TERM=", "":
        screen = on_terminal(hone, line, variables)
        assert screen and b"\x1b" not in screen and b"\r" not in screen
    result = hone(*line.split(), env={"TERM": "xterm"})
    assert "\x1b" not in result.stdout + result.stderr


def test_no_color_reaches_the_compiler_of_a_tool(hone):
    Path("broken.c").write_text("?\n")
    for value, has_colour in ("", True), ("1", False), ("0", False):
        screen = on_terminal(hone, "run --tool broken.c -- true",
                             f"TERM=xterm NO_COLOR={value} GCC_COLORS=error=31", status=1)
        assert b"error" in screen and (b"\x1b[" in screen) == has_colour
