"""Running programs/steered.c under a tool that takes one step of C whenever the test says so."""
import contextlib
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from harness import PROGRAMS, compile_program, finish, run, started
from live import mappings, read_line, wait_until
from tooling import INCLUDE, TOOLS, compile_tool

BLOCKS = {int(number): name for name, number in
          re.findall(r"^ +block (\w+), (\d+)$", (PROGRAMS / "steered.S").read_text(), re.M)}
FIRST_NUMBER = 0x7a7a7a00  # that a block adds
JUMP = 0xe9


class Program:
    def __init__(self, folder):
        self.path = compile_program(folder / "steered", "steered.c", PROGRAMS / "steered.S",
                                    "-no-pie", "-fno-pie", f"-I{INCLUDE}")
        self.result = run(self.path).stdout.split()[1]
        self.symbols = {name: int(address, 16) for address, name in
                        re.findall(r"^(\w+) [tT] (\S+)$", run("nm", self.path).stdout, re.M)}


def build_tool(steps=(), *, code="", start="hone_on_code(patch_in);", parts="ALL_PARTS",
               output="steps.so"):
    cases = "".join(f"case {number}: {{ {step}; break; }}\n" for number, step in enumerate(steps))
    source = Path(output).with_suffix(".c").absolute()
    source.write_text(f"""#include "steering.h"
        {code}
        static void take_step(int number) {{ switch (number) {{ {cases} }} }}
        HONE_TOOL("steps", "takes steps") {{ start_steps({parts}); {start} }}""")
    return compile_tool(output, source, f"-I{TOOLS}", "-O0")


class Instruction(NamedTuple):
    address: int
    text: str

    @property
    def block(self):
        """The one whose number it adds, or None."""
        found = re.fullmatch(r"add +\$(0x7a7a7a\w\w),%eax", self.text)
        return found and BLOCKS[int(found[1], 16) - FIRST_NUMBER]

    @property
    def target(self):
        found = re.fullmatch(r"(?:j\w+|call) +(0x\w+)", self.text)
        return found and int(found[1], 16)


class Session:
    def __init__(self, program, process):
        self.program, self.process, self.steps, self.lines_read = program, process, 0, 0
        self.pid, result = read_line(process.stdout).split()
        assert result == program.result
        self.awkward_calls = None

    def lines(self):
        """Those that hone and the tool have printed whole."""
        return Path("said").read_text().split("\n")[:-1]

    def wait_for(self, pattern):
        """The lines since the last wait, up to the one that matches."""
        def find():
            has_ended = self.process.poll() is not None
            lines = self.lines()[self.lines_read:]
            for count, line in enumerate(lines, 1):
                if re.search(pattern, line):
                    return lines[:count]
                assert not line.startswith("hone: steps"), line
            assert not has_ended, lines
            return None
        lines = wait_until(find, f"'{pattern}' is said")
        self.lines_read += len(lines)
        return lines

    def begin_step(self):
        Path(f"step-{self.steps}").touch()
        self.steps += 1

    def step(self):
        self.begin_step()
        return self.wait_for(r"^done \d+$")[:-1]

    def read(self, address, size):
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            return memory.read(size)

    def copy_of(self, function):
        """Where the patch at its entry leads, or None."""
        address = self.program.symbols[function]
        patch = self.read(address, 5)
        distance = int.from_bytes(patch[1:], "little", signed=True)
        return address + len(patch) + distance if patch[0] == JUMP else None

    def new_code(self, function="walk"):
        """The instructions of the mapping that holds its copy, from that on."""
        start = self.copy_of(function)
        assert start, f"{function} is not patched"
        ends = [int(re.split("[- ]", line)[1], 16) for line in mappings(self.pid)]
        end = min(each for each in ends if each > start)
        Path("code").write_bytes(self.read(start, end - start))
        listing = run("objdump", "-D", "-b", "binary", "-m", "i386:x86-64", "--no-show-raw-insn",
                      f"--adjust-vma={start:#x}", "code").stdout
        return [Instruction(int(address, 16), text.strip())
                for address, text in re.findall(r"^ *(\w+):\t(.*)$", listing, re.M)]

    def summary(self):
        """The numbers in hone's last line, by their names."""
        line = next(line for line in self.lines() if line.startswith("hone: observations"))
        return {name: int(number) for name, number in re.findall(r"(\w[a-z ]+): (\d+)[,;]", line)}


@contextlib.contextmanager
def steered(hone, program, tool, *flags, status=0):
    """The program runs until the block ends, and all of its results must be right."""
    with open("said", "w") as said, \
            started(hone.path, "run", "--verify", "--module", "steered", "--tool", tool, *flags,
                    "--", program.path, stdin=subprocess.PIPE, stderr=said) as process:
        session = Session(program, process)
        yield session
        output = finish(process, None).stdout
        assert process.returncode == status and output, session.lines()
        assert not any("a fault in hone" in line for line in session.lines()), session.lines()
        session.awkward_calls = int(output)


def rows(code):
    """The code, cut after each jump or return."""
    found = [[]]
    for instruction in code:
        found[-1].append(instruction)
        if re.match("jmp|ret", instruction.text):
            found.append([])
    return found


def names(code):
    return " ".join(each.block for each in code if each.block)


def find_row(code, wanted):
    """From the first of those blocks to the last, where they lie in a row."""
    count = len(wanted.split())
    for row in rows(code):
        starts = [i for i, each in enumerate(row) if each.block]
        for first, last in zip(starts, starts[count - 1:]):
            if names(row[first:last + 1]) == wanted:
                return row[first:last + 1]
    raise AssertionError(f"'{wanted}' is not in {[names(row) for row in rows(code) if names(row)]}")
