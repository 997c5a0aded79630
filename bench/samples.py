"""Where a program spends its time, as told by perf's timer and readelf. hone has no part in it."""
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .measure import Command, run

NEW_CODE_SECTION = ".hone.text"
HEX = r"(?:0x)?([0-9a-f]+)"
MAPPING = re.compile(rf"PERF_RECORD_MMAP2 .*?\[{HEX}\({HEX}\) @ {HEX} .*?\]: \S+ (.*)")
SAMPLE = re.compile(rf" *{HEX} \((.*)\)")


@dataclass(frozen=True)
class Region:
    """Bytes of a file, and the address at which they lie."""

    address: int
    offset: int
    size: int

    def holds(self, address: int) -> bool:
        return self.address <= address < self.address + self.size

    def overlap(self, other: "Region") -> int:
        end = min(self.address + self.size, other.address + other.size)
        return max(0, end - max(self.address, other.address))


def readelf(option: str, module: Path) -> str:
    return run(Command(["readelf", "--wide", option, module])).output.decode(errors="replace")


def sections(module: Path) -> dict[str, Region]:
    """Those that take up room in the file."""
    rows = re.findall(rf"\] (\S+) +(\w+) +([0-9a-f]{{16}}) {HEX} {HEX} ", readelf("-S", module))
    return {name: Region(int(address, 16), int(offset, 16), int(size, 16))
            for name, kind, address, offset, size in rows if kind != "NOBITS"}


def segments(module: Path) -> list[Region]:
    rows = re.findall(rf"^ +LOAD +{HEX} {HEX} {HEX} {HEX} ", readelf("-l", module), re.M)
    return [Region(int(address, 16), int(offset, 16), int(size, 16))
            for offset, address, _, size in rows]


def perf_record(data: Path, frequency: int = 4000) -> list[str | Path]:
    """The words to put before a command. It leaves nothing in perf's cache in the home folder."""
    return ["perf", "record", "--quiet", "--no-buildid", "--no-buildid-cache", "--no-bpf-event",
            "-e", "cpu-clock:u", "-F", str(frequency), "-o", data]


def read_samples(data: Path, modules: Sequence[Path]) -> dict[Path, Counter[int]]:
    """For each module, the samples at each link-time address."""
    script = run(Command(["perf", "script", "-i", data, "-F", "ip,dso", "--show-mmap-events"]))
    mappings: dict[str, list[Region]] = {str(module.resolve()): [] for module in modules}
    offsets: dict[str, Counter[int]] = {path: Counter() for path in mappings}
    for line in script.output.decode(errors="replace").splitlines():
        if (match := MAPPING.search(line)) and match[4] in mappings:
            start, size, offset = (int(number, 16) for number in match.groups()[:3])
            mappings[match[4]].append(Region(start, offset, size))
        elif (match := SAMPLE.fullmatch(line)) and match[2] in mappings:
            address = int(match[1], 16)
            mapping = next(each for each in reversed(mappings[match[2]]) if each.holds(address))
            offsets[match[2]][address - mapping.address + mapping.offset] += 1
    return {module: by_address(module, offsets[str(module.resolve())]) for module in modules}


def by_address(module: Path, by_offset: Counter[int]) -> Counter[int]:
    return Counter({offset - segment.offset + segment.address: count
                    for segment in segments(module) for offset, count in by_offset.items()
                    if 0 <= offset - segment.offset < segment.size})


def samples_in_new_code(command: Command, modules: Sequence[Path]) -> tuple[int, int]:
    """The samples in hone's code, and all the samples in the rewritten modules."""
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "perf.data")
        run(command.under(*perf_record(data), "--"))
        samples = read_samples(data, modules)
    inside = 0
    for module, counts in samples.items():
        new_code = sections(module)[NEW_CODE_SECTION]
        inside += sum(count for address, count in counts.items() if new_code.holds(address))
    return inside, sum(counts.total() for counts in samples.values())
