"""Optimizes the installed C++ compiler with one command, and times it before and after."""
import argparse
import subprocess
import sys
from pathlib import Path

from .measure import BenchError, Command, compare, run
from .subjects import SOURCES

PAIRS = 15


def compilation(compiler: Path, source: Path, output: str) -> Command:
    return Command([compiler, "-quiet", "-O2", "-w", "-frandom-seed=1", source, "-o", output])


def preprocess(name: str, directory: Path) -> Path:
    result = directory / f"{name}.ii"
    run(Command(["g++", "-O2", "-E", "-P", SOURCES / "inputs" / f"{name}.cc", "-o", result]))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.demo", description=__doc__)
    parser.add_argument("--hone", type=Path, default=Path("build/hone"), metavar="FILE")
    parser.add_argument("--output", type=Path, default=Path("build/demo"), metavar="DIR")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    train, test = (preprocess(name, arguments.output) for name in ("train", "test"))
    original = Path(run(Command(["g++", "-print-prog-name=cc1plus"])).output.decode().strip())
    faster = arguments.output / "cc1plus.fast"

    optimize = compilation(original, train, "/dev/null").under(
        arguments.hone, "optimize", "-o", faster, "--")
    print(f"\nOptimizing GCC's C++ compiler as it is installed, which stays untouched:\n\n"
          f"$ {optimize}\n", flush=True)
    if subprocess.run(optimize.words).returncode != 0:
        raise BenchError("hone failed")

    print(f"\nCompiling another source with each, {PAIRS} times in shuffled order...", flush=True)
    [result] = compare(compilation(original, test, "-"), [compilation(faster, test, "-")], PAIRS)
    print(f"\n  before  {result.baseline_seconds:.3f} s of CPU time  {original}\n"
          f"  after   {result.baseline_seconds * result.median:.3f} s of CPU time  {faster}\n\n"
          f"That is {abs(1 - result.median):.1%} {'less' if result.median < 1 else 'more'} time "
          f"(after/before is {result.low:.3f} to {result.high:.3f}, with 95% confidence).\n"
          f"Both wrote the same assembly in every run.")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"demo: {error}")
