"""What callgrind, perf and pyelftools say about a program. hone has no part in any of it."""
import bisect
import re
import runpy
import shutil
from pathlib import Path

from elftools.elf.elffile import ELFFile

from bench import samples
from harness import TESTS, run

COMPARE_COUNTS = TESTS / "oracle" / "compare-counts"
_compare_counts = runpy.run_path(str(COMPARE_COUNTS))
read_counts = _compare_counts["read_counts"]
comparable_addresses = _compare_counts["comparable_addresses"]


def callgrind(output, *command, **options):
    run("valgrind", "--quiet", "--tool=callgrind", "--dump-instr=yes", "--skip-plt=no",
        f"--callgrind-out-file={output}", *command, **options)
    return output


def why_perf_fails(folder):
    if not shutil.which("perf"):
        return "it is not installed"
    result = run("perf", "record", "--no-buildid", "--no-buildid-cache", "--no-bpf-event", "-e",
                 "cpu-clock:u", "-o", folder / "perf.data", "true", status=None)
    return " ".join(result.stderr.split()[:20]) or "it failed" if result.returncode else None


def sample(modules, *command, frequency=4000, **options):
    """Runs a command. Gives its result, and each module's timer samples by address."""
    data = Path("perf.data").absolute()
    result = run(*samples.perf_record(data, frequency), "--", *command, **options)
    return result, samples.read_samples(data, modules)


def system_library(name):
    return Path(run("gcc", f"-print-file-name={name}").stdout.strip()).resolve()


def section_range(path, name):
    """The addresses of a section; none if it is missing."""
    with open(path, "rb") as file:
        section = ELFFile(file).get_section_by_name(name)
        return range(section["sh_addr"], section["sh_addr"] + section["sh_size"]) if section \
            else range(0)


def new_code(path):
    return section_range(path, samples.NEW_CODE_SECTION)


def segments(path):
    with open(path, "rb") as file:
        return [segment.header for segment in ELFFile(file).iter_segments()]


def bytes_at(path, address, size):
    with open(path, "rb") as file:
        file.seek(next(ELFFile(file).address_offsets(address)))
        return file.read(size)


def notes(path):
    """(owner, type, contents) of the notes that a loader sees."""
    with open(path, "rb") as file:
        return [(note["n_name"], note["n_type"], note["n_descdata"])
                for segment in ELFFile(file).iter_segments("PT_NOTE")
                for note in segment.iter_notes()]


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "--notes", path).stdout)[1]


class Symbols:
    """The code symbols of a file."""

    def __init__(self, path, *flags):
        listing = run("nm", "--defined-only", "--numeric-sort", "--print-size", *flags, path).stdout
        rows = re.findall(r"^(\w{16}) (?:(\w{16}) )?[tTwWi] (\S+)$", listing, re.M)
        self.ranges = {name: range(int(start, 16), int(start, 16) + int(size or "0", 16))
                       for start, size, name in rows}
        self.starts = [int(start, 16) for start, _, _ in rows]
        self.names = [name for _, _, name in rows]

    def names_within(self, addresses):
        return {name for start, name in zip(self.starts, self.names) if start in addresses}

    def function_at(self, address):
        """The nearest name at or below an address. Split-off parts count as their function."""
        index = bisect.bisect_right(self.starts, address) - 1
        if index < 0:
            return f"{address:#x}"
        return re.sub(r"\.(cold|__part\.\d+)$", "", self.names[index])


def copied_functions(path):
    return Symbols(path).names_within(new_code(path))
