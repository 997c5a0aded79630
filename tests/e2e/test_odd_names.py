"""Names of files, functions, marks and threads stay text in every output: docs/security.md."""
import gzip
import json
import os
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import PROGRAMS, TESTS, copied, run
from probing import INCLUDE
from tooling import WAYS, run_tool, write_tool

ODD = os.fsdecode(b"-\"'\nFORGED\x1b[7m<b>&lt;,;\\$(x)%n\xff\xe2\x80\xae")
SHOWN = r"""-"'\x0aFORGED\x1b[7m<b>&lt;,;\$(x)%n\xff\xe2\x80\xae"""
UNFIT = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e\ufffd]|^FORGED", re.M)
ARGUMENTS = [ODD, 1000]


def assert_text(text, shown=SHOWN):
    assert not UNFIT.search(text), text
    assert shown in text


def said(process):
    return process.stdout + process.stderr


def strings_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return "\n".join(map(strings_in, value))
    return value if isinstance(value, str) else ""


def texts_in(picture):
    return "\n".join(ElementTree.fromstring(picture).itertext())


def drawn(graph):
    process = run("dot", "-Tsvg", graph)
    assert process.stderr == ""
    return texts_in(process.stdout)


def rename(program):
    """In the symbols, the debug information and the notes alike."""
    program.write_bytes(re.sub(
        rb"odd_([a-z]+)_+", lambda name: (os.fsencode(ODD) + name[1]).ljust(len(name[0]), b"_"),
        program.read_bytes()))
    return program


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copied(PROGRAMS / "oddly_named.c", tmp_path_factory.mktemp("odd") / ODD / f"{ODD}.c")


@pytest.fixture(scope="module")
def program(source):
    """gcc's assembler fails on such a path, in a function with inline assembly."""
    run("clang-22", "-O2", "-g", INCLUDE, source, "-o", source.parent / ODD)
    return rename(source.parent / ODD)


@pytest.fixture(scope="module")
def profile(hone, program):
    path = program.with_name(f"{ODD}.prof")
    hone.record(program, *ARGUMENTS, flags=["-o", path, "--module", "-*", "--paths"])
    return path


@pytest.mark.parametrize("command", [
    "report PROFILE", "report PROFILE --by module,function,line,loop,path,call",
    "report PROFILE --annotate=-*function*", "diff PROFILE OTHER",
    "analyze PROGRAM -p PROFILE --sweep", "analyze PROGRAM --function=-*",
    "probe --list --at=-* --at loops:* PROGRAM"])
def test_tables_and_json(hone, program, profile, command):
    if "OTHER" in command:
        hone.record(program, ODD, 1, flags=["--module", "-*"])
    words = [{"PROFILE": profile, "PROGRAM": program, "OTHER": "hone.prof"}.get(word, word)
             for word in command.split()]
    assert_text(said(hone(*words)), SHOWN + "function")
    text = hone(*words, "--json").stdout
    assert_text(text, "FORGED")
    assert (ODD[:-2] if "analyze" in words else SHOWN) in strings_in(json.loads(text))


def test_samples_find_the_file(hone, program, perf):
    assert_text(said(hone("record", "--mode", "sample", "--", program, ODD, 100_000_000)), "")
    assert_text(said(hone("report", "--by", "line", "--module", "-*")), f"{SHOWN}.c")


def test_a_user_without_privileges_finds_the_file(guest, program):
    """The kernel's list of mappings spells the two names alike."""
    for name in "a\nb", r"a\012b":
        path = copied(program, guest.folder / name)
        guest.hone.record(path, *ARGUMENTS, flags=["--module", "a*"])
        assert name.replace("\n", r"\x0a") in guest.hone.modules()


@pytest.mark.parametrize("kind", ["cfg", "deps", "schedule"])
def test_pictures(hone, program, kind):
    analyze = ["analyze", program, "--function=-*function*"]
    assert_text(texts_in(hone(*analyze, "--svg", kind).stdout))
    if kind != "schedule":
        hone(*analyze, "--dot", kind, "-o", "graph")
        assert_text(drawn("graph"))


def test_pages(hone, program, profile):
    """test_html_report.py has a browser read such names."""
    for command in ["report", profile], ["analyze", program]:
        assert_text(said(hone(*command, f"--html={ODD}.html")), "")
        page = Path(f"{ODD}.html").read_text(errors="replace")
        assert_text(page, "")
        assert "<b>&lt;" not in page


def exported(hone, profile, name):
    assert_text(said(hone("export", profile, "--format", name, "-o", name)), "")
    return Path(name).read_text(errors="replace")


def test_exports(hone, profile):
    for name in "callgrind", "lcov", "folded", "llvm", "order", "bolt":
        assert_text(exported(hone, profile, name), "" if name in ("order", "bolt") else "FORGED")
    annotated = run("callgrind_annotate", "--auto=no", "callgrind")
    assert_text(annotated.stdout, SHOWN + "function")
    assert annotated.stderr == ""
    assert "FORGED" in run("llvm-profdata-22", "show", "--sample", "llvm").stdout
    stacks = [re.fullmatch(r"(.+) \d+\n", line)[1].split(";") for line in open("folded")]
    assert SHOWN.replace(";", ":") + "function______" in [frames[0] for frames in stacks]
    assert "functions..: 100.0%" in said(run("lcov", "--summary", "lcov"))
    exported(hone, profile, "pprof")
    assert SHOWN.encode() + b"function" in gzip.decompress(Path("pprof").read_bytes())


def test_rewriting(hone, program, profile):
    output = f"--output={ODD}"
    for command in [["instrument", program, output], ["instrument", program, "--marks", output],
                    ["merge", profile, profile, output],
                    ["optimize", "--all", "-p", profile, f"{output}.all"],
                    ["optimize", output, "--", program, *ARGUMENTS],
                    ["run", "-p", profile, "--stats", "--limit", 2, "--", program, *ARGUMENTS]]:
        assert_text(said(hone(*command, status=None)))
    dump = hone("optimize", program, "-p", profile, output, "--dump-after", "all", "--limit", 9)
    assert_text(said(dump), SHOWN + "function")
    assert os.fsencode(ODD) + b"function" in Path(ODD).read_bytes()
    run(Path(ODD).absolute(), *ARGUMENTS)


def test_comparing(hone, program):
    command = shlex.join([str(program), "name", "1"])
    assert_text(said(hone("compare", "--pairs", 2, command, command + "0")), "FORGED")
    assert_text(said(hone("optimize", "--check", "--pairs", 2, f"--output={ODD}", "--", program,
                          *ARGUMENTS)))


@pytest.mark.parametrize("command", [
    "report %s", "diff %s %s", "merge %s -o out", "import %s -o out", "export %s -f lcov -o out",
    "analyze %s", "analyze /bin/true --model %s", "analyze /bin/true --plugin %s",
    "instrument %s -o out", "optimize -o out -- %s", "record -- %s", "record -o %s/no -- true",
    "run --tool %s -- true", "run --tool empty --tool-option %s -- true", "probe --at %s -- true",
    "cc %s a.c", "%s", "report --%s"])
def test_refusals(hone, command):
    process = hone(*(word.replace("%s", f"./{ODD}") for word in command.split()), status=None)
    assert process.returncode and process.stderr.count("\n") == 1
    assert_text(process.stderr)


def test_probes(hone, program):
    probe = ["probe", "--at=-*", "--at", "loops:*", "--trace", "trace"]
    for shown in "mark", "function":
        assert_text(said(hone(*probe, "--", program, *ARGUMENTS)), SHOWN + shown)
    hone(*probe, "--json", "-o", "result", "--", program, *ARGUMENTS)
    assert_text(strings_in(json.load(open("result"))), SHOWN + "mark")
    events = json.load(open("trace"))["traceEvents"]
    assert_text(strings_in(events), SHOWN + "mark")
    assert_text(strings_in([each for each in events if each["name"] == "thread_name"]), SHOWN[:19])


@pytest.mark.parametrize("way, tool, options", [
    *(("baked", tool, []) for tool in ("edges", "callgraph", "branchsim")),
    ("baked", "inscount", ["modules"]), ("baked", "malloctrace", ["trace"]), ("live", "edges", [])])
def test_shipped_tools(hone, program, way, tool, options):
    process = run_tool(hone, way, tool, program, *ARGUMENTS, options=options,
                       flags=["--module=-*"] * (way == "live"), libraries=True)
    assert_text(process.report, SHOWN + "unmoved")
    assert_text(re.sub("(?m)^#.*", "", process.report))


def test_call_graph_for_graphviz(hone, program):
    run_tool(hone, "baked", "callgraph", program, *ARGUMENTS, options=["dot"])
    assert_text(drawn("tool.out"), f"{SHOWN}:{SHOWN}function")


@pytest.mark.parametrize("way", WAYS)
def test_a_tools_own_words(hone, program, way):
    tool = write_tool("loud", r"""
        static void end(void) { hone_fail("%s", hone_module_path(hone_module_at(0))); }
        static void visit(hone_function *function) { puts(hone_function_name(function)); }
        HONE_TOOL("\33[7m", "") { hone_on_function(visit); hone_on_exit(end); }""")
    process = run_tool(hone, way, tool, program, *ARGUMENTS, status=None, libraries=True,
                       flags=["--module=-*"] * (way == "live"))
    assert_text(process.stderr)
    assert_text(process.report, SHOWN + "function" if way == "live" else "")


def test_rewritten_files_that_cannot_write(hone, program):
    hone("instrument", program, "--tool", "inscount", "-o", "baked")
    for file in hone.instrument(program, "counting"), "./baked":
        names = dict.fromkeys(["HONE_PROFILE", "HONE_TOOL_OUTPUT"], f"{ODD}/absent")
        assert_text(run(file, *ARGUMENTS, env=names).stderr)


@pytest.mark.parametrize("name", [ODD, "@options"], ids=["odd", "response"])
def test_a_tools_source_is_no_option(hone, name):
    Path("options.c").write_text("--no-such-option")
    copied(TESTS.parent / "tools" / "empty.c", f"{name}.c")
    hone("run", f"--tool={name}.c", "--", "true")


def test_a_path_is_no_assembly_code_to_gcc(hone):
    name = 'a" 1\n.error "forged"\n# 1 "b.c'
    Path(name).write_text("int main(int count, char **words) { return count > 1; }")
    assert "a quote or a newline" in hone("cc", "gcc", "-S", name, "-o", "out.s").stderr
    assert "\n.error" not in Path("out.s").read_text()
    os.mkdir(ODD)
    copied(name, f"{ODD}/plain.c")
    assert hone("cc", "gcc", "-g", "-c", "plain.c", cwd=ODD).stderr == ""


def test_counting_in_source(hone, source):
    compiler, flags = "clang-22", ["-O2", "-DHONE_DISABLE", INCLUDE]
    assert hone("cc", compiler, *flags, source, "-o", "counting").stderr == ""
    run("./counting", *ARGUMENTS)
    for command in ["report"], ["report", "--by", "function,line"], ["report", "--annotate=*.c"]:
        assert_text(said(hone(*command)), f"{SHOWN}.c")
    assert_text(exported(hone, "hone.prof", "lcov"))
    assert_text(said(hone("cc", "--use", "hone.prof", compiler, *flags, "-c", source)))
    assert Path(f"{ODD}.o").exists()
