"""`hone run -p`, `hone optimize --all`, and optimizing from bursts and samples."""
import os

import pytest

import interpreters
import oracles
from harness import compile_library, compile_program, copied, function_named, run
from oracles import copied_functions


@pytest.fixture
def application():
    library = compile_library("old/libstep.so.1.2", "-Wl,-soname,libstep.so.1")
    os.symlink(library.name, "old/libstep.so.1")
    return compile_program("old/user", "library_user.c", "-pthread", "-Wl,--no-as-needed", library,
                           "-Wl,-rpath,$ORIGIN")


@pytest.mark.parametrize("source", ["profile", "command"])
def test_all_hot_modules_are_written(hone, application, source):
    expected = hone.record(application).stdout
    hone("optimize", "--all", "-o", "new",
         *["-p", "hone.prof"] if source == "profile" else ["--", application])
    assert "user_step" in copied_functions("new/user")
    assert "library_step" in copied_functions("new/libstep.so.1")
    os.rename("old", "gone")
    assert run("new/user", env={"LD_LIBRARY_PATH": "new"}).stdout == expected


def test_cold_modules_are_not_written(hone, programs):
    hone.record(programs("call_chain"), 8000)
    hone("optimize", "--all", "-p", "hone.prof", "-o", "new")
    assert os.listdir("new") == ["call_chain"]


def test_run_moves_the_work_of_children_and_libraries(hone):
    library = compile_program("libwhere.so", "where.c", "-shared", "-fPIC", "-DLIBRARY")
    program = compile_program("where", "where.c", library)
    command = ["sh", "-c", '"$0"; exit', program]
    assert run(*command).stdout == "library stayed\nprogram stayed\n"
    hone.record(*command)
    assert hone("run", "-p", "hone.prof", "--", *command).stdout == "library moved\nprogram moved\n"
    assert hone("run", "-p", "hone.prof", "--module", "libwhere.so", "--", *command).stdout == \
        "library moved\nprogram stayed\n"
    compile_program("where", "where.c", library, "-O1")
    assert hone("run", "-p", "hone.prof", "--", *command).stdout == \
        "library moved\nprogram stayed\n"


@pytest.mark.parametrize("mode", ["burst", "sample"], indirect=True)
def test_sparse_profile_optimizes_an_interpreter(hone, mode):
    lua, script = interpreters.build_lua("lua"), interpreters.lua_script("mixed.lua", 2)
    hone.record(lua, script, 11,
                flags=["--mode", mode, *["--frequency", "10000"] * (mode == "sample")])
    fast = hone.optimize(lua, "hone.prof", "fast")
    assert "luaV_execute" in copied_functions(fast)
    test = [interpreters.lua_script("short.lua", 8), 7919]
    assert run(fast, *test).stdout == run(lua, *test).stdout == \
        hone("run", "-p", "hone.prof", "--", lua, *test).stdout


def test_thin_evidence_leaves_code_alone(hone, perf):
    lua, script = interpreters.build_lua("lua"), interpreters.lua_script("mixed.lua", 8)
    hone.record(lua, script, 11, flags=["--mode", "sample", "--frequency", "40"])
    result = hone("optimize", lua, "-p", "hone.prof", "-o", "fast", status=None)
    assert result.returncode in (0, 1)
    assert "sample" in result.stderr if result.returncode else len(copied_functions("fast")) <= 1


def test_samples_of_an_optimized_file_map_back(hone, perf):
    program = compile_program("old/chain", "call_chain.c")
    deployed = copied(hone.train("fast", program, 300), "new/chain")
    hone.record(deployed, 20000, flags=["--mode", "sample", "--frequency", "10000"])
    module, inner = hone.modules()["chain"], oracles.Symbols(program).ranges["inner"]
    function = function_named(module, "inner")
    assert module["build_id"] == oracles.build_id(program)
    assert function["samples"] > 0.9 * module["samples"]
    assert {int(place["address"], 16) for place in function["sampled_addresses"]} <= \
        set(inner) & oracles.comparable_addresses(program)
    assert function_named(module, "main")["inclusive_samples"] >= function["samples"]
    again = hone.optimize(program, "hone.prof", "again")
    assert "inner" in copied_functions(again)
    assert run(again, 50).stdout == run(program, 50).stdout
