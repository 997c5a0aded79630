"""What the trials of the optimizer's passes share."""
import functools
import hashlib
import random
import re

from harness import run

FULL_RECORDING = ["--paths", "--moves"]


def digest(*parts):
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part if isinstance(part, bytes) else repr(part).encode())
    return hashed.hexdigest()[:20]


@functools.cache
def pass_names(hone_path):
    listing = run(hone_path, "optimize", "--list-passes", "--passes", "all").stdout
    return list(dict.fromkeys(re.findall(r"^ {4}(\S+)", listing, re.M)))


def shuffled_passes(hone, seed):
    """All of them in any order, and some twice."""
    chance, names = random.Random(seed), pass_names(hone.path)
    names = names + chance.sample(names, len(names) // 4)
    return ",".join(chance.sample(names, len(names)))


def changes_by_pass(stderr):
    """From the table of --stats."""
    changes, row = {}, r"^ *([a-z-]+) +[\d,]+ +([\d,]+) +[\d,]+ +[\d.,]+$"
    for name, count in re.findall(row, stderr, re.M):
        changes[name] = changes.get(name, 0) + int(count.replace(",", ""))
    return changes
