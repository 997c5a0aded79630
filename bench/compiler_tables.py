"""The tables for `hone export` to compilers: what the next build gains, and what it costs."""
import itertools
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import profgen
from .measure import compare, note
from .recompiling import (CLANG, DISCRIMINATORS, GCC, LAYOUTS, LINES, PROBES, TEST_SEED, Program,
                          Workshop, duktape, lua)
from .report import Table, share_of_gain
from .subjects import Bench

TOOLS = ("hone", "llvm-profgen")
INSTRUMENTED = "-fprofile-use"
Builds = dict[str, list[Path]]  # By the profile's source. The first has no profile.


def workshops(bench: Bench) -> list[Workshop]:
    folder = bench.output / "recompiled"
    return [Workshop(program, folder / program.name, bench.hone)
            for program in (duktape(), lua(folder / "lua-source"))]


def build_all(workshop: Workshop) -> dict[str, Builds]:
    """By compiler. Builds that others start from come first, so that none is made twice."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(workshop.recorded, (DISCRIMINATORS, PROBES, LINES)))
        jobs = {compiler: {"none": pool.submit(workshop.plain, compiler),
                           INSTRUMENTED: pool.submit(workshop.instrumented, compiler)}
                for compiler in (CLANG, GCC)}
        for method, tool in [*itertools.product((DISCRIMINATORS, PROBES), TOOLS), (LINES, "hone")]:
            jobs[method.compiler][f"{tool}, {method.name}"] = pool.submit(workshop.recompiled,
                                                                          method, tool)
    return {compiler: {name: job.result() for name, job in named.items()}
            for compiler, named in jobs.items()}


def by_layout(program: Program, binaries: list[Path]) -> str:
    """A command that takes the next layout in each round."""
    stem = shlex.quote(str(binaries[0].with_suffix("")))
    arguments = shlex.join(map(str, program.arguments(TEST_SEED)))
    return f"exec {stem}.$((HONE_ROUND % {LAYOUTS} + 1)) {arguments}"


def add_rows(table: Table, bench: Bench, program: Program, compiler: str, builds: Builds) -> None:
    name = program.name
    commands = {source: by_layout(program, binaries) for source, binaries in builds.items()}
    plain = commands.pop("none")
    results = dict(zip(commands, compare(bench.hone, plain, list(commands.values()), bench.pairs)))
    for source, result in results.items():
        table.add(name, compiler, f"{result.baseline_seconds:.2f} s", source, result,
                  share_of_gain(result, results[INSTRUMENTED], "its gain"))
    for method in (DISCRIMINATORS, PROBES) if compiler == CLANG else ():
        ours, theirs = (commands[f"{tool}, {method.name}"] for tool in TOOLS)
        [against] = compare(bench.hone, theirs, [ours], bench.pairs)
        table.goal(against.low <= 1, f"{name} with {method.name} is not slower than from "
                                     f"llvm-profgen beyond noise: {against}")


def recompiled(bench: Bench) -> Table:
    table = bench.report.table(
        f"CPU time once recompiled with a profile, against plain -O2, over {LAYOUTS} link layouts",
        ["program", "compiler", "plain", "profile", "time", f"share of {INSTRUMENTED}'s gain"])
    for workshop in workshops(bench):
        for compiler, builds in build_all(workshop).items():
            note(f"{workshop.program.name}: timing {compiler}'s builds")
            add_rows(table, bench, workshop.program, compiler, builds)
    return table


def exporting(bench: Bench) -> Table:
    table = bench.report.table(
        "CPU time of making clang's profile from the same counts",
        ["program", "built with", *TOOLS, "llvm-profgen/hone", "similarity"])
    speedups, similarities = [], []
    for workshop, method in itertools.product(workshops(bench), (DISCRIMINATORS, PROBES, LINES)):
        commands, outputs = zip(*(workshop.conversion(method, tool, "llvm") for tool in TOOLS))
        [theirs] = compare(bench.hone, commands[0], commands[1:], bench.pairs, "--ignore-output")
        speedups.append(theirs.median)
        similarities.append(profgen.similarity(*outputs))
        table.add(workshop.program.name, f"{method.compiler}, {method.name}",
                  f"{theirs.baseline_seconds:.3f} s", f"{theirs.seconds:.3f} s",
                  f"{speedups[-1]:.1f}x", f"{similarities[-1]:.1%}")
    table.goal(min(speedups) >= 2, "hone is at least twice as fast")
    table.goal(min(similarities) >= 0.95, "the profiles are at least 95% alike")
    return table
