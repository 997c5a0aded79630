"""Runs each fuzz target for a while, and fails if any has found something."""
import argparse
import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

from harness import Hone
from seeds import FEEDERS, TARGETS

# No input is larger than 100 KB, so what passes these is a hang or a runaway allocation.
LIMITS = ["-timeout=10", "-malloc_limit_mb=512", "-rss_limit_mb=2048"]
SANITIZERS = {"ASAN_OPTIONS": "malloc_context_size=8:quarantine_size_mb=16:handle_abort=1",
              "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}


def fuzz(name, arguments):
    """The corpus stays, and a later run goes on from it."""
    corpus, log = Path("corpus", name), Path(f"{name}.log").absolute()
    corpus.mkdir(parents=True, exist_ok=True)
    if not any(corpus.iterdir()):
        for seed in TARGETS[name](arguments.hone):
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    fed = [path for other in FEEDERS.get(name, []) if (path := Path("corpus", other)).exists()]
    with log.open("w") as output:
        status = subprocess.call(
            [arguments.fuzzer, corpus, *fed, f"-max_total_time={arguments.seconds}", *LIMITS,
             f"-artifact_prefix={name}-", "-print_final_stats=1", "-reduce_inputs=0"],
            env={**SANITIZERS, **os.environ, "FUZZ_TARGET": name}, stdin=subprocess.DEVNULL,
            stdout=output, stderr=output)
    text = log.read_text(errors="replace")
    runs, edges = (int(["0", *re.findall(pattern, text)][-1])
                   for pattern in (r"number_of_executed_units: (\d+)", r" cov: (\d+)"))
    verdict = f"FAILED; see {log}" if status else "passed"
    print(f"{name:10} {runs:11,} inputs {edges:7,} edges  {verdict}", flush=True)
    return status == 0


def main():
    def path(text):
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hone", type=lambda text: Hone(path(text)), required=True)
    parser.add_argument("--fuzzer", type=path, required=True)
    parser.add_argument("--folder", type=path, required=True)
    parser.add_argument("--seconds", type=int, required=True)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=" ".join(TARGETS))
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"{unknown.pop()} is no target; they are {' '.join(TARGETS)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.folder)
    os.environ.update(HOME=str(arguments.folder), HONE_CACHE=str(arguments.folder / "seed-cache"))
    os.environ.pop("HONE_PROFILE", None)
    os.environ.pop("DEBUGINFOD_URLS", None)
    sys.exit(not all([fuzz(name, arguments) for name in arguments.targets or TARGETS]))


if __name__ == "__main__":
    main()
