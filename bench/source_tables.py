"""The tables for `hone cc`: what its counters cost, and what `--use` gains."""
from pathlib import Path

from .compiler_tables import by_layout, workshops
from .measure import Command, compare, note, run
from .recompiling import CLANG, GCC, LAYOUTS, TRAIN_SEED, Workshop, is_newer
from .report import Table, share_of_gain
from .subjects import Bench

OWN_COUNTERS = {GCC: ["--coverage"], CLANG: ["-fprofile-instr-generate", "-fcoverage-mapping"]}


def counted(workshop: Workshop, compiler: str) -> list[Path]:
    return workshop.build("source-counts", compiler, [], through=["cc"])


def source_profile(workshop: Workshop, compiler: str) -> Path:
    binary = counted(workshop, compiler)[0]
    profile = binary.with_name("source.prof")
    if not is_newer(profile, binary):
        run(workshop.program.command(binary, TRAIN_SEED)
            .with_environment(HONE_PROFILE=str(profile)))
    return profile


def source_counting(bench: Bench) -> Table:
    table = bench.report.table(
        "CPU time with source counts, against plain -O2",
        ["program", "compiler", "plain", "hone cc", "the compiler's own", "those, thread-safe"])
    worst = 0.0
    for workshop in workshops(bench):
        program, litter = workshop.program, workshop.folder / "litter"
        for compiler, flags in OWN_COUNTERS.items():
            builds = [workshop.plain(compiler), counted(workshop, compiler),
                      workshop.build("coverage", compiler, flags),
                      workshop.build("atomic", compiler, [*flags, "-fprofile-update=atomic"])]
            note(f"{program.name}: timing {compiler}'s builds")
            plain, *rivals = (f"export HONE_PROFILE={Command([litter])} LLVM_PROFILE_FILE=/dev/null"
                              f"; {by_layout(program, binaries)}" for binaries in builds)
            results = compare(bench.hone, plain, rivals[:2], bench.pairs, *bench.timing_options)
            results += compare(bench.hone, plain, rivals[2:], bench.long_pairs, "--warmup=0")
            table.add(program.name, compiler, f"{results[0].baseline_seconds:.2f} s", *results)
            worst = max(worst, results[0].median)
        litter.unlink()
    table.goal(worst <= 1.25, "at most 1.25 times the run time")
    return table


def source_compiling(bench: Bench) -> Table:
    table = bench.report.table(
        f"CPU time of compiling at -O2 with source counts, in {bench.long_pairs} pairs",
        ["program", "compiler", "plain", "hone cc", "the compiler's own"])
    worst = 0.0
    for workshop in workshops(bench):
        program, folder = workshop.program, workshop.folder / "objects"
        folder.mkdir(parents=True, exist_ok=True)
        for compiler, flags in OWN_COUNTERS.items():
            note(f"{program.name}: timing {compiler}")
            each = ["-O2", "-Wall", "-Wextra", *program.flags, "-c"]
            plain, *rivals = (f"cd {Command([folder])}; " + " && ".join(
                str(Command([*start, *each, source])) for source in program.sources)
                for start in ([compiler], [str(bench.hone), "cc", compiler], [compiler, *flags]))
            results = compare(bench.hone, plain, rivals, bench.long_pairs, "--warmup=0",
                              *bench.timing_options)
            table.add(program.name, compiler, f"{results[0].baseline_seconds:.1f} s", *results)
            worst = max(worst, results[0].median)
    table.goal(worst <= 1.5, "at most 1.5 times the compile time")
    return table


def source_use(bench: Bench) -> Table:
    table = bench.report.table(
        f"CPU time once recompiled, against plain -O2, over {LAYOUTS} link layouts; the counts are "
        "from the other compiler's build",
        ["program", "compiler", "plain", "hone cc --use", "-fprofile-use", "share of its gain"])
    slowest = 0.0
    for workshop in workshops(bench):
        for compiler, collector in (GCC, CLANG), (CLANG, GCC):
            profile = source_profile(workshop, collector)
            builds = [workshop.plain(compiler),
                      workshop.build("hinted", compiler, [], [profile],
                                     through=["cc", "--use", profile]),
                      workshop.instrumented(compiler)]
            note(f"{workshop.program.name}: timing {compiler}'s builds")
            plain, *rivals = (by_layout(workshop.program, binaries) for binaries in builds)
            hinted, own = compare(bench.hone, plain, rivals, bench.pairs, *bench.timing_options)
            table.add(workshop.program.name, compiler, f"{hinted.baseline_seconds:.2f} s", hinted,
                      own, share_of_gain(hinted, own, "its gain"))
            slowest = max(slowest, hinted.high)
    table.goal(slowest < 1, "each is faster than plain -O2 beyond noise")
    return table
