"""hone analyze's command and outputs: JSON, tables, DOT, SVG and the page."""
import itertools
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browser import chromium
from harness import assert_one_line, compile_program, run

SVG = "{http://www.w3.org/2000/svg}"

MADD = """define i32 @madd(i32 %a, i32 %b, i32 %c) {
entry:
  %product = mul i32 %a, %b
  %sum = add i32 %product, %c
  ret i32 %sum
}
"""

# Eight products that wait for nothing: at width W they take ceil(8 / W) + 1 cycles, and the
# return shares the last.
WIDE = ("define void @wide(i32 %a) {\nentry:\n" +
        "".join(f"  %p{i} = mul i32 %a, {i + 3}\n" for i in range(8)) + "  ret void\n}\n")

POWER = """define i32 @power(i32 %x, i32 %n) {
entry:
  br label %body
body:
  %i = phi i32 [0, %entry], [%next, %body]
  %value = phi i32 [1, %entry], [%cubed, %body]
  %squared = mul i32 %value, %x
  %cubed = mul i32 %squared, %x
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %body, label %done, !prof !0
done:
  ret i32 %cubed
}
!0 = !{!"branch_weights", i32 9, i32 1}
"""

HOSTILE = '</script><b id="x">&amp;\\N"];\x1b[2J\né'
SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\n", "\\x0a")

EXPECTING = """volatile int sink;
__attribute__((noinline)) void step(int i)
{
    if (__builtin_expect(i % 10 != 0, 0))
        sink = i;
    if (__builtin_expect(i % 10 != 3, 1))
        sink = -i;
}
int main(void)
{
    for (int i = 0; i < 1000; i++)
        step(i);
}
"""


def written(text, name="input.ll"):
    Path(name).write_text(text)
    return name


def analysis(hone, *arguments):
    return json.loads(hone("analyze", *arguments, "--json").stdout)


def blocks_of(result):
    return [block for function in result["functions"] for block in function["blocks"]]


def table(text, title):
    """The cells of each row under a title, without the headings."""
    lines = text.split(title)[1].split("\n\n")[0].splitlines()[2:]
    return [re.split(r"\s{2,}", line.strip()) for line in lines]


def texts_in(picture):
    return [element.text for element in ElementTree.fromstring(picture).iter(f"{SVG}text")]


def hostile_ir():
    name = '"' + "".join(f"\\{byte:02X}" for byte in HOSTILE.encode()) + '"'
    return written(POWER.replace("power", name).replace("body", name))


@pytest.fixture(scope="module")
def chrome():
    with chromium() as browser:
        browser.resize(1400, 900)
        yield browser


def test_json_of_multiply_and_add(hone):
    text = hone("analyze", written(MADD, "no-suffix"), "--json").stdout
    (function,) = json.loads(text, parse_float=pytest.fail)["functions"]
    (block,) = function["blocks"]
    assert (function["name"], block["name"], block["edges"]) == ("madd", "entry", [])
    assert [block[key] for key in ("wcet", "length", "ilp", "frequency")] == [4, 4, 1, 1]
    assert [(each["asap"], each["alap"], each["slack"]) for each in block["instructions"]] == [
        (0, 0, 0), (2, 2, 0), (3, 3, 0)]
    assert block["critical_path"] == [0, 1, 2]


def test_the_manual_shows_what_is_printed(hone):
    manual = (Path(__file__).parents[2] / "docs" / "analyze.md").read_text()
    example = re.sub("(?m)^    ", "", manual.split("before the totals:\n\n")[1].split("\n\n")[0])
    assert example in hone("analyze", written(MADD)).stdout


def test_a_loop_and_its_bottleneck(hone):
    (function,) = analysis(hone, written(POWER))["functions"]
    assert [block["frequency"] for block in function["blocks"]] == [1, 10, 1]
    assert function["blocks"][1]["edges"] == [{"to": "body", "probability": 0.9},
                                              {"to": "done", "probability": 0.1}]
    (loop,) = function["loops"]
    assert (loop["header"], loop["bottleneck"]) == ("body", "chain")
    assert {2, 3} <= {step["instruction"] for step in loop["chain"]}
    (row,) = table(hone("analyze", "input.ll").stdout, "Loops, by")
    assert row == ["10", str(loop["cycles"]), loop["explanation"], "body", "power"]
    assert "the issue width of 1" in hone("analyze", "input.ll", "--width", "1").stdout


@pytest.mark.parametrize("options, cycles", [
    ("--width 1", 9), ("--width 8", 2), ("--width 8 --units mul=2", 5),
    ("--width 8 --units alu=1", 9), ("--width 8 --units alu=1,mul=4", 3),
    ("--model two --units any", 2), ("--model two", 5), ("--model two --units pair=1", 9),
    ("--model two --units pair=4", 3), ("--model two --units left=3", 3)])
def test_width_and_units(hone, options, cycles):
    written("width 8\nunits left right\ngroup pair = left right\n* : 1 pair\nmul : 2 pair\n", "two")
    options = options.replace("two", "./two").split()
    assert blocks_of(analysis(hone, written(WIDE), *options))[0]["cycles"] == cycles


def test_sweep(hone):
    sweep = analysis(hone, written(WIDE), "--sweep")["sweep"]
    assert {step["width"]: step["cycles"] for step in sweep["widths"]} == {
        1: 9, 2: 5, 3: 4, 4: 3, 5: 3, 6: 3, 8: 2, 12: 2, 16: 2, None: 2}
    assert sweep["sufficient_width"] == 8
    assert "stops paying at width 2" in hone(
        "analyze", "input.ll", "--sweep", "--units", "mul=2").stdout


def test_calls_weigh_the_functions_and_the_sweep(hone):
    counted = (WIDE.replace(") {", ") !prof !1 {") + MADD.replace(") {", ") !prof !2 {") +
               '!1 = !{!"function_entry_count", i64 1}\n!2 = !{!"function_entry_count", i64 999}\n')
    sweep = analysis(hone, written(counted), "--sweep")["sweep"]
    assert (sweep["sufficient_width"], sweep["widths"][0]["cycles"]) == (1, 999 * 4 + 9)
    rows = table(hone("analyze", "input.ll").stdout, "Functions, by")
    assert [(row[1], row[-1]) for row in rows] == [("999", "madd"), ("1", "wide")]


def test_what_the_model_lacks_is_counted_and_named(hone):
    arguments = written(WIDE), "--model", "./" + written("width 2\nret : 1\n", "sparse")
    assert analysis(hone, *arguments)["unknown_instructions"] == [{"name": "mul", "count": 8}]
    assert table(hone("analyze", *arguments).stdout, "8 instructions that the model") == [
        ["8", "mul"]]


def test_a_function_that_is_passed_over_is_named(hone):
    written(".text\n.globl broken\n.type broken,@function\nbroken: .cfi_startproc\nnop\n"
            ".byte 6\nret\n.cfi_endproc\n.size broken,.-broken\n", "broken.s")
    run("gcc", "-shared", "broken.s", "-o", "broken.so")
    assert "broken" in [each["name"] for each in analysis(hone, "broken.so")["passed_over"]]
    assert "broken" in [row[0] for row in table(hone("analyze", "broken.so").stdout, "passed over")]
    assert_one_line(hone("analyze", "broken.so", "--function", "broken", "--svg", "cfg", status=1),
                    "passed over")


def test_what_passes_changed(hone):
    arguments = written(WIDE + MADD), "--passes", "default<O2>"
    assert analysis(hone, *arguments)["changes"] == [{
        "name": "wide", "before": {"blocks": 1, "instructions": 9},
        "after": {"blocks": 1, "instructions": 1}}]
    assert table(hone("analyze", *arguments).stdout, "passes changed") == [
        ["1", "1", "9", "1", "wide"]]


def test_a_profile_that_contradicts_builtin_expect(hone):
    source = written(EXPECTING, "expecting.c")
    run("clang-22", "-O2", "-g", source, "-o", "expecting")
    run("clang-22", "-O2", "-g", source, "-S", "-emit-llvm")
    run(hone.instrument("expecting", "counting"))
    (found,) = analysis(hone, "expecting.ll", "-p", "hone.prof")["contradictions"]
    assert (found["function"], found["line"], found["probability"]) == (
        "step", 4, pytest.approx(0.1, abs=0.005))
    (row,) = table(hone("analyze", "expecting.ll", "-p", "hone.prof").stdout, "__builtin_expect")
    assert row[:3] == ["expecting.c:4", f"{found['probability']:.2%}", "1,000"]
    assert analysis(hone, "expecting.ll")["contradictions"] == []


def test_a_real_program_keeps_the_rules_on_any_number_of_cores(hone):
    arguments = "analyze", "/usr/bin/ls", "--model", "zen3", "--sweep", "--json"
    text = hone(*arguments).stdout
    assert text == run("taskset", "-c", min(os.sched_getaffinity(0)), hone.path, *arguments).stdout
    result = json.loads(text)
    assert result["summary"]["blocks"] == len(blocks_of(result)) > 1000
    for block in blocks_of(result):
        instructions = block["instructions"]
        assert block["length"] <= block["cycles"] <= block["wcet"]
        assert all(each["alap"] - each["asap"] == each["slack"] >= 0 for each in instructions)
        assert all(instructions[index]["slack"] == 0 for index in block["critical_path"])
        assert not block["edges"] or abs(
            sum(edge["probability"] for edge in block["edges"]) - 1) < 1e-6
        for each, key in itertools.product(block["dependences"], ("asap", "alap", "cycle")):
            assert instructions[each["to"]][key] >= instructions[each["from"]][key] + each["delay"]
    cycles = [step["cycles"] for step in result["sweep"]["widths"]]
    assert cycles == sorted(cycles, reverse=True)


@pytest.mark.parametrize("kind", ["cfg", "deps"])
def test_pictures_have_what_the_json_has(hone, scenarios, kind):
    arguments = "analyze", scenarios, "--function", "work", "--function", "main"
    blocks = blocks_of(json.loads(hone(*arguments, "--json").stdout))
    nodes = len(blocks) if kind == "cfg" else sum(len(block["instructions"]) for block in blocks)
    edges = sum(len(block["edges" if kind == "cfg" else "dependences"]) for block in blocks)
    hone(*arguments, "--dot", kind, "-o", "graph.dot")
    assert run("gc", "-n", "-e", "graph.dot").stdout.splitlines()[-1].split()[:2] == [
        str(nodes), str(edges)]
    picture = hone(*arguments, "--svg", kind).stdout
    assert (picture.count('class="node'), picture.count('class="edge')) == (nodes, edges)
    for part in ElementTree.fromstring(picture).iter(f"{SVG}g"):
        boxes = [[int(box.get(key)) for key in ("x", "y", "width", "height")]
                 for box in part.findall(f"{SVG}g[@class]/{SVG}rect")]
        for (x, y, width, height), (left, top, wide, high) in itertools.combinations(boxes, 2):
            assert x + width < left or left + wide < x or y + height < top or top + high < y


def test_the_chart_has_a_bar_for_each_instruction(hone):
    picture = hone("analyze", written(POWER), "--svg", "schedule", "--block", "body").stdout
    starts = [float(box.get("x")) for box in ElementTree.fromstring(picture).iter(f"{SVG}rect")
              if box.get("class", "").startswith("bar")]
    cycles = [each["cycle"] for each in blocks_of(analysis(hone, "input.ll"))[1]["instructions"]]
    step = (max(starts) - min(starts)) / max(cycles)
    assert [(start - min(starts)) / step for start in starts] == pytest.approx(cycles)


def test_names_stay_text(hone):
    (function,) = analysis(hone, hostile_ir())["functions"]
    assert function["name"] == function["blocks"][1]["name"] == HOSTILE
    text = hone("analyze", "input.ll").stdout
    assert f"Function {SHOWN}:" in text and "\x1b" not in text
    for kind in "cfg", "deps", "schedule":
        pictures = [hone("analyze", "input.ll", "--svg", kind).stdout]
        if kind != "schedule":
            hone("analyze", "input.ll", "--dot", kind, "-o", "graph.dot")
            drawn = run("dot", "-Tsvg", "graph.dot")
            assert drawn.stderr == ""
            pictures.append(drawn.stdout)
        assert all(any(SHOWN in text for text in texts_in(picture)) for picture in pictures)


def test_the_page_needs_no_profile(hone, chrome):
    hone("analyze", hostile_ir(), "--sweep", "--html", "page.html")
    chrome.open("page.html")
    assert chrome.texts("nav a:not([hidden])") == ["Analysis"]
    chrome.find(".overview", "stops paying")
    chrome.click(".findings a")
    assert chrome.texts("h1") == [SHOWN] and chrome.texts("#x") == []
    instructions = blocks_of(analysis(hone, "input.ll"))[1]["instructions"]
    assert [row[2:6] for row in chrome.rows(".schedule tbody tr")] == [
        [str(each[key]) for key in ("asap", "alap", "slack", "cycle")] for each in instructions]
    chrome.click("[data-tab=dependences]")
    assert len(chrome.texts(".dependences-pane .node")) == len(instructions)
    chrome.click(".flow-pane .node", "done")
    assert len(chrome.texts(".dependences-pane .node")) == 1
    chrome.click("[data-tab=loops]")
    chrome.find(".loops-pane h2", "a loop-carried chain")
    assert chrome.complaints() == []


def test_the_report_has_the_analysis_of_hot_functions(hone, chrome):
    program = compile_program("expecting", Path(written(EXPECTING, "expecting.c")).absolute())
    run(hone.instrument(program, "counting"))
    hone("report", "--html", "page.html")
    chrome.open("page.html")
    chrome.click("a.name", "step")
    chrome.click(".identity a", "analysis")
    assert chrome.texts("h1") == ["step"] and chrome.rows(".schedule tbody tr")
    chrome.click("nav a", "Analysis")
    assert ["1,000", "step"] in [[row[1], row[-1]] for row in chrome.rows(".findings tr")]
    assert chrome.complaints() == []


@pytest.mark.parametrize("arguments, cause", [
    ("", "no file"), ("absent", "No such file"), (".", "directory"), ("empty", "is empty"),
    ("junk", "neither an ELF file nor LLVM IR"), ("input.ll --function absent", "no function"),
    ("input.ll --block absent", "no block"), ("input.ll --svg deps --block absent", "no block"),
    ("input.ll --dot schedule", "of cfg|deps,"), ("input.ll --json --svg cfg", "choose one"),
    ("input.ll --width 0", "--width"), ("input.ll --width wide", "--width"),
    ("input.ll --units alu", "NAME=COUNT"), ("input.ll --units warp=1", "none of: alu"),
    ("input.ll --units alu=30,mul=3", "more than 32"), ("/usr/bin/ls --svg cfg", "--function"),
    ("/usr/bin/ls --passes dce", "only for LLVM IR")])
def test_a_bad_request_gives_one_line_and_no_output(hone, arguments, cause):
    written(MADD), written("", "empty"), written("\0\1\2", "junk")
    assert_one_line(hone("analyze", *arguments.split(), "-o", "result", status=None), cause)
    assert not Path("result").exists()


def test_the_input_is_never_replaced(hone):
    assert_one_line(hone("analyze", written(MADD), "-o", "input.ll", status=1), "the input")
    assert Path("input.ll").read_text() == MADD
