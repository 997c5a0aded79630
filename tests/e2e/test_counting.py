"""Counts are exact however the program spreads out or ends, and they add up in one profile."""
import contextlib
import os
import pwd
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from harness import (FORKS, THREADS, compile_library, compile_program, files_under, finish,
                     function_named, run, started)


@pytest.mark.parametrize("scenario, times", [
    ("once", 1), ("threads", THREADS), ("fork", FORKS), ("fork-threads", 1 + 5 * THREADS),
    ("_exit", 1), ("exec-other", 1), ("exec-self", 2)])
def test_exact(hone, scenarios, counting_scenarios, assert_work_done, scenario, times):
    assert run(counting_scenarios, scenario).stdout == run(scenarios, scenario).stdout
    assert_work_done(times)
    assert hone.modules()["scenarios"]["caveats"] == {}


@pytest.mark.parametrize("compiler, flag", [
    ("gcc", "-static"), ("gcc", "-static-pie"), ("clang", "-no-pie"), ("musl-gcc", "-pie"),
    ("musl-gcc", "-static")])
def test_exact_in_other_kinds_of_program(hone, compiler, flag):
    program = compile_program("scenarios", "scenarios.c", "-pthread", flag, compiler=compiler)
    run(hone.instrument(program, "counting"), "fork-threads")
    module, times = hone.modules()["scenarios"], 1 + 5 * THREADS
    assert function_named(module, "work")["calls"] == times
    assert function_named(module, "tick")["calls"] == times * 25000


def test_readable_while_running_and_kept_after_sigkill(counting_scenarios, assert_work_done):
    with started(counting_scenarios, "await-signal") as process:
        assert process.stdout.readline() == "ready\n"
        assert_work_done(1)
        process.kill()
        finish(process, -signal.SIGKILL)
    assert_work_done(1)


def test_repeated_runs_add_up_in_the_same_room(hone, counting_scenarios, assert_work_done):
    run(counting_scenarios, "once")
    size = os.path.getsize("hone.prof")
    run(counting_scenarios, "crash", status=-signal.SIGKILL)
    run(counting_scenarios, "_exit")
    assert_work_done(3)
    assert hone.modules()["scenarios"]["runs"] == 3
    assert os.path.getsize("hone.prof") == size


def test_concurrent_runs_add_up(hone, counting_scenarios, assert_work_done):
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(started(counting_scenarios, "threads")) for _ in range(12)]
        for process in processes:
            assert finish(process).stderr == ""
    assert_work_done(12 * THREADS)
    assert hone.modules()["scenarios"]["runs"] == 12


def test_the_variable_names_the_profile(counting_scenarios, assert_work_done):
    run(counting_scenarios, "once", env={"HONE_PROFILE": "elsewhere"})
    assert os.listdir() == ["elsewhere"]
    assert_work_done(1, "elsewhere")


@pytest.mark.parametrize("profile", ["notes.txt", "missing/hone.prof"])
def test_unusable_profile_costs_one_line_and_nothing_else(scenarios, counting_scenarios, profile):
    Path("notes.txt").write_text("These notes are not a profile, and must stay as they are.\n")
    before = files_under(".")
    result = run(counting_scenarios, "threads", env={"HONE_PROFILE": profile})
    assert result.stdout == run(scenarios, "threads").stdout
    assert len(result.stderr.splitlines()) == 1 and profile in result.stderr
    assert files_under(".") == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_set_uid_process_ignores_the_variable(counting_scenarios):
    # The build directory may be out of the other user's reach, which would prove nothing.
    with tempfile.TemporaryDirectory() as folder:
        nobody, program = pwd.getpwnam("nobody").pw_uid, shutil.copy(counting_scenarios, folder)
        for path in (folder, program):
            os.chown(path, nobody, -1)
        os.chmod(program, stat.S_ISUID | 0o755)
        result = run(program, "describe", "log", cwd=folder, env={"HONE_PROFILE": f"{folder}/p"})
        if "secure 1" not in result.stdout:
            pytest.skip("set-uid bits have no effect here")
        assert sorted(os.listdir(folder)) == ["log", os.path.basename(program)]


def test_indirect_call_targets(hone, counting_scenarios):
    run(counting_scenarios, "indirect")
    targets = function_named(hone.modules()["scenarios"], "call_times")["indirect_targets"]
    assert {target["name"]: target["count"] for target in targets} == \
        {"often": 7000, "sometimes": 300, "seldom": 7, None: 5}


def test_a_program_adds_its_module_and_keeps_the_rest(hone, counting_scenarios, assert_work_done):
    run(counting_scenarios, "once")
    others = [compile_program(f"chain{level}", "call_chain.c", f"-O{level}") for level in range(3)]
    for rounds, other in enumerate(others, 5):
        run(hone.instrument(other, "counting"), rounds)
    run(counting_scenarios, "once")
    assert_work_done(2)
    modules = hone.modules()
    assert [function_named(modules[other.name], "inner")["calls"] for other in others] == [5, 6, 7]
    for other in others:
        assert run(hone.optimize(other, "hone.prof", "fast"), 9).stdout == run(other, 9).stdout


@pytest.mark.parametrize("loading", ["linked", "dlopen"])
@pytest.mark.parametrize("counts_program", [True, False])
def test_executable_and_library_in_one_process(hone, loading, counts_program):
    library = compile_library("old/libstep.so")
    link = ["-Lold", "-Wl,--no-as-needed", "-lstep"] if loading == "linked" else []
    program = compile_program("user", "library_user.c", "-pthread", *link)
    arguments = [] if link else ["libstep.so"]
    expected = run(program, *arguments, env={"LD_LIBRARY_PATH": "old"}).stdout
    hone.instrument(library, "libstep.so")
    counting = hone.instrument(program, "counting") if counts_program else program
    assert run(counting, *arguments, env={"LD_LIBRARY_PATH": "."}).stdout == expected
    modules = hone.modules()
    assert function_named(modules.pop("libstep.so"), "library_step")["calls"] == 3000
    assert [function_named(each, "user_step")["calls"] for each in modules.values()] == \
        [3000] * counts_program
