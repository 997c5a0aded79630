"""hone import. The real perf and BOLT write the inputs, from a traced execution."""
import copy
import functools
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import assert_one_line, compile_program, copied, function_named, run
from perf_files import KERNEL_ADDRESS, Execution, as_newer_perf_prints, write_perf_data

LAYOUTS = {"fixed": ["-static", "-fno-pie"], "pie": ["-static-pie", "-fPIE"],
           "lld": ["-static-pie", "-fPIE", "-fuse-ld=lld"]}
EVENTS = ["--show-mmap-events", "--show-task-events"]


def build(path, layout, *flags):
    return compile_program(path, "traced.cc", "-nostdlib", "-Wl,--build-id=sha1", *LAYOUTS[layout],
                           *flags)


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    """perf keeps its settings and copies of binaries there."""
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return functools.cache(
        lambda layout: Execution(build(tmp_path_factory.mktemp(layout) / "my (old) prog", layout)))


def imported(hone, contents, *options):
    Path("input").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    result = hone("import", "input", "-q", "-o", "hone.prof", *options)
    assert result.stderr == ""
    return Path("hone.prof").read_bytes()


def refused(hone, text, *causes, options=()):
    Path("input").write_text(text)
    assert_one_line(hone("import", "input", "-o", "refused.prof", *options, status=1), *causes)
    assert not Path("refused.prof").exists()


def perf_text(execution, *options, **recorded):
    data = write_perf_data(Path("perf.data"), execution, **recorded)
    return run("perf", "script", "-i", data, *options).stdout


def plain_text(execution, chains=False, branches=False):
    lines = [f"module {execution.program}"]
    for stack, taken in execution.samples():
        lines.append("sample 1 " + " ".join(map(hex, stack if chains else stack[:1])))
        if branches:
            lines += [f"branch 1 {source:#x} {target:#x}" for source, target in taken]
            lines += [f"range 1 {older[1]:#x} {newer[0]:#x}"
                      for newer, older in zip(taken, taken[1:])]
    return "\n".join([*lines, "sample 1 ?\n"])


def bare_chains(execution, *options, fields="ip,dso", branches=False):
    """Call chains with no line of fields before them."""
    return perf_text(execution, "-F", fields, *options, chains=True, branches=branches)


def preaggregated_text(execution):
    branches, ranges = execution.spans()
    return "".join([*(f"B {a:x} {b:x} {count} 0\n" for (a, b), count in branches.items()),
                    *(f"F {a:x} {b:x} {count}\n" for (a, b), count in ranges.items())])


def fdata_text(execution):
    Path("bolt.pre").write_text(preaggregated_text(execution))
    run("perf2bolt-22", execution.program, "--pa", "-p", "bolt.pre", "-o", "bolt.fdata")
    return Path("bolt.fdata").read_text()


def functions(hone):
    (module,) = hone.modules().values()
    return module


@pytest.mark.parametrize("layout, options, recorded", [
    ("fixed", [], {}),
    ("pie", [], {}),
    ("lld", [], {}),
    ("lld", EVENTS, {}),
    ("pie", ["-F", "ip", "--show-mmap-events"], {}),
    ("pie", ["-F", "comm,tid,ip,sym", "--show-mmap-events"], {}),
    ("pie", ["-F", "period,ip,sym,symoff,dso", "--header"], {}),
    ("pie", ["-F", "+pid,+misc,+insn,+insnlen", "--ns"], {}),
    ("fixed", [], {"chains": True}),
    ("lld", [], {"chains": True}),
    ("pie", ["-F", "ip,dso"], {"chains": True}),
    ("pie", ["-F", "ip,brstack", "--show-mmap-events"], {"branches": True}),
    ("lld", ["-F", "+brstack"], {"branches": True}),
    ("pie", ["-F", "+brstacksym"], {"branches": True}),
    ("lld", ["-F", "pid,ip,dso,brstack", *EVENTS], {"chains": True, "branches": True}),
    ("pie", ["-F", "ip,dso,brstack", *EVENTS], {"chains": True, "branches": True}),
    ("pie", ["-F", "+insn,+insnlen"], {"chains": True}),
    # perf prints addresses for a file whose symbols it has read, and else offsets.
    ("fixed", ["-F", "ip,dso,brstackoff", "--symfs=/none"], {"branches": True}),
    ("lld", ["-F", "ip,dso,brstackoff", "--symfs=/none", *EVENTS], {"branches": True}),
    ("fixed", ["-F", "+brstackoff"], {"branches": True}),
    ("lld", ["-F", "+brstackoff"], {"branches": True}),
])
def test_perf_text_says_what_the_trace_does(hone, traced, layout, options, recorded):
    execution = traced(layout)
    assert (imported(hone, perf_text(execution, *options, **recorded)) ==
            imported(hone, plain_text(execution, **recorded)))


@pytest.mark.parametrize("has_offsets", [False, True], ids=["dso", "dsoff"])
@pytest.mark.parametrize("layout, fields, chains", [
    ("lld", "pid,tid,period,event,ip,dso,brstack", True), ("fixed", "ip,dso,brstack", False),
    ("lld", "+brstack", False), ("pie", "+brstacksym", False), ("pie", "+brstacksym", True)])
def test_text_of_newer_perf(hone, traced, layout, fields, chains, has_offsets):
    """The offsets of the field dsoff need no mapping events."""
    execution = traced(layout)
    text = perf_text(execution, "-F", fields, "--no-demangle", *([] if has_offsets else EVENTS),
                     chains=chains, branches=True)
    assert (imported(hone, as_newer_perf_prints(text, execution, has_offsets)) ==
            imported(hone, plain_text(execution, chains, branches=True)))


def test_dsoff_with_kernel_and_inlined_frames(hone, traced):
    execution = traced("lld")
    stack = max((stack for stack, _ in execution.samples()), key=len)
    frames = [f"\t{KERNEL_ADDRESS:16x} entry+0x0 (/boot/vmlinux+0x200100)"]
    for address in stack:
        start = f"\t{execution.bias + address:16x}"
        frames += [f"{start} inner+0x1 (inlined)",
                   f"{start} [unknown] ({execution.program}+{execution.offset_of(address):#x})"]
    plain = f"module {execution.program}\nsample 1 ? {stack[0] + 1:#x} "
    assert (imported(hone, "\n".join(["app 1 1.0: 1 cycles:", *frames])) ==
            imported(hone, plain + " ".join(map(hex, stack[1:]))))


@pytest.mark.parametrize("recorded", [{}, {"chains": True, "branches": True}])
def test_perf_data_says_what_the_trace_does(hone, traced, recorded):
    execution = traced("lld")
    data = write_perf_data(Path("perf.data"), execution, **recorded)
    expected = imported(hone, plain_text(execution, **recorded))
    assert imported(hone, data.read_bytes()) == expected
    with data.open() as stdin:
        hone("import", "-", "-o", "piped.prof", stdin=stdin)
    assert Path("piped.prof").read_bytes() == expected


def test_samples_agree_with_the_symbols_of_perf(hone, traced):
    text = perf_text(traced("pie"), "-G", "--no-demangle", chains=True)
    imported(hone, text)
    assert (Counter(re.findall(r" (\w[\w.]*)\+0x\w+ \(/", text)) ==
            {each["symbol"]: each["samples"] for each in functions(hone)["functions"]})


def test_periods_weigh_samples_and_events_stay_apart(hone, traced):
    execution = traced("fixed")
    start, inner = execution.steps[0][0], execution.samples()[0][0][0]
    text = (f"a 1 1.0: 300 cycles:u: {start:16x}\n" * 4 +
            f"a 1 1.0: 100 cycles:u: {inner:16x}\n" * 4 +
            f"a 1 1.0: 1 page-faults: {inner:16x}\n")
    options = ["--binary", execution.program]
    refused(hone, text, "line 9", "cycles:u and page-faults", "--event", options=options)
    refused(hone, text, "cycles:u, page-faults", options=[*options, "--event", "cache-misses"])
    imported(hone, text, *options, "--event", "cycles")
    assert function_named(functions(hone), "_start")["samples"] == 6


def test_text_that_says_too_little_names_the_command(hone, traced):
    execution = traced("pie")
    for text in (perf_text(execution, "-F", "ip"), perf_text(execution, "-F", "comm,tid,time"),
                 perf_text(execution, "-F", "ip", "--show-mmap-events", chains=True)):
        refused(hone, text, "perf script --show-mmap-events")


def test_changed_binary_is_not_misread(hone, traced):
    execution = Execution(copied(traced("pie").program, "program"))
    text = perf_text(execution, "--show-mmap-events")
    by_symbols = perf_text(execution)
    copied("program", "kept/program")
    build("program", "pie", "-O0")
    refused(hone, text, "build id", "--binary")
    refused(hone, by_symbols, "has changed", "--binary")
    assert_one_line(hone("import", "perf.data", "-o", "out", status=1), "build id")
    assert imported(hone, text, "--binary", "kept") == imported(hone, text, "--binary",
                                                                "kept/program")


@pytest.mark.parametrize("chains", [False, True])
def test_a_newline_in_a_name_is_given_as_the_cause(hone, traced, chains):
    plain = traced("pie")
    moved = copy.copy(plain)
    moved.program = copied(plain.program, Path("two\nlines").absolute())
    for execution, names in [(moved, {}), (plain, {"command": b"a\nb"}),
                             (plain, {"command": b"a\nb", "at_exec": False})]:
        write_perf_data(Path("perf.data"), execution, chains, **names)
        assert_one_line(hone("import", "perf.data", "-o", "out", status=1), "holds a newline")
        assert not Path("out").exists()


def test_perf_missing_or_failing(hone):
    Path("perf.data").write_bytes(b"PERFILE2" + bytes(200))
    assert_one_line(hone("import", "perf.data", "-o", "out", status=1), "perf evlist failed")
    assert_one_line(hone("import", "perf.data", "-o", "out", status=1, env={"PATH": "/none"}),
                    "install perf")


@pytest.mark.parametrize("write", [preaggregated_text, fdata_text])
def test_counts_of_bolt_optimize_like_the_trace(hone, traced, write):
    execution = traced("fixed")
    imported(hone, write(execution), "--binary", execution.program)
    calls = sum(execution.mnemonics[address] == "call" for address, _ in execution.steps)
    assert sum(each["calls"] or 0 for each in functions(hone)["functions"]) in (calls, calls + 1)
    hone.optimize(execution.program, "hone.prof", "fast")
    assert (Execution(Path("fast").absolute()).spans()[0].total() <
            0.8 * execution.spans()[0].total())


def test_samples_of_an_optimized_file_count_for_the_original(hone, traced):
    execution = traced("fixed")
    imported(hone, preaggregated_text(execution), "--binary", execution.program)
    original = function_named(functions(hone), "face")["address"]
    no_inlining = ("--passes", "-inline-calls,-inline-exits")
    fast = Execution(hone.optimize(execution.program, "hone.prof", "fast", *no_inlining))
    imported(hone, "".join(f" {stack[0]:16x}\n" for stack, _ in fast.samples()), "--binary", "fast")
    face = function_named(functions(hone), "face")
    assert face["address"] == original and face["samples"] > len(fast.samples()) / 3


def test_names(hone, traced):
    options = ["--binary", traced("pie").program]
    symbol = re.search(r"_ZNK\S+", run("nm", options[1]).stdout)[0]
    demangled = run("c++filt", "-p", symbol).stdout.strip().replace(" ", "\\ ")
    expected = imported(hone, f"sample 3 {symbol}\nsample 2 face+0x3\n", *options)
    for text in (f"sample 3 {demangled} # why: so\nsample 2 face+3\n",
                 f"no_lbr cycles:\n1 {symbol}/1 0 3\n1 face 3 2\n",
                 f"no_lbr\n1 {symbol}/traced.cc/1 0 3\n1 face 3 2\n"):
        assert imported(hone, text, *options) == expected
    refused(hone, "sample 1 face\nsample 1 fact\n", "line 2", "'fact'", options=options)
    refused(hone, "1 fact 0 1 fact 4 0 1\n", "'fact' in line 1", options=options)
    refused(hone, "1 face 0 1 face 4 0 1\n", "--binary")
    refused(hone, "E cycles\nE\n", "line 2", "an event", options=options)
    refused(hone, "---\r\nheader:\r\n", "YAML")
    refused(hone, f"sample {2**63} face\n", "line 1", "limit", options=options)
    refused(hone, "#\n" + "x" * (2**20 + 1), "line 2", "limit")


@pytest.mark.parametrize("write", [
    plain_text, preaggregated_text, fdata_text, perf_text,
    pytest.param(functools.partial(perf_text, chains=True), id="call_chains"), bare_chains,
    pytest.param(functools.partial(bare_chains, fields="ip,dso,brstack", branches=True),
                 id="bare_chains_and_branches")])
def test_text_as_people_save_it(hone, traced, write):
    execution = traced("fixed")
    options = ["--binary", execution.program]
    text = write(execution)
    expected = imported(hone, text, *options)
    for variant in (text.replace("\n", "\r\n"), "\ufeff" + text, text.replace("\n", "\n\n \n"),
                    "\ufeff# made today\r\n#\r\n\r\n" + text, text.rstrip("\n"),
                    text.replace("\n", "\r\n\r\n"), text.replace("\n\n", "\n\n\n\n"),
                    text.expandtabs(4)):
        assert imported(hone, variant, *options) == expected
    lines = text.split("\n")
    refused(hone, "\n".join(["# one", *lines[:2], "what is this?", *lines[2:]]), "input: line 4",
            options=options)


def test_blank_lines_among_bare_chains(hone, traced):
    text = bare_chains(traced("pie"))
    expected = imported(hone, plain_text(traced("pie"), chains=True))
    squeezed = re.sub("\n\n+", "\n\n", text)
    for variant in (squeezed, squeezed.replace("\n", "\n\n"), squeezed.replace("\n\n", "\n\n\n", 3),
                    text.replace(")\n\t", ")\n\n\t", 1), text.replace(")\n", ")\n\n\n"),
                    text.replace(")\n\t", ")\n\n\t", 50), text.expandtabs(8)):
        assert imported(hone, variant) == expected
    refused(hone, "Monday's run\n" + text, "line 1", "title")


def test_bare_chains_of_one_frame_stay_apart(hone, traced):
    text = bare_chains(traced("pie"), "--max-stack=1")
    expected = imported(hone, plain_text(traced("pie")))
    assert imported(hone, text) == imported(hone, text.replace("\n", "\n\n")) == expected


@pytest.mark.parametrize("name", ["sample", "module", "B", "worker #2"])
def test_command_named_like_another_form(hone, traced, name):
    text = perf_text(traced("pie"), "-F", "comm,pid,time,ip,dso", chains=True)
    assert imported(hone, text.replace("add 1: face", name)) == imported(hone, text)
