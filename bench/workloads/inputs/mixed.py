"""Mixed interpreter work: objects, strings, containers, generators, exceptions, the compiler."""
import collections
import difflib
import fractions
import heapq
import json
import random
import re
import sys
import textwrap
import zlib
from collections.abc import Iterator

rng = random.Random(int(sys.argv[1]))
WORDS = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(1500)]
TOKEN = re.compile(r"\d+|[a-z]+|\S")


class Leaf:
    def __init__(self, text: str) -> None:
        self.text = text

    def value(self, names: dict[str, int]) -> int:
        return int(self.text) if self.text.isdigit() else names[self.text]


class Operation:
    def __init__(self, sign: str, left: "Leaf | Operation", right: "Leaf | Operation") -> None:
        self.sign, self.left, self.right = sign, left, right

    def value(self, names: dict[str, int]) -> int:
        a, b = self.left.value(names), self.right.value(names)
        match self.sign:
            case "+":
                return a + b
            case "-":
                return a - b
            case "*":
                return a * b
        try:
            return a % b
        except ZeroDivisionError:
            return 1


def formula(depth: int) -> str:
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(["x", "y", str(rng.randrange(50))])
    return f"({formula(depth - 1)} {rng.choice('+-*%')} {formula(depth - 1)})"


def parse(tokens: Iterator[str]) -> Leaf | Operation:
    token = next(tokens)
    if token != "(":
        return Leaf(token)
    left, sign, right, _ = parse(tokens), next(tokens), parse(tokens), next(tokens)
    return Operation(sign, left, right)


def formulas() -> object:
    text = formula(6)
    tree = parse(match.group() for match in TOKEN.finditer(text))
    values = [tree.value({"x": x, "y": x * x - 3}) for x in range(20)]
    return values, compile(text, "f", "eval").co_names


def routes() -> object:
    edges = {a: [(rng.randrange(200), rng.random()) for _ in range(4)] for a in range(200)}
    best, queue = {}, [(0.0, 0)]
    while queue:
        cost, node = heapq.heappop(queue)
        if node not in best:
            best[node] = cost
            for other, step in edges[node]:
                heapq.heappush(queue, (cost + step, other))
    return round(sum(best.values()), 6)


def prose() -> object:
    words = rng.choices(WORDS, k=300)
    edited = [word if rng.random() < 0.95 else word.title() for word in words]
    before, after = (textwrap.wrap(" ".join(text), 40) for text in (words, edited))
    changes = list(difflib.unified_diff(before, after))
    return changes, collections.Counter("".join(words)).most_common(5)


def records() -> object:
    rows = [{"id": i, "name": rng.choice(WORDS),
             "tags": sorted({rng.randrange(9) for _ in range(3)})}
            for i in range(60)]
    groups = collections.defaultdict(list)
    copies = json.loads(json.dumps(rows, indent=1))
    for row in sorted(copies, key=lambda row: (row["name"], -row["id"])):
        groups[row["name"][0]].append("%s:%04d" % (row["name"], row["id"]))
    return dict(groups)


def numbers() -> object:
    total = sum(fractions.Fraction(rng.randint(1, 99), rng.randint(1, 99)) for _ in range(60))
    rows = [[rng.random() for _ in range(10)] for _ in range(10)]
    return total, [round(sum(a * b for a, b in zip(row, column)), 6)
                   for row in rows for column in zip(*rows)]


sums = dict.fromkeys([formulas, routes, prose, records, numbers], 0)
for _ in range(750):
    for task in sums:
        sums[task] = zlib.crc32(repr(task()).encode(), sums[task])
for task, crc in sums.items():
    print(task.__name__, crc)
