"""Processes that do what few do are followed as well as any, and are never the worse for it."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

import live
from harness import compile_program, finish, function_named, run, started
from live import COUNTING_MODES, read_line, wait_until, weights
from online import RESTLESS, notices_in


@pytest.fixture(scope="module")
def lives(programs):
    return programs("unusual_lives")


def assert_undisturbed(result):
    assert result.stdout == "ok\n"
    assert not live.remarks(result.stderr)


@pytest.mark.parametrize("mode", COUNTING_MODES)
@pytest.mark.parametrize("life", ["main_ends_first", "thread_calls_exec", "resize_is_pending"])
def test_threads_and_libraries_are_taken_in(hone, lives, life, mode):
    assert_undisturbed(hone("record", "--quiet", "--mode", mode, "--", lives, life))
    assert mode == "burst" or "cbrt" in weights(hone.modules()["libm.so.6"])


def test_a_thread_that_ends_does_not_end_the_bursts(hone, lives):
    assert_undisturbed(
        hone("record", "--quiet", "--mode", "burst", "--", lives, "threads_come_and_go"))


@pytest.mark.parametrize("signals", [(signal.SIGUSR1, signal.SIGUSR2),
                                     (signal.SIGALRM, signal.SIGWINCH),
                                     (signal.SIGRTMIN, signal.SIGTERM)])
def test_every_signal_for_hone_is_passed_on(hone, lives, signals):
    with started(hone.path, "record", "--quiet", "--", lives, "awaits_two_signals",
                 *map(int, signals)) as process:
        assert read_line(process.stdout) == "ready\n"
        for number in signals:
            process.send_signal(number)
        assert_undisturbed(finish(process))


def test_a_child_forked_while_a_library_loads_keeps_its_memory(hone, lives):
    with started(hone.path, "record", "--quiet", "--", lives, "forks_while_loading",
                 stdin=subprocess.PIPE) as process:
        pid = int(read_line(process.stdout))
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: not any(map(live.is_traced, [pid, *live.children_of(pid)])),
                   "hone has left")
        assert_undisturbed(finish(process))


def test_the_reader_sees_the_command_close_its_output(hone):
    with started(hone.path, "record", "--quiet", "--", "sh", "-c", "exec >&-; read line",
                 stdin=subprocess.PIPE) as process:
        assert read_line(process.stdout) == ""
        process.stdin.write("go on\n")
        finish(process)


def test_a_notice_that_nobody_reads_costs_no_profile(hone):
    reader, writer = os.pipe()
    os.close(reader)
    result = hone("record", "--quiet", "--", "sh", "-c", "ulimit -v 8000; /bin/echo ok",
                  stderr=writer)
    os.close(writer)
    assert result.stdout == "ok\n" and "libc.so.6" in hone.modules()


@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_a_limit_on_addresses_is_left_to_the_program(hone, mode):
    def said_under(kilobytes):
        result = hone("record", "--quiet", "--mode", mode, "--", "sh", "-c",
                      f"ulimit -v {kilobytes}; exec /bin/echo ok")
        assert result.stdout == "ok\n"
        return result.stderr
    assert "is left out: 'ulimit -v'" in said_under(8000)
    assert "left out" not in said_under(1000000)


@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_a_thread_born_while_hone_attaches_is_not_missed(hone, lives, mode):
    with started(lives, "threads_pass_a_baton", stdin=subprocess.PIPE) as process:
        assert read_line(process.stdout) == "ready\n"
        for _ in range(10):
            live.visit(hone, process.pid, mode, 0.03)
        assert_undisturbed(finish(process))


@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_a_library_that_loads_while_hone_attaches_stalls_nothing(hone, lives, mode):
    with live.resident(lives, "loads_all_the_time") as process:
        for _ in range(3):
            with live.attached(hone, process.pid, mode):
                for _ in range(3):
                    live.wait_for_work(process.pid, 1)
                    live.assert_well(process)


def test_a_visit_that_ends_at_once_leaves_a_killed_hone_to_the_next(hone, programs):
    """The second hone gives up on its second process before the first has stopped."""
    with live.resident(programs("resident"), "calling_loop", "tiny_loop") as process:
        with live.attached(hone, process.pid, "exact") as recorder:
            live.wait_for_arrival(process.pid)
            live.wait_for_work(process.pid, 20)
            recorder.kill()
            recorder.wait()
        hone("record", "--pid", f"{process.pid},{2 ** 31 - 1}", status=1)
        live.record_until_seen(hone, process.pid, "exact", "resident", ["add_up"])


@pytest.mark.parametrize("visits", [1, pytest.param(50, marks=pytest.mark.long)])
@pytest.mark.parametrize("life", ["threads_pass_a_baton", "loads_all_the_time"])
def test_restless_lives_bear_the_online_optimizer(hone, lives, chronicle, life, visits):
    with started(lives, life, stdin=subprocess.PIPE) as process:
        assert live.ask(process, "") if life == "loads_all_the_time" else read_line(process.stdout)
        for _ in range(visits):
            said = hone("run", *chronicle, *RESTLESS, "--pid", process.pid, "--for", 0.3).stderr
            assert not notices_in(said) and "not seen" not in said
        finish(process)


def test_a_dynamic_program_without_libc_is_counted(hone):
    Path("a.c").write_text("""
        volatile int sink;
        __attribute__((noinline)) void work(void) { sink += 12345; }
        void _start(void) { work(); work(); __asm__("syscall" : : "a"(60), "D"(0)); }""")
    run("gcc", "-O1", "-nostdlib", "-pie", "a.c", "-o", "bare")
    hone.record("./bare")
    assert function_named(hone.modules()["bare"], "work")["calls"] == 2


@pytest.fixture(scope="module")
def namespaces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("namespaces")
    return (compile_program(folder / "host", "namespaces.cc", compiler="g++"),
            compile_program(folder / "plugin.so", "namespaces.cc", "-shared", "-fPIC", "-DLIBRARY",
                            compiler="g++"))


def ask_once(hone, *arguments, **options):
    with started(hone.path, *arguments, stdin=subprocess.PIPE, **options) as process:
        live.assert_well(process)
        return finish(process).stderr


@pytest.mark.parametrize("way", ["dlmopen", "auditor"])
def test_other_namespaces_are_left_out_and_exceptions_work(hone, namespaces, way):
    host, plugin = namespaces
    command = [host, plugin] if way == "dlmopen" else ["env", f"LD_AUDIT={plugin}", host]
    for how in ("record --quiet", "run -p hone.prof", "probe --at __cxa_throw"):
        assert "other namespaces" in ask_once(hone, *how.split(), "--", *command)
    assert function_named(hone.modules()["host"], "relay")["calls"] == 1 + (way == "dlmopen")
    assert "plugin.so" not in hone.modules()


def test_a_probe_waits_for_the_libraries_that_follow_an_auditor(hone, namespaces):
    host, plugin = namespaces
    said = ask_once(hone, "probe", "--at", "libstdc++:__cxa_throw", "--", host,
                    env={"LD_AUDIT": plugin})
    assert said.splitlines()[-1].split()[0] == "1"


def test_attaching_to_a_process_with_two_namespaces(hone, namespaces):
    with live.resident(*namespaces) as process:
        with live.attached(hone, process.pid, "exact"):
            live.wait_for_arrival(process.pid)
            for _ in range(20):
                live.assert_well(process)
