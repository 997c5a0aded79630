"""What docs/security.md promises of privileged programs, private files and shared memory."""
import fcntl
import json
import os
import pwd
import re
import stat
import subprocess
from pathlib import Path

import pytest

import live
import online
from harness import PROGRAMS, TESTS, compile_program, copied, finish, run, started
from live import needs_root
from probing import INCLUDE, at
from tooling import RESULT, WAYS, run_tool, write_tool

SHIPPED = sorted(path.stem for path in (TESTS.parent / "tools").glob("*.c") if path.stem != "empty")
NOBODY = pwd.getpwnam("nobody")


def long_unless(is_quick, *values):
    return pytest.param(*values, marks=() if is_quick else pytest.mark.long)


# ---- Programs with rights that their users lack ----

MEASURED = r"""
#include <hone/metrics.h>
#include <stdio.h>
#include <sys/auxv.h>
HONE_METRIC(latency, hone_wall_ns, HONE_WINDOW(8));
__attribute__((noinline)) static void work(void) { HONE_INTERVAL("work"); }
int main(void) {
    hone_bind(&latency, "work");
    work();
    printf("secure %lu, measured %lu\n", getauxval(AT_SECURE), hone_read(&latency).count);
}"""


@pytest.fixture(scope="module")
def products(hone, tmp_path_factory):
    """Each kind of program that hone has a hand in."""
    folder = tmp_path_factory.mktemp("products")
    (folder / "measured.c").write_text(MEASURED)
    build = ["gcc", "-O2", INCLUDE, "measured.c", hone.path.parent / "libhone-metrics.a", "-o"]
    run(*build, "metrics", cwd=folder)
    hone("cc", *build, "source", cwd=folder)
    hone("instrument", "metrics", "-o", "counting", cwd=folder)
    hone("instrument", "metrics", "--tool", "inscount", "-o", "baked", cwd=folder)
    hone("optimize", "-o", "optimized", "--", "./metrics", cwd=folder)
    return [folder / name for name in ("metrics", "source", "counting", "baked", "optimized")]


def set_uid(path):
    path.chmod(stat.S_ISUID | 0o755)


def set_uid_to_another(path):
    os.chown(path, NOBODY.pw_uid - 1, -1)
    set_uid(path)


def set_gid(path):
    path.chmod(stat.S_ISGID | 0o755)


def give_capability(path):
    """CAP_DAC_OVERRIDE, permitted and effective."""
    try:
        os.setxattr(path, "security.capability", bytes.fromhex("01000002 02000000") + bytes(12))
    except OSError as error:
        pytest.skip(f"file capabilities cannot be set here: {error}")


@needs_root
@pytest.mark.parametrize("give_rights", [set_uid, set_uid_to_another, set_gid, give_capability])
def test_a_privileged_program_writes_nothing(guest, products, give_rights):
    guest.folder.chmod(0o777)
    for product in products:
        program = guest.give(product)
        give_rights(program)
        before = sorted(os.listdir(guest.folder))
        for names in {}, {"HONE_PROFILE": "profile", "HONE_TOOL_OUTPUT": "result"}:
            output = run(*guest.prefix, program, env=names).stdout
            if "secure 0" in output:
                pytest.skip("such rights have no effect here")
            assert output == "secure 1, measured 1\n"
            assert sorted(os.listdir(guest.folder)) == before


def test_the_metrics_library_reads_no_variable(hone):
    imports = run("nm", "--undefined-only", hone.path.parent / "libhone-metrics.a").stdout
    assert "pthread_" in imports and not re.search("getenv|environ", imports)


# ---- Private files ----

def test_temporary_folders_are_private_and_go(hone):
    os.mkdir("temporary")
    Path("compiler").write_text('#!/bin/sh\nstat -c %a temporary/* >>modes\nexec gcc "$@"\n')
    Path("compiler").chmod(0o755)
    Path("main.c").write_text("int main(void) { return 0; }")
    options = {"env": {"TMPDIR": Path("temporary").absolute(), "CC": "./compiler"}, "umask": 0}
    hone("run", "--tool", TESTS.parent / "tools" / "empty.c", "--", "true", **options)
    hone("cc", "./compiler", "main.c", **options)
    modes = Path("modes").read_text().split()
    assert len(modes) > 2 and set(modes) == {"700"} and not os.listdir("temporary")


def test_results_heed_the_umask(hone, products):
    _, source, counting, baked, _ = products
    for name, *command in [("source", source), ("counting", counting), ("baked", baked),
                           ("recorded", hone.path, "record", "--module", "true", "--", "true"),
                           ("tool", hone.path, "run", "--tool=empty", "-o", "tool", "--", "true"),
                           ("page", hone.path, "report", "counting", "--html", "page")]:
        run(*command, env={"HONE_PROFILE": name, "HONE_TOOL_OUTPUT": name}, umask=0o077)
        assert stat.S_IMODE(os.stat(name).st_mode) == 0o600


def cache_files():
    return {path: path.stat() for path in Path("cache").iterdir()}


def record_with_cache(hone):
    return hone.record("true", flags=["--module", "true"], env={"HONE_CACHE": "cache"}).stderr


@needs_root
def test_another_users_cache_is_not_used(hone):
    os.mkdir("cache", 0o700)
    os.chown("cache", NOBODY.pw_uid, -1)
    assert "belongs to another user" in record_with_cache(hone) and not cache_files()


def open_to_all(path):
    path.chmod(0o666)


def give_away(path):
    os.chown(path, NOBODY.pw_uid, -1)


SPOILERS = [open_to_all, pytest.param(give_away, marks=needs_root)]


@pytest.mark.parametrize("spoil", SPOILERS)
def test_what_others_could_have_written_in_the_cache_is_replaced(hone, spoil):
    record_with_cache(hone)
    for path in cache_files():
        spoil(path)
    record_with_cache(hone)
    assert len(cache_files()) > 1
    assert all(status.st_uid == os.geteuid() and not status.st_mode & 0o022
               for status in cache_files().values())


@pytest.mark.parametrize("spoil", SPOILERS)
@pytest.mark.parametrize("spoiled", ["folder", "file"])
def test_a_calibration_counts_only_if_it_is_private(hone, products, spoil, spoiled):
    def model():
        analysis = hone("analyze", products[0], "--function", "main", "--json", env=cache).stdout
        return json.loads(analysis)["model"]["name"]

    cache = {"HONE_CACHE": "cache"}
    facts = dict(re.findall(r"(?m)^(vendor_id|cpu family|model)\t*: (.*)",
                            Path("/proc/cpuinfo").read_text()))
    os.mkdir("cache", 0o700)
    path = Path("cache/{vendor_id}-{cpu family}-{model}.model".format(**facts))
    path.write_text("extends skylake\n")
    path.chmod(0o600)
    assert model() == str(path)
    spoil(path if spoiled == "file" else path.parent)
    assert model() != str(path)
    if spoiled == "folder":
        assert "user" in hone("analyze", "--calibrate", env=cache, status=1).stderr
    path.parent.chmod(0o700)


@needs_root
@pytest.mark.parametrize("flags", [["record", "--mode", "cover"], ["run", "--tool", "inscount"]])
def test_no_other_user_can_reach_the_memory(hone, guest, flags):
    """Nor can the program write code that other processes run, or cut its counters short."""
    with started(hone.path, *flags, "--module=cat", "--", "cat", stdin=subprocess.PIPE) as process:
        assert live.ask(process, "hello") == "hello\n"
        (target,) = live.children_of(process.pid)
        shared = [line for line in live.mappings(target) if line.split()[1].endswith("s")
                  and "hone" in line]
        assert shared and all("/memfd:" in line and "x" not in line.split()[1] for line in shared)
        for line in shared:
            path = f"/proc/{target}/map_files/{line.split()[0].lstrip('0')}"
            assert run(*guest.prefix, "head", "-c1", path, status=1).stdout == ""
            with open(path, "rb") as file:
                assert fcntl.fcntl(file, fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK
        assert live.descriptors(target) == ["0", "1", "2"]
        finish(process)


# ---- Shared memory ----

ONLY_WORK = ["--function", "work_*", "--function", "malloc", "--function", "free"]


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("writer") / "wild_writer", "wild_writer.c",
                           "-pthread", INCLUDE, f"-I{TESTS.parent / 'src'}")


def trials(*subjects, quick):
    """Each subject with each way to write. `quick` chooses those that are not long."""
    seeds = [("random", 1), *(("subtle", seed) for seed in range(1, 6))]
    return [long_unless(seed == 1 and quick(*subject, how), *subject, how, seed)
            for subject in subjects for how, seed in seeds]


def assert_has_written(process):
    assert re.match("[1-9]", process.stdout), process.stderr


@pytest.mark.parametrize("what, flags, how, seed", trials(
    *((what, flags) for what in ("records", "all")
      for flags in ("", "--trace=trace", "--metric=wall_ns,thread_cpu_ns")),
    quick=lambda what, flags, how: not flags and (what == "records" or how == "random")))
def test_probes_survive(hone, writer, what, flags, how, seed):
    process = hone("probe", *at("work_*", "site:*", "loops:work_*"),
                   *flags.split(), "--json", "-o", "result", "--",
                   writer, what, how, seed, 2, status=None, timeout=live.PATIENCE)
    assert_has_written(process)
    # A routine runs in the program, on data that the program has then lost.
    if what == "all" and "its routine" in process.stderr:
        return
    assert process.returncode == 0, process.stderr
    assert {probe["name"] for probe in json.load(open("result"))["probes"]} == \
        {"work_twice", "work_on_heap", "work_much", "work_much#1", "heap", "value"}
    assert how != "random" or "that the program wrote over" in process.stderr
    assert "trace" not in flags or json.load(open("trace"))


@pytest.mark.parametrize("way, tool, what, how, seed", trials(
    *((way, tool, what) for way in WAYS for tool in SHIPPED for what in ("records", "all")
      if what == "all" or tool in ("branchsim", "cachesim", "memtrace")),
    quick=lambda way, tool, what, how: how == "random" and (
        (way, what) == ("live", "records") or (way, tool) == ("baked", "edges"))))
def test_shipped_tools_survive(hone, writer, way, tool, what, how, seed):
    process = run_tool(hone, way, tool, writer, what, how, seed, 2, flags=ONLY_WORK, status=None,
                       timeout=live.PATIENCE)
    assert_has_written(process)
    if failure := re.search(rf"(?m)^hone: tool {tool}.*", process.stderr):
        has_routines = tool in ("inscount", "callgraph", "malloctrace")
        assert has_routines or tool in ("branchsim", "memtrace")
        assert "from malloc" not in failure[0] and process.returncode == (way == "live")
        assert has_routines or "written over" in failure[0] or how == "subtle"
    else:
        assert process.returncode == 0 and "# not seen" in Path(RESULT).read_text(errors="replace")


REACH = r"""
#include <link.h>
#include <sys/syscall.h>
static char global;
static void nothing(void) {}
static void visit(hone_function *function) {
    if (ROUTINES)
        hone_call(hone_at_function_entry(function), nothing);
}
static uint64_t dynamic(int tag) {
    const Elf64_Dyn *entry = _DYNAMIC;
    while (entry->d_tag != tag)
        entry++;
    return entry->d_un.d_val;
}
static void look(hone_thread *thread, const hone_system_call *call) {
    char line[4096];
    if (call->number != SYS_exit_group)
        return;
    uint64_t last_slot = dynamic(DT_PLTGOT) + 8 * (2 + dynamic(DT_PLTRELSZ) / sizeof(Elf64_Rela));
    printf("%p %p %#lx\n", &global, hone_alloc(1), last_slot);
    sprintf(line, "/proc/%d/maps", hone_thread_pid(thread));
    for (FILE *maps = fopen(line, "r"); fgets(line, sizeof line, maps);)
        fputs(line, stdout);
}
HONE_TOOL("reach", "") { hone_on_function(visit), hone_on_system_call(look); }"""


@pytest.mark.parametrize("has_routines", [False, True])
def test_the_program_gets_only_what_routines_need(hone, has_routines):
    """Of a global, allocated memory, and a slot through which the tool calls a library."""
    tool = write_tool("reach", f"#define ROUTINES {has_routines:d}\n{REACH}")
    places, *maps = run_tool(hone, "live", tool, "/bin/true").report.splitlines()
    writable = [range(*(int(end, 16) for end in line.split()[0].split("-")))
                for line in maps if " rw-s " in line]
    reached = [any(int(place, 16) in each for each in writable) for place in places.split()]
    assert writable and reached == [has_routines, has_routines, False]


@pytest.mark.parametrize("command, how, seed", trials(
    ["record"], ["record --mode burst"], ["record --mode cover"], ["run --tool edges"],
    ["run --after 0 --every 0.004"], quick=lambda command, how: command == "record"))
def test_following_survives_damage_to_the_agent(hone, writer, command, how, seed):
    for rounds in 3, 30, 300:  # On a busy machine, it may end before the optimizer has come in.
        result = hone(*command.split(), "--module", "wild_writer", "--", writer, "agent", how, seed,
                      rounds, timeout=live.PATIENCE)
        if not result.stdout.startswith("0 "):
            break
    assert_has_written(result)


@pytest.mark.parametrize("command, how, seed", trials(
    ["record --mode exact"], ["record --mode burst"], ["run --tool edges"], ["run --after 0"],
    quick=lambda command, how: "exact" in command))
def test_attaching_survives_damage_to_the_agent(hone, writer, command, how, seed):
    with started(writer, "agent", how, seed, stdin=subprocess.PIPE) as process:
        changed = [live.ask(process)]
        while len(changed) < 4 and changed[-1]:
            visit = hone(*command.split(), "--module", "wild_writer", "--pid", process.pid,
                         "--for", 0.02, status=None, timeout=live.PATIENCE)
            assert visit.returncode in (0, 1), visit.stderr
            changed.append(live.ask(process) if process.poll() is None else "")
        assert int(changed[1]) > 0


@pytest.mark.parametrize("how, seed", trials([], quick=lambda how: how == "random"))
def test_wild_counts_leave_the_online_optimizers_code_right(hone, writer, how, seed):
    for rounds in 100, 400, 1600, 6400:
        command = [writer, "counters", how, seed, rounds]
        process = hone("run", *online.RESTLESS, "--module", "wild_writer", "--", *command)
        assert process.stdout.split()[1] == run(*command).stdout.split()[1]
        assert not online.notices_in(process.stderr)
        if online.counts_in(process.stderr).observations >= 3:
            return assert_has_written(process)
    pytest.fail(f"too few rounds: {process.stderr}")


@pytest.mark.parametrize("how", ["random", long_unless(False, "subtle")])
@pytest.mark.parametrize("kind", ["instrument", long_unless(False, "cc")])
def test_a_profile_that_its_program_wrote_over_is_read_or_refused(hone, writer, kind, how):
    if kind == "cc":
        hone("cc", "gcc", "-D_GNU_SOURCE", "-pthread", INCLUDE, f"-I{TESTS.parent / 'src'}",
             PROGRAMS / "wild_writer.c", "-o", "counting")
    else:
        hone.instrument(copied(writer, "original"), "counting")
    assert_has_written(run("./counting", "all", how, 1, 2))
    result = hone("report", status=None)
    assert result.returncode == 0 or re.fullmatch(r"hone: .*\n", result.stderr)
