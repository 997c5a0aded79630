"""What hone must not touch it lets go, with a notice, or refuses, with a cause and a remedy."""
import os
import pwd
import re
import stat
import subprocess
from pathlib import Path

import pytest

import live
from harness import assert_one_line, compile_program, finish, run, started
from live import COUNTING_MODES, assert_well, attached, needs_root, resident, wait_until

counting_modes = pytest.mark.parametrize("mode", COUNTING_MODES)


def assert_let_go(result, cause):
    assert re.search(rf"^hone: .*let go.*{cause}", result.stderr, re.M), result.stderr


def attempt(hone, pid, mode="burst"):
    return hone("record", "--mode", mode, "--pid", pid, "--for", 1, status=None)


def assert_refused(result, cause, remedy):
    assert_one_line(result, cause)
    assert re.search(remedy, result.stderr), result.stderr
    assert not os.path.exists("hone.prof")


@counting_modes
def test_debugger_is_given_its_child(hone, programs, mode):
    result = hone.record("gdb", "--batch", "--nx", "-ex", "break inner", "-ex", "run", "-ex", "bt",
                         "--args", programs("call_chain"), 5,
                         flags=["--mode", mode, "--module", "call_chain", "--module", "libc.*"])
    frames = re.findall(r"^#\d.* (\w+) \(", result.stdout, re.M)
    assert frames == ["inner", "middle", "outer", "main"]
    assert_let_go(result, "trace")


@counting_modes
def test_strace_is_given_its_child(hone, scenarios, mode):
    result = hone.record("strace", "-f", "-o", "trace", scenarios, "fork", flags=["--mode", mode])
    assert result.stdout == run(scenarios, "fork").stdout
    assert Path("trace").read_text().count("+++ exited with 0 +++") == 5
    assert_let_go(result, "trace")


@pytest.mark.parametrize("flags", [["-fsanitize=address"], ["-fsanitize=leak"],
                                   ["-fsanitize=address", "-static-libasan"]], ids=" ".join)
def test_leak_sanitizer_still_finds_leaks(hone, flags):
    """With vm.mmap_rnd_bits=32, a PIE now and then lies where the sanitizer wants its heap."""
    Path("leak.c").write_text("#include <stdlib.h>\n"
                              "int main(void) { for (int i = 0; i < 9; i++) malloc(77); }\n")
    run("gcc", "-w", "-no-pie", *flags, "leak.c", "-o", "leak")
    alone = run("./leak", status=None)
    result = hone.record("sh", "-c", "./leak; exit", status=alone.returncode)
    assert "detected memory leaks" in alone.stderr and "detected memory leaks" in result.stderr
    assert_let_go(result, "leaks")


@pytest.fixture
def set_uid_id(guest):
    """A copy of id(1) that runs as another user without privileges. Gives it and its output."""
    program, user = guest.give("/usr/bin/id"), pwd.getpwnam("daemon").pw_uid
    os.chown(program, user, -1)
    os.chmod(program, stat.S_ISUID | 0o755)
    if run(*guest.prefix, program, "-u").stdout != f"{user}\n":
        pytest.skip("set-uid bits have no effect here")
    return program, f"{user}\n"


@needs_root
@counting_modes
def test_set_uid_child_gets_its_rights(guest, set_uid_id, mode):
    program, output = set_uid_id
    result = guest.hone.record("sh", "-c", '"$0" -u; exit', program, flags=["--mode", mode])
    assert result.stdout == output
    assert_let_go(result, "set-uid")


@needs_root
def test_set_uid_command_is_refused(guest, set_uid_id, mode):
    result = guest.hone.record(set_uid_id[0], flags=["--mode", mode], status=None)
    assert_refused(result, "set-uid", "a copy")
    assert result.stdout == ""


@needs_root
def test_process_of_another_user_is_refused(guest, programs, mode):
    with resident(programs("resident"), "epoll_wait") as process:
        assert_refused(attempt(guest.hone, process.pid, mode), "no permission", "run hone as")


def test_missing_process_is_refused(hone, mode):
    never_given = Path("/proc/sys/kernel/pid_max").read_text().strip()
    assert_refused(attempt(hone, never_given, mode), never_given, " ps")


@counting_modes
def test_traced_process_is_refused(hone, programs, mode):
    with resident("strace", "-f", "-o", "/dev/null", programs("resident"), "read") as tracer:
        (target,) = live.children_of(tracer.pid)
        assert_refused(attempt(hone, target, mode), "traced by strace", "detach")


def test_second_hone_is_refused(hone, programs):
    with resident(programs("resident"), "calling_loop") as process, \
            attached(hone, process.pid, "burst", "-o", "first"):
        assert_refused(attempt(hone, process.pid), "traced by hone", "detach")


@pytest.mark.parametrize("target", ["command", "pid"])
@pytest.mark.parametrize("denied, mode, cause, remedy", [
    ("ptrace", "exact", "no permission to trace", r"; (allow ptrace|run hone as)"),
    ("perf", "sample", "no permission to open perf events", "--mode burst")])
def test_container_that_denies_a_call(hone, programs, target, denied, mode, cause, remedy):
    with resident(programs("resident"), "epoll_wait") as process:
        words = ["--pid", process.pid, "--for", 1] if target == "pid" else ["--", "touch", "ran"]
        assert_refused(run(programs("without"), denied, hone.path, "record", "--mode", mode, *words,
                           status=None), cause, remedy)
    assert os.listdir() == []


def everything_about(pid):
    switches = [live.status_field(thread, "voluntary_ctxt_switches")
                for thread in live.threads_of(pid)]
    return live.mappings(pid), live.descriptors(pid), live.status_field(pid, "RssAnon"), switches


@counting_modes
def test_process_with_a_killing_filter_is_refused_untouched(hone, programs, mode):
    with resident(programs("without"), "mremap", programs("resident")) as process:
        wait_until(lambda: live.status_field(process.pid, "State") == "S", "the process waits")
        before = everything_about(process.pid)
        assert_refused(attempt(hone, process.pid, mode), "seccomp", "--mode sample")
        assert everything_about(process.pid) == before


def test_process_with_a_killing_filter_can_be_sampled(hone, programs, perf):
    with resident(programs("resident"), "calling_loop") as process:
        assert_well(process, "confine")
        live.record_until_seen(hone, process.pid, "sample", "resident", ["add_up"])


@counting_modes
def test_child_with_a_killing_filter_is_let_go(hone, programs, scenarios, mode):
    result = hone.record(programs("without"), "mremap", scenarios, "threads",
                         flags=["--mode", mode])
    assert result.stdout == run(scenarios, "threads").stdout
    assert_let_go(result, "seccomp")


@counting_modes
def test_attached_process_survives_a_filter_that_it_installs_later(hone, programs, mode):
    with resident(programs("resident"), "calling_loop") as process:
        with attached(hone, process.pid, mode):
            live.wait_for_arrival(process.pid)
            live.wait_for_work(process.pid, ticks=10)
            assert_well(process, "confine")
            live.wait_for_work(process.pid, ticks=40)


@counting_modes
def test_command_survives_a_filter_that_it_installs_later(hone, programs, mode):
    with started(hone.path, "record", "--mode", mode, "--", programs("resident"), "calling_loop",
                 stdin=subprocess.PIPE) as process:
        assert_well(process)
        assert_well(process, "confine")
        live.wait_for_work(*live.children_of(process.pid), ticks=40)
        assert_well(process)
        finish(process)
    hone("report")


@counting_modes
def test_command_loads_a_library_under_its_own_filter(hone, mode):
    hone.record(compile_program("confined", "confined_loader.c"), flags=["--mode", mode])


def test_static_program_is_refused_with_a_remedy(hone):
    program = compile_program("resident", "resident.c", "-pthread", "-static")
    with resident(program, "calling_loop") as process:
        assert_refused(attempt(hone, process.pid), "statically", "--mode sample")


@pytest.mark.parametrize("how", [["record", "--quiet"], ["run", "--tool", "inscount"]])
def test_a_module_that_is_left_out_keeps_its_gs_base(hone, how):
    library = compile_program("libowner.so", "gs_owner.c", "-shared", "-fPIC", "-DLIBRARY")
    program = compile_program("user", "gs_owner.c", library)
    result = hone(*how, "--module", "user", "--", program)
    assert result.stdout == "untouched\n"
    assert_let_go(result, "GS register")


def test_a_program_whose_loader_cannot_be_hooked_is_let_go(hone, scenarios):
    loader = Path("/lib64/ld-linux-x86-64.so.2")
    address = int(re.search(r"(\w+) T _dl_debug_state", run("nm", "-D", loader).stdout)[1], 16)
    code = bytearray(loader.read_bytes())
    assert code[address] == 0xc3  # ret, and so the padding after it never runs
    code[address + 1:address + 5] = b"\x50" * 4
    Path("ld-tight.so").write_bytes(code)
    os.chmod("ld-tight.so", 0o755)
    assert_let_go(hone.record("./ld-tight.so", scenarios, "once"), "no room for the hook")
