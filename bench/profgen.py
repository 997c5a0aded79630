"""Gives llvm-profgen the counts of a hone profile, as if they were branch records."""
import json
import re
from collections import Counter
from pathlib import Path

from .measure import Command, run


def write_counts(hone: Path, profile: Path, binary: Path, output: Path) -> None:
    """Writes its unsymbolized input: a range for each block, and a branch for each call."""
    listing = run(Command(["objdump", "--disassemble", "--no-show-raw-insn", binary])).output
    addresses = [each.decode() for each in re.findall(rb"^ *([0-9a-f]+):\t", listing, re.M)]
    numbers = {address: number for number, address in enumerate(addresses)}
    report = json.loads(run(Command([hone, "report", profile, "--json"])).output)
    (module,) = (each for each in report["modules"] if Path(each["path"]).name == binary.name)
    ranges: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for function in module["functions"]:
        for block in function.get("blocks", []):
            if block["count"] and block["instructions"]:
                first = block["address"][2:]
                last = addresses[numbers[first] + block["instructions"] - 1]
                ranges[f"{first}-{last}"] += block["count"]
                if block.get("callee"):
                    calls[f"{last}->{block['callee'][2:]}"] += block["count"]
        for target in function.get("indirect_targets", []):
            if target["target"] and target["count"]:
                calls[f"{target['site'][2:]}->{target['target'][2:]}"] += target["count"]
    output.write_text("".join(
        f"{len(counts)}\n" + "".join(f"{key}:{count}\n" for key, count in counts.items())
        for counts in (ranges, calls)))


def conversion(binary: Path, counts: Path, output: Path) -> Command:
    return Command(["llvm-profgen-22", f"--binary={binary}", f"--unsymbolized-profile={counts}",
                    "--use-offset=0", "--format=text", f"--output={output}"])


def similarity(first: Path, second: Path) -> float:
    """From 0 to 1, as llvm-profdata sees two sample profiles."""
    said = run(Command(["llvm-profdata-22", "overlap", "--sample", first, second])).output
    return float(re.findall(rb"Whole program profile similarity: ([\d.]+)%", said)[0]) / 100
