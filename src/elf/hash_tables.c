#include "elf/hash_tables.h"

enum { BLOOM_WORD_BYTES = 8 };

static uint64_t count_by_classic_hash(Reader *hash)
{
    uint64_t bucket_count = read_unsigned(hash, HASH_WORD_BYTES);
    uint64_t symbol_count = read_unsigned(hash, HASH_WORD_BYTES);
    read_bytes(hash, (bucket_count + symbol_count) * HASH_WORD_BYTES);
    return symbol_count;
}

/* Hashed symbols come last, in chains; the highest bucket starts the chain that ends the table. */
static uint64_t count_by_gnu_hash(Reader *hash)
{
    uint64_t bucket_count = read_unsigned(hash, HASH_WORD_BYTES);
    uint64_t first_hashed = read_unsigned(hash, HASH_WORD_BYTES);
    uint64_t bloom_words = read_unsigned(hash, HASH_WORD_BYTES);
    read_bytes(hash, HASH_WORD_BYTES + bloom_words * BLOOM_WORD_BYTES);

    uint64_t last = 0;
    for (uint64_t i = 0; i < bucket_count && !hash->failed; i++) {
        uint64_t chain = read_unsigned(hash, HASH_WORD_BYTES);
        last = MAX(last, chain);
    }
    if (last == 0 || last < first_hashed)
        return first_hashed;
    read_bytes(hash, (last - first_hashed) * HASH_WORD_BYTES);
    while (!(read_unsigned(hash, HASH_WORD_BYTES) & 1) && !hash->failed)
        last++;
    return last + 1;
}

bool hash_table_read(const Module *module, int64_t tag, HashTable *table)
{
    *table = (HashTable){0};
    if (!module_dynamic_tag(module, tag))
        return true;
    Reader hash = reader_over(module_bytes_at(module, module_dynamic_value(module, tag)));
    table->symbol_count = tag == DT_HASH ? count_by_classic_hash(&hash) : count_by_gnu_hash(&hash);
    table->bytes = (Bytes){hash.bytes.data, hash.position};
    return !hash.failed;
}
