"""Debian's own interpreters, compiler and libraries."""
import os
from pathlib import Path

import corpus
import pytest

import interpreters
import online
import oracles
from harness import copied, run, stripped
from interpreters import PYTHON, PYTHON_ENVIRONMENT

SCALE, CALLGRIND_SCALE = 8, 400
TRAIN_SEED, TEST_SEED = "11", "7919"


def lua(scale=SCALE):
    return [stripped(interpreters.build_lua("lua.full"), "lua"),
            interpreters.lua_script("mixed.lua", scale)]


def sqlite(scale=SCALE):
    return [stripped(interpreters.build_sqlite("sqlite.full"), "sqlite"),
            interpreters.shop_script("shop.sql", scale)]


def python(scale=SCALE):
    return [PYTHON, "-SP", interpreters.python_script("mixed.py", scale)]


@pytest.mark.parametrize("workload", [lua, sqlite, python])
def test_interpreter_gives_the_same_output(hone, workload):
    program, *arguments = workload()
    counting = hone.instrument(program, "counting")
    run(counting, *arguments, TRAIN_SEED, env=PYTHON_ENVIRONMENT)
    fast = hone.optimize(program, "hone.prof", "fast")
    trapped = hone.optimize(program, "hone.prof", "trapped", "--traps")
    outputs = {run(each, *arguments, TEST_SEED, env=PYTHON_ENVIRONMENT).stdout
               for each in (program, counting, fast, trapped, stripped(fast, "fast.stripped"))}
    assert len(outputs) == 1 and outputs != {""}


@pytest.mark.long
@pytest.mark.parametrize("optimizer", online.OPTIMIZERS)
@pytest.mark.parametrize("workload", [lua, sqlite, python])
def test_interpreter_gives_the_same_output_when_optimized_online(restless, workload, optimizer):
    command = [*workload(), TEST_SEED]
    restless.assert_same(optimizer, command, run(*command, env=PYTHON_ENVIRONMENT).stdout,
                         every=0.05, env=PYTHON_ENVIRONMENT)


@pytest.mark.parametrize("workload", [lua, sqlite, python])
def test_interpreter_runs_in_new_code(hone, workload):
    """By instructions, which do not depend on the machine; `make bench` goes by timer samples.
    callgrind gives a module only those of its original code."""
    program, *arguments = workload(CALLGRIND_SCALE)
    fast = hone.train("fast", program, *arguments, TRAIN_SEED, env=PYTHON_ENVIRONMENT)
    before, after = (
        oracles.read_counts(oracles.callgrind("counts", each, *arguments, TEST_SEED,
                                              env=PYTHON_ENVIRONMENT), each.name).total()
        for each in (program, fast))
    assert 0 < after <= 0.05 * before


def test_cc1plus_writes_the_same_assembly(hone):
    cc1plus = run("g++", "-print-prog-name=cc1plus").stdout.strip()
    run("g++", "-E", "-P", corpus.CASES / "eh-cleanup.cc", "-o", "train.ii")
    run("g++", "-E", "-P", corpus.CASES / "eh-library.cc", "-o", "test.ii")
    flags = ["-quiet", "-O2", "-frandom-seed=1", "-o", "-"]
    fast = hone.train("cc1plus.fast", cc1plus, *flags, "train.ii")
    assert run(fast, *flags, "test.ii").stdout == run(cc1plus, *flags, "test.ii").stdout


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_linking_against_a_rewritten_library_gives_the_same_program(hone, linker):
    """libm has several versions of some names."""
    original = copied(oracles.system_library("libm.so.6"), "old/libm.so.6")
    os.mkdir("new")
    hone.instrument(original, "new/libm.so.6")
    Path("a.c").write_text("double exp(double); int main(int n) { return exp(n) < 2; }")
    programs = set()
    for folder in "old", "new":
        run("gcc", "-w", *([] if linker == "lld" else ["-flto"]), f"-fuse-ld={linker}", "-s",
            "-Wl,--fatal-warnings", "a.c", f"{folder}/libm.so.6", "-o", "a", timeout=60)
        programs.add(Path("a").read_bytes())
    assert len(programs) == 1


@pytest.mark.parametrize("library, user", [
    ("libc.so.6", "thread-cancel.gcc-pie"),
    ("libc.so.6", "caller-module.gcc-pie"),
    ("libgcc_s.so.1", "eh-library.gcc-pie"),
    ("libstdc++.so.6", "eh-cleanup.clang-pie"),
    ("libgfortran.so.5", "fortran-entries.gfortran-pie"),
])
def test_system_library(hone, hard_case, library, user):
    original = copied(oracles.system_library(library), f"old/{library}")
    program, environment = hard_case(user), {"LD_LIBRARY_PATH": os.path.abspath("new")}
    expected = run(program).stdout
    os.mkdir("new")
    hone.instrument(original, f"new/{library}")
    assert run(program, env=environment).stdout == expected
    assert hone.modules()[library]["instructions_run"] > 0
    hone.optimize(original, "hone.prof", f"new/{library}")
    assert run(program, env=environment).stdout == expected
