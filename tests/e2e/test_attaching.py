"""`hone record --pid`: the process is recorded, and is never the worse for it."""
import ctypes
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

import live
from harness import compile_program, copied, finish, function_named, started
from live import (COUNTING_MODES, assert_well, attached, record_until_seen, resident, visit,
                  wait_until, weights)

LOOPS = ["calling_loop", "tiny_loop", "register_loop"]
BLOCKED = ["epoll_wait", "nanosleep", "read", "poll", "sigwaitinfo"]


@pytest.fixture(scope="module")
def program(programs):
    return programs("resident")


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("plugin") / "plugin.so", "plugin.cc", "-shared",
                           "-fPIC", compiler="g++")


def test_running_loops_of_every_thread_are_picked_up(hone, program, mode):
    """calling_loop() has too little work of its own for a sample."""
    with resident(program, *LOOPS) as process:
        wanted = {*LOOPS, "add_up"} - ({"calling_loop"} if mode == "sample" else set())
        record_until_seen(hone, process.pid, mode, "resident", wanted)
        assert not any(map(live.is_traced, live.threads_of(process.pid)))


def test_burst_is_the_default_and_libraries_are_covered(hone, program, plugin):
    with resident(program, plugin) as process:
        record_until_seen(hone, process.pid, None, "libgcc_s.so.1", ["_Unwind_Find_FDE"])
    assert hone.modules()["libgcc_s.so.1"]["mode"] == "burst"


def test_new_threads_children_and_libraries_are_followed(hone, program):
    with resident(program, "churn") as process:
        record_until_seen(hone, process.pid, "exact", "resident", ["short_life"])
        record_until_seen(hone, process.pid, "exact", "libm.so.6", ["cbrt"])


def test_several_processes(hone, program, mode):
    with resident(program, "tiny_loop") as first, resident(program, "calling_loop") as second:
        record_until_seen(hone, f"{first.pid},{second.pid}", mode, "resident",
                          ["tiny_loop", "add_up"])


@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_exceptions_and_lookups_pass_through_copies(hone, program, plugin, mode):
    """The plugin waits within a copy: once until it is told to go on, once until hone has left."""
    with resident(program, plugin) as process:
        for _ in range(2):
            with attached(hone, process.pid, mode):
                assert_well(process, "hold")
                assert_well(process, "release")
                assert_well(process, "hold")
            assert_well(process, "release")
            assert "look_up_and_throw" in weights(hone.modules()["plugin.so"])


def test_blocked_system_calls_stay_blocked(hone, program, mode):
    with resident(program, "calling_loop", *BLOCKED) as process:
        for _ in range(3):
            visit(hone, process.pid, mode, 0.1)
            assert_well(process)


def test_ignored_signals_end_no_wait(hone, program):
    tgkill = ctypes.CDLL(None).tgkill
    with resident(program, *BLOCKED) as process, attached(hone, process.pid, "exact"):
        for thread in map(int, os.listdir(f"/proc/{process.pid}/task")):
            wait_until(lambda: live.is_traced(thread), "hone has the thread")
            for _ in range(3):
                assert tgkill(process.pid, thread, signal.SIGURG) == 0
                wait_until(lambda: not int(live.status_field(thread, "SigPnd"), 16), "it arrived")
                assert_well(process)


def test_stopped_process_stays_stopped(hone, program, mode):
    # A stop itself interrupts epoll_wait and sigwaitinfo.
    with resident(program, "calling_loop", "nanosleep", "read") as process:
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: live.is_stopped(process.pid), "the process has stopped")
        visit(hone, process.pid, mode)
        wait_until(lambda: live.is_stopped(process.pid), "the process is back in its stop")
        assert not any(weights(module) for module in hone.modules().values())
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("modes", [*([mode] for mode in COUNTING_MODES), COUNTING_MODES],
                         ids="-".join)
def test_nothing_piles_up(hone, program, plugin, modes):
    def visit_in_each_mode(times):
        for mode in modes * times:
            visit(hone, process.pid, mode, 0.03)
        assert live.descriptors(process.pid) == descriptors
        return len(live.mappings(process.pid)), int(live.status_field(process.pid, "VmSize"))

    with resident(program, "calling_loop", plugin, "read") as process:
        descriptors = live.descriptors(process.pid)
        early, late = visit_in_each_mode(3), visit_in_each_mode(15 // len(modes))
        assert late[0] <= early[0] and late[1] <= early[1]


def test_code_is_as_it_was_afterwards(hone, program, mode):
    with resident(program, *LOOPS) as process:
        read = live.code_in_memory(process.pid)
        before = read()
        visit(hone, process.pid, mode, 0.1)
        assert before and read() == before


def test_program_whose_file_has_been_replaced(hone, program):
    """Only root can still reach the old file."""
    with resident(copied(program, "resident"), "calling_loop") as process:
        os.replace(copied("/bin/true", "new"), "resident")
        said = hone("record", "--mode", "exact", "--pid", process.pid, "--for", "0.5").stderr
    assert "its file is gone" in said or \
        any("add_up" in weights(module) for module in hone.modules().values())


@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_killing_the_process_ends_the_recording_with_a_usable_profile(hone, program, plugin, mode):
    with started(program, plugin, stdin=subprocess.PIPE) as process:
        assert_well(process)
        with attached(hone, process.pid, mode) as recorder:
            assert_well(process, "hold")
            process.kill()
            finish(recorder)
    assert function_named(hone.modules()["plugin.so"], "look_up_and_throw")["instructions_run"]
    with resident(program, hone.optimize(plugin, "hone.prof", "fast.so")):
        pass


def test_a_thousand_threads(hone, scenarios, mode):
    with started(scenarios, "crowd", stdin=subprocess.PIPE) as process:
        assert live.read_line(process.stdout) == "served 0\n"
        visit(hone, process.pid, mode)
        assert live.ask(process) == "served 1\n"
        finish(process)


def kill_at_some_moment(recorder, pid, generator):
    """The moments crowd just after the attach and just after the request to leave."""
    stage = generator.choice(["starting", "attaching", "attaching", "counting", "leaving"])
    if stage != "starting":
        wait_until(lambda: recorder.poll() is not None or live.is_traced(pid), "hone has attached")
    if stage in ("counting", "leaving"):
        time.sleep(generator.uniform(0, 0.06))
    if stage == "leaving":
        recorder.send_signal(signal.SIGINT)
    time.sleep(0.03 * generator.random() ** 3)
    recorder.kill()
    result = finish(recorder, None)
    assert result.returncode in (0, -signal.SIGINT, -signal.SIGKILL), result.stderr


@pytest.mark.parametrize("seeds", [
    pytest.param(range(10), id="quick"),
    pytest.param(range(10, 600), id="many", marks=pytest.mark.long)])
@pytest.mark.parametrize("jobs", ["loops", "churn"])
@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_killing_hone_leaves_the_process_well(hone, program, plugin, mode, jobs, seeds):
    jobs = ["register_loop", plugin, "nanosleep", "read"] if jobs == "loops" else ["churn"]
    for first in seeds[::10]:  # A first visit has more to do, so there are several processes.
        with resident(program, "calling_loop", *jobs) as process:
            for seed in range(first, first + 10):
                with started(hone.path, "record", "--mode", mode, "--pid", process.pid) as recorder:
                    kill_at_some_moment(recorder, process.pid, random.Random(seed))
                assert_well(process)
            record_until_seen(hone, process.pid, mode, "resident", ["add_up"])


@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_a_library_moves_a_little_after_hone_was_killed(hone, programs, mode):
    with resident(programs("moving_library")) as process:
        with attached(hone, process.pid, mode) as recorder:
            wait_until(lambda: sum(" r-xp " in line and "libm.so" in line
                                   for line in live.mappings(process.pid)) > 1, "libm has copies")
            time.sleep(0.05)
            recorder.kill()
            recorder.wait()
        assert_well(process, "shift")
        visit(hone, process.pid, mode)


def test_killing_hone_leaves_a_started_command_well(hone, program, plugin, mode):
    with started(hone.path, "record", "--mode", mode, "--", program, "calling_loop", "churn",
                 plugin, stdin=subprocess.PIPE) as process:
        assert_well(process)
        process.kill()
        process.wait()
        for _ in range(5):
            assert_well(process)
        assert finish(process, -signal.SIGKILL).stderr == ""
    assert not Path("hone.prof").exists()


def test_user_without_privileges(guest, program):
    with resident(*guest.prefix, guest.give(program), "calling_loop") as process:
        for mode in COUNTING_MODES:
            visit(guest.hone, process.pid, mode)
        record_until_seen(guest.hone, process.pid, "exact", "resident", ["add_up"])
