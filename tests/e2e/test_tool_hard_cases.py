"""Every hard case behaves the same under a tool, live and baked."""
from pathlib import Path

import pytest

from hard_cases import Case, brief_build, long_unless, representatives
from harness import VARIANTS, assert_one_line, run
from tooling import RESULT, WAYS, bake, compile_tool, tool_flags

QUICK = {VARIANTS[name].source: name for name in sorted(representatives(VARIANTS))}.values()


def cases(names, quick=()):
    return pytest.mark.parametrize("name", [
        pytest.param(name, marks=[pytest.mark.xdist_group(VARIANTS[name].name),
                                  *long_unless(name in quick)]) for name in sorted(names)])


@pytest.fixture(scope="session")
def clobber(tmp_path_factory):
    return compile_tool(tmp_path_factory.mktemp("tools") / "clobber.so", "clobber.c")


@pytest.fixture
def case(hone, hard_case, name):
    """Built with fewer rounds, as a call before every instruction takes its time."""
    if VARIANTS[name].driver == "go":  # None of its code moves, and it is slow to build.
        return Case(hone, hard_case(name), Path())
    return Case(hone, brief_build(name, hone.path.parent / "brief-cases" / name), Path())


def assert_same(case, way, tool, options=(), libraries=True):
    """Returns the tool's result."""
    if way == "baked" and case.is_go:
        assert_one_line(case.hone("instrument", case.home / case.files[0], *tool_flags(tool),
                                  "-o", "go", status=None), "Go code", "hone run --tool")
        assert not Path("go").exists()
        return ""
    if way == "baked":
        home = case.derive("baked", case.home,
                           lambda file, to: bake(case.hone, tool, file, to, options))
        command = [home / case.files[0]]
    else:
        only = [word for file in case.files for word in ("--module", file.name) if not libraries]
        command = [case.hone.path, "run", *tool_flags(tool, options), *only, "--",
                   case.home / case.files[0]]
    assert run(*command, status=case.status).stdout == case.expected
    return "" if case.is_go else Path(RESULT).read_text()


@pytest.mark.parametrize("way", WAYS)
@cases(VARIANTS, QUICK)
def test_clobbering_before_every_instruction(case, way, clobber):
    assert "clobbered" in assert_same(case, way, clobber) or case.is_go


@pytest.mark.parametrize("way", WAYS)
@cases(QUICK)
def test_clobbering_at_full_length(hone, hard_case, name, way, clobber):
    case = Case(hone, hard_case(name), Path())
    assert "clobbered" in assert_same(case, way, clobber) or case.is_go


@pytest.mark.parametrize("way", WAYS)
@cases(QUICK)
def test_clobbering_whole_vectors(case, way, clobber):
    assert "clobbered" in assert_same(case, way, clobber, ["avx"], libraries=False) or case.is_go


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("tool", ["inscount", "edges", "callgraph", "memtrace", "branchsim"])
@cases(QUICK)
def test_shipped_tools(case, way, tool):
    assert assert_same(case, way, tool) or case.is_go


@pytest.mark.parametrize("metric", ["wall_ns", "thread_cpu_ns"])
@cases(QUICK)
def test_probing_everything(case, metric):
    """The C library's functions are many, so only the quick metric takes them too."""
    modules = ["*"] if metric == "wall_ns" else [file.name for file in case.files]
    flags = [word for module in modules for word in ("--at", f"{module}:*")]
    result = case.hone("probe", *flags, "--at", "loops:*", "--metric", metric, "-o", "table", "--",
                       case.home / case.files[0], status=None)
    if case.is_go and "(go-code)" in result.stderr and result.returncode == 1:
        assert not result.stdout  # Nothing could be probed, so it was not started.
    else:
        assert (result.returncode, result.stdout) == (case.status, case.expected)
