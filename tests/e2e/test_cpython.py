"""CPython's own tests, on rewritten copies of Debian's interpreter."""
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import copied, run
from interpreters import PYTHON, PYTHON_ENVIRONMENT, python_script
from trials import FULL_RECORDING, digest

SCALE, TRAIN_SEED = 8, "11"
SUITE_SECONDS, MODULE_SECONDS = 4 * 3600, 900

CPYTHON_SLICE = """
    test_array test_ast test_binop test_bisect test_bool test_call test_class test_cmath
    test_collections test_complex test_contextlib test_coroutines test_ctypes test_dataclasses
    test_descr test_dict test_enum test_exception_group test_exceptions test_float test_format
    test_fractions test_frame test_fstring test_functools test_generators test_genexps test_grammar
    test_heapq test_int test_iter test_list test_long test_marshal test_memoryview test_operator
    test_patma test_range test_re test_scope test_sort test_string test_struct test_sys_setprofile
    test_sys_settrace test_thread test_threading_local test_types test_with test_yield_from
""".split()
CPYTHON_LONG_SLICE = """
    test_asyncgen test_builtin test_bytes test_call test_codecs test_compile test_csv test_datetime
    test_decimal test_deque test_difflib test_dis test_email test_faulthandler test_fork1 test_gc
    test_hashlib test_import test_importlib test_inspect test_io test_itertools test_json test_math
    test_mmap test_ordered_dict test_pickle test_queue test_random test_set test_signal
    test_statistics test_sys test_threading test_tokenize test_traceback test_tuple test_typing
    test_unicode test_unittest test_weakref test_xml_etree_c test_zlib
""".split()
# They need a network or a display, or spend minutes asleep.
LEFT_OUT = """
    test_asynchat test_asyncio test_asyncore test_concurrent_futures test_curses test_docxmlrpc
    test_eintr test_ftplib test_httplib test_httpservers test_idle test_imaplib test_logging
    test_multiprocessing_fork test_multiprocessing_forkserver test_multiprocessing_spawn
    test_nntplib test_poplib test_robotparser test_smtpd test_smtplib test_smtpnet test_socket
    test_socketserver test_ssl test_tcl test_telnetlib test_timeout test_tix test_tk
    test_ttk_guionly test_turtle test_urllib test_urllib2 test_urllib2_localnet test_urllib2net
    test_urllibnet test_xmlrpc test_xmlrpc_net
""".split()
SCOPES = {"slice": CPYTHON_SLICE, "more": CPYTHON_LONG_SLICE, "whole": ["--exclude", *LEFT_OUT]}


def cpython_results(interpreter, tests, may_crash=False):
    """The outcome of each test, by name."""
    report = Path("results.xml").absolute()
    report.unlink(missing_ok=True)
    result = run(interpreter, "-m", "test", f"--junit-xml={report}", "--tempdir=cpython", *tests,
                 status=None, timeout=SUITE_SECONDS,
                 env={"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"})
    assert may_crash or "crashed" not in result.stdout + result.stderr, "a whole module failed"
    return {case.get("name"): {child.tag for child in case} & {"error", "failure", "skipped"}
            for case in ElementTree.parse(report).iter("testcase") if case.get("name")}


def results_of_cases(interpreter, names, tests, may_crash=False):
    without_subtests = [name.split()[0] for name in names]
    Path("cases").write_text("\n".join(without_subtests or ["none"]))
    # Loading all modules takes minutes.
    modules = {re.match(r"(?:test\.(test_\w+))?", name)[1] for name in names}
    chosen = modules if modules and None not in modules else tests
    return cpython_results(interpreter, ["--matchfile=cases", *chosen], may_crash)


def installed_copy_path(prefix="prefix"):
    """A place from which a copy of the interpreter finds its library with no variable set."""
    Path(prefix, "bin").mkdir(parents=True)
    Path(prefix, "lib").symlink_to("/usr/lib")
    return Path(prefix, "bin", PYTHON.name)


def assert_same_cpython_results(interpreter, tests):
    got = cpython_results(interpreter, tests)
    assert sum(not outcome for outcome in got.values()) > 40 * len(tests)
    # The original needs to run only to explain what did not pass.
    doubtful = {name for name, outcome in got.items() if outcome}
    want = results_of_cases(PYTHON, doubtful, tests)
    for _ in range(3):  # A few of CPython's tests measure time, and fail on a busy machine.
        if differing := {name for name in doubtful if got[name] != want.get(name)}:
            again = results_of_cases(interpreter, differing, tests)
            doubtful -= {name for name in differing if again.get(name.split()[0]) == set()
                         and not want.get(name)}
    assert {name: got[name] for name in doubtful} == {name: want.get(name) for name in doubtful}


@pytest.fixture(scope="module")
def profile(hone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpython")
    hone.record(PYTHON, "-SP", python_script(folder / "mixed.py", SCALE), TRAIN_SEED,
                flags=[*FULL_RECORDING, "--module", PYTHON.name, "-o", folder / "profile"],
                env=PYTHON_ENVIRONMENT)
    return folder / "profile"


def test_slice_under_all_passes(hone, profile):
    fast = hone.optimize(PYTHON, profile, installed_copy_path(), "--passes", "all")
    assert_same_cpython_results(fast, CPYTHON_SLICE)


def passed(results):
    return {name for name, outcome in results.items() if not outcome}


def kept_results(hone, scope):
    kept = hone.path.parent / "trials" / f"cpython-{digest(PYTHON.read_bytes(), SCOPES[scope])}"
    kept.mkdir(parents=True, exist_ok=True)
    return kept


def assert_passes_what_the_original_does(hone, interpreter, scope):
    """The original's results are kept in the build directory. Modules that crash show as tests that
    are missing. If any is, the original takes the interpreter's place, to explain that."""
    tests = [f"-j{len(os.sched_getaffinity(0))}", f"--timeout={MODULE_SECONDS}", *SCOPES[scope]]
    kept = kept_results(hone, scope) / "passed"
    if not kept.exists():
        plain = copied(PYTHON, installed_copy_path("plain"))  # Some tests mind where it lies.
        Path("passed").write_text(json.dumps(sorted(passed(cpython_results(plain, tests, True)))))
        Path("passed").replace(kept)
    want = set(json.loads(kept.read_text()))
    assert len(want) > 40 * len(SCOPES[scope])
    missing = want - passed(cpython_results(interpreter, tests, True))
    # Some tests measure time, and some have random names.
    for _ in range(3):
        if missing:
            missing -= passed(results_of_cases(interpreter, missing, tests, True))
    if missing:
        interpreter.write_bytes(PYTHON.read_bytes())
        missing &= passed(results_of_cases(interpreter, missing, tests, True))
    assert not missing


def assert_passes_once_optimized(hone, profile, passes, scope):
    """A note is kept of each copy that has passed."""
    fast = hone.optimize(PYTHON, profile, installed_copy_path(), "--passes", passes)
    note = kept_results(hone, scope) / digest(fast.read_bytes())
    if not note.exists():
        assert_passes_what_the_original_does(hone, fast, scope)
        note.touch()


@pytest.mark.long
@pytest.mark.parametrize("passes", ["all", "default"])
@pytest.mark.parametrize("scope", SCOPES)
def test_pipeline(hone, profile, passes, scope):
    assert_passes_once_optimized(hone, profile, passes, scope)


@pytest.mark.long
@pytest.mark.parametrize("scope", ["slice", "whole"])
def test_one_pass(hone, profile, one_pass, scope):
    assert_passes_once_optimized(hone, profile, one_pass, scope)


@pytest.mark.long
def test_cpython_suite_on_instrumented_copy_and_after_training_on_it(hone, monkeypatch):
    profile, path = Path("suite.prof").absolute(), installed_copy_path()
    monkeypatch.setenv("HONE_PROFILE", str(profile))
    assert_same_cpython_results(hone.instrument(PYTHON, path), CPYTHON_SLICE)
    assert_same_cpython_results(hone.optimize(PYTHON, profile, path), CPYTHON_SLICE)
