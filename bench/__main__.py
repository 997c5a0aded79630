"""Measures hone beside BOLT: on stripped files, trained on one input and timed on another."""
import argparse
import os
import re
import sys
from pathlib import Path

from .measure import BenchError
from .subjects import Subject, build_workloads, workload_names
from .tables import TABLES


def parse_arguments() -> argparse.Namespace:
    names = workload_names()
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("--hone", type=Path, default=Path("build/hone"), metavar="FILE")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), metavar="DIR",
                        help="where rewritten files, profiles and results.md go")
    parser.add_argument("--built", type=Path, metavar="DIR",
                        help="use the workloads already built there, and BOLT's files beside them")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names, metavar="NAME",
                        help=f"some of: {' '.join(names)}")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES),
                        metavar="NAME", help=f"some of: {' '.join(TABLES)}")
    parser.add_argument("--pairs", type=int, default=21, metavar="N",
                        help="timed runs of each program (21)")
    arguments = parser.parse_args()
    if arguments.pairs < 1:
        parser.error("--pairs must be at least 1")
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
    if not arguments.built:
        build_workloads(workloads)
    subjects = [Subject(name, workloads, output, arguments.hone.resolve())
                for name in arguments.workloads]

    parts = [heading(arguments.pairs)]
    print(parts[0], flush=True)
    for name in arguments.tables:
        parts.append(str(TABLES[name](subjects, arguments.pairs)))
        print(parts[-1], flush=True)
        (output / "results.md").write_text("\n".join(parts))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
