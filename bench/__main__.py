"""Measures hone beside BOLT: on stripped files, trained on one input and timed on another."""
import argparse
import os
import re
import sys
from pathlib import Path

from . import (accuracy_table, analysis_table, changed_code, command_table, compiler_tables,
               file_tables, live_tables, metrics_table, online_tables, pass_tables, profile_tables,
               scaling_table, server_table, source_tables, speed_table, tool_tables)
from .measure import BenchError
from .report import Report
from .subjects import UNTUNED, Bench, Subject, build_workloads, workload_names

TABLES = {table.__name__: table for table in (
    speed_table.speed, pass_tables.ablation, pass_tables.wins,
    file_tables.counting, file_tables.cost, file_tables.size, file_tables.moved,
    file_tables.traps, scaling_table.scaling, command_table.commands,
    live_tables.recording, live_tables.startup, live_tables.pause, live_tables.sparse,
    live_tables.running, online_tables.online, online_tables.online_cost,
    online_tables.online_pause, server_table.online_servers, tool_tables.tools,
    compiler_tables.recompiled, compiler_tables.exporting, changed_code.changed,
    profile_tables.profiles, metrics_table.metrics, accuracy_table.accuracy,
    analysis_table.analyzing, source_tables.source_counting, source_tables.source_compiling,
    source_tables.source_use)}
WITHOUT_WORKLOADS = {"metrics", "accuracy", "analyzing", "wins", "online_servers", "scaling",
                     "commands", "source_counting", "source_compiling", "source_use"}


def parse_arguments() -> argparse.Namespace:
    names = workload_names()
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("--hone", type=Path, default=Path("build/hone"), metavar="FILE")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), metavar="DIR",
                        help="where rewritten files, profiles, caches and results.md go; "
                             "runs at the same time each need their own")
    parser.add_argument("--built", type=Path, metavar="DIR",
                        help="use the workloads already built there, and BOLT's files beside them")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names, metavar="NAME",
                        help=f"some of: {' '.join(names)}")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES),
                        metavar="NAME", help=f"some of: {' '.join(TABLES)}")
    parser.add_argument("--pairs", type=int, default=21, metavar="N",
                        help="timed runs of each program (21)")
    parser.add_argument("--long-pairs", type=int, default=6, metavar="N",
                        help="the same for long runs: `online`, `online_pause`, "
                             "`source_compiling` and thread-safe counters (6)")
    parser.add_argument("--together", action="store_true",
                        help="time `speed`, `online_cost` and the `source_` tables "
                             "with `hone compare --together`")
    parser.add_argument("--passes", nargs="+", default=[], metavar="NAME",
                        help="for `ablation` and `wins`, only these")
    parser.add_argument("--no-bolt-counting", dest="bolt_counting", action="store_false",
                        help="leave BOLT's slow instrumented copies out of `counting`")
    parser.add_argument("--tools", nargs="+", choices=tool_tables.TOOLS,
                        default=list(tool_tables.TOOLS), metavar="NAME",
                        help=f"for `tools`, some of: {' '.join(tool_tables.TOOLS)}")
    parser.add_argument("--no-baked", dest="baked", action="store_false",
                        help="leave baked files out of `tools`")
    parser.add_argument("--peers", nargs="*", choices=tool_tables.PEERS, default=tool_tables.PEERS,
                        metavar="NAME", help="for `tools`, none or some of: valgrind, and "
                                             "dynamorio, which needs DYNAMORIO_HOME")
    parser.add_argument("--peer-pairs", type=int, default=3, metavar="N",
                        help="timed runs of each of those (3)")
    arguments = parser.parse_args()
    if set(arguments.workloads) <= set(UNTUNED) and set(arguments.tables) - {"speed", "ablation"}:
        parser.error(f"only `speed` and `ablation` take {', '.join(UNTUNED)}")
    if min(arguments.pairs, arguments.long_pairs, arguments.peer_pairs) < 1:
        parser.error("--pairs, --long-pairs and --peer-pairs must be at least 1")
    return arguments


def heading(pairs: int) -> str:
    model = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)[0]
    return (f"{model}, {len(os.sched_getaffinity(0))} cores. A ratio is the median of {pairs} "
            f"shuffled pairs, with its {'95% interval' if pairs >= 6 else 'range'}.\n")


def main() -> None:
    arguments = parse_arguments()
    output = arguments.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    workloads = (arguments.built or output / "workloads").resolve()
    if not arguments.built and set(arguments.tables) - WITHOUT_WORKLOADS:
        build_workloads(workloads)
    hone = arguments.hone.resolve()
    subjects = [Subject(name, workloads, output, hone) for name in arguments.workloads]
    report = Report(output / "results.md", heading(arguments.pairs))
    bench = Bench([each for each in subjects if each.name not in UNTUNED],
                  [each for each in subjects if each.name in UNTUNED], arguments.pairs,
                  arguments.long_pairs, arguments.together, arguments.passes, hone, output,
                  arguments.bolt_counting, arguments.tools, arguments.baked, arguments.peers,
                  arguments.peer_pairs, report)

    print(report.heading, flush=True)
    for name in arguments.tables:
        print(TABLES[name](bench), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
