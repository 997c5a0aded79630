"""Writes perf.data files from a real execution, for machines that record no branches."""
import re
import struct
from collections import Counter

from harness import run

PROCESS, THREAD, CHILD = 4100, 4101, 4200
KERNEL_ADDRESS = 0xffffffff81000100
USER_CONTEXT = 2**64 - 512
IP, TID, TIME, CALLCHAIN, PERIOD, BRANCH_STACK = 1, 2, 4, 0x20, 0x100, 0x800
MMAP2, COMM, FORK, SAMPLE = 10, 3, 7, 9
IN_KERNEL, IN_USER, AT_EXEC, HAS_BUILD_ID = 1, 2, 1 << 13, 1 << 14


class Execution:
    """Every instruction that a program ran, by its link-time address, as valgrind saw it."""

    def __init__(self, program):
        self.program = program
        headers = run("readelf", "-lnW", program).stdout
        entry = int(re.search(r"Entry point (\w+)", headers)[1], 16)
        code = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers)
        self.offset, self.start, self.size = (int(number, 16) for number in code.groups())
        self.build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", headers)[1])
        self.bias = 0x55d0c0a00000 if "DYN" in headers else 0
        log = run("valgrind", "--tool=lackey", "--trace-mem=yes", "--vex-guest-chase=no", program)
        steps = [(int(address, 16), int(size))
                 for address, size in re.findall(r"^I +(\w+),(\d+)", log.stderr, re.M)]
        self.steps = [(address - steps[0][0] + entry, size) for address, size in steps]
        self.mnemonics = {int(address, 16): name for address, name in re.findall(
            r"^ +(\w+):\t[^\t\n]+\t(\w+)", run("objdump", "-d", program).stdout, re.M)}

    def offset_of(self, address):
        return address - self.start + self.offset

    def moments(self):
        """Before each instruction: the stack, innermost first, and the latest taken branches."""
        returns, branches = [], []
        for (address, size), (following, _) in zip(self.steps, self.steps[1:]):
            yield [address, *returns], branches
            if self.mnemonics[address] == "call":
                returns = [address + size, *returns]
            elif self.mnemonics[address] == "ret":
                returns = returns[1:]
            if following != address + size:
                branches = [(address, following), *branches[:15]]

    def samples(self):
        return list(self.moments())[50::53]

    def spans(self):
        """The counts of all taken branches, and of the straight runs between them."""
        taken = [(address, following)
                 for (address, size), (following, _) in zip(self.steps, self.steps[1:])
                 if following != address + size]
        starts = [self.steps[0][0], *(target for _, target in taken)]
        ends = [*(source for source, _ in taken), self.steps[-1][0]]
        return Counter(taken), Counter(zip(starts, ends))


def as_newer_perf_prints(text, execution, has_offsets):
    """Since it has the field dsoff, perf prints the addresses of frames rather than their offsets,
    a blank before each file of a branch, and one more flag. `text` is not demangled."""
    symbols = {name: int(address, 16) for address, name in
               re.findall(r"^(\w+) . (\S+)", run("nm", execution.program).stdout, re.M)}

    def place(found):
        if found["frame"]:
            address = int(found["frame"], 16)
            if address < execution.offset + execution.size:
                address += execution.start - execution.offset + execution.bias
            start = f"\t{address:16x}{found['name']}"
        elif found["symbol"]:
            address = execution.bias + symbols[found["symbol"]] + int(found["within"], 16)
            start = found["start"]
        else:
            address, start = int(found["address"], 16), found["start"]
        offset = f"+{execution.offset_of(address - execution.bias):#x}" if has_offsets else ""
        return f"{start} ({execution.program}{offset})"

    text = re.sub(r"(?P<start>\t *(?P<frame>\w+)(?P<name>(?: [^ (]+)?)|"
                  r"(?P<symbol>[\w.]+)\+(?P<within>0x\w+)|(?P<address>\w+)) ?"
                  + re.escape(f"({execution.program})"), place, text)
    return text.replace("/-/-/0/ ", "/-/-/0//- ")


def record(kind, misc, body, name=None):
    if name is not None:
        body += name + bytes(8 - len(name) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def words(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def write_perf_data(path, execution, chains=False, branches=False, command=b"add 1: face",
                    at_exec=True):
    """A process, its thread and its child take turns. One more sample is in the kernel."""
    bias, skipped = execution.bias, execution.start % 4096
    data = record(COMM, at_exec * AT_EXEC, struct.pack("<II", PROCESS, PROCESS), command)
    data += record(MMAP2, IN_USER | HAS_BUILD_ID, struct.pack(
        "<IIQQQI20sII", PROCESS, PROCESS, bias + execution.start - skipped,
        execution.size + skipped, execution.offset - skipped, len(execution.build_id),
        execution.build_id, 5, 2), bytes(execution.program))
    tasks = [(PROCESS, PROCESS), (PROCESS, THREAD), (CHILD, CHILD)]
    for process, thread in tasks[1:]:
        data += record(FORK, 0, struct.pack("<IIIIQ", process, PROCESS, thread, PROCESS, 0))
    for number, (stack, taken) in enumerate([*execution.samples(), ([KERNEL_ADDRESS - bias], [])]):
        body = words(bias + stack[0]) + struct.pack("<II", *tasks[number % 3])
        body += words(10**9 + number * 1000, 250000)
        if chains:
            body += words(len(stack) + 1, USER_CONTEXT, *(bias + address for address in stack))
        if branches:
            body += words(len(taken), *(word for source, target in taken
                                        for word in (bias + source, bias + target, 2)))
        data += record(SAMPLE, IN_USER if taken else IN_KERNEL, body)
    fields = IP | TID | TIME | PERIOD | chains * CALLCHAIN | branches * BRANCH_STACK
    attributes = struct.pack("<IIQQQ40xQ48x16x", 0, 128, 0, 250000, fields, 8 * branches)
    header = b"PERFILE2" + words(104, len(attributes), 104, len(attributes),
                                 104 + len(attributes), len(data)) + bytes(48)
    path.write_bytes(header + attributes + data)
    return path
