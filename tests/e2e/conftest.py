"""Options and fixtures that all the end-to-end tests share."""
import functools
import os
from collections import Counter
from pathlib import Path

import corpus
import pytest

pytest.register_assert_rewrite("hard_cases", "harness", "live", "marking", "online", "oracles",
                               "servers", "steering", "tooling", "trials")

import harness  # noqa: E402 (its assertions are rewritten only if it is imported afterwards)
import live  # noqa: E402
import online  # noqa: E402
import oracles  # noqa: E402
import probing  # noqa: E402
import tooling  # noqa: E402
import trials  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build-directory", default="build", type=lambda text: Path(text).resolve(),
                     help="holds hone; the tests build and work there too")
    parser.addoption("--seeds", default=3000, type=int,
                     help="how many csmith programs the long tests try")
    parser.addoption("--first-seed", default=1000, type=int, help="and the first one's seed")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    build = Path(config.getoption("--build-directory"))
    if not (build / "hone").is_file():
        raise pytest.UsageError(f"{build} holds no hone; run make, or give --build-directory")
    config.option.basetemp = config.option.basetemp or build / "e2e"
    os.environ.pop("HONE_PROFILE", None)
    os.environ.pop("DEBUGINFOD_URLS", None)
    os.environ["HONE_CACHE"] = str(build / "e2e-cache")
    os.environ["HONE_CACHE_LIMIT"] = "2G"
    os.environ["LC_ALL"] = "C.UTF-8"


def pytest_generate_tests(metafunc):
    if "one_pass" in metafunc.fixturenames:
        path = metafunc.config.getoption("--build-directory") / "hone"
        metafunc.parametrize("one_pass", trials.pass_names(path))


def pytest_terminal_summary(terminalreporter):
    """A trial of a pass that changes nothing proves nothing."""
    tallies = [value for report in terminalreporter.stats.get("passed", [])
               for name, value in report.user_properties if name == "changed"]
    for kind in sorted({kind for kind, _ in tallies}):
        programs = [changes for each, changes in tallies if each == kind]
        total = Counter()
        for changes in programs:
            total.update({name: int(count > 0) for name, count in changes.items()})
        terminalreporter.write_line(f"of {len(programs)} {kind} programs, these passes changed: " +
                                    ", ".join(f"{name} {count}" for name, count in total.items()))


@pytest.fixture(autouse=True)
def work_in_own_folder(request, monkeypatch):
    """Tests name their files by relative paths."""
    monkeypatch.chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(scope="session")
def hone(pytestconfig):
    return harness.Hone(pytestconfig.getoption("--build-directory") / "hone")


@pytest.fixture(scope="session")
def hard_case(pytestconfig):
    """Gives the program of the hard case with a name like switch-basic.gcc-pie-stripped."""
    root = pytestconfig.getoption("--build-directory") / "hard-cases"

    def build(name):
        variant = harness.VARIANTS[name]
        if missing := variant.missing_tools():
            pytest.fail(f"not installed: {', '.join(missing)}")
        if error := corpus.build_variant(variant, root):
            pytest.fail(error)
        return root / name / variant.source.stem
    return build


@pytest.fixture(scope="session")
def perf(tmp_path_factory):
    """Skips the test where the kernel refuses timer samples."""
    if refusal := oracles.why_perf_fails(tmp_path_factory.mktemp("perf")):
        pytest.skip(f"perf cannot sample here: {refusal}")


@pytest.fixture(params=live.MODES)
def mode(request):
    if request.param == "sample":
        request.getfixturevalue("perf")
    return request.param


@pytest.fixture
def guest(hone):
    with live.guest(hone) as account:
        yield account


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """Gives the program from programs/NAME.c."""
    folder = tmp_path_factory.mktemp("programs")
    return functools.cache(
        lambda name: harness.compile_program(folder / name, f"{name}.c", "-pthread"))


@pytest.fixture(scope="session")
def scenarios(programs):
    return programs("scenarios")


@pytest.fixture(scope="session")
def counting_scenarios(hone, scenarios):
    return hone.instrument(scenarios, scenarios.with_suffix(".counting"))


@pytest.fixture(scope="session")
def assert_work_done(hone, scenarios, tmp_path_factory):
    """Checks a profile against a multiple of what callgrind counts for one call of work()."""
    reference = oracles.callgrind(tmp_path_factory.mktemp("work") / "reference", scenarios, "once")
    ranges = oracles.Symbols(scenarios).ranges

    def work_counts(path):
        return {address: count for address, count in oracles.read_counts(path, "scenarios").items()
                if address in ranges["work"] or address in ranges["tick"]}

    def check(times, profile="hone.prof"):
        want = {address: times * count for address, count in work_counts(reference).items()}
        assert want and work_counts(hone.export(profile, "exported")) == want
    return check


@pytest.fixture(scope="session")
def probed(tmp_path_factory):
    return probing.build_probed(tmp_path_factory.mktemp("probed") / "probed")


@pytest.fixture(scope="session")
def chronicle(tmp_path_factory):
    """The flags for tools/chronicle.c."""
    tool = tooling.compile_tool(tmp_path_factory.mktemp("tools") / "chronicle.so", "chronicle.c")
    return tooling.tool_flags(tool, output=None)


@pytest.fixture(scope="session")
def restless(hone, tmp_path_factory):
    return online.Restless(hone, tmp_path_factory.mktemp("restless"))
