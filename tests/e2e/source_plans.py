"""Writes profiles with source plans whose contents a test chooses. docs/profile-format.md has the
layout."""
import struct
from dataclasses import dataclass, field
from pathlib import Path

from hostile import HEADER_BYTES, RECORD_START, checksum, leb

PLAN, SUMS, SOURCE_MODE = 1, 3, 5
STATEMENT, LOOP_PART, OPERAND, LABEL = range(4)
COUNTED_ENTRY_AND_EXIT = 7


def string(text):
    return text.encode(errors="surrogateescape") + b"\0"


def listed(items):
    return leb(len(items)) + b"".join(items)


def span(place, first_line=0):
    """`place` is a line, a column, an end line and an end column, and may go on with a file."""
    line, column, end_line, end_column, file = (*place, 0)[:5]
    return (leb(file) + leb(line - first_line, True) + leb(column) + leb(end_line - line) +
            leb(end_column))


@dataclass
class Region:
    place: tuple
    count: int
    key: int = 0
    kind: int = STATEMENT
    in_macro: bool = False


@dataclass
class Branch:
    place: tuple
    counts: tuple
    key: int = 0
    labels: tuple = ()  # the places of a switch's arms
    in_macro: bool = False


@dataclass
class Function:
    name: str
    place: tuple
    calls: int = 0
    regions: list = field(default_factory=list)
    branches: list = field(default_factory=list)
    hash: int = 1
    reason: str = ""

    def counters(self):
        """Each region has a block, and the arms are loops on one more."""
        arms = [count for branch in self.branches for count in branch.counts]
        blocks = [self.calls, min(sum(arms), 2**63 - 1), *(each.count for each in self.regions)]
        return [] if self.reason else blocks + arms

    def encode(self):
        head = (string(self.name) + string(self.reason) + span(self.place) + b"\0" +
                struct.pack("<Q", self.hash))
        if self.reason:
            return head
        first, edges, branches = self.place[0], [], []
        for branch in self.branches:
            arms = []
            for i in range(len(branch.counts)):
                arms.append(leb(len(edges)) +
                            (span(branch.labels[i], first) if branch.labels else b""))
                edges.append(bytes([1, not edges, 0]))
            branches.append(bytes([bool(branch.labels) | branch.in_macro << 1]) +
                            span(branch.place, first) + struct.pack("<I", branch.key) +
                            listed(arms))
        regions = [bytes([region.in_macro | region.kind << 1]) + span(region.place, first) +
                   struct.pack("<I", region.key) + leb(2 + i)
                   for i, region in enumerate(self.regions)]
        blocks = [bytes([COUNTED_ENTRY_AND_EXIT])] * (2 + len(regions))
        return head + listed(blocks) + listed(edges) + listed(regions) + listed(branches)


class Unit:
    """Its files are in the version that is on disk now."""

    def __init__(self, files, functions=(), reason=""):
        paths = [Path(file).absolute() for file in files]
        self.counters = [count for function in functions for count in function.counters()]
        self.bytes = (
            string(reason) +
            listed([string(str(path)) + struct.pack("<Q", checksum(path.read_bytes()) | 1)
                    for path in paths]) +
            listed([function.encode() for function in functions]))


def frame(data):
    """Zstandard, with one block that is not compressed."""
    return (struct.pack("<IBI", 0xFD2FB528, 0xA0, len(data)) +
            (len(data) << 3 | 1).to_bytes(3, "little") + data)


def write_profile(path, *programs, caveats=0):
    """Each program is a list of units, and has run once."""
    records = []
    for units in programs:
        counters = [count for unit in units for count in unit.counters]
        summary = leb(SOURCE_MODE) + bytes(16 + 1 + 1) + leb(len(counters)) + leb(0)
        plan = leb(len(summary)) + summary + b"".join(frame(unit.bytes) for unit in units)
        sums = b"".join(leb(1) + leb(count) for count in counters) + leb(0)
        for kind, contents in (PLAN, plan), (SUMS, sums):
            records.append(struct.pack("<IIQQQ32x", kind, caveats, HEADER_BYTES + len(contents),
                                       checksum(plan), kind == SUMS) + contents)
    body = b""
    for record in records:
        body += bytes(-len(body) % RECORD_START) + record
    head = b"HONEPROF" + struct.pack("<QQ", 1, RECORD_START + len(body))
    Path(path).write_bytes(head.ljust(RECORD_START, b"\0") + body)
    return path
