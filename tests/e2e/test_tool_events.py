"""`hone run --tool`: events, threads and processes, the cache, gaps, failures and attaching."""
import contextlib
import errno
import functools
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (FORKS, THREADS, assert_one_line, compile_library, compile_program, finish, run,
                     started)
from live import (PATIENCE, ask, assert_well, children_of, is_traced, mappings, read_line, resident,
                  visit, wait_until)
from tooling import RESULT, WAYS, bake, compile_tool, run_tool, tool_flags, write_tool

RT_SIGRETURN, RT_SIGSUSPEND, PPOLL = 15, 130, 271

TOOL_TEXTS = {
    "crashes_at_once": """
        static void visit(hone_function *function) { *(volatile int *)8 = 1; }
        HONE_TOOL("crashes_at_once", "") { hone_on_function(visit); }""",
    "fails_later": """
        static long shared;
        static void bump(long *count) { ++*count; }
        static void visit(hone_function *function) {
            hone_call(hone_at_function_entry(function), bump, hone_arg_thread_data());
        }
        static void start(hone_thread *thread) {
            if (hone_thread_id(thread) == 2)
                hone_fail("no third thread");
            hone_thread_set_data(thread, &shared);
        }
        HONE_TOOL("fails_later", "") { hone_on_function(visit); hone_on_thread_start(start); }""",
    "wild_routine": """
        static void scribble(volatile long *place) {
        #ifndef SMALL
            volatile long room[100];
            room[(long)place] = 0;
        #endif
            *place = 1;
        }
        static void visit(hone_function *function) {
            if (hone_function_has_name(function, "work"))
                hone_call(hone_at_function_entry(function), scribble, hone_arg_number(8));
        }
        HONE_TOOL("wild_routine", "") { hone_on_function(visit); }""",
    "wraps_input": """
        static long lines;
        static char *around(char *(*original)(char *, int, FILE *), uint64_t caller, char *line,
                            int size, FILE *file) {
            __atomic_fetch_add(&lines, 1, __ATOMIC_SEQ_CST);
            char *result = original(line, size, file);
            __atomic_fetch_add(&lines, hone_this_thread_id(), __ATOMIC_SEQ_CST);
            return result;
        }
        static void say(hone_thread *thread, const hone_system_call *call) {
            if (call->number == 0 && lines)
                puts("entered"), fflush(stdout);
        }
        static void visit(hone_function *function) {
            if (hone_function_has_name(function, "fgets"))
                hone_wrap(function, around);
        }
        HONE_TOOL("wraps_input", "") { hone_on_function(visit); hone_on_system_call(say); }""",
}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    return functools.cache(lambda name: compile_tool(folder / f"{name}.so", f"{name}.c"))


def written_tool(name, *flags):
    return compile_tool(f"{name}.so", write_tool(name, TOOL_TEXTS[name]), *flags)


def lines_of(report, *kinds):
    """The words of the lines that start with one of these, without that word if there is one."""
    lines = [line.split() for line in report.splitlines()]
    return [words[len(kinds) == 1:] for words in lines if words and words[0] in kinds]


def total(report):
    return int(lines_of(report, "total")[0][0])


def test_help_lists_tools_and_their_options(hone, tools):
    assert "inscount" in hone("run", "--help").stdout
    text = hone("run", "--tool", tools("entry_count"), "--help").stdout
    assert "counts the entries" in text and "announce" in text


@pytest.mark.parametrize("words, cause", [
    (["--tool-option", "a=b", "--", "true"], "only with --tool"),
    (["--tool", "empty", "-p", "hone.prof", "--", "true"], "either"),
    (["--tool", "empty"], "COMMAND"),
    (["--tool", "empty", "-o", "a", "--tool-output", "b", "--", "true"], "one of them"),
    (["--tool", "empty", "-o", "no/such", "--", "true"], "no/such"),
    (["--tool", "empty", "--", "./missing"], "missing")])
def test_bad_command_lines(hone, words, cause):
    assert_one_line(hone("run", *words, status=None), cause)


def test_result_precedes_the_programs_status(hone, tools, scenarios):
    command = ["run", "--tool", tools("entry_count"), "--module", "scenarios"]
    result = hone(*command, "--", scenarios, "fail", status=3)
    assert total(result.stderr) == 1 and result.stdout == ""
    assert hone(*command, "-o", "out", "--", scenarios, "crash", status=-9).stderr == ""
    assert total(Path("out").read_text()) == 1


@pytest.mark.parametrize("way", WAYS)
def test_a_result_sent_to_a_descriptor_joins_what_is_there(hone, tools, scenarios, way):
    tool, output = tools("entry_count"), "/dev/stderr"
    command = [bake(hone, tool, scenarios, "baked", result=output)] if way == "baked" else [
        hone.path, "run", *tool_flags(tool, output=output), "--module", "scenarios", "--",
        scenarios]
    run("sh", "-c", '{ echo before >&2; "$@"; echo after >&2; } 2>log', "sh", *command, "once")
    log = Path("log").read_text()
    assert log.startswith("before\n") and log.endswith("after\n") and total(log) == 1


def test_a_reader_sees_the_program_close_its_output(hone):
    with started(hone.path, "run", "--tool", "empty", "--", "sh", "-c", "exec >&-; read x; exit 0",
                 stdin=subprocess.PIPE) as process:
        assert read_line(process.stdout) == ""
        finish(process)


@pytest.mark.parametrize("options", [[], ["code"]])
def test_threads_and_processes_are_those_that_the_program_knows(hone, tools, programs, options):
    result = run_tool(hone, "live", tools("event_log"), programs("eventful"), "family",
                      options=options)
    starts = lines_of(result.report, "start")
    assert [start[1:] for start in starts] == [line.split() for line in result.stdout.splitlines()]
    assert [start[0] for start in starts] == list("01234")
    assert sorted(lines_of(result.report, "end")) == [[id] for id in "01234"]
    assert lines_of(result.report, "fork", "exec") == [["fork", "0", "4"],
                                                       ["exec", "4", "/bin/true"]]
    loads = sorted(load[:2] for load in lines_of(result.report, "load"))
    assert loads == [[id, name] for id, program in (("0", "eventful"), ("4", "true"))
                     for name in sorted([program, "ld-linux-x86-64.so.2", "libc.so.6"])]


@pytest.mark.parametrize("options", [["calls"], ["calls", "code"]])
def test_system_calls_are_those_that_strace_sees(hone, tools, programs, options):
    command = [programs("eventful"), "libraries", compile_library("libstep.so")]
    run("strace", "--syscall-number", "-qq", "-o", "trace", *command)
    expected = [(number, " = -1 " in rest) for number, rest in
                re.findall(r"^\[ *(\d+)\] (.*)", Path("trace").read_text(), re.M)][1:]
    report = run_tool(hone, "live", tools("event_log"), *command, options=options,
                      libraries=True).report
    assert [call[1] for call in lines_of(report, "call")] == [number for number, _ in expected]
    assert [(number, int(result) < 0) for _, number, result in lines_of(report, "return")] == \
        expected[:-1]


@pytest.mark.parametrize("scenario", ["spawn", "fork", "exec-from-thread"])
def test_each_call_returns_once_in_the_thread_that_made_it(hone, tools, scenarios, scenario):
    report = run_tool(hone, "live", tools("event_log"), scenarios, scenario,
                      options=["calls", "code"]).report
    pending, living = {}, set()
    for kind, thread, *rest in lines_of(report, "start", "end", "call", "return"):
        assert (thread in living) == (kind != "start")
        if kind in ("start", "end"):
            living ^= {thread}
        elif kind == "call":
            assert thread not in pending
            pending[thread] = rest[0]
        else:
            assert pending.pop(thread) == rest[0]
    assert not living and set(pending.values()) <= {"231", "34", "14", "435", "56"}


def test_interrupted_calls_show_as_the_program_sees_them(hone, tools, programs):
    report = run_tool(hone, "live", tools("event_log"), programs("eventful"), "interruptions",
                      options=["calls"]).report
    events = [(kind, int(number), *([int(value)] if kind == "return" else []))
              for kind, _, number, value in lines_of(report, "call", "return")
              if int(number) in (PPOLL, RT_SIGSUSPEND, RT_SIGRETURN)]
    assert events[:5] == [("call", PPOLL), ("return", PPOLL, 0), ("call", RT_SIGSUSPEND),
                          ("return", RT_SIGSUSPEND, -errno.EINTR), ("call", RT_SIGRETURN)]


@pytest.mark.parametrize("options, libraries", [([], True), (["code"], True), (["code"], False)])
def test_libraries_come_and_go(hone, tools, programs, options, libraries):
    result = run_tool(hone, "live", tools("event_log"), programs("eventful"), "libraries",
                      compile_library("libstep.so"), options=options, libraries=libraries)
    assert [line for line in lines_of(result.report, "load", "unload") if "libstep.so" in line] == \
        [[kind, "0", "libstep.so", bias] for bias in result.stdout.split()
         for kind in ("load", "unload")]


def test_counts_outlast_their_library(hone, tools, programs):
    report = run_tool(hone, "live", tools("entry_count"), programs("eventful"), "libraries",
                      compile_library("libstep.so"), options=["name=library_step"],
                      flags=["--module", "libstep.so"]).report
    assert total(report) == sum(int(count) for _, count in lines_of(report, "module")) == 3 * 5


@pytest.mark.parametrize("scenario, by_thread", [
    ("threads", [1] * (THREADS - 3) + [3]),
    ("fork", [1] * (FORKS - 2) + [2]),
    ("fork-threads", [1] * 5 * (THREADS - 3) + [3] * 4 + [4]),
    ("spawn", [1, 1, 2]),
    ("exec-from-thread", [0, 2]),
    ("_exit", [1])])
def test_counts_are_exact_for_each_thread(hone, tools, scenarios, scenario, by_thread):
    report = run_tool(hone, "live", tools("entry_count"), scenarios, scenario).report
    assert sorted(int(count) for count, in lines_of(report, "thread")) == by_thread
    assert total(report) == sum(int(count) for _, count in lines_of(report, "module")) == \
        sum(by_thread)


def test_static_programs(hone, tools):
    program = compile_program("static", "scenarios.c", "-static", "-pthread")
    assert total(run_tool(hone, "live", tools("entry_count"), program, "threads").report) == THREADS


@pytest.mark.long
def test_go_programs(hone):
    Path("main.go").write_text("""package main
        import ("runtime"; "sync")
        func main() {
            var group sync.WaitGroup
            for i := 0; i < 50; i++ {
                group.Add(1)
                go func() { runtime.LockOSThread(); runtime.GC(); group.Done() }()
            }
            group.Wait()
            println("done")
        }""")
    run("go", "build", "-o", "program", "main.go", env={"GOCACHE": Path("go-cache").absolute()})
    result = run_tool(hone, "live", "cachesim", Path("program").absolute())
    assert result.stderr == "done\n" and "go-code" in result.report


def test_daemons_are_followed(hone, tools, scenarios):
    with started(hone.path, "run", *tool_flags(tools("entry_count")), "--module", "scenarios", "--",
                 scenarios, "daemon", stdin=subprocess.PIPE) as process:
        assert "runs on after the command" in read_line(process.stderr)
        finish(process)
    assert total(Path(RESULT).read_text()) == 1


def test_the_cache(hone, tools, scenarios):
    def attempt(tool=tools("entry_count"), *options):
        report = run_tool(hone, "live", tool, scenarios, "threads", options=options,
                          env={"HONE_CACHE": Path("cache").absolute()}).report
        return bool(lines_of(report, "shown")), report.replace("shown scenarios\n", "")

    was_shown, cold = attempt()
    assert was_shown and total(cold) == THREADS
    assert attempt() == (False, cold)
    assert attempt(compile_tool("changed.so", "entry_count.c", "-O1")) == (True, cold)
    was_shown, other = attempt(tools("entry_count"), "name=main")
    assert was_shown and total(other) == 1
    assert attempt() == (False, cold)
    entries = set(Path("cache").iterdir())
    for _ in range(2):
        assert attempt(tools("entry_count"), "uncached") == (True, cold)
    assert set(Path("cache").iterdir()) == entries


def test_the_result_names_what_was_not_seen(hone, tools, programs):
    def report(*command, tool="entry_count", libraries=True):
        return run_tool(hone, "live", tools(tool), *command, libraries=libraries).report

    plain = report(programs("eventful"), "libraries", compile_library("libstep.so"))
    assert "vDSO" in plain and "generated" not in plain and "--module" not in plain
    assert "generated" in report(programs("eventful"), "generate")
    assert "generated" in report(programs("eventful"), "share_code")
    narrow = report(programs("eventful"), "generate", libraries=False)
    assert "--module" in narrow and "generated" in narrow
    assert "hone wrote it" in report(hone.instrument(programs("eventful"), "counting"))
    assert "vDSO" not in report(programs("eventful"), tool="event_log")


def test_a_program_that_uses_gs_is_let_go_only_if_the_tool_needs_that(hone, tools):
    program = compile_program("segmented", "eventful.c", "-DUSES_GS")
    result = run_tool(hone, "live", tools("entry_count"), program, "gs")
    assert result.stdout == "42\n" and "GS register" in result.report
    result = run_tool(hone, "live", written_tool("wild_routine"), program, "gs")
    assert result.stdout == "42\n" and "GS" not in result.report + result.stderr


def test_a_program_in_the_way_of_the_tools_memory_is_let_go(hone, tools):
    source = Path("wide.c").absolute()
    source.write_text("char room[0x7f00000]; int main(int n, char **v) { return room[n]; }")
    program = compile_program("wide", source, "-no-pie", "-Wl,-Ttext-segment=0x78000000")
    report = run_tool(hone, "live", "inscount", program).report
    assert "let go" in report and "addresses" in report
    assert "let go" not in run_tool(hone, "live", tools("entry_count"), program).report


@pytest.mark.long
def test_threads_past_the_limit_are_admitted_to(hone, tools, programs):
    report = run_tool(hone, "live", tools("entry_count"), programs("eventful"), "crowd",
                      options=["name=wait_for_all"]).report
    assert "shared another's" in report


@pytest.mark.parametrize("module", ["scenarios", "libc.so.6"])
def test_an_early_failure_ends_the_program(hone, scenarios, module):
    result = hone("run", "--tool", written_tool("crashes_at_once"), "--module", module, "--",
                  scenarios, "once", status=1)
    assert_one_line(result, "crashes_at_once")
    assert result.stdout == ""


@pytest.mark.parametrize("scenario", ["threads", "fork"])
def test_a_late_failure_leaves_the_program_unharmed(hone, scenarios, scenario):
    result = run_tool(hone, "live", written_tool("fails_later"), scenarios, scenario, status=1)
    assert_one_line(result, "fails_later", "no third thread")
    assert result.stdout == run(scenarios, scenario).stdout


@pytest.mark.parametrize("flags", [[], ["-DSMALL"]], ids=["called", "inlined"])
def test_a_fault_in_a_routine_names_it(hone, scenarios, flags):
    said = run_tool(hone, "live", written_tool("wild_routine", *flags), scenarios, "once",
                    status=-signal.SIGSEGV).stderr
    assert "wild_routine" in said and "scribble" in said and said.count("\n") == 1


@contextlib.contextmanager
def serving(*command):
    with started(*command, "serve", stdin=subprocess.PIPE) as server:
        assert read_line(server.stdout) == "served 0\n"
        yield server
        assert ask(server).startswith("served")
        finish(server, None)


def announcements():
    return Path(RESULT).read_text().count("entered") if Path(RESULT).exists() else 0


@contextlib.contextmanager
def tool_at_work(hone, server, tool, *options, flags=()):
    """The tool is attached, and has announced something. Ctrl-C ends it after the block."""
    Path(RESULT).unlink(missing_ok=True)
    with started(hone.path, "run", *tool_flags(tool, options), *flags, "--pid", server.pid) as host:
        wait_until(lambda: host.poll() is not None or ask(server) and announcements(),
                   "the tool is at work")
        assert host.poll() is None, finish(host, None)
        yield host
        if host.poll() is None:
            host.send_signal(signal.SIGINT)
            assert finish(host, timeout=PATIENCE).stderr == ""


def assert_counts_exactly(hone, server, tool, *options):
    with tool_at_work(hone, server, tool, "announce", *options, flags=["--module", "scenarios"]):
        before = announcements()
        for _ in range(5):
            ask(server)
    report = Path(RESULT).read_text()
    assert total(report) == before + 5 and "before hone had attached" in report


def test_attaching_again_and_again(hone, tools, scenarios):
    with serving(scenarios) as server:
        assert_counts_exactly(hone, server, tools("entry_count"))
        once = len(mappings(server.pid))
        assert_counts_exactly(hone, server, tools("entry_count"))
        assert len(mappings(server.pid)) <= once + 1
        visit(hone, server.pid, "exact", 0.01, "--module", "scenarios")
        for _ in range(2):
            assert_counts_exactly(hone, server, tools("entry_count"), "uncached")
        assert not is_traced(server.pid)


@pytest.mark.parametrize("names", [
    ["inscount", "inscount"],
    pytest.param(["inscount", "cachesim", "edges", "callgraph"] * 3, marks=pytest.mark.long)])
def test_attaching_to_busy_and_blocked_threads(hone, programs, names):
    with resident(programs("resident"), "calling_loop", "register_loop", "churn", "epoll_wait",
                  "read") as process:
        for name in names:
            assert hone("run", *tool_flags(name), "--pid", process.pid, "--for", 0.02).stderr == ""
            assert_well(process)
        visit(hone, process.pid, "exact", 0.02, "--module", "resident")


def test_no_attaching_after_a_wrapper(hone, scenarios):
    """It could wait on the stack of a suspended coroutine, where nobody would find it."""
    with serving(scenarios) as server:
        with tool_at_work(hone, server, written_tool("wraps_input", "-g"),
                          flags=["--module", "scenarios"]):
            ask(server)
        for command in (["record"], ["run", "--tool", "inscount"]):
            assert_one_line(hone(*command, "--pid", server.pid, status=1), "wrapped or replaced")
            ask(server)


def test_no_attaching_while_a_coroutine_is_suspended_in_a_tools_code(hone, tools, programs):
    with serving(programs("preempted")) as server:
        def tool_attached():
            return tool_at_work(hone, server, tools("entry_count"), "announce",
                                flags=["--module", "preempted"])
        with tool_attached():
            ask(server, "suspend")
        assert_one_line(hone("run", "--tool", "inscount", "--module", "preempted", "--pid",
                             server.pid, "--for", 0.01, status=1), "signal handler", "coroutine")
        assert ask(server, "resume").startswith("served")
        with tool_attached():
            ask(server)


def test_no_attaching_to_what_was_started_under_a_tool(hone, tools, scenarios):
    with serving(hone.path, "run", *tool_flags(tools("entry_count")), "--module", "scenarios",
                 "--", scenarios) as host:
        (pid,) = children_of(host.pid)
        host.kill()
        host.wait()
        for command in (["record"], ["run", "--tool", "inscount"]):
            assert_one_line(hone(*command, "--pid", pid, status=1), "started under a tool")


def test_leaving_a_command_is_admitted_to(hone, tools, scenarios):
    with serving(hone.path, "run", *tool_flags(tools("entry_count")), "--module", "scenarios",
                 "--for", 0.01, "--", scenarios):
        wait_until(lambda: "after hone had left" in Path(RESULT).read_text(), "there is a result")


@pytest.mark.parametrize("tool", ["inscount", "cachesim"])
def test_killing_hone_leaves_a_command_unharmed(hone, programs, tool):
    with started(hone.path, "run", *tool_flags(tool), "--module", "resident", "--",
                 programs("resident"), "calling_loop", "churn", stdin=subprocess.PIPE) as process:
        assert_well(process)
        process.kill()
        process.wait()
        for _ in range(20):
            assert_well(process)


def test_attaching_after_hone_was_killed(hone, tools, scenarios):
    with serving(scenarios) as server:
        with tool_at_work(hone, server, tools("entry_count"), "announce") as host:
            host.kill()
            host.wait()
        assert ask(server).startswith("served")
        assert_counts_exactly(hone, server, tools("entry_count"))
