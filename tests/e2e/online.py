"""Running the online optimizer, and reading what it says at the end."""
import re
from collections import namedtuple

from harness import TESTS

EXAMPLES = TESTS.parent / "examples" / "optimizers"
RESTLESS = ["--after", "0", "--every", "0.004", "--verify"]

Counts = namedtuple("Counts", "observations codes reuses trials patches rollbacks megabytes",
                    defaults=[0] * 7)
COUNTS = re.compile(r"hone: observations: (\d+), new codes: (\d+), reused: (\d+), trials: (\d+), "
                    r"patched in: (\d+), rolled back: (\d+); cache: ([\d.]+) MB")
VERDICT = re.compile(r"hone: (moved \d+ function|kept the original code|left the program alone)")


def counts_in(said):
    found = COUNTS.search(said)
    return Counts(*map(float, found.groups())) if found else Counts()


def notices_in(said):
    """hone's lines, but for its summary."""
    return [line for line in said.splitlines()
            if line.startswith("hone:") and not COUNTS.match(line) and not VERDICT.match(line)]
