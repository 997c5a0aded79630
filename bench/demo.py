"""Optimizes the installed C++ compiler with one command, and times it before and after."""
import argparse
import subprocess
import sys
from pathlib import Path

from .measure import BenchError, Command, run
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

    compare = Command([arguments.hone, "compare", "--pairs", str(PAIRS), "--name", "before",
                       "--name", "after",
                       *(str(compilation(each, test, "-")) for each in (original, faster))])
    print(f"\nCompiling another source with each, {PAIRS} times:\n\n$ {compare}\n",
          flush=True)
    if subprocess.run(compare.words, stdin=subprocess.DEVNULL).returncode != 0:
        raise BenchError("hone failed")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"demo: {error}")
