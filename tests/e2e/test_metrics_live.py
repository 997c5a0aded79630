"""A program that binds its own metrics measures the same while hone is in it."""
import signal
from pathlib import Path

import pytest

import live
from harness import TESTS, compile_program, finish, function_named, run, stripped
from live import COUNTING_MODES, assert_well, attached, record_until_seen, resident
from online import RESTLESS, await_news, notices_in, optimizing
from tooling import run_tool, tool_flags, write_tool

ROUNDS = 1000
STEPS = 4 * ROUNDS  # before binding, in a thread, and in both halves of a fork
MEASURED = f"{4 * ROUNDS} {6 * ROUNDS} {2 * ROUNDS}"
NAME = "self_measuring"

# It leaves nothing in a register or a flag that hone takes to be free.
CLOBBERING_TOOL = r"""
static uint64_t calls;
static void clobber(void) {
    calls++;
    __asm__ volatile("xor %%eax, %%eax; mov %%rax, %%rcx; mov %%rax, %%rdx; mov %%rax, %%rsi;"
                     "mov %%rax, %%rdi; mov %%rax, %%r8; mov %%rax, %%r9; mov %%rax, %%r10"
                     ::: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10");
}
static void visit(hone_instruction *each) { hone_call(hone_before(each), clobber); }
HONE_TOOL("clobbering", "") { hone_on_instruction(visit); }
"""

KEEPING_FLAGS = r"""
#include <hone/metrics.h>
#include <stdio.h>
HONE_METRIC(passes, hone_value);
int is_below(long a, long b);
__asm__(".text; .type is_below, @function; is_below: .cfi_startproc; xor %eax, %eax\n"
        "cmp %rsi, %rdi; 1: .byte 0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0xe9, 0, 0, 0, 0\n"
        "setb %al; ret; .cfi_endproc\n"
        ".bss; .balign 8; 2: .zero 16\n"
        ".section .note.flags, \"a\", @note; .balign 4; .long 11, 20, 1; .asciz \"hone.sites\"\n"
        ".balign 4; .long 1b - ., 2b - ., 0; .byte 0, 1, 0; .asciz \"flag\"; .text");
int main(void) {
    int below = 0;
    for (int i = 0; i < 200; i++) {
        if (i == 100)
            hone_bind(&passes, "flag");
        below += is_below(i % 4, 1);
    }
    printf("%lu %d\n", hone_read(&passes).count, below);
}
"""


@pytest.fixture(scope="module")
def build(pytestconfig, tmp_path_factory):
    def build(*flags, compiler="gcc", name=NAME):
        return compile_program(
            tmp_path_factory.mktemp("metrics") / name, f"{NAME}.c", f"-I{TESTS.parent / 'include'}",
            f"-L{pytestconfig.getoption('--build-directory')}", *flags, compiler=compiler)
    return build


@pytest.fixture(scope="module")
def program(build):
    return build("-lhone-metrics", "-pthread")


@pytest.fixture(scope="module")
def library(build):
    return build("-shared", "-fPIC", "-DAS_LIBRARY", name="marked.so")


@pytest.fixture(scope="module")
def expected(program, library):
    """The second line says whether a backtrace from a source gets past the site."""
    output = run(program, "once", library).stdout
    assert output.startswith(f"{MEASURED} {ROUNDS}\n")
    return output


def calls(hone, module, function):
    return function_named(hone.modules()[module], function)["calls"]


def test_launched(hone, program, library, expected, mode):
    result = hone.record(program, "once", library, flags=["--mode", mode])
    assert result.stdout == expected and not live.remarks(result.stderr)
    if mode == "exact":
        assert calls(hone, NAME, "step") == STEPS
        assert calls(hone, "marked.so", "library_step") == ROUNDS


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-static"]), ("gcc", ["-no-pie", "-O0"]), ("clang", ["-fcf-protection"])],
    ids=["static", "fixed-O0", "clang"])
def test_other_builds(hone, build, compiler, flags):
    program = build(*flags, "-lhone-metrics", "-pthread", compiler=compiler)
    result = hone.record(program, "once", flags=["--module", NAME])
    assert result.stdout.startswith(f"{MEASURED} 0\n") and not result.stderr
    assert calls(hone, NAME, "step") == STEPS


def test_sites_that_keep_the_flags(hone):
    Path("flags.c").write_text(KEEPING_FLAGS)
    run("gcc", "-O2", f"-I{TESTS.parent / 'include'}", "flags.c",
        hone.path.parent / "libhone-metrics.a", "-o", "flags")
    assert hone.record("./flags", flags=["--module", "flags"]).stdout == "100 50\n"
    assert calls(hone, "flags", "is_below") == 200


def test_probed(hone, program, library, expected):
    result = hone("probe", "-q", "--at", "function:step", "--json", "-o", "probe.json", "--",
                  program, "once", library)
    assert result.stdout == expected
    assert f'"count":{STEPS},' in "".join(Path("probe.json").read_text().split())


def test_stripped(hone, program, library, expected):
    assert hone.record(stripped(program, "bare"), "once", library).stdout == expected


def test_optimized_in_memory(hone, program, library, expected):
    hone.record(program, "once", library, flags=["--module", NAME])
    assert hone("run", "-p", "hone.prof", "--", program, "once", library).stdout == expected
    with resident(hone.path, "run", "-p", "hone.prof", "--", program) as process:
        (child,) = live.children_of(process.pid)
        assert any("e2e-cache" in line or "memfd:hone" in line for line in live.mappings(child))
        assert_well(process, "bind")
        assert_well(process, "toggle")
        live.wait_for_work(child, 3)


def test_optimized_file(hone, program, library, expected, mode):
    """Only samples are taken of it, but its libraries are counted."""
    optimized = hone.train("optimized", program, "once", library)
    result = hone.record(optimized, "once", library, flags=["--mode", mode])
    assert result.stdout.splitlines()[0] == expected.splitlines()[0]
    assert ("hone wrote it" in result.stderr) == (mode != "sample")
    if mode == "exact":
        assert calls(hone, "marked.so", "library_step") == ROUNDS


@pytest.mark.parametrize("tool", ["inscount", "memtrace", "callgraph", "clobbering"])
def test_under_a_tool(hone, program, library, expected, tool):
    tool = write_tool(tool, CLOBBERING_TOOL) if tool == "clobbering" else tool
    result = run_tool(hone, "live", tool, program, "once", library, flags=["--module", "marked.so"])
    assert result.stdout == expected and "lost" not in result.report


@pytest.mark.parametrize("when", ["before", "during", "after"])
@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_binding_around_a_visit(hone, program, mode, when):
    with resident(program) as process:
        assert_well(process, "bind" if when == "before" else "check")
        with attached(hone, process.pid, mode, "--module", NAME):
            live.wait_for_arrival(process.pid)
            assert_well(process, "bind" if when == "during" else "check")
            live.wait_for_work(process.pid, 3)
            assert_well(process)
        assert_well(process, "bind" if when == "after" else "check")
        record_until_seen(hone, process.pid, mode, NAME, ["step"])


def test_visits_see_a_thread_that_keeps_binding(hone, program, mode):
    with resident(program) as process:
        assert_well(process, "bind")
        assert_well(process, "toggle")
        record_until_seen(hone, process.pid, mode, NAME, ["step"])


@pytest.mark.parametrize("visits", [2, pytest.param(100, marks=pytest.mark.long)])
def test_binding_while_hone_comes_switches_and_leaves(hone, program, library, visits):
    with resident(program, library) as process:
        for line in ("bind", "toggle", "load"):
            assert_well(process, line)
        for mode in COUNTING_MODES * visits:
            said = hone("record", "--quiet", "--pid", process.pid, "--for", 0.05, "--mode", mode,
                        "--module", NAME, "--module", "marked.so", timeout=live.PATIENCE).stderr
            # The library lands anywhere among what earlier visits have left.
            assert not [line for line in live.remarks(said)
                        if "marked.so is left out: there is no room" not in line]
            assert_well(process)


@pytest.mark.parametrize("rounds", [4, pytest.param(200, marks=pytest.mark.long)])
def test_binding_while_it_is_optimized_online(hone, program, library, chronicle, rounds):
    with resident(program, library) as process:
        with optimizing(hone, process, *chronicle, *RESTLESS) as optimizer:
            for line in ("check", "bind", "toggle", "load"):
                assert_well(process, line)
                assert not notices_in(await_news(optimizer, "patched", rounds))


@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_launched_and_left(hone, program, library, mode):
    command = [hone.path, "record", "--mode", mode, "--for", "0.3", "--", program, library]
    with resident(*command) as process:
        for line in ("bind", "toggle", "load"):
            assert_well(process, line)
        (child,) = live.children_of(process.pid)
        live.wait_until(lambda: not live.is_traced(child), "hone has left")
        live.wait_for_work(child, 2)


@pytest.mark.parametrize("mode", COUNTING_MODES)
def test_after_hone_is_killed(hone, program, mode):
    with resident(program) as process:
        with attached(hone, process.pid, mode, "--module", NAME) as recorder:
            live.wait_for_arrival(process.pid)
            assert_well(process, "bind")
            live.wait_for_work(process.pid, 2)
            recorder.send_signal(signal.SIGKILL)
            finish(recorder, None)
        assert_well(process, "toggle")
        record_until_seen(hone, process.pid, "exact", NAME, ["step"])


def test_attached_tools(hone, program):
    """A thread may be in the library, called from a copy, when the tool goes."""
    with resident(program) as process:
        assert_well(process, "bind")
        assert_well(process, "toggle")
        for tool in ("memtrace", "inscount", "memtrace"):
            hone("run", *tool_flags(tool), "--module", NAME, "--pid", process.pid, "--for", 0.03)
            assert "changed in memory" not in Path("tool.out").read_text()
            assert_well(process)


def test_other_changes_still_keep_hone_out(hone, program):
    with resident(program) as process:
        assert_well(process, "bind")
        assert_well(process, "scribble")
        said = hone("record", "--pid", process.pid, "--for", 0.01, "--module", NAME, status=None)
        assert "its code has been changed in memory" in said.stderr
