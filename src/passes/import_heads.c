#include "passes/import_heads.h"

#include "base/map.h"

enum {
    MAX_BYTES = 128,
    MAX_BLOCKS = 32,
    RARITY = 20, /* a jump that fewer calls take than one in so many leaves the head */
};

/* An edge that has no block yet. */
typedef struct {
    uint64_t address;
    uint32_t edge;
} Loose;

typedef struct {
    const Module *module;
    const ProfileFunction *profile;
    Function head;
    IndexMap ids; /* by address */
    VEC(Loose) loose;
    uint32_t size;
} HeadReader;

static uint32_t profile_block_at(const ProfileFunction *profile, uint64_t address)
{
    for (uint32_t i = 0; i < profile->blocks.count; i++)
        if (profile->blocks.items[i].address == address &&
            profile->blocks.items[i].instruction_count)
            return i;
    return NO_INDEX;
}

static uint64_t edge_count_of(const ProfileFunction *profile, uint32_t block, uint32_t which)
{
    VEC_EACH (edge, &profile->edges)
        if (edge->from == block && which-- == 0)
            return edge->count;
    return 0;
}

static bool can_be_moved(const HeadReader *reader, const Shape *shape, uint64_t address)
{
    if (shape->flow == FLOW_RETURN)
        return shape->immediate_size == 0;
    return shape->flow <= FLOW_BRANCH && shape->operation != OP_SITE &&
           !((shape->reads | shape->writes) & (REGISTER_BIT(RSP) | REGISTER_BIT(GUARD_REGISTER))) &&
           !(shape->base == RIP && shape->narrow_address) &&
           !addresses_contain(&reader->module->probes, address);
}

static bool is_in_reach(const HeadReader *reader, uint64_t address, int32_t *distance)
{
    *distance = (int32_t)(address - reader->profile->address);
    return reader->profile->address + (uint64_t)(int64_t)*distance == address;
}

static bool add_instruction(const HeadReader *reader, Snippet *snippet, const Shape *shape,
                            const uint8_t *bytes, uint64_t address)
{
    Encoding encoding = {.length = shape->length};
    int32_t distance;
    if (shape->operation == OP_NOP || shape->operation == OP_END_BRANCH ||
        shape->flow == FLOW_RETURN || shape->flow == FLOW_JUMP)
        return true;
    memcpy(encoding.bytes, bytes, shape->length);
    if (!is_in_reach(reader, shape_target(shape, bytes, address), &distance) && shape->base == RIP)
        return false;
    if (shape->base == RIP)
        encoding = encode_rebased(shape, bytes, GUARD_REGISTER, distance);
    if (encoding.length)
        snippet_add(snippet, encoding);
    return encoding.length;
}

static void add_edge(HeadReader *reader, uint64_t address, uint64_t count)
{
    Function *head = &reader->head;
    vec_push(head->arena, &reader->loose, (Loose){address, head->edges.count});
    vec_push(head->arena, &head->edges, (Edge){NO_INDEX, count});
    vec_last(&head->blocks).edge_count++;
}

static void add_block(HeadReader *reader, const Snippet *snippet, BlockEnd end)
{
    Block block = {.first_edge = reader->head.edges.count, .end = (uint8_t)end};
    block_splice(&block, 0, 0, snippet);
    vec_push(reader->head.arena, &reader->head.blocks, block);
}

/* The profile says only where a block ends. `next` is where control falls to, or 0. */
static bool read_block(HeadReader *reader, uint64_t address, uint64_t *next)
{
    uint32_t number = profile_block_at(reader->profile, address);
    if (number == NO_INDEX || reader->head.blocks.count >= MAX_BLOCKS)
        return false;
    Snippet snippet = snippet_at(&reader->head, (FrameState){0});
    uint64_t end = profile_block_end(&reader->profile->blocks.items[number]), target = 0;
    uint8_t flow = FLOW_NEXT;
    while (address < end && flow == FLOW_NEXT) {
        Bytes code = module_bytes_at(reader->module, address);
        const Shape *shape = decode(reader->head.decoder, code.data, code.size);
        if (!shape || (reader->size += shape->length) > MAX_BYTES ||
            !can_be_moved(reader, shape, address) ||
            !add_instruction(reader, &snippet, shape, code.data, address))
            return false;
        flow = shape->flow;
        target = shape_target(shape, code.data, address);
        address += shape->length;
    }
    add_block(reader, &snippet, flow == FLOW_BRANCH ? END_BRANCH : END_FALL);
    if (flow == FLOW_BRANCH)
        add_edge(reader, target, edge_count_of(reader->profile, number, EDGE_TAKEN));
    if (flow == FLOW_JUMP)
        add_edge(reader, target, reader->profile->blocks.items[number].count);
    *next = flow == FLOW_NEXT || flow == FLOW_BRANCH ? address : 0;
    if (*next)
        add_edge(reader, address, edge_count_of(reader->profile, number, flow == FLOW_BRANCH));
    return true;
}

/* Takes the block and all that it falls into, or nothing. */
static bool read_straight_on(HeadReader *reader, uint64_t address)
{
    HeadReader before = *reader;
    AddressVec starts = {0};
    while (address && map_get(&reader->ids, address) == NO_INDEX) {
        vec_push(reader->head.arena, &starts, address);
        if (!read_block(reader, address, &address)) {
            *reader = before;
            return false;
        }
    }
    for (uint32_t i = 0; i < starts.count; i++)
        map_put(reader->head.arena, &reader->ids, starts.items[i], before.head.blocks.count + i);
    return true;
}

static bool add_exit(HeadReader *reader, uint64_t address)
{
    Snippet snippet = snippet_at(&reader->head, (FrameState){0});
    int32_t distance;
    if (!is_in_reach(reader, address, &distance))
        return false;
    snippet_add(&snippet, encode_memory(MEMORY_LOAD_ADDRESS, GUARD_REGISTER,
                                        memory_at(GUARD_REGISTER, distance)));
    snippet_add(&snippet, encode_call_register(GUARD_REGISTER));
    map_put(reader->head.arena, &reader->ids, address, reader->head.blocks.count);
    add_block(reader, &snippet, END_INDIRECT_CALL);
    return true;
}

static Loose pop_hottest(HeadReader *reader)
{
    const Edge *edges = reader->head.edges.items;
    Loose *best = reader->loose.items;
    VEC_EACH (loose, &reader->loose)
        if (edges[loose->edge].count > edges[best->edge].count)
            best = loose;
    Loose hottest = *best;
    *best = vec_pop(&reader->loose);
    return hottest;
}

const Head *read_import_head(const Function *caller, Export callee)
{
    HeadReader reader = {.module = &callee.provider->module,
                         .profile = callee.function,
                         .head = {.program = caller->program,
                                  .entry = caller->entry,
                                  .decoder = caller->decoder,
                                  .arena = caller->arena}};
    if (!read_straight_on(&reader, callee.function->address))
        return NULL;
    while (reader.loose.count) {
        Loose loose = pop_hottest(&reader);
        bool is_hot = reader.head.edges.items[loose.edge].count > callee.function->calls / RARITY;
        bool is_there = map_get(&reader.ids, loose.address) != NO_INDEX;
        if (!is_there && !(is_hot && read_straight_on(&reader, loose.address)) &&
            !add_exit(&reader, loose.address))
            return NULL;
        reader.head.edges.items[loose.edge].to = map_get(&reader.ids, loose.address);
    }
    return head_from_blocks(&reader.head);
}
