"""bind-imports and inline-imports: the same results as without hone, and by the way expected.

programs/import_caller.cc single-steps its calls, and names the way that each took: "entry" by the
function's own address, "cell" or "direct" to its copy, and "no-call" for a jump or an inlined head.
"""
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import assert_one_line, compile_helped, compile_program, finish, run, started
from live import ask, read_line

BIND, INLINE = "bind-imports,layout", "inline-imports,layout"
CALLS = ["call_framed", "call_leaf", "call_chosen", "call_aged", "call_strlen", "call_errno"]
UNTOUCHED = dict.fromkeys([*CALLS, "jump_framed", "jump_leaf", "keep_r11", "call_own"], "entry")
HEADS = dict.fromkeys(["call_leaf", "jump_leaf", "call_chosen", "call_aged", "call_errno",
                       "call_own"], "no-call")


def bound(way):
    return {**UNTOUCHED, **dict.fromkeys(CALLS, way), "jump_framed": "no-call",
            "jump_leaf": "no-call", "call_own": "direct"}


def of_provider(ways):
    return {name: way for name, way in ways.items()
            if name not in ("call_strlen", "call_errno", "call_own")}


class Files:
    """Two providers, which differ only in a constant, and callers of the first."""

    def __init__(self, hone, folder):
        self.hone, self.folder = hone, folder
        (folder / "versions").write_text("OLD {}; NEW {} OLD;")
        self.provider, self.other = (
            self.build(f"lib{name}.so", "import_provider.cc", "-shared", "-fPIC", f"-DMARK={mark}",
                       f"-Wl,--version-script={folder}/versions")
            for name, mark in (("provider", 1), ("other", 2)))
        self.object = self.build("caller.o", "import_caller.cc", "-c", "-fPIC")
        self.main = compile_program(folder / "main.o", "import_host.c", "-c")
        self.host = self.build("host", self.main)
        self.program = self.build("program", self.main, self.object, self.provider, "-Wl,-z,lazy")
        self.plugin, self.other_plugin = (
            self.build(name, self.object, "-shared", provider, "-Wl,-z,lazy")
            for name, provider in (("plugin.so", self.provider), ("other.so", self.other)))
        self.profile = self.record("profile", self.program, "check", f"open={self.plugin}", "check")

    def build(self, name, *inputs):
        return compile_program(self.folder / name, *inputs, compiler="g++")

    def record(self, name, *command, **options):
        self.hone.record(*command, flags=["-o", self.folder / name], **options)
        return self.folder / name

    def ways(self, passes, *command, profile=None, flags=(), **options):
        result = self.hone("run", "--verify", "--passes", passes, "-p", profile or self.profile,
                           *flags, "--", *command, **options)
        assert not result.stderr
        return compare(result.stdout, run(*command, **options).stdout)


def compare(output, expected):
    """Checks the results, and gives the ways for each `check` or `rewrite` in turn."""
    lines, rounds = [line.split() for line in output.splitlines()], []
    assert [line[:2] for line in lines] == [line.split()[:2] for line in expected.splitlines()]
    for name, *_, way in (line for line in lines if line[0] in UNTOUCHED):
        if name == "call_framed":
            rounds.append({})
        rounds[-1][name] = way
    return rounds


def assert_inlined(ways):
    """Whether strlen has a head depends on the processor."""
    assert {**ways, "call_strlen": "entry"} == {**UNTOUCHED, **HEADS}


@pytest.fixture(scope="module")
def files(hone, tmp_path_factory):
    return Files(hone, tmp_path_factory.mktemp("imports"))


def test_without_the_passes_calls_reach_the_entry(files):
    assert files.ways("skip-stubs,layout", files.program, "check") == [UNTOUCHED]


@pytest.mark.parametrize("flags", [
    ["-Wl,-z,lazy"], ["-Wl,-z,now,-z,relro"], ["-fno-plt"],
    pytest.param(["-no-pie"], marks=pytest.mark.long),
    pytest.param(["-fuse-ld=lld"], marks=pytest.mark.long),
    pytest.param(["-fuse-ld=mold"], marks=pytest.mark.long),
    pytest.param(["-Wl,-z,ibtplt"], marks=pytest.mark.long)], ids=" ".join)
def test_slots_that_are_bound_and_rewritten(files, flags):
    source = "import_caller.cc" if flags == ["-fno-plt"] else files.object
    program = files.build("linked", source, files.main, files.provider, *flags)
    profile = files.record("linked.prof", program, "check")
    command = [program, "check", "rewrite", "check", "unwind"]
    before, rewritten, after = files.ways(BIND, *command, profile=profile)
    assert before == after == bound("cell") and set(rewritten.values()) == {"entry"}
    before, rewritten, after = files.ways(INLINE, *command, profile=profile)
    assert_inlined(before)
    assert before == after and set(rewritten.values()) == {"entry"}


@pytest.mark.parametrize("host", ["program", "host"])
def test_libraries_call_one_another_directly(files, host):
    command = [getattr(files, host), f"open={files.plugin}", "check", "rewrite", "unwind"]
    ways, rewritten = files.ways(BIND, *command)
    assert ways == bound("direct") and set(rewritten.values()) == {"entry"}
    assert_inlined(files.ways(INLINE, *command)[0])
    (ways, _) = files.ways("all", *command)
    assert ways["call_framed"] == "direct" and ways["call_leaf"] == "no-call"


def test_children_and_new_programs_are_bound(files):
    assert files.ways(BIND, files.program, "fork", "check", "exec", "check") == [bound("cell")] * 2


@pytest.mark.parametrize("passes", [BIND, INLINE])
def test_an_interposer_that_the_profile_has_not_seen_is_called(files, passes):
    (ways,) = files.ways(passes, "env", f"LD_PRELOAD={files.other}", files.program, "check")
    assert of_provider(ways) == of_provider(UNTOUCHED) and ways["call_errno"] != "entry"


def test_an_interposer_in_the_profile_is_bound_and_inlined(files):
    command = ["env", f"LD_PRELOAD={files.other}", files.program, "check"]
    profile = files.record("both.prof", "sh", "-c", '"$@"; "$3" check', "sh", *command)
    assert files.ways(BIND, *command, profile=profile) == [bound("cell")]
    assert_inlined(files.ways(INLINE, *command, profile=profile)[0])
    # The guess is now wrong, but a slot that is filled at once needs none.
    command = ["env", "LD_BIND_NOW=1", files.program, "check"]
    assert files.ways(BIND, *command, profile=profile) == [bound("cell")]
    assert of_provider(files.ways(INLINE, *command, profile=profile)[0]) == of_provider(UNTOUCHED)


@pytest.mark.parametrize("passes", [BIND, INLINE])
def test_deep_binding_and_reloading(files, passes):
    deep, plain = f"deep={files.other_plugin}", f"open={files.other_plugin}"
    profile = files.record("deep.prof", files.program, deep, "check")
    first, second, third = files.ways(passes, files.program, deep, "check", "close", plain, "check",
                                      "close", deep, "check", profile=profile)
    assert first == third and of_provider(second) == of_provider(UNTOUCHED)
    assert first["call_leaf"] == ("direct" if passes == BIND else "no-call")


@pytest.mark.parametrize("passes", [BIND, INLINE])
def test_a_library_that_can_go_first_is_not_relied_on(files, passes):
    """The plugin names the provider, but finds its functions in a library that came before."""
    command = [files.host, f"global={files.other}", f"open={files.plugin}", "check"]
    (ways,) = files.ways(passes, *command, profile=files.record("loose.prof", *command))
    assert of_provider(ways) == of_provider(UNTOUCHED) and ways["call_errno"] != "entry"


def test_a_provider_that_has_changed_is_not_taken_from_the_cache(files):
    provider = Path("libchanging.so").absolute()
    provider.write_bytes(files.provider.read_bytes())
    program = compile_program("program", files.main, files.object, provider, compiler="g++")
    profile = files.record("changing.prof", program, "check")
    assert_inlined(files.ways(INLINE, program, "check", profile=profile)[0])
    provider.unlink()
    provider.write_bytes(files.other.read_bytes())
    result = files.hone("run", "--passes", INLINE, "-p", profile, "--", program, "check")
    (ways,) = compare(result.stdout, run(program, "check").stdout)
    assert of_provider(ways) == of_provider(UNTOUCHED) and ways["call_errno"] == "no-call"


def test_modules_that_are_not_chosen_provide_nothing(files):
    assert files.ways(BIND, files.program, "check", flags=["--module", "program"]) == \
        [{**UNTOUCHED, "call_own": "direct"}]


def without_waiting(*command):
    return run(*(word for word in command if word != "wait")).stdout


@pytest.mark.parametrize("passes", [BIND, INLINE])
def test_the_program_goes_on_when_hone_is_killed(files, passes):
    command = [files.program, f"open={files.plugin}", "wait", "check", "rewrite", "close",
               f"deep={files.other_plugin}", "check", "close", "check"]
    with started(files.hone.path, "run", "--passes", passes, "-p", files.profile, "--", *command,
                 stdin=subprocess.PIPE) as process:
        assert read_line(process.stdout) == "waiting\n"
        process.kill()
        process.wait()
        output = ask(process) + finish(process, None).stdout
    plugin, _, unseen, program = compare(output, without_waiting(*command))
    assert unseen == UNTOUCHED and "entry" not in (plugin["call_leaf"], program["call_leaf"])


@pytest.mark.parametrize("passes", [BIND, INLINE])
def test_a_running_process_is_optimized_and_stays_so(files, passes):
    command = [files.program, "unwind", "wait", "check", "rewrite", "unwind"]
    with started(*command, stdin=subprocess.PIPE) as process:
        output = "".join(iter(lambda: read_line(process.stdout), "waiting\n"))
        visit = ["run", "--verify", "--passes", passes, "-p", files.profile, "--pid", process.pid,
                 "--for", 0.01]
        assert re.fullmatch(r"hone: put [\d,]+ bytes of new code into \d+ modules? "
                            r"\(.*\bprogram\b.*\)\n", files.hone(*visit).stderr)
        said = files.hone(*visit).stderr
        assert "has been optimized already" in said and "hone: added no new code" in said
        output += ask(process) + finish(process).stdout
    ways, rewritten = compare(output, without_waiting(*command))
    assert set(rewritten.values()) == {"entry"}
    if passes == BIND:
        assert ways == bound("cell")
    else:
        assert_inlined(ways)


def test_an_argument_in_r11_arrives(hone, tmp_path):
    program = compile_helped(tmp_path)
    expected = hone.record(program, "r11").stdout
    assert hone("run", "--passes", BIND, "-p", "hone.prof", "--", program, "r11").stdout == expected


def test_a_function_that_was_changed_in_memory_is_not_inlined(hone, tmp_path):
    program = compile_helped(tmp_path)
    hone.record(program)
    with started(program, "patch", stdin=subprocess.PIPE) as process:
        assert read_line(process.stdout) == "waiting\n"
        hone("run", "--passes", INLINE, "-p", "hone.prof", "--pid", process.pid, "--for", 0.01)
        assert ask(process) + finish(process).stdout == f"{sum(range(2, 1002))}\n"


def test_statistics_come_on_every_run(hone, files):
    for _ in range(2):
        said = hone("run", "--stats", "--passes", BIND, "-p", files.profile, "--module", "program",
                    "--", files.program).stderr
        assert f"optimized {files.program}\n" in said
        assert re.search(r"^ *bind-imports +1 +1 ", said, re.M), said


def test_a_file_is_left_as_it_is(hone, files):
    for name, passes in (("with", f"inline-imports,{BIND}"), ("without", "layout")):
        os.mkdir(name)
        hone.optimize(files.program, files.profile, f"{name}/program", "--passes", passes)
    assert Path("with/program").read_bytes() == Path("without/program").read_bytes()
    listing = hone("optimize", "--list-passes").stdout.splitlines()
    assert ["only in a process" in line for line in listing if "-imports " in line] == [True] * 2


@pytest.mark.parametrize("cause, arguments", [
    ("no pass 'bind'", "--passes bind -- true"), ("--for goes only", "--for 1 -- true"),
    ("no such process", "--pid 2147483647"), ("either", "--pid 2147483647 -- true")])
def test_refusals(hone, files, cause, arguments):
    assert_one_line(hone("run", "-p", files.profile, *arguments.split(), status=None), cause)
