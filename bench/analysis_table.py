"""The table for the speed of `hone analyze`, beside llvm-mca's."""
import re
from dataclasses import dataclass
from pathlib import Path

from .measure import BenchError, Command, note, run
from .profile_tables import measure_job
from .report import Table
from .subjects import Bench

SAMPLED_BLOCKS = 2000
SAMPLED_BYTES = 100_000
ENTRY_FIELD = slice(24, 32)  # Of an ELF header.


@dataclass(frozen=True)
class Rate:
    """Blocks for each second."""

    wall: float
    cpu: float


def sample_blocks(program: Path) -> list[list[str]]:
    """Those that follow the entry point. Like hone's, they end at calls."""
    with program.open("rb") as file:
        entry = int.from_bytes(file.read(ENTRY_FIELD.stop)[ENTRY_FIELD], "little")
    listing = run(Command(["llvm-objdump-22", "-d", "--no-show-raw-insn",
                           f"--start-address={entry}", f"--stop-address={entry + SAMPLED_BYTES}",
                           program])).output.decode()
    blocks: list[list[str]] = [[]]
    for text in re.findall(r"^ *[0-9a-f]+:\s+([a-z][^<#\n]*)", listing, re.M):
        blocks[-1].append(text)
        if re.match("j|call|ret", text):
            blocks.append([])
    return blocks[:-1][:SAMPLED_BLOCKS]


def add_mca_row(table: Table, hone: Path, program: Path, source: Path) -> Rate:
    blocks = sample_blocks(program)
    source.write_text("".join("\n".join(["# LLVM-MCA-BEGIN", *block, "# LLVM-MCA-END\n"])
                              for block in blocks))
    command = Command(["llvm-mca-22", "-mcpu=native", "-all-views=false", "-summary-view", source])
    if run(command).output.count(b"Total Cycles:") != len(blocks):
        raise BenchError(f"llvm-mca left out blocks of {source}")
    return add_rate(table, hone, "llvm-mca, in one process", command, len(blocks))


def add_rate(table: Table, hone: Path, job: str, command: Command, blocks: int) -> Rate:
    measured = measure_job(hone, command)
    rate = Rate(blocks / measured.wall, blocks / measured.cpu)
    table.add(job, *measured.cells(), f"{blocks:,}", f"{rate.wall:,.0f}", f"{rate.cpu:,.0f}")
    return rate


def analyzing(bench: Bench) -> Table:
    table = bench.report.table("Analyzing cc1plus", ["job", "wall time", "CPU time", "peak memory",
                                                     "blocks", "a second", "a CPU second"])
    note("cc1plus: timing hone analyze and llvm-mca")
    program = Path(run(Command(["g++", "-print-prog-name=cc1plus"])).output.decode().strip())
    tables = Command([bench.hone, "analyze", program])
    blocks = int(re.findall(r"([\d,]+) blocks", run(tables).output.decode())[0].replace(",", ""))
    written = bench.output / "cc1plus.json"
    as_json = Command([*tables.words, "--json", "-o", written], leaves_behind=written)
    ours = add_rate(table, bench.hone, "hone analyze --json, to a file", as_json, blocks)
    add_rate(table, bench.hone, "hone analyze", tables, blocks)
    add_rate(table, bench.hone, "hone analyze --sweep", Command([*tables.words, "--sweep"]), blocks)
    theirs = add_mca_row(table, bench.hone, program, bench.output / "blocks.s")
    table.goal(blocks / ours.wall < 10, "all of cc1plus takes under 10 s, JSON included")
    for clock, ratio in ("wall", ours.wall / theirs.wall), ("CPU", ours.cpu / theirs.cpu):
        table.goal(ratio >= 100, f"with JSON, at least 100 times llvm-mca's blocks for each second "
                                 f"of {clock} time ({ratio:.0f} times)")
    return table
