#include "study/listing.h"

#include "profile/graph_index.h"
#include "x86/disassemble.h"

typedef struct {
    Lister *lister;
    Listing listing;
    Arena *arena;
} Draft;

typedef struct {
    uint64_t distance; /* from the entry */
    uint32_t id;
} Rank;

void lister_open(Lister *lister, Study *study, uint32_t module, Extent extent)
{
    const ProfileModule *recorded = &study->profile.modules.items[module];
    const ProfileModule *graphs = study_graphs(study, module, CODE_THAT_RAN);
    *lister = (Lister){.study = study,
                       .module = module,
                       .mode = recorded->mode,
                       .graphs = graphs ? graphs : recorded,
                       .source = study_source(study, module, extent)};
    lister->namer = (Namer){.module = lister->graphs, .binary = study_binary(study, module)};
    if (recorded->mode == PROFILE_SAMPLE)
        lister->samples = collect_evidence(&study->profile, recorded, &lister->arena);
}

void lister_close(Lister *lister)
{
    namer_free(&lister->namer);
    arena_free(&lister->arena);
}

/* Returns its length, which is decoded if `length` is 0. */
static uint8_t add_instruction(Draft *draft, uint64_t address, uint8_t length)
{
    Lister *lister = draft->lister;
    ListedInstruction listed = {.address = address};
    if (lister->namer.binary) {
        char text[MAX_INSTRUCTION_TEXT];
        uint8_t decoded =
            disassemble(module_bytes_at(lister->namer.binary, address), address, text);
        length = length ? length : decoded;
        listed.text = arena_copy(draft->arena, text, strlen(text) + 1, 1);
        listed.target = find_reference(&lister->namer, address);
    }
    length = MAX(length, 1);
    if (listed.target)
        listed.target_name = name_address(&lister->namer, listed.target);
    listed.source = lister->source ? source_row_at(lister->source, address) : NULL;
    listed.samples =
        evidence_samples_in(&lister->samples, (AddressRange){address, address + length});

    ListedBlock *block = &vec_last(&draft->listing.blocks);
    block->instruction_count++;
    block->samples += listed.samples;
    vec_push(draft->arena, &draft->listing.instructions, listed);
    return length;
}

static void list_without_graph(Draft *draft)
{
    const ProfileFunction *function = draft->listing.function;
    const Module *binary = draft->lister->namer.binary;
    vec_push(draft->arena, &draft->listing.blocks, (ListedBlock){.address = function->address});
    draft->listing.nest.innermost = arena_indexes(draft->arena, 1);
    if (!binary) {
        VEC_EACH (sample, &function->samples)
            add_instruction(draft, sample->address, 1);
        return;
    }
    uint64_t size = MIN(function->size, module_bytes_at(binary, function->address).size);
    for (uint64_t offset = 0; offset < size;)
        offset += add_instruction(draft, function->address + offset, 0);
}

static void list_blocks(Draft *draft)
{
    const ProfileFunction *function = draft->listing.function;
    const uint32_t *first_edge = find_first_edges(function, draft->arena);
    VEC_EACH (block, &function->blocks) {
        vec_push(draft->arena, &draft->listing.blocks,
                 (ListedBlock){.address = block->address,
                               .count = block->count,
                               .first_instruction = draft->listing.instructions.count,
                               .first_edge = first_edge[0],
                               .edge_count = first_edge[1] - first_edge[0],
                               .end = block->end});
        first_edge++;
        uint64_t address = block->address;
        for (uint32_t i = 0; i < block->instruction_count; i++)
            address += add_instruction(draft, address, block->lengths[i]);
    }
}

static void list_edges_of(Draft *draft, const ListedBlock *block)
{
    double total = 0;
    for (uint32_t i = 0; i < block->edge_count; i++)
        total += (double)draft->listing.function->edges.items[block->first_edge + i].count;
    total = MAX(total, (double)block->count); /* a call need not come back */
    bool is_known = total > 0 && draft->lister->mode != PROFILE_COVER;
    for (uint32_t i = 0; i < block->edge_count; i++) {
        const ProfileEdge *edge = &draft->listing.function->edges.items[block->first_edge + i];
        vec_push(draft->arena, &draft->listing.edges,
                 (ListedEdge){edge->from, edge->to, edge->count,
                              is_known ? (double)edge->count / total : -1});
    }
}

static void list_calls(Draft *draft)
{
    Listing *listing = &draft->listing;
    ProfiledCalls calls = find_call_sites(listing->function, draft->arena);
    VEC_EACH (call, &calls)
        vec_push(draft->arena, &listing->calls,
                 (ListedCall){*call, name_callee(&draft->lister->namer, call)});
    for (uint32_t id = 0, next = 0; id < listing->blocks.count; id++) {
        ListedBlock *block = &listing->blocks.items[id];
        block->first_call = next;
        for (; next < calls.count && calls.items[next].block == id; next++)
            block->call_count++;
    }
}

static void list_graph(Draft *draft)
{
    const Lister *lister = draft->lister;
    list_blocks(draft);
    VEC_EACH (block, &draft->listing.blocks)
        list_edges_of(draft, block);
    list_calls(draft);
    draft->listing.nest =
        cost_loops(draft->listing.function,
                   lister->mode == PROFILE_SAMPLE ? &lister->samples : NULL, draft->arena);
}

static int compare_ranks(const void *left, const void *right)
{
    const Rank *a = left, *b = right;
    int order = compare_numbers(a->distance, b->distance);
    return order ? order : compare_numbers(a->id, b->id);
}

static uint32_t *order_blocks(const Listing *listing, Arena *arena)
{
    uint32_t count = listing->blocks.count, *order = arena_indexes(arena, count);
    Rank *ranks = arena_reserve(arena, count, sizeof *ranks);
    for (uint32_t id = 0; id < count; id++)
        ranks[id] = (Rank){listing->blocks.items[id].address - listing->function->address, id};
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    for (uint32_t i = 0; i < count; i++)
        order[i] = ranks[i].id;
    return order;
}

Listing list_function(Lister *lister, const ProfileFunction *function, Arena *arena)
{
    const ProfileFunction *drawn = function_with_entry(lister->graphs, function->address);
    Draft draft = {.lister = lister, .arena = arena};
    Listing *listing = &draft.listing;
    listing->function = drawn ? drawn : function;
    listing->has_graph = listing->function->blocks.count > 0;
    if (listing->has_graph)
        list_graph(&draft);
    else
        list_without_graph(&draft);
    listing->order = order_blocks(listing, arena);
    VEC_EACH (block, &listing->blocks)
        listing->cost += lister->mode == PROFILE_SAMPLE ? block->samples
                                                        : block->count * block->instruction_count;
    return *listing;
}

uint32_t inline_stack(const SourceMap *map, const SourceRow *row,
                      InlineFrame frames[MAX_INLINE_FRAMES])
{
    if (!row)
        return 0;
    uint32_t count = 1;
    frames[0] = (InlineFrame){NULL, row->position};
    for (uint32_t index = row->scope; index != NO_INDEX;) {
        const SourceScope *scope = &map->scopes.items[index];
        frames[count - 1].function = &map->functions.items[scope->function];
        index = scope->caller;
        if (index != NO_INDEX) {
            count = MIN(count + 1, MAX_INLINE_FRAMES);
            frames[count - 1].position = scope->call;
        }
    }
    return count;
}
