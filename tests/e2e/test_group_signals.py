"""A signal reaches the command once, whether it is sent to hone alone or to the whole group."""
import contextlib
import os
import select
import signal
from pathlib import Path

import pytest

import live
from harness import finish, started
from live import read_line, wait_until

COMMANDS = {"online": ["run"], "sample": ["record", "--mode", "sample"], "traced": ["record"]}
LAST = signal.SIGRTMAX  # No pending signal is taken after it.


@pytest.fixture(params=COMMANDS)
def under_hone(request, hone):
    if request.param == "sample":
        request.getfixturevalue("perf")
    return [hone.path, *COMMANDS[request.param], "--"]


@contextlib.contextmanager
def listening(*command):
    with started(*command,
                 preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL)) as process:
        assert read_line(process.stdout) == "ready\n"
        yield process


def assert_arrives(process, number):
    assert read_line(process.stdout) == f"{int(number)}\n"


def assert_no_more_arrive(process):
    """hone passes signals on in order."""
    process.send_signal(LAST)
    assert_arrives(process, LAST)


@contextlib.contextmanager
def held(process):
    """hone acts only after the block, so a second copy cannot merge with the first."""
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: live.is_stopped(process.pid), "hone has stopped")
    yield
    process.send_signal(signal.SIGCONT)


def to_group(process, number):
    os.killpg(process.pid, number)


def to_each_in_turn(process, number):
    for pid in [process.pid, *live.children_of(process.pid), live.witness_of(process.pid)]:
        os.kill(pid, number)


@pytest.mark.parametrize("send", [to_group, to_each_in_turn])
def test_signal_to_all_arrives_once(under_hone, programs, send):
    with listening(*under_hone, programs("listener")) as process:
        # SIGTERM ends a recording, and hone must not be held while it stops a tracee to leave.
        numbers = [signal.SIGUSR1, signal.SIGRTMIN, signal.SIGTERM, signal.SIGINT]
        for number in numbers[:3] if under_hone[1:] == ["record", "--"] else numbers:
            with held(process):
                send(process, number)
                assert_arrives(process, number)
            assert_no_more_arrive(process)
            process.send_signal(number)
            assert_arrives(process, number)
        process.send_signal(signal.SIGUSR2)
        assert finish(process).stdout == ""


def test_command_that_has_left_the_group_gets_the_signal_from_hone(hone, programs):
    with listening(hone.path, "run", "--", programs("listener"), "apart") as process:
        try:
            to_group(process, signal.SIGTERM)
            assert_arrives(process, signal.SIGTERM)
            assert_no_more_arrive(process)
        finally:
            os.kill(*live.children_of(process.pid), signal.SIGKILL)


@pytest.mark.parametrize("mishap", [signal.SIGSTOP, signal.SIGKILL])
def test_signals_are_passed_on_whatever_befalls_the_witness(hone, programs, mishap):
    with listening(hone.path, "run", "--", programs("listener")) as process:
        os.kill(live.witness_of(process.pid), mishap)
        process.send_signal(signal.SIGUSR2)
        finish(process)


def test_witness_holds_nothing_and_dies_with_hone(hone, programs):
    with listening(hone.path, "run", "--", programs("listener")) as process:
        witness = live.witness_of(process.pid)
        assert not live.children_of(*live.children_of(process.pid))
        assert Path(f"/proc/{witness}/cmdline").read_text().rstrip("\0") == live.WITNESS
        assert os.geteuid() != 0 or live.descriptors(witness) == ["0"]
        handle = os.pidfd_open(witness)
        process.kill()
        assert select.select([handle], [], [], live.PATIENCE)[0]
        os.close(handle)
