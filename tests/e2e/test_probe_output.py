"""`hone probe`: its list, table and trace, and what it refuses."""
import collections
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from decimal import Decimal
from pathlib import Path

import live
import pytest
from harness import assert_one_line, compile_program, finish, run, started
from probing import INCLUDE, NAP, at, counts, measure, read_probes
from tooling import run_tool, write_tool


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("marks") / "marks", "probed_marks.c", INCLUDE)


def listed(hone, *arguments):
    return json.loads(hone("probe", "--list", "--json", *arguments).stdout)["probes"]


def test_listing_sites(hone, marks, probed):
    sites = listed(hone, marks)
    assert {(site["kind"], site["name"]) for site in sites if site["function"] == "step"} == {
        ("begin", "work.step"), ("end", "work.step"), ("value", "work.number"),
        ("value", "work.half")}
    code = run("objdump", "-d", marks).stdout
    no_ops = re.findall(r"^ *(\w+):\t66 66 2e 0f 1f 84 e9", code, re.M)
    assert [site["address"] for site in sites] == [f"0x{address}" for address in no_ops]
    assert len(hone("probe", "--list", marks).stdout.splitlines()) == len(sites)
    assert {site["name"] for site in listed(hone, marks, *at("db:*"))} == {"db:query"}
    assert listed(hone, probed) == []


def test_listing_code(hone, probed):
    found = listed(hone, probed, *at("lea?", "loops:grid"))
    assert [(each["kind"], each["name"]) for each in sorted(found, key=lambda each: each["name"])] \
        == [("loop", "grid#1"), ("loop", "grid#2"), ("function", "leaf")]
    with started(probed, "serve", stdin=subprocess.PIPE) as server:
        live.read_line(server.stdout)
        found = listed(hone, "--pid", server.pid, *at("leaf", "getchar"))
    assert {(each["module"], each["name"]) for each in found} == \
        {("probed", "leaf"), ("libc.so.6", "getchar")}


def test_tools_see_sites_frames_and_time(hone, marks):
    tool = write_tool("sites", r"""
        static uint64_t sites, sum, misplaced, stamp, entry;
        static void enter(uint64_t stack) { entry = stack; }
        static void pass(int64_t value, uint64_t frame, uint64_t now)
        { sum += value; misplaced += frame != entry || now < stamp; stamp = now; }
        static void count(hone_module *m) { while (hone_module_site(m, sites).name) sites++; }
        static void start(hone_function *f)
        { hone_call(hone_at_function_entry(f), enter, hone_arg_register(HONE_RSP)); }
        static void visit(hone_instruction *i) {
            hone_site site = hone_instruction_site(i);
            if (site.name && site.kind == HONE_SITE_INTEGER)
                hone_call(hone_before(i), pass, hone_arg_register(site.reg), hone_arg_frame(),
                          hone_arg_time_stamp());
        }
        static void end(void) { printf("%lu %lu %lu %d\n", sites, sum, misplaced, stamp > 0); }
        HONE_TOOL("sites", "") { hone_on_module(count); hone_on_function(start);
                                 hone_on_instruction(visit); hone_on_exit(end); }""")
    report = run_tool(hone, "live", tool, marks).report
    assert report.splitlines()[0] == f"{len(listed(hone, marks))} 124 0 1"


def test_the_table_goes_to_stderr_once(hone, probed):
    result = hone("probe", *at("leaf", "grid", "loops:leaves"), "--", probed, "plain")
    header, *rows, idle = result.stderr.splitlines()
    assert result.stdout == "610\n" and header.split()[:3] == ["count", "sum", "mean"]
    assert re.fullmatch(r" +1 .* leaves#1 at probed\.c:\d+, 1,000 rounds", rows[0])
    assert re.fullmatch(r"1,000 .*s  leaf", rows[1]) and idle == "1 probe saw no event"


def test_a_row_has_its_numbers_all_in_full_or_all_with_units(hone):
    Path("values.c").write_text("""
        #include <hone/marks.h>
        int main(void)
        {
            for (int i = 0; i < 3; i++) {
                HONE_POINT_VALUE("small", 143360 + i * i);
                HONE_POINT_VALUE("large", 5000000 + i * i);
            }
        }""")
    program = compile_program("values", Path("values.c").absolute(), INCLUDE)
    _, large, small = hone("probe", "--metric", "value", "--", program).stderr.splitlines()
    assert small.split()[:5] == ["3", "430085", "143362", "1.70", "143360"] and "k" not in small
    assert large.split()[1:5] == ["15.0", "M", "5.00", "M"] and large.count("5.00 M") == 5


def test_odd_names_are_escaped_in_every_output(hone, probed):
    program = Path('a"\x1b\\b').absolute()
    run("objcopy", "--redefine-sym", os.fsdecode(b'leaf=odd"\x07\xff'), probed, program)
    shown = 'odd"\\x07\\xff'
    probe = measure(hone, [*at("odd*"), "--trace", "trace.json"], program, "plain").probes[shown]
    assert (probe["count"], probe["module"]) == (1000, 'a"\\x1b\\b')
    assert {event["name"] for event in read_trace()["X"]} == {shown}
    assert hone("probe", *at("odd*"), "--", program, "plain").stderr.endswith(f"  {shown}\n")
    assert hone("probe", "--list", *at("odd*"), program).stdout.endswith(f"  {shown}\n")


def test_a_site_is_told_from_a_function_of_its_name(hone):
    Path("both.c").write_text("""
        #include <hone/marks.h>
        __attribute__((noipa)) void frame(void) { HONE_INTERVAL("frame"); }
        int main(void) { frame(); }""")
    program = compile_program("both", Path("both.c").absolute(), INCLUDE)
    _, *rows = hone("probe", *at("both:frame"), "--", program).stderr.splitlines()
    assert {row.split("  ")[-1] for row in rows} == {"frame", "frame (interval)"}


@pytest.mark.parametrize("columns, statistics", [(120, 7), (80, 6), (40, 2)])
def test_a_terminal_shows_the_table_while_it_runs(hone, probed, columns, statistics):
    master, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, columns, 0, 0))
    with started(hone.path, "probe", *at("leaf"), "-o", "table", "--", probed, "serve",
                 stdin=subprocess.PIPE, stderr=terminal, env={"TERM": "xterm"}) as process:
        os.close(terminal)
        for count in (b"100", b"200"):
            process.stdin.write("x")
            process.stdin.flush()
            screen = b""
            while not re.search(rb"\x1b\[30;1H *" + count + rb" .*leaf", screen):
                screen += os.read(master, 4096)
        heading = re.findall(rb"count .*? wall_ns at", screen)[-1]
        assert len(heading) <= columns and len(heading.split()) == statistics + 3
        finish(process)
    while b"\x1b[r\x1b[29;1H\x1b[J" not in screen:
        screen += os.read(master, 4096)
    os.close(master)
    assert Path("table").read_text().splitlines()[1].split()[0] == "200"


def read_trace(path="trace.json"):
    """By phase. It checks what the format demands of each event, and that a thread's nest."""
    required = {"X": {"ts", "dur"}, "b": {"ts", "cat", "id2"}, "e": {"ts", "cat", "id2"},
                "i": {"ts", "s"}, "C": {"ts", "args"}, "M": {"args"}}
    phases = collections.defaultdict(list)
    for event in json.loads(Path(path).read_text(), parse_float=Decimal)["traceEvents"]:
        assert required[event["ph"]] | {"name", "pid", "tid"} <= set(event)
        phases[event["ph"]].append(event)
    ends = collections.defaultdict(list)
    for event in sorted(phases["X"], key=lambda event: (event["ts"], -event["dur"])):
        stack = ends[event["tid"]]
        while stack and stack[-1] <= event["ts"]:
            stack.pop()
        stack.append(event["ts"] + event["dur"])
        assert stack[-1] == min(stack[-2:])
    assert [event["id2"] for event in phases["b"]] == [event["id2"] for event in phases["e"]]
    return phases


def test_trace_of_sites(hone, marks):
    assert measure(hone, ["--trace", "trace.json"], marks).probes["work.step"]["count"] == 11
    trace = read_trace()
    assert collections.Counter(event["name"] for event in trace["X"] + trace["b"]) == \
        {"work.step": 11, "descent": 4, "overlap": 1, "db:query": 1}
    (begin,), (end,) = ([e for e in trace[phase] if e["name"] == "db:query"] for phase in "be")
    assert end["ts"] - begin["ts"] >= NAP / 1000
    assert [event["args"]["value"] for event in trace["C"] if event["name"] == "work.number"] == \
        [*range(-2, 8), 99]
    assert len(trace["i"]) == 17 and trace["i"][-1]["name"] == "tab\\x09and é"


def test_trace_of_threads_and_processes(hone, probed):
    hone("probe", *at("leaves", "fibonacci", "probed:main"), "--metric", "io_bytes",
         "--trace", "trace.json", "--", probed, "family")
    trace = read_trace()
    names = {(event["name"], event["tid"]): event["args"]["name"] for event in trace["M"]}
    assert collections.Counter((kind, name) for (kind, _), name in names.items()) == {
        ("process_name", "probed"): 2, ("thread_name", "probed"): 2,
        ("thread_name", 'a "worker"\\x0a'): 3}
    assert collections.Counter(event["name"] for event in trace["X"]) == \
        {"main": 2, "leaves": 7, "fibonacci": 1973}
    assert all(("thread_name", event["tid"]) in names and "io_bytes" in event["args"]
               for event in trace["X"])


@pytest.mark.parametrize("flags, cause", [
    (at("missing"), "'missing' matches no site or function"),
    (at("site:step"), "matches no site"),
    (at("loops:step"), "no function with a loop"),
    (at("marks:none.c:3"), "debug information"),
    (at("libnone:step"), "no module is called 'libnone'"),
    (at("libc:strlen"), "try strlen@plt"),
    (["--inside", "work.half"], "matches no interval"),
    (at("a.c:9-3"), "12-20"),
    (at("loops:"), "a name is missing"),
    (at(*map(str, range(65))), "at most 64"),
    (["--metric", "speed"], "no metric 'speed'; choose from wall_ns, "),
    (["--trace", "./result"], "two different files"),
    (["--trace", "no/trace"], "no/trace"),
    (["--list"], "FILE or --pid")])
def test_refusals_come_at_once(hone, marks, flags, cause):
    assert_one_line(hone("probe", *flags, "-o", "result", "--", marks, status=None), cause)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("option", ["-o", "--trace"])
def test_an_output_spares_the_command(hone, option):
    texts = {"script": "#!/bin/sh\n", "plain": "exit\n"}
    for name, text in texts.items():
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    for output, command in [("script", ["./script"]), ("plain", ["sh", "./plain"])]:
        assert_one_line(hone("probe", *at("malloc"), option, output, "--", *command, status=1),
                        "the output would replace")
    assert {path.name: path.read_text() for path in Path().iterdir()} == texts


def test_a_counter_is_measured_or_refused(hone, probed):
    result = hone("probe", *at("leaf"), "--metric", "instructions", "--json", "-o", "probe.json",
                  "--", probed, "plain", status=None)
    if result.returncode:
        assert_one_line(result, "cannot measure instructions: ")
        assert result.stdout == ""
    else:
        leaf = read_probes()["leaf"]  # A busy machine may lend its counters to others.
        values = (leaf["metrics"]["instructions"] or {}).get("values")
        assert leaf["count"] == 1000
        assert values == 1000 or "could not read instructions" in result.stderr


def test_what_a_library_could_bring_is_missed_at_the_end(hone, probed):
    result = hone("probe", "--", probed, "plain", status=1)
    assert_one_line(result, "found no sites")
    result = measure(hone, at("leaf", "missing"), probed, "give-up", status=7)
    assert counts(result.probes) == {"leaf": 3} and result.stderr.count("'missing' matches no") == 1
    result = hone("probe", *at("probed:missing"), "--", probed, "plain", status=1)
    assert result.stdout == ""
    with started(probed, "serve", stdin=subprocess.PIPE) as server:
        live.read_line(server.stdout)
        assert_one_line(hone("probe", *at("probed:missing"), "--pid", server.pid, status=1),
                        "'probed:missing'")
        finish(server)


def test_a_function_that_cannot_move_is_named(hone):
    Path("odd.c").write_text(r"""
        __asm__(".globl odd; .type odd, @function; odd: .cfi_startproc; call 1f; 1: pop %rax; ret\n"
                ".cfi_endproc; .size odd, . - odd");
        void odd(void);
        __attribute__((noipa)) int ordinary(int n) { return 3 * n + 77; }
        int main(void) { odd(); return !ordinary(1); }""")
    program = compile_program("odd", Path("odd.c").absolute())
    for flags in (["--", program], ["--list", program]):
        assert_one_line(hone("probe", *at("odd"), *flags, status=1), "cannot probe odd in odd: it ")
    result = measure(hone, at("odd:o*"), program)
    assert counts(result.probes) == {"ordinary": 1} and "cannot probe odd" in result.stderr


def test_a_file_that_hone_wrote_is_listed_but_left_out(hone, marks):
    optimized = hone.train("optimized", marks)
    assert {site["name"] for site in listed(hone, optimized)} == \
        {site["name"] for site in listed(hone, marks)}
    notice, error = hone("probe", "--", optimized, status=1).stderr.splitlines()
    assert notice.endswith("optimized is left out: hone wrote it") and "left out" in error
