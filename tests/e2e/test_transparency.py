"""A recorded command sees what it would have seen, and ends as it would have ended."""
import contextlib
import fcntl
import os
import pty
import resource
import signal
import subprocess
import termios
from pathlib import Path

import pytest

import live
from harness import compile_library, compile_program, files_under, finish, run, started
from live import ask, read_line, wait_until


@pytest.fixture(params=[*live.MODES, "run", "tool", "online"])
def under_hone(request, hone, programs, scenarios):
    """The words to put before a command."""
    if request.param == "sample":
        request.getfixturevalue("perf")
    if request.param == "tool":
        return [hone.path, "run", "--tool", "branchsim", "-o", "result", "--"]
    if request.param == "online":
        return [hone.path, "run", "--after", "0", "--every", "0.004", "--"]
    if request.param != "run":
        return [hone.path, "record", "--mode", request.param, "--"]
    hone.record("sh", "-c", '"$0"; "$1" once', programs("portrait"), scenarios, flags=["-o", "p"])
    return [hone.path, "run", "-p", "p", "--"]


def unusual_start():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM, signal.SIGWINCH])
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGTRAP,
                   signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_NOFILE, (50, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    os.umask(0o027)
    os.close(0)


@pytest.mark.parametrize("prepare", [None, unusual_start], ids=["usual", "unusual"])
def test_process_inherits_just_what_it_would_have(under_hone, programs, prepare):
    os.symlink(programs("portrait"), "alias")
    with open("extra", "w") as extra:
        options = {"preexec_fn": prepare, "pass_fds": [extra.fileno()],
                   "env": {"PATH": f".:{os.environ['PATH']}", "ODD": "a=b c"}}
        command = ["alias", "", "two words", "--pid", "--"]
        assert run(*under_hone, *command, **options).stdout == run(*command, **options).stdout


@pytest.mark.parametrize("script, status", [
    ("exit 0", 0), ("exit 3", 3), ("exit 255", 255), ("kill -TERM $$", -signal.SIGTERM),
    ("kill -KILL $$", -signal.SIGKILL), ("ulimit -c 0; kill -SEGV $$", -signal.SIGSEGV)])
def test_hone_ends_as_the_command_does(under_hone, script, status):
    run(*under_hone, "sh", "-c", script, status=status)


def test_nothing_on_disk_is_changed(hone, mode):
    library = compile_library("app/libstep.so")
    program = compile_program("app/user", "library_user.c", "-pthread")

    def state():
        return files_under("app"), [(path.stat().st_ino, path.stat().st_ctime_ns)
                                    for path in (library, program, program.parent)]
    before, environment = state(), {"HOME": os.getcwd(), "TMPDIR": os.getcwd()}
    hone.record(program, library, flags=["--mode", mode], env=environment)
    hone.record(program, library, env=environment)
    hone("run", "-p", "hone.prof", "--", program, library, env=environment)
    assert state() == before and sorted(os.listdir()) == ["app", "hone.prof"]


class Terminal:
    """An interactive shell with job control."""

    def __init__(self, keyboard):
        self.keyboard = keyboard

    def type(self, keys, answer):
        os.write(self.keyboard.fileno(), keys.encode())
        while answer not in (line := read_line(self.keyboard)):
            assert line, f"the shell has ended with no {answer}"


@contextlib.contextmanager
def terminal():
    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for number in (signal.SIGINT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)
    outer, inner = pty.openpty()
    with open(outer, "rb", 0) as keyboard, \
            started("bash", "--norc", "--noediting", "-i", stdin=inner, stdout=inner, stderr=inner,
                    preexec_fn=take_terminal, env={"HISTFILE": "", "PS1": "prompt\n"}) as shell:
        os.close(inner)
        try:
            yield Terminal(keyboard)
        finally:
            for job in live.children_of(shell.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(job, signal.SIGKILL)


def test_ctrl_z_fg_and_ctrl_c(hone, under_hone, scenarios, assert_work_done):
    with terminal() as shell:
        shell.type(" ".join(map(str, [*under_hone, scenarios, "serve\n"])), "served 0")
        for served in (1, 2):
            shell.type("\x1a", "Stopped")
            shell.type("fg\n", " serve")
            shell.type("a request\n", f"served {served}")
        shell.type("\x03", "prompt")
        shell.type("echo status $?\n", "status 130")
    if "exact" in under_hone:
        assert_work_done(2)
    assert "run" in under_hone or os.path.exists("hone.prof")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_to_hone_alone_reaches_the_command(hone, scenarios, assert_work_done, number):
    with started(hone.path, "record", "--", scenarios, "await-signal",
                 preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        assert read_line(process.stdout) == "ready\n"
        process.send_signal(number)
        finish(process, -number)
    assert_work_done(1)


def test_command_goes_on_after_the_time_is_up(hone, programs, mode):
    with live.resident(hone.path, "record", "--mode", mode, "--for", "0.2", "--",
                       programs("resident"), "calling_loop", "churn", "epoll_wait") as process:
        wait_until(Path("hone.prof").exists, "the profile is written")
        (target,) = live.children_of(process.pid)
        assert not live.is_traced(target)
        hone("report")


@pytest.mark.parametrize("ending", ["its-own", "ctrl-c"])
def test_daemon_is_announced_and_followed(hone, scenarios, assert_work_done, ending):
    with started(hone.path, "record", "--", scenarios, "daemon", stdin=subprocess.PIPE) as process:
        notice = read_line(process.stderr)
        assert "scenarios" in notice and "runs on" in notice and "Ctrl-C" in notice
        if ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
            process.wait(live.PATIENCE)
        assert finish(process).stdout.startswith("daemon ")
    if ending == "its-own":
        assert_work_done(1)
    assert live.weights(hone.modules()["scenarios"])


def test_command_that_is_stopped_and_continued_by_another_process(under_hone, scenarios):
    with started(*under_hone, scenarios, "serve", stdin=subprocess.PIPE) as process:
        assert read_line(process.stdout) == "served 0\n"
        (target,) = live.children_of(process.pid)
        os.kill(target, signal.SIGSTOP)
        wait_until(lambda: live.status_field(target, "State") in "tT", "the command has stopped")
        os.kill(target, signal.SIGCONT)
        assert ask(process) == "served 1\n"
        finish(process)
