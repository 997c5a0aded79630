"""Random and inverted profiles, made from a true one. Unlike those of hostile.py they have the true
graphs, so the passes believe them. docs/profile-format.md has the layout."""
import ctypes
import io
import random
import struct
from collections import Counter, defaultdict
from pathlib import Path

from hostile import HAS_CALLEE, HEADER_BYTES, LISTING, RECORD_START, Reader, leb, write_listing

# In the loose ones, flow does not add up.
LIES = ["random", "inverted", "random-loose", "inverted-loose"]

PLAN, HAS_SLOT, END_MASK, POINTER_ENDS = 1, 0x80, 0xf, (4, 6)
WALKS, ROUNDS = 4, 2


def listed(items):
    return leb(len(items)) + b"".join(items)


class Function:
    """`graph` is in a plan's form or a listing's. The counts start at zero."""

    def __init__(self, graph):
        reader = Reader(graph)
        self.ends, self.edges = [], []
        blocks = [self.read_block(reader) for _ in range(reader.number())]
        edges = [self.read_edge(reader) for _ in range(reader.number())]
        if reader.input.read(1) == b"\1":
            reader.number()
            path_ends = reader.input.read(len(blocks) + len(edges))
        else:
            path_ends = bytes(len(blocks) + len(edges))
        fingerprints = reader.input.read(4 * len(blocks))
        self.move_count = reader.number() if reader.input.tell() < len(graph) else 0
        moves = listed([self.read_move(reader) for _ in range(self.move_count)])
        self.graph = listed(blocks) + listed(edges) + b"\1\0" + path_ends + fingerprints + moves
        self.edges_from = defaultdict(list)
        for number, (source, _) in enumerate(self.edges):
            self.edges_from[source].append(number)
        self.clear()

    def clear(self):
        self.calls, self.targets, self.paths = 0, [], Counter()
        self.block_counts, self.edge_counts = [0] * len(self.ends), [0] * len(self.edges)
        self.moves = [(0, 0)] * self.move_count

    def read_block(self, reader):
        (flags,) = reader.input.read(1)
        place, _ = reader.number(True), reader.number()
        lengths = reader.input.read(reader.number())
        callee = leb(reader.number()) if flags & HAS_CALLEE else b""
        if flags & HAS_SLOT:
            reader.number()
        self.ends.append(flags & END_MASK)
        return (bytes([flags & ~HAS_SLOT]) + leb(place, True) + b"\0" + leb(len(lengths)) +
                lengths + callee)

    def read_edge(self, reader):
        step, distance, _ = reader.number(), reader.number(True), reader.number()
        source = step + (self.edges[-1][0] if self.edges else 0)
        self.edges.append((source, source + distance))
        return leb(step) + leb(distance, True) + b"\0"

    def read_move(self, reader):
        place, _ = reader.number(True), reader.number()
        return leb(place, True) + b"\0"

    def read_counts(self, reader):
        self.block_counts = reader.numbers(len(self.ends))
        self.edge_counts = reader.numbers(len(self.edges))
        self.targets = [reader.numbers(3) for _ in range(reader.number())]
        for _ in range(reader.number()):
            reader.numbers(reader.number() + 2)
        self.moves = [reader.numbers(2) for _ in self.moves]

    def encoded(self):
        def numbers(values):
            return b"".join(map(leb, values))

        return (leb(self.calls) + struct.pack("<I", len(self.graph)) + self.graph +
                numbers(self.block_counts + self.edge_counts) +
                listed([numbers(target) for target in self.targets]) +
                listed([numbers([len(blocks), *blocks, after, count])
                        for (blocks, after), count in self.paths.items()]) +
                b"".join(map(numbers, self.moves)))

    def ways_out(self):
        """For each block from which the function can be left: an edge that leads nearer to that."""
        edges_to = defaultdict(list)
        for number, (_, target) in enumerate(self.edges):
            edges_to[target].append(number)
        ways = {block: None for block in range(len(self.ends)) if not self.edges_from[block]}
        for block in (queue := list(ways)):
            for number in edges_to[block]:
                if (source := self.edges[number][0]) not in ways:
                    ways[source] = number
                    queue.append(source)
        return ways

    def add_run(self, blocks, edges, count):
        for block in blocks:
            self.block_counts[block] += count
        for edge in edges:
            self.edge_counts[edge] += count
        is_loop = len(edges) == len(blocks)
        self.paths[tuple(blocks), blocks[0] + 1 if is_loop else 0] += count

    def walk(self, chance, odds, ways_out, count):
        """Adds `count` calls that all go one way, and go round each loop on it many times."""
        blocks, edges, visits = [0], [], Counter()
        while choices := self.edges_from[block := blocks[-1]]:
            visits[block] += 1
            if visits[block] <= ROUNDS:
                (edge,) = chance.choices(choices, [odds[each] for each in choices])
            elif (edge := ways_out.get(block)) is None:
                break
            edges.append(edge)
            if (target := self.edges[edge][1]) in blocks:
                start = blocks.index(target)
                self.add_run(blocks[start:], edges[start:], count * chance.choice([1, 3, 20, 100]))
                del blocks[start:], edges[start:]
            blocks.append(target)
        self.add_run(blocks, edges, count)
        self.calls += count


def unpacked(frames):
    zstd, data = ctypes.CDLL("libzstd.so.1"), b""
    for name in "ZSTD_findFrameCompressedSize", "ZSTD_getFrameContentSize", "ZSTD_decompress":
        getattr(zstd, name).restype = ctypes.c_size_t
    while frames:
        size = ctypes.c_size_t(zstd.ZSTD_findFrameCompressedSize(frames,
                                                                 ctypes.c_size_t(len(frames))))
        room = ctypes.create_string_buffer(zstd.ZSTD_getFrameContentSize(frames, size))
        assert zstd.ZSTD_decompress(room, ctypes.c_size_t(len(room)), frames, size) == len(room)
        data, frames = data + room.raw, frames[size.value:]
    return data


def read_head(reader):
    """A function's address, and the bytes of all that every mode says of it."""
    address = reader.number()
    return address, (leb(address) + leb(reader.number()) + reader.input.read(8) + reader.string() +
                     reader.string())


def read_graph(reader):
    return reader.input.read(*struct.unpack("<I", reader.input.read(4)))


def planned_graphs(data):
    """By module and address. A listing lacks those of the functions that never ran."""
    graphs, offset = {}, RECORD_START
    while offset < struct.unpack_from("<Q", data, 16)[0]:
        kind, _, size = struct.unpack_from("<IIQ", data, offset)
        if kind == PLAN:
            record = Reader(data[offset + HEADER_BYTES:offset + size])
            identity = record.input.read(record.number())[1:17]
            reader = Reader(functions := unpacked(record.input.read()))
            while reader.input.tell() < len(functions):
                (address, _), _ = read_head(reader), reader.number()
                graphs[identity, address] = read_graph(reader)
        offset += -(-size // RECORD_START) * RECORD_START
    return graphs


class Liar:
    """Changes the functions of one module."""

    def __init__(self, functions, lie, seed):
        self.chance = random.Random(f"{lie} {seed}")
        self.inverts, self.is_loose = lie.startswith("inverted"), lie.endswith("loose")
        self.entries = list(functions)
        self.most = max((max(each.block_counts) for each in functions.values()), default=0)

    def count(self, true_count):
        if self.inverts:
            return 1000 * self.most // (true_count + 1)
        return self.chance.choice([0, 1, 1, 1, 1, 1]) * int(10 ** self.chance.uniform(3, 6))

    def odds(self, true_count):
        return 1 / (true_count + 0.1) if self.inverts else self.chance.choice([0.02, 1, 1, 50])

    def targets(self, block, count, true_targets):
        """Other functions, rare true targets, and now and then what is no function at all."""
        ranked = [address for where, address, _ in sorted(true_targets, key=lambda each: each[2])
                  if where == block]
        wrong = self.chance.choice(self.entries) + self.chance.choice([0] * 7 + [1])
        ranked.insert(self.chance.randrange(3), wrong)
        shares = [count * share // 100 for share in self.chance.choice([[100], [90, 9], [55, 40]])]
        if self.is_loose:
            shares = [self.count(0) for _ in shares]
        return [(block, address, share) for address, share in zip(ranked, shares)]

    def change(self, function):
        blocks, edges = function.block_counts, function.edge_counts
        targets, moves = function.targets, function.moves
        odds, ways_out = [self.odds(count) for count in edges], function.ways_out()
        function.clear()
        calls = self.count(blocks[0])
        for _ in range(WALKS if calls else 0):
            function.walk(self.chance, odds, ways_out, calls // self.chance.choice([1, 1, 2, 50]))
        if self.is_loose:
            function.block_counts = [self.count(count) for count in blocks]
            function.edge_counts = [self.count(count) for count in edges]
        for block, count in enumerate(function.block_counts):
            if count and function.ends[block] in POINTER_ENDS:
                function.targets += self.targets(block, count, targets)
        function.moves = [(moved, kept) if self.inverts else
                          self.chance.sample([self.count(0), self.chance.choice([0, 1, 9999])], 2)
                          for kept, moved in moves]


def misled_module(reader, graphs, lie, seed):
    start = reader.input.tell()
    reader.number()
    identity = reader.input.read(16)
    reader.input.seek(reader.number(), io.SEEK_CUR)
    reader.string(), reader.numbers(3)
    summary = reader.input.getvalue()[start:reader.input.tell()]
    heads, functions = {}, {}
    for _ in range(reader.number()):
        address, heads[address] = read_head(reader)
        reader.number()
        if graph := read_graph(reader):
            functions[address] = Function(graph)
            functions[address].read_counts(reader)
        elif graph := graphs.get((identity, address)):
            functions[address] = Function(graph)
    liar = Liar(functions, lie, seed)
    for function in functions.values():
        liar.change(function)
    return summary + listed([
        head + (functions[address].encoded() if address in functions else bytes(5))
        for address, head in heads.items()])


def mislead(hone, profile, output, lie, seed=0):
    """`profile` has exact counts, from `hone record` or an instrumented file."""
    listing = Path(f"{profile}.listing")
    if not listing.exists():
        hone("merge", "--quiet", profile, "--weights", "1.5", "-o", listing)
    data, graphs = listing.read_bytes(), planned_graphs(Path(profile).read_bytes())
    assert data[RECORD_START] == LISTING
    reader = Reader(data[RECORD_START + HEADER_BYTES:])
    modules = [misled_module(reader, graphs, lie, seed) for _ in range(reader.number())]
    return write_listing(output, data, listed(modules) + b"\0")
