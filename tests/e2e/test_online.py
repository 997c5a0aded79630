"""`hone run` with no profile: it optimizes a running program, which is never the worse for it."""
import fcntl
import os
import pty
import random
import re
import resource
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

import live
from harness import assert_one_line, compile_program, finish, function_named, started
from live import ask, assert_well, code_in_memory, read_line, resident, wait_until
from online import OPTIMIZERS, RESTLESS, await_news, counts_in, notices_in, optimizing
from tooling import compile_tool, tool_flags, write_tool

EAGER = ["--after", "0", "--tool-option", "eager"]
SLOW = ["--after", "0", "--tool-option", "slow"]  # many times over


@pytest.fixture(scope="module")
def program(programs):
    return programs("phased")


@pytest.fixture
def process(program):
    with resident(program) as running:
        yield running


def await_place(process, place):
    wait_until(lambda: ask(process, "where") == f"{place}\n", f"it runs in the {place} code")


def await_code_for(optimizer, function):
    return await_news(optimizer, f"counted {function}") + await_news(optimizer, "patched")


def optimize_once(hone, process, *flags):
    with optimizing(hone, process, *flags) as optimizer:
        await_code_for(optimizer, "first_phase")
    return optimizer.said


def restore(hone, process):
    said = hone("run", "--pid", process.pid, "--for", "0.01", "--restore").stderr
    assert "left the program alone: it ran" not in said and not notices_in(said)


def test_running_loop_gets_into_new_code_that_stays(hone, process, chronicle):
    assert ask(process, "where") == "original\n"
    descriptors = live.descriptors(process.pid)
    said = optimize_once(hone, process, *chronicle, *RESTLESS)
    assert re.search(r"moved \d+ functions? \(.*\d in phased", said) and not notices_in(said)
    await_place(process, "new")
    assert ask(process, "fork") == "new\n"
    assert live.descriptors(process.pid) == descriptors


def test_forks_keep_the_code_while_hone_is_there(hone, process, chronicle):
    with optimizing(hone, process, *chronicle, *EAGER) as optimizer:
        await_code_for(optimizer, "first_phase")
        assert ask(process, "fork") == "new\n"


@pytest.mark.parametrize("is_later", [False, True], ids=["on-leaving", "by-a-later-hone"])
def test_restoring(hone, process, chronicle, is_later):
    read = code_in_memory(process.pid)
    before = read()
    optimize_once(hone, process, *chronicle, *EAGER, *[] if is_later else ["--restore"])
    if is_later:
        await_place(process, "new")
        assert read() != before
        restore(hone, process)
    await_place(process, "original")
    assert read() == before and ask(process, "fork") == "original\n"
    live.record_until_seen(hone, process.pid, "burst", "phased", ["first_phase"])


def test_later_hone_optimizes_what_an_earlier_one_has_left(hone, process, chronicle):
    for _ in range(3):
        assert not notices_in(optimize_once(hone, process, *chronicle, *EAGER))
        await_place(process, "new")


def test_command_keeps_its_code_after_the_time_is_up(hone, program):
    for seconds in (0.3, 1.2, 4.8, 19.2):  # as a busy machine may need
        with resident(hone.path, "run", *RESTLESS, "--for", seconds, "--", program) as process:
            (target,) = live.children_of(process.pid)
            time.sleep(seconds)
            wait_until(lambda: not live.is_traced(target), "hone has left")
            if ask(process, "where") == "new\n":
                return
    pytest.fail("it never ran in new code")


def file_size_limit(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("megabytes", [32, 100, 10000])
def test_optimizing_under_a_file_size_limit(hone, program, megabytes):
    with resident(hone.path, "run", *RESTLESS, "--", program,
                  preexec_fn=file_size_limit(megabytes << 20)) as process:
        await_place(process, "new")


@pytest.mark.parametrize("size", [0, (32 << 20) - 512])
def test_command_runs_natively_under_a_small_file_size_limit(hone, size):
    limit = file_size_limit(size)
    result = hone("run", "--", "sh", "-c", "ulimit -f; exit 3", status=3, preexec_fn=limit)
    assert result.stdout == f"{size // 512}\n"
    assert re.fullmatch(r"hone: sh is left alone: 'ulimit -f' .*\n", result.stderr)
    assert_one_line(hone("run", "--", "nonesuch", status=None, preexec_fn=limit), "not found")


def test_change_of_phase_leads_to_a_new_round(hone, process, chronicle):
    with optimizing(hone, process, *chronicle, *EAGER) as optimizer:
        assert "second_phase" not in await_code_for(optimizer, "first_phase")
        assert_well(process, "second")
        await_code_for(optimizer, "second_phase")
    await_place(process, "new")
    assert_well(process, "first")
    assert ask(process, "where") == "new\n"


def test_code_that_does_not_pay_is_rolled_back(hone, process, chronicle):
    with optimizing(hone, process, *chronicle, *SLOW) as optimizer:
        await_news(optimizer, "rolled back")
    counts = counts_in(optimizer.said)
    assert "kept the original code" in optimizer.said and counts.rollbacks and not counts.patches
    await_place(process, "original")


def test_trial_measures_that_code_is_slower(hone, process, chronicle):
    """On a busy machine a trial may measure nothing, so rounds are forced."""
    with optimizing(hone, process, *chronicle, *SLOW, "--every", 1) as optimizer:
        await_news(optimizer, "measured and rolled back")


def test_identical_code_is_reused(hone, process, chronicle):
    with optimizing(hone, process, *chronicle, *RESTLESS, "--passes", "none") as optimizer:
        await_news(optimizer, "patched", 50)
    counts = counts_in(optimizer.said)
    assert counts.reuses > counts.codes


def test_full_cache_is_announced_and_keeps_code(hone, process, chronicle):
    with optimizing(hone, process, *chronicle, *RESTLESS, "--cache-size", 1, "--tool-option",
                    "varied") as optimizer:
        await_code_for(optimizer, "first_phase")
        await_news(optimizer, "the code cache is full: --cache-size")
        await_news(optimizer, "patched", 5)
    assert "hone: moved" in optimizer.said and not notices_in(optimizer.said)
    assert 0.8 < counts_in(optimizer.said).megabytes <= 1
    await_place(process, "new")


def phases_by_address(process):
    def address(phase):
        assert_well(process, phase)
        return int(ask(process, "address"))
    return sorted(["first", "second"], key=address)


@pytest.mark.parametrize("placement", ["heat", "address"])
def test_placements_other_than_by_calls(hone, process, chronicle, placement):
    """The function that lies last in the file ends up far hotter, as older counts are halved."""
    colder, hotter = phases_by_address(process)
    with optimizing(hone, process, *chronicle, *RESTLESS, "--passes", "none",
                    "--placement", placement) as optimizer:
        for phase, rounds in ((colder, 1), (hotter, 20)):
            assert_well(process, phase)
            for _ in range(rounds):
                await_code_for(optimizer, f"{phase}_phase")
    await_place(process, "new")
    assert phases_by_address(process) == \
        ([colder, hotter] if placement == "address" else [hotter, colder])


def test_saved_profile_serves_the_other_commands(hone, program, process, chronicle):
    assert "wrote saved" in optimize_once(hone, process, *chronicle, *EAGER, "--save", "saved")
    module = hone.modules("saved")["phased"]
    assert module["mode"] == "burst" and function_named(module, "first_phase")["instructions_run"]
    with resident(hone.path, "run", "-p", "saved", "--", program) as again:
        assert ask(again, "where") == "new\n"
    with resident(hone.optimize(program, "saved", "fast")) as again:
        assert ask(again, "where") == "new\n"


def test_short_program_is_never_traced(hone):
    Path("saved").write_text("an earlier profile")
    result = hone("run", "--after", 1000, "--save", "saved", "--", "sh", "-c",
                  "sleep 0.5; grep TracerPid /proc/$$/status; grep -c hone- /proc/$$/maps; exit 3",
                  status=3)
    assert result.stdout.split() == ["TracerPid:", "0", "0"]
    assert "ran for less than 1000 s" in result.stderr and "saved is not written" in result.stderr
    assert os.listdir() == ["saved"] and Path("saved").read_text() == "an earlier profile"


@pytest.mark.parametrize("after", ["5", "0", "0.0", "0s"])
def test_quiet_says_nothing(hone, after):
    assert hone("run", "--quiet", "--after", after, "--", "true").stderr == ""


def test_program_is_taken_up_again_after_exec(hone, program):
    with resident(hone.path, "run", *RESTLESS, "--", "env", program) as process:
        for _ in range(3):
            await_place(process, "new")
            assert_well(process, "exec")


def test_attached_process_is_taken_up_again_after_exec(hone, program):
    with resident(program) as process:
        with started(hone.path, "run", *RESTLESS, "--pid", process.pid) as optimizer:
            for _ in range(3):
                await_place(process, "new")
                assert_well(process, "exec")
            assert optimizer.poll() is None


def test_hone_ends_with_a_process_that_it_has_let_go(hone):
    with started("sh", "-c", "echo; read line; exec cat", stdin=subprocess.PIPE) as shell:
        read_line(shell.stdout)
        with started(hone.path, "run", "--after", 1000, "--pid", shell.pid) as optimizer:
            wait_until(lambda: live.is_traced(shell.pid), "hone has attached")
            print(file=shell.stdin, flush=True)
            wait_until(lambda: not live.is_traced(shell.pid), "hone has let it go")
            finish(shell)
            finish(optimizer, None)


def test_hone_leaves_a_process_when_its_tool_fails(hone, process):
    tool = write_tool("quitter", """
        static void quit(void) { hone_fail("it gives up"); }
        HONE_TOOL("quitter", "") { hone_start_optimizer(HONE_MONITOR); hone_on_timer(0.05, quit); }
        """)
    assert "it gives up" in hone("run", "--tool", tool, "--pid", process.pid, status=1).stderr
    assert not live.is_traced(process.pid)


def test_optimizer_cannot_start_late_or_in_a_baked_file(hone, program):
    late = write_tool("late", """
        static void visit(hone_module *module) { hone_start_optimizer(0); }
        HONE_TOOL("late", "") { hone_on_module(visit); }""")
    assert "in the tool's start" in hone("run", "--tool", late, "--", "true", status=1).stderr
    assert_one_line(hone("instrument", program, "--tool", OPTIMIZERS["hottest_edge"], "-o", "baked",
                         status=None), "a baked tool runs no optimizer")


LINGERING = """
    #include <unistd.h>
    static bool has_exited;
    static void note_exit(void) { has_exited = true; fputs("exited\\n", stderr); }
    static void linger(hone_function *function)
    {
        if (has_exited)
            hone_fail("a pass after the exit callback");
        usleep(100000);
    }
    static void generate_all(hone_module *module)
    {
        hone_symbol symbol;
        for (size_t i = 0; (symbol = hone_module_symbol(module, i)).name; i++)
            hone_generate_function(module, symbol.address, NULL);
    }
    HONE_TOOL("lingering", "")
    {
        hone_on_counts(generate_all);
        hone_start_optimizer(HONE_GENERATOR);
        hone_add_pass("linger", "", linger);
        hone_on_exit(note_exit);
    }"""


def test_no_pass_runs_after_the_exit_callbacks(hone, program):
    """Unless the machine is very busy, hone leaves in the middle of its first build."""
    with resident(hone.path, "run", *RESTLESS, "--module", "phased", "--for", 0.5, "--tool",
                  write_tool("lingering", LINGERING), "--", program) as process:
        await_news(process, "exited")
        time.sleep(0.1)


def test_status_line_on_a_terminal(hone, program):
    master, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    with open(master, "rb", 0) as screen, \
            resident(hone.path, "run", *RESTLESS, "--status", "--", program, stderr=terminal,
                     env={"TERM": "xterm"}):
        os.close(terminal)
        status = rb"\x1b\[30;1H\x1b\[Jhone: [a-z ]+ \| \d+ functions? \| cache"
        wait_until(lambda: re.search(status, screen.read(4096)), "it shows the code")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_signal_to_hone_ends_an_optimized_command(hone, program, chronicle, number):
    with started(hone.path, "run", *chronicle, *RESTLESS, "--", program, stdin=subprocess.PIPE,
                 preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        await_news(process, "patched")
        process.send_signal(number)
        process.wait(live.PATIENCE)
        assert "hone: moved" in finish(process, -number).stderr


def test_program_that_changes_its_code_is_left_out(hone, process, chronicle):
    with optimizing(hone, process, *chronicle, *RESTLESS) as optimizer:
        await_code_for(optimizer, "first_phase")
        assert_well(process, "scribble")
        await_news(optimizer, "phased is left out from now on: its code has been changed")
        await_place(process, "original")


def test_program_that_confines_itself_meanwhile(hone, process, chronicle):
    with optimizing(hone, process, *chronicle, *RESTLESS, "--restore") as optimizer:
        await_news(optimizer, "patched")
        assert_well(process, "confine")
        for _ in range(10):
            ask(process, "where")


@pytest.mark.parametrize("flags, request_, cause", [
    (["-static"], "check", "linked statically"), ([], "confine", "seccomp filter")])
def test_programs_that_are_left_alone(hone, flags, request_, cause):
    program = compile_program("phased", "phased.c", "-pthread", *flags)
    with started("sh", "-c", '"$0"; exit', program, stdin=subprocess.PIPE) as shell:
        assert_well(shell, request_)
        (target,) = live.children_of(shell.pid)
        assert_one_line(hone("run", "--pid", target, status=None), cause)
        with optimizing(hone, shell, *RESTLESS) as optimizer:
            notice = read_line(optimizer.stderr)
            assert notice.startswith("hone: phased is left alone") and cause in notice
        assert optimizer.said == "hone: left the program alone\n"
        assert ask(shell, "where") == "original\n"
        finish(shell)


def test_user_without_privileges(guest, program):
    tool = compile_tool(guest.folder / "chronicle.so", "chronicle.c")
    with resident(*guest.prefix, guest.hone.path, "run", *tool_flags(tool, output=None), *EAGER,
                  "--", guest.give(program)) as process:
        await_code_for(process, "first_phase")
        await_place(process, "new")


def kill_at_some_moment(optimizer, pid, generator):
    """A round takes some milliseconds, so the moments fall in every step of one."""
    stage = generator.choice(["attaching", "optimizing", "optimizing", "optimizing", "leaving"])
    wait_until(lambda: optimizer.poll() is not None or live.is_traced(pid), "hone has attached")
    if stage != "attaching":
        time.sleep(generator.uniform(0, 0.25))
    if stage == "leaving":
        optimizer.send_signal(signal.SIGINT)
    time.sleep(0.03 * generator.random() ** 3)
    optimizer.kill()
    result = finish(optimizer, None)
    assert result.returncode in (0, -signal.SIGKILL), result.stderr
    assert not notices_in(result.stderr)


@pytest.mark.parametrize("seeds", [
    pytest.param(range(10), id="quick"),
    pytest.param(range(10, 400), id="many", marks=pytest.mark.long)])
@pytest.mark.parametrize("jobs", ["loops", "churn"])
def test_killing_hone_leaves_the_process_well(hone, programs, jobs, seeds):
    plugin = compile_program("plugin.so", "plugin.cc", "-shared", "-fPIC", compiler="g++")
    fickle = ["--tool", compile_tool("fickle.so", "fickle.c")]
    jobs = ["register_loop", plugin, "nanosleep", "read"] if jobs == "loops" else ["churn"]
    for first in seeds[::10]:
        with resident(programs("resident"), "calling_loop", *jobs) as process:
            read = code_in_memory(process.pid, "/resident")
            before = read()
            for seed in range(first, first + 10):
                flags = [*fickle, "--restore"] if seed % 2 else []
                with started(hone.path, "run", *RESTLESS, *flags, "--pid", process.pid) as each:
                    kill_at_some_moment(each, process.pid, random.Random(seed))
                assert_well(process)
            restore(hone, process)
            assert before and read() == before


def test_after_a_kill_only_the_optimizer_attaches(hone, process, chronicle):
    with started(hone.path, "run", *chronicle, *EAGER, "--pid", process.pid) as optimizer:
        await_code_for(optimizer, "first_phase")
    assert_one_line(hone("record", "--pid", process.pid, status=None), "killed", "--restore")
    restore(hone, process)
    await_place(process, "original")
    live.record_until_seen(hone, process.pid, "exact", "phased", ["first_phase"])


def test_killing_hone_leaves_a_started_command_well(hone, program, chronicle):
    with started(hone.path, "run", *chronicle, *RESTLESS, "--", program,
                 stdin=subprocess.PIPE) as process:
        await_news(process, "patched")
        process.kill()
        process.wait()
        for line in ("check", "second", "first", "exec"):
            assert_well(process, line)
        finish(process, -signal.SIGKILL)
