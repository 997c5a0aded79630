"""Spoils a profile's listing field by field, so that it stays well-formed and keeps its checksum.
docs/profile-format.md has the layout."""
import ctypes
import io
import random
import struct
from pathlib import Path

MODES = {"exact": 1, "cover": 2, "burst": 3, "sample": 4}
SAMPLES, LISTING = 4, 5
RECORD_START, HEADER_BYTES = 4096, 64
HAS_CALLEE = 0x40
WILD = [0, 1, 2**31, 2**32 - 1, 2**32, 2**53 + 1, 2**62, 2**63 - 1, 2**63, 2**64 - 1]


def leb(number, signed=False):
    out = bytearray()
    while not (-64 <= number < 64 if signed else number < 128):
        out.append(number & 127 | 128)
        number >>= 7
    return bytes(out) + bytes([number & 127])


def checksum(data):
    hashed = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    hashed.argtypes, hashed.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return hashed(data, len(data))


class Reader:
    def __init__(self, data):
        self.input = io.BytesIO(data)

    def number(self, signed=False):
        value = shift = 0
        while True:
            (byte,) = self.input.read(1)
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value - (1 << shift if signed and byte & 64 else 0)

    def numbers(self, count):
        return [self.number() for _ in range(count)]

    def string(self):
        return b"".join(iter(lambda: self.input.read(1), b"\0")) + b"\0"


class Spoiler(Reader):
    """Each method reads one item and returns its bytes. `harms` holds what may be spoiled."""

    def __init__(self, data, seed, harms):
        super().__init__(data)
        self.random, self.harms = random.Random(seed), harms
        self.chance = self.random.choice([0.05, 0.3, 0.9])

    def strikes(self, harm):
        return harm in self.harms and self.random.random() < self.chance

    def items(self, item):
        count = self.number()
        return leb(count) + b"".join(item() for _ in range(count))

    def count(self):
        value = self.number()
        return leb(self.random.choice(WILD) if self.strikes("counts") else value)

    def address(self, signed=False):
        value = self.number(signed)
        if self.strikes("addresses"):
            value += self.random.choice(WILD + [self.random.randrange(-99, 99)] * len(WILD))
        return leb((value + 2**63) % 2**64 - 2**63, True) if signed else leb(value % 2**64)

    def block(self):
        (flags,) = self.input.read(1)
        place = self.address(True) + leb(self.number())
        lengths = self.input.read(self.number())
        callee = self.address() if flags & HAS_CALLEE else b""
        if self.strikes("graphs"):
            flags = flags & HAS_CALLEE | self.random.randrange(4) << 4 | self.random.randrange(11)
        if self.strikes("addresses"):
            lengths = bytes(self.random.choices(range(1, 16), k=self.random.randrange(3)))
        return bytes([flags]) + place + leb(len(lengths)) + lengths + callee

    def edges(self, block_count):
        edges, source = [], 0
        for _ in range(count := self.number()):
            source += self.number()
            edge, _ = (source, source + self.number(True)), self.number()
            if self.strikes("graphs"):
                edge = self.random.choices(range(block_count), k=2)
            edges.append(tuple(edge))
        edges.sort(key=lambda edge: edge[0])
        return count, leb(count) + b"".join(
            leb(source - before) + leb(target - source, True) + b"\0"
            for (before, _), (source, target) in zip([(0, 0), *edges], edges))

    def invented(self, block_count):
        """Targets and paths, in place of the imported ones."""
        def block():
            return leb(self.random.randrange(block_count))

        def wild():
            return leb(self.random.choice(WILD))

        targets = self.items(lambda: leb(self.number()) + self.address() + self.count())
        assert self.number() == 0
        if not self.strikes("graphs"):
            return targets + b"\0"
        return b"\1" + block() + wild() + wild() + b"\1\2" + block() + block() + block() + wild()

    def counts(self):
        calls = self.count()
        (size,) = struct.unpack("<I", self.input.read(4))
        if size == 0:
            return calls + bytes(4)
        end, block_count = self.input.tell() + size, self.number()
        blocks = leb(block_count) + b"".join(self.block() for _ in range(block_count))
        edge_count, edges = self.edges(block_count)
        graph = blocks + edges + self.input.read(end - self.input.tell())
        counts = b"".join(self.count() for _ in range(block_count + edge_count))
        return calls + struct.pack("<I", len(graph)) + graph + counts + self.invented(block_count)

    def samples(self):
        def span():
            return self.address(True) + self.address(True) + self.count()

        return (self.items(lambda: self.address(True) + self.count()) + self.items(span) +
                self.items(span))

    def function(self, body):
        return (leb(self.number()) + self.address() + self.input.read(8) + self.string() +
                self.string() + body())

    def module(self, kind, mode):
        if kind == LISTING:
            self.number()
        body = self.samples if kind == SAMPLES else self.counts
        return (leb(mode) + self.input.read(16) + self.items(lambda: self.input.read(1)) +
                self.string() + self.count() + leb(self.number()) + self.count() +
                self.items(lambda: self.function(body)))

    def frame(self):
        return leb(self.number()) + leb(self.number()) + self.address() + self.count()


def spoil(path, output, mode, seed, harms):
    """`path` is what `hone import` wrote. Its counts take on `mode`; samples must stay samples."""
    data = Path(path).read_bytes()
    spoiler = Spoiler(data[RECORD_START + HEADER_BYTES:], seed, harms)
    kind = data[RECORD_START]
    body = spoiler.items(lambda: spoiler.module(kind, MODES[mode])) + spoiler.items(spoiler.frame)
    return write_listing(output, data, body)


def write_listing(output, like, body):
    """`like` holds another profile, for its version."""
    size = HEADER_BYTES + len(body)
    Path(output).write_bytes(
        (like[:16] + struct.pack("<Q", RECORD_START + size)).ljust(RECORD_START, b"\0") +
        struct.pack("<IIQQ", LISTING, 0, size, checksum(body)).ljust(HEADER_BYTES, b"\0") + body)
    return output
