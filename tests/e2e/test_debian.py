"""Every program and library that Debian has installed, with all functions moved and traps in the
originals. Real jobs then run on the copies alone, from the loader and libc up."""
import json
import os
import re
import shlex
import tempfile
from pathlib import Path

import pytest

import debian
import servers
import test_cpython
from hard_cases import representatives
from harness import PROGRAMS, TESTS, VARIANTS, WORKLOADS, copied, files_under, run
from interpreters import PYTHON

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("debian")]

LEAST_MOVED = 0.985
JOB_SECONDS = 3600
FOREIGN = "looks up its own addresses"  # as Go, Haskell and V8 do
REFUSALS = "has no code|holds no code"


@pytest.fixture(scope="module", params=debian.WAYS)
def mirror(request, hone):
    return debian.Mirror(hone, request.param, hone.path.parent / "debian")


@pytest.fixture
def inside(mirror, monkeypatch):
    """The words that put a command on the copies."""
    if not debian.may_mount():
        pytest.skip("this user may not make a mount namespace")
    with tempfile.NamedTemporaryFile(suffix=".prof") as profile:
        os.chmod(profile.name, 0o666)  # Some commands run as nobody.
        monkeypatch.setenv("HONE_PROFILE", profile.name)
        yield mirror.prefix


def test_each_is_rewritten(mirror):
    failed = {str(path): said for path, (status, said) in mirror.outcomes.items()
              if status and not (status == 1 and re.search(REFUSALS, said))}
    assert len(mirror.outcomes) > 1000 and not failed


def test_nearly_all_code_moves(hone):
    mirror = debian.Mirror(hone, "instrumented", hone.path.parent / "debian")
    total, left = mirror.tally()
    lines = [f"{len(mirror.outcomes):,} files with {total:,} bytes of code; left in place:"]
    for cause, files in sorted(left.items(), key=lambda item: -item[1].total()):
        most = ", ".join(f"{name} {size:,}" for name, size in files.most_common(4))
        lines.append(f"{files.total() / total:7.3%} {cause} ({most})")
    (mirror.folder / "summary.txt").write_text("\n".join(lines) + "\n")
    foreign = sum(files.total() for cause, files in left.items() if FOREIGN in cause)
    stayed = sum(files.total() for files in left.values()) - foreign
    assert stayed <= (1 - LEAST_MOVED) * (total - foreign), "\n".join(lines)


def test_the_copies_are_what_runs(inside):
    maps = run(*inside, "cat", "/proc/self/maps").stdout
    modules = set(re.findall(r" r-xp .* (/.*)$", maps, re.M))
    assert len(modules) >= 3
    for module in modules:
        assert ".hone.text" in run(*inside, "readelf", "-SW", module).stdout


def test_each_program_starts_and_each_library_loads(inside):
    """As nobody, with no network and no other process in sight."""
    apart = ["unshare", "--net", "--pid", "--ipc", "--fork", "--mount-proc", "--kill-child"]
    binaries = debian.installed_binaries()
    Path("list").write_text(json.dumps(
        [[str(path), "--version"] for path in binaries if path.parent == Path("/usr/bin")] +
        [["/usr/bin/env", f"LD_PRELOAD={path}", "/usr/bin/true"] for path in binaries
         if ".so" in path.suffixes]))

    def outcomes(prefix):
        with open("list") as commands:
            return json.loads(run(*prefix, *apart, *debian.NOBODY, PYTHON, "-c",
                                  (PROGRAMS / "run_each.py").read_text(), stdin=commands, cwd="/",
                                  timeout=JOB_SECONDS).stdout)
    first, second, copies = outcomes([]), outcomes([]), outcomes(inside)
    steady = {name: outcome for name, outcome in first.items() if outcome == second[name]}
    assert len(steady) > 0.95 * len(first)
    assert {name: (outcome, copies[name]) for name, outcome in steady.items()
            if outcome != copies[name]} == {}


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_a_project_builds_to_the_same_bytes(inside, compiler):
    """hone's own library of metrics and its examples, by CMake, make, the compiler and binutils."""
    def build(prefix):
        run("rm", "-rf", "project")
        run(*prefix, "cmake", "-G", "Unix Makefiles", "-S", TESTS.parent, "-B", "project",
            "-DHONE_LTO=OFF", env={"CC": compiler}, timeout=JOB_SECONDS)
        run(*prefix, "make", "-C", "project/examples", "-j2", timeout=JOB_SECONDS)
        return {name: data for name, data in files_under("project").items()
                if data and data.startswith((b"\x7fELF", b"!<arch>"))}
    built = build(inside)
    assert len(built) > 15 and built == build([])


@pytest.mark.parametrize("name", ["eh-cleanup.cc", "fortran-entries.f90", "rust-panic.rs",
                                  "go-runtime.go"])
def test_other_compilers_write_the_same_programs(inside, name):
    source = TESTS / "hard-cases" / "cases" / name
    command = {".cc": ["g++", "-O2", "-flto", "-frandom-seed=1"], ".f90": ["gfortran", "-O2"],
               ".rs": ["rustc", "-O"], ".go": ["go", "build"]}[source.suffix]

    def build(prefix, cache):
        run(*prefix, *command, "-o", "program", source, env={"GOCACHE": os.path.abspath(cache)})
        return Path("program").read_bytes(), run(*prefix, "./program", status=None).stdout
    assert build(inside, "cache") == build([], "cache")


@pytest.mark.parametrize("scope", test_cpython.SCOPES)
def test_cpython_suite(hone, inside, scope):
    wrapper = test_cpython.installed_copy_path().absolute()
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [*inside, PYTHON]))} "$@"\n')
    wrapper.chmod(0o755)
    test_cpython.assert_passes_what_the_original_does(hone, wrapper, scope)


@pytest.mark.parametrize("server", [servers.Postgres, servers.Redis])
def test_server(guest, inside, server):
    server = server(guest)
    server.command = [*inside, *server.command]
    with server.running():
        server.fill()
        served = sum(server.load(10) for _ in range(2))
        assert all(server.other_load(number) for number in range(8))
        assert server.requests_served() == served


def test_node(inside):
    """ESLint with all its rules, and a benchmark that keeps the JIT compiler busy."""
    page = TESTS.parent / "src" / "report" / "page" / "graph.js"
    Path("rules.json").write_text('{"extends": "eslint:all", "env": {"es2020": true}}')
    script = "var SEED = 7919;" + (WORKLOADS / "inputs" / "mixed.js").read_text()
    eslint = ["eslint", "--no-eslintrc", "--format=unix", "-c", "rules.json",
              copied(page, "page.js")]
    for command in eslint, ["node", "-p", script]:
        got, want = (run(*prefix, *command, status=None, env={"NODE_PATH": "/usr/share/nodejs"})
                     for prefix in (inside, []))
        assert want.stdout and (got.returncode, got.stdout) == (want.returncode, want.stdout)


def test_chromium(inside):
    """It has no unwind entries, and V8's own routines lie among its functions."""
    script = (WORKLOADS / "inputs" / "mixed.js").read_text()
    Path("page.html").write_text(
        f"<body><script>SEED = 7919; document.write(eval({json.dumps(script)}))</script>")
    got, want = (run(*prefix, "chromium", "--headless", "--no-sandbox", "--disable-gpu",
                     "--user-data-dir=data", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom",
                     Path("page.html").absolute().as_uri()).stdout for prefix in (inside, []))
    assert re.search(r"</script>[^<]*\d", want) and got == want


def test_hard_cases_on_the_copies_of_the_loader_and_libc(inside, hard_case):
    for program in map(hard_case, sorted(representatives(VARIANTS))):
        got, want = (run(*prefix, program, status=None) for prefix in (inside, []))
        assert (got.returncode, got.stdout) == (want.returncode, want.stdout), program
