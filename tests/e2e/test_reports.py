"""`hone report` and `hone export`."""
import json
import re
from pathlib import Path

import pytest

import oracles
from harness import function_named, run


@pytest.fixture
def partly_measured(hone, hard_case):
    """A program whose hot function `inside` stays in place; its profile is hone.prof."""
    program = hard_case("data-in-text.gcc-pie")
    run(hone.instrument(program, "counting"))
    return program


def test_text_lists_the_hottest_functions_first(hone, counting_scenarios):
    run(counting_scenarios, "once")
    text = hone("report").stdout
    rows = re.findall(r"^ +([\d.]+)% +[\d,]+ +([\d,]+) +(\w+)$", text, re.M)
    assert [row[1:] for row in rows[:2]] == [("1", "work"), ("25,000", "tick")]
    assert sum(float(share) for share, _, _ in rows) == pytest.approx(100, abs=0.1)
    assert "tick" not in hone("report", "--top", "1").stdout


def test_text_lists_the_busiest_module_first(hone, scenarios):
    hone.record(scenarios, "once")
    hone("record", "-o", "other.prof", "--", "sh", "-c", "true")
    hone("merge", "hone.prof", "other.prof", "-o", "hone.prof")
    totals = [int(total.replace(",", ""))
              for total in re.findall(r"^  ([\d,]+) instructions in", hone("report").stdout, re.M)]
    assert len(totals) >= 4 and totals == sorted(totals, reverse=True)


def test_json_agrees_with_callgrind_and_the_file(hone, scenarios, counting_scenarios):
    counts = oracles.read_counts(oracles.callgrind("reference", scenarios, "once"), "scenarios")
    run(counting_scenarios, "once", env={"HONE_PROFILE": "named"})
    report = json.loads(hone("report", "--json", env={"HONE_PROFILE": "named"}).stdout)
    (module,) = report["modules"]
    assert (module["path"], module["build_id"], module["runs"]) == \
        (str(scenarios), oracles.build_id(scenarios), 1)
    ranges = oracles.Symbols(scenarios).ranges
    for name in ("work", "tick", "often"):
        function = function_named(module, name)
        assert int(function["address"], 16) == ranges[name].start
        assert function["calls"] == counts[ranges[name].start]
        assert function["instructions_run"] == sum(counts[address] for address in ranges[name])


def test_edge_counts_are_callgrinds_jumps(hone, scenarios, counting_scenarios):
    trace = oracles.callgrind("reference", "--collect-jumps=yes", "--toggle-collect=work",
                              scenarios, "once")
    run(counting_scenarios, "once")
    exported = Path(hone.export("hone.prof", "exported")).read_text()
    (work,) = (part for part in re.split(r"^fn=", exported, flags=re.M) if "/100000 " in part)
    branches = re.compile(r"^jcnd=(\d+)/(\d+)", re.M)
    assert sorted(branches.findall(work)) == sorted(branches.findall(Path(trace).read_text()))


def test_function_left_in_place_is_not_measured_and_never_zero(hone, partly_measured):
    inside = function_named(hone.modules()[partly_measured.name], "inside")
    assert inside["reason"] == "unreached-bytes" and inside["explanation"]
    assert inside["calls"] is inside["instructions_run"] is inside["share"] is None
    text = hone("report").stdout
    assert inside["explanation"] in text
    assert [line.split()[:3] for line in text.splitlines() if " inside " in line + " "] == \
        [["not", "measured", "inside"]]
    exported = hone.export("hone.prof", "exported")
    assert "not measured: inside" in Path(exported).read_text()
    assert not set(oracles.read_counts(exported, partly_measured.name)) & \
        set(oracles.Symbols(partly_measured).ranges["inside"])


def test_export_names_the_original_and_callgrind_annotate_reads_it(hone, partly_measured):
    exported = hone.export("hone.prof", "exported")
    objects = re.findall(r"^ob=\(\d+\) (.*)", Path(exported).read_text(), re.M)
    assert objects == [str(partly_measured)]
    result = run("callgrind_annotate", exported)
    total = hone.modules()[partly_measured.name]["instructions_run"]
    assert result.stderr == ""
    assert re.search(rf"{total:,} .*PROGRAM TOTALS", result.stdout) and ":between" in result.stdout


def test_profile_needs_no_binary(hone, scenarios):
    Path("program").write_bytes(scenarios.read_bytes())
    Path("program").chmod(0o700)
    run(hone.instrument("program", "counting"), "once")
    before = hone("report").stdout
    Path("counting").unlink()
    Path("program").rename("moved")
    assert hone("report").stdout == before
    assert oracles.new_code(hone.optimize("moved", "hone.prof", "fast"))


def test_names_are_demangled(hone, hard_case):
    run(hone.instrument(hard_case("eh-cleanup.gcc-pie"), "counting"))
    mangled = [function for function in hone.modules()["eh-cleanup"]["functions"]
               if (function["symbol"] or "").startswith("_Z")]
    assert mangled
    for function in mangled:
        assert run("c++filt", function["symbol"]).stdout.startswith(function["name"])
