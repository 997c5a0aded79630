#include "install/origins.h"

#include "base/compression.h"

enum {
    CHUNK_BLOCKS = 4096,
    MAX_CHUNK_BYTES = CHUNK_BLOCKS * 20, /* a flag and two LEB128 numbers for each block */
    ADDRESS_BYTES = 8,
    SIZE_BYTES = 4,
    COMPRESSION_LEVEL = 1,
};

/* Most blocks follow the one that they followed before, which leaves a distance of zero. */
static void write_blocks(Buffer *out, const Origin *origins, uint32_t count, uint64_t end)
{
    uint64_t expected = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t size = (i + 1 < count ? origins[i + 1].address : end) - origins[i].address;
        if (size == 0)
            continue;
        if (origins[i].kind != RUN_COPIED)
            write_byte(out, 0);
        write_uleb(out, size);
        write_sleb(out, (int64_t)(origins[i].origin - expected));
        expected = origins[i].origin + size;
    }
}

Bytes origins_encode(const Origin *origins, uint32_t count, uint64_t end, Arena *arena)
{
    Buffer out = {0}, plain = {0};
    size_t room = ZSTD_compressBound(MAX_CHUNK_BYTES);
    uint8_t *packed = arena_reserve(arena, room, 1);
    for (uint32_t first = 0; first < count; first += CHUNK_BLOCKS) {
        uint32_t next = MIN(first + CHUNK_BLOCKS, count);
        plain.size = 0;
        write_blocks(&plain, origins + first, next - first,
                     next < count ? origins[next].address : end);
        size_t size =
            zstd_result(ZSTD_compress(packed, room, plain.data, plain.size, COMPRESSION_LEVEL));
        write_unsigned(&out, origins[first].address, ADDRESS_BYTES);
        write_unsigned(&out, size, SIZE_BYTES);
        write_bytes(&out, packed, size);
    }
    buffer_free(&plain);
    return buffer_finish(&out, arena);
}

OriginMap origins_open(Bytes section, Arena *arena)
{
    OriginMap map = {.arena = arena};
    Reader reader = reader_over(section);
    while (reader_remaining(&reader) && !reader.failed) {
        OriginChunk chunk = {.address = read_unsigned(&reader, ADDRESS_BYTES)};
        chunk.packed = read_bytes(&reader, read_unsigned(&reader, SIZE_BYTES));
        vec_push(arena, &map.chunks, chunk);
    }
    return reader.failed ? (OriginMap){.arena = arena} : map;
}

static void unpack(OriginChunk *chunk, Arena *arena)
{
    uint8_t *plain = heap_resize(NULL, MAX_CHUNK_BYTES, 1);
    size_t size = zstd_result(
        ZSTD_decompress(plain, MAX_CHUNK_BYTES, chunk->packed.data, chunk->packed.size));
    Reader reader = reader_over((Bytes){plain, ZSTD_isError(size) ? 0 : size});
    chunk->packed.size = 0;
    chunk->blocks.capacity = (uint32_t)MIN(reader.bytes.size / 2 + 1, CHUNK_BLOCKS);
    chunk->blocks.items = arena_reserve(arena, chunk->blocks.capacity, sizeof(CopiedBlock));
    for (uint64_t address = chunk->address, expected = 0;
         reader_remaining(&reader) && !reader.failed;) {
        uint64_t length = read_uleb(&reader);
        bool is_one_instruction = length == 0;
        length = is_one_instruction ? read_uleb(&reader) : length;
        uint64_t origin = expected + (uint64_t)read_sleb(&reader);
        vec_push(arena, &chunk->blocks,
                 (CopiedBlock){{address, address + length}, origin, is_one_instruction});
        address += length;
        expected = origin + length;
    }
    free(plain);
}

const CopiedBlock *origins_find(OriginMap *map, uint64_t address)
{
    uint32_t begun = vec_count_below(&map->chunks, address + 1);
    if (!begun)
        return NULL;
    OriginChunk *chunk = &map->chunks.items[begun - 1];
    if (chunk->packed.size)
        unpack(chunk, map->arena);
    begun = vec_count_below(&chunk->blocks, address + 1);
    const CopiedBlock *block = begun ? &chunk->blocks.items[begun - 1] : NULL;
    return block && block->origin && range_contains(block->copy, address) ? block : NULL;
}
