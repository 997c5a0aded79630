"""`hone instrument --tool`. A sidecar keeps stderr open, so `run` returns only after its report."""
import functools
import os
import pwd
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import (FORKS, THREADS, Hone, assert_one_line, compile_library, compile_program,
                     copied, finish, run, started, stripped)
from tooling import bake, compile_tool, run_tool, write_tool

SLOW_REPORT = "delay=50000"
REOPENED = "library_step: 600 in 4 threads"


def lines_of(text):
    return [line for line in text.splitlines() if not line.startswith("# not seen")]


def result(path="result"):
    return lines_of(Path(path).read_text())


def run_baked(*command, env=None, **options):
    return run(*command, env={"HONE_TOOL_OUTPUT": "result", **(env or {})}, **options)


def assert_ran_without_tool(process, original, cause):
    assert process.stdout == original.stdout
    assert process.stderr.startswith("hone: ") and process.stderr.count("\n") == 1, process.stderr
    assert "thread_tally" in process.stderr and cause in process.stderr, process.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("baking")


@pytest.fixture(scope="module")
def tools(folder):
    return functools.cache(lambda name: compile_tool(folder / f"{name}.so", f"{name}.c"))


@pytest.fixture(scope="module")
def library(folder):
    return compile_library(folder / "libstep.so")


@pytest.fixture(scope="module")
def onlooker(programs):
    return programs("onlooker")


@pytest.fixture(scope="module")
def baked(hone, tools, folder):
    """Gives a copy of a file, under the same name, that runs a tool from tools/."""
    @functools.cache
    def build(file, *options, tool="thread_tally"):
        output = Path(tempfile.mkdtemp(dir=folder)) / file.name
        return bake(hone, tools(tool), file, output, options, result=None)
    return build


@pytest.mark.parametrize("tool", ["inscount", "opcodemix", "edges"])
def test_same_result_as_live(hone, scenarios, tool):
    live, own = (run_tool(hone, way, tool, scenarios, "indirect") for way in ("live", "baked"))
    assert own.stdout == live.stdout and own.stderr == ""
    assert lines_of(own.report) == lines_of(live.report) != []
    assert "code outside scenarios" in own.report


@pytest.mark.parametrize("scenario, status, calls, threads", [
    ("once", 0, 1, 1), ("threads", 0, THREADS, 13), ("fork", 0, FORKS, 5),
    ("fork-threads", 0, 1 + 5 * THREADS, 65), ("_exit", 0, 1, 1), ("fail", 3, 1, 1),
    ("crash", -signal.SIGKILL, 1, 1), ("exec-other", 0, 1, 1), ("daemon", 0, 1, 2)])
def test_threads_and_processes(baked, scenarios, scenario, status, calls, threads):
    process = run_baked(baked(scenarios), scenario, status=status)
    assert process.stderr == ""
    assert result() == [f"work: {calls} in {threads} threads"]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-no-pie"]), ("musl-gcc", []), ("musl-gcc", ["-static"]),
    pytest.param("gcc", ["-static"], marks=pytest.mark.long),
    pytest.param("gcc", ["-static-pie"], marks=pytest.mark.long)])
def test_kinds_of_program(baked, compiler, flags):
    program = baked(compile_program("program", "scenarios.c", "-pthread", *flags,
                                    compiler=compiler))
    run_baked(program, "fork-threads")
    assert result() == [f"work: {1 + 5 * THREADS} in 65 threads"]
    run_baked(program, "spawn")
    assert sorted(line.split()[1] for line in result()) == ["1", "1", "2"]


def test_a_program_that_runs_itself_adds_to_the_result(baked, scenarios):
    Path("result").write_text("an earlier run\n")
    for scenario, threads in ("exec-self", 1), ("exec-from-thread", 2):
        run_baked(baked(scenarios), scenario)
        assert sorted(result()) == ["work: 1 in 1 threads", f"work: 1 in {threads} threads"]


def test_events(baked, scenarios, onlooker):
    def events(program, *arguments, **options):
        Path("result").unlink(missing_ok=True)
        run_baked(baked(program, tool="event_log"), *arguments, **options)
        return [line.split() for line in result()]

    forks = events(scenarios, "fork")
    assert [event[:3] for event in forks if event[0] in ("fork", "load")] == \
        [["load", "0", "scenarios"], *(["fork", "0", str(child)] for child in range(1, 5))]
    assert sorted(event[1] for event in forks if event[0] == "end") == list("01234")
    assert events(scenarios, "exec-other")[2:] == [["exec", "0", "/bin/true"], ["end", "0"]]
    assert events(onlooker, "fail-to-exec", status=-signal.SIGKILL)[2:] == [["end", "0"]]


def test_system_calls_match_strace(baked):
    program = compile_program("program", "scenarios.c", "-static")
    run("strace", "--syscall-number", "-o", "trace", program, "once")
    after_exec = Path("trace").read_text().splitlines()[1:-1]
    expected = [int(line[1:line.index("]")]) for line in after_exec]
    process = run_baked(baked(program, "calls", tool="event_log"), "once")
    events = [line.split() for line in result()]
    assert [int(event[2]) for event in events if event[0] == "call"] == expected
    returns = [(int(event[2]), int(event[3])) for event in events if event[0] == "return"]
    assert [number for number, _ in returns] == expected[:-1]
    assert returns[-1][1] == len(process.stdout)


def test_a_tool_that_inserts_nothing_still_reports(hone, scenarios, library, programs):
    tool = compile_tool("idle.so", write_tool("idle", """
        static void report(void) { puts("over"); }
        HONE_TOOL("idle", "") { hone_on_exit(report); }"""))
    for command in ([bake(hone, tool, scenarios, "program", result=None), "once"],
                    [programs("library_user"), bake(hone, tool, library, "lib.so", result=None)]):
        assert lines_of(run(*command).stderr) == ["over"]


@pytest.mark.parametrize("scene, status", [
    ("look", 0), ("_exit", 0), ("abort", -signal.SIGABRT), ("signal-at-exit", 0),
    ("end-first-thread", 0)])
def test_report_is_there_when_the_program_has_ended(baked, onlooker, scene, status):
    process = run_baked(baked(onlooker, SLOW_REPORT), scene, status=status,
                        stderr=subprocess.DEVNULL)
    assert result()[0].startswith("work: 1 in ")
    assert process.stdout == run(onlooker, scene, status=status).stdout


def test_a_storm_of_ignored_signals_does_not_keep_the_program(baked, onlooker):
    run_baked(baked(onlooker), "storm")
    assert result() == ["work: 1 in 1 threads"]


def test_reports_late_where_tracing_is_refused(baked, scenarios, programs):
    run_baked(programs("without"), "ptrace", baked(scenarios), "threads")
    assert result() == [f"work: {THREADS} in 13 threads"]


def test_leak_sanitizer_can_trace(baked):
    """With vm.mmap_rnd_bits=32, a PIE now and then lies where the sanitizer wants its heap."""
    program = baked(compile_program("program", "scenarios.c", "-fsanitize=leak", "-no-pie"))
    assert run_baked(program, "once").stderr == ""
    assert result() == ["work: 1 in 1 threads"]


def test_program_notices_nothing(baked, onlooker):
    for prefix in (["env", "--block-signal=CHLD"], [onlooker, "adopt"],
                   ["sh", "-c", 'exec "$0" "$1" <&- 2>&-']):
        assert run_baked(*prefix, baked(onlooker), "look").stdout == \
            run(*prefix, onlooker, "look").stdout


def test_first_process_of_a_container(baked, onlooker):
    container = ["unshare", "--pid", "--fork", "--mount-proc",
                 *["--map-root-user"] * (os.geteuid() != 0)]
    if (original := run(*container, onlooker, "look", status=None)).returncode:
        pytest.skip(f"cannot make a pid namespace: {original.stderr.strip()}")
    assert run_baked(*container, baked(onlooker, SLOW_REPORT), "look").stdout == original.stdout
    assert result() == ["work: 1 in 1 threads"]


def test_interrupting_the_group_brings_the_report(baked, scenarios):
    with started("env", "--default-signal=INT", baked(scenarios), "await-signal") as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert lines_of(finish(process, -signal.SIGINT).stderr) == ["work: 1 in 1 threads"]


@pytest.mark.long
def test_slots_of_ended_threads_serve_again(baked, onlooker):
    run_baked(baked(onlooker), "pass-threads")
    assert result() == ["work: 5001 in 5001 threads"]


def test_library_that_is_opened_again(baked, library, onlooker):
    original = run(onlooker, "reopen", library)
    process = run_baked(onlooker, "reopen", baked(library, "name=library_step"))
    assert (process.stdout, process.stderr, result()) == (original.stdout, "", [REOPENED])
    run_baked(onlooker, "reopen", baked(library, tool="event_log"))
    assert [line.split()[0] for line in result() if "libstep.so" in line] == ["load", "unload"] * 3


@pytest.mark.long
def test_tracing_ends_after_dlclose(baked, library, onlooker):
    run_baked(onlooker, "await-no-tracer", baked(library, "name=library_step"))
    assert result() == [REOPENED]


def test_preloaded_library_is_not_in_its_own_sidecar(baked, library, programs):
    run_baked(programs("library_user"), env={"LD_PRELOAD": baked(library, "name=library_step")})
    assert result() == ["library_step: 3000 in 3 threads"]


def test_two_baked_modules(baked, library, programs):
    user = baked(programs("library_user"), "name=user_step")
    for limit in range(100, 110):  # One pair in a thousand wants the same addresses.
        env = {"LD_PRELOAD": baked(library, "name=library_step", SLOW_REPORT, f"threads={limit}")}
        if "addresses" not in run(user, env=env).stderr:
            break
    run_baked(user, env=env, stderr=subprocess.DEVNULL)
    assert sorted(result()) == ["library_step: 3000 in 3 threads", "user_step: 3000 in 3 threads"]


def test_baked_and_counting_modules(hone, baked, library, programs):
    user = programs("library_user")
    run_baked(hone.instrument(user, "user"), baked(library, "name=library_step"))
    assert result() == ["library_step: 3000 in 3 threads"]
    run_baked(baked(user, "name=user_step"), hone.instrument(library, "library.so"))
    assert result() == ["user_step: 3000 in 3 threads"]
    assert {function["symbol"]: function["calls"] for module in hone.modules().values()
            for function in module["functions"] if (function["symbol"] or "").endswith("_step")} \
        == {"user_step": 3000, "library_step": 3000}


def test_library_runs_on_where_its_addresses_are_taken(baked, library, onlooker):
    assert_ran_without_tool(
        run_baked(onlooker, "take-addresses", baked(library, "name=library_step")),
        run(onlooker, "take-addresses", library), "addresses")


def test_library_runs_on_in_a_program_that_sets_gs_later(baked, library, programs):
    setter = programs("gs_setter")
    assert_ran_without_tool(run_baked(setter, baked(library, "name=library_step")),
                            run(setter, library), "gs_setter has code that sets the GS register")


@pytest.mark.parametrize("how", ["SYSCALL", "WRAPPER", "INSTRUCTION", "WRGSBASE"])
def test_program_runs_on_with_a_library_that_sets_gs(baked, programs, how):
    if how == "WRGSBASE" and "fsgsbase" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no wrgsbase")
    user = programs("library_user")
    env = {"LD_PRELOAD": compile_program("set.so", "gs_setter.c", "-shared", "-fPIC", "-DLIBRARY",
                                         f"-DBY_{how}")}
    assert_ran_without_tool(run_baked(baked(user, "name=user_step"), env=env), run(user, env=env),
                            "set.so has code that sets the GS register")


def test_a_library_that_sets_gs_is_found_under_any_name(baked, programs):
    user = programs("library_user")
    env = {"LD_PRELOAD": compile_program("two\nlines/set.so", "gs_setter.c", "-shared", "-fPIC",
                                         "-DLIBRARY", "-DBY_SYSCALL")}
    assert_ran_without_tool(run_baked(baked(user, "name=user_step"), env=env), run(user, env=env),
                            "set.so has code that sets the GS register")


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-DBY_WRAPPER"]), ("gcc", ["-DBY_INSTRUCTION", "-O0"]),
    ("musl-gcc", ["-DBY_WRAPPER", "-DSTATIC", "-static", "-s", "-idirafter/usr/include",
                  "-idirafter/usr/include/x86_64-linux-gnu"]),
    pytest.param("gcc", ["-DBY_WRAPPER", "-DSTATIC", "-static", "-s"], marks=pytest.mark.long)])
def test_a_program_that_sets_gs_is_refused_and_counts_without_it(hone, compiler, flags):
    program = compile_program("program", "gs_setter.c", *flags, compiler=compiler)
    assert_one_line(hone("instrument", program, "--tool", "inscount", "-o", "out", status=None),
                    "GS register")
    assert not Path("out").exists()
    assert run(hone.instrument(program, "counting")).stdout == "0 3, kept 1\n"


def test_tool_without_threads_needs_no_gs(hone, library, programs):
    tool = write_tool("plain", """
        static long entries;
        static void count(void) { entries++; }
        static void visit(hone_function *function) {
            if (hone_function_has_name(function, "library_step"))
                hone_call(hone_at_function_entry(function), count);
        }
        static void report(void) { printf("%ld\\n", entries); }
        HONE_TOOL("plain", "") { hone_on_function(visit); hone_on_exit(report); }""")
    process = run(programs("gs_setter"), bake(hone, tool, library, "lib.so", result=None))
    assert process.stdout.endswith("kept 1\n") and lines_of(process.stderr) == ["2"]


@pytest.mark.parametrize("options, prefix, cause", [
    (["threads=0"], [], "too many threads"),
    (["threads=2"], [], "too many threads"),
    ([], ["env", "HONE_TOOL_OUTPUT=no/such/folder"], "no/such/folder"),
    ([], ["prlimit", "--as=100000000"], "ulimit -v"),
    ([], ["prlimit", "--fsize=1000"], "memory file")])
def test_program_runs_on_where_its_tool_fails(baked, scenarios, options, prefix, cause):
    assert_ran_without_tool(run(*prefix, baked(scenarios, *options), "threads"),
                            run(scenarios, "threads"), cause)


def test_a_routines_crash_is_the_programs_and_brings_the_result(hone, scenarios):
    tool = write_tool("careless", """
        static void add(long *total) { ++*total; }
        static void visit(hone_function *function) {
            if (hone_function_has_name(function, "work"))
                hone_call(hone_at_function_entry(function), add, hone_arg_number(8));
        }
        static void report(void) { puts("over"); }
        HONE_TOOL("careless", "") { hone_on_function(visit); hone_on_exit(report); }""")
    process = run("prlimit", "--core=0", bake(hone, tool, scenarios, "program", result=None),
                  "once", status=-signal.SIGSEGV)
    assert lines_of(process.stderr) == ["over"]


@pytest.mark.parametrize("tool", ["inscount", "callgraph", "memtrace"])
def test_same_result_under_an_address_limit(hone, scenarios, tool):
    program = bake(hone, tool, scenarios, "program", result=None)
    results = []
    for prefix in [], ["prlimit", f"--as={250 << 20}"]:
        assert run_baked(*prefix, program, "once").stderr == ""
        results.append(len(result()) if tool == "memtrace" else result())
    assert results[0] == results[1]


def test_threads_and_children_under_an_address_limit(baked, scenarios):
    process = run_baked("prlimit", f"--as={2000 << 20}", baked(scenarios), "fork-threads")
    assert (process.stderr, result()) == ("", [f"work: {1 + 5 * THREADS} in 65 threads"])


def test_heaps_end_where_the_address_limit_puts_them(hone, scenarios):
    tool = write_tool("greedy", """
        #include <string.h>
        enum { MEGABYTE = 1 << 20 };
        static char *noted;
        static int taken;
        static void take_all(void) {
            for (char *block; (block = hone_alloc(MEGABYTE)); taken++)
                block[0] = block[MEGABYTE - 1] = 1;
        }
        static void visit(hone_function *function) {
            if (!hone_function_has_name(function, "work"))
                return;
            strcpy(noted = (char *)hone_alloc(5 * MEGABYTE) + 4 * MEGABYTE, "noted");
            hone_call(hone_at_function_entry(function), take_all);
        }
        static void report(void) {
            printf("%s %d\\n", noted, taken);
            for (;;)
                memset((char *)hone_alloc(MEGABYTE) + MEGABYTE - 1, 1, 1);
        }
        HONE_TOOL("greedy", "") { hone_on_function(visit); hone_on_exit(report); }""")
    process = run("prlimit", f"--as={256 << 20}", bake(hone, tool, scenarios, "program"), "once")
    assert process.stdout == run(scenarios, "once").stdout
    assert result("tool.out")[0] == "noted 4"
    assert "greedy" in process.stderr and "MB under 'ulimit -v'" in process.stderr


def test_program_outlives_its_sidecar(hone, scenarios):
    tool = write_tool("mortal", """
        #include <signal.h>
        static hone_buffer *buffer;
        static void drain(hone_thread *thread, const void *records, size_t count) {
            raise(SIGKILL);
        }
        static void visit(hone_block *block) {
            hone_record(hone_at_block(block), buffer, hone_field_at(0, 8, hone_arg_number(1)));
        }
        HONE_TOOL("mortal", "") { buffer = hone_buffer_new(8, drain); hone_on_block(visit); }""")
    assert run(bake(hone, tool, scenarios, "program"), "threads").stdout == \
        run(scenarios, "threads").stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_set_uid_program_starts_no_sidecar(baked, scenarios):
    with tempfile.TemporaryDirectory() as folder:
        program = shutil.copy(baked(scenarios), folder)
        for path in (folder, program):
            os.chown(path, pwd.getpwnam("nobody").pw_uid, -1)
        os.chmod(program, stat.S_ISUID | 0o755)
        process = run_baked(program, "describe", "log", cwd=folder)
        if "secure 1" not in process.stdout:
            pytest.skip("set-uid bits have no effect here")
        assert "running without the tool" in process.stderr
        assert sorted(os.listdir(folder)) == ["log", "scenarios"]


def test_output_stands_alone(hone, tools, scenarios):
    own_hone, tool = Hone(copied(hone.path, "hone")), copied(tools("thread_tally"), "tool.so")
    first, second = (bake(own_hone, tool, scenarios, name, result="result-%p")
                     for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes() and not list(Path().glob("result*"))
    own_hone.path.unlink()
    tool.unlink()
    with started("env", "-i", stripped(first, "stripped"), "once") as process:
        finish(process)
    assert result(f"result-{process.pid}") == ["work: 1 in 1 threads"]


def test_baking_leaves_the_result_alone(hone, scenarios):
    Path("result").write_text("earlier\n")
    program = bake(hone, "inscount", scenarios, "program", flags=["--function", "tick"],
                   result="result")
    assert result() == ["earlier"]
    run(program, "once", env={"HONE_TOOL_OUTPUT": "other"})
    assert result() == ["earlier"] and "not-selected" in Path("other").read_text()


def test_refusals(hone, scenarios):
    Path("gs.c").write_text("int main(void) { return *(volatile __seg_gs int *)0; }\n")
    uses_gs = compile_program("gs", Path("gs.c").absolute())
    for arguments, cause in [
            ([uses_gs, "--tool", "inscount"], "GS register"),
            ([scenarios, "--tool", "nonesuch"], "nonesuch"),
            ([scenarios, "--tool", "inscount", "--tool-option", "x=1"], "inscount"),
            ([scenarios, "--tool", "inscount", "--tool-output", "out"], "replace"),
            ([scenarios, "--tool-output", "result"], "only with --tool"),
            ([scenarios, "--function", "work"], "only with --tool")]:
        assert_one_line(hone("instrument", *arguments, "-o", "out", status=None), cause)
        assert not Path("out").exists()
