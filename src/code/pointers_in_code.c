/* pointers_in_code.c - finds the instructions that take an address, and judges each by its trail.
 * The search goes by the bytes, so that it also finds a
 * `lea` that decoding from the region's start has missed. */
#include "code/function_pointers.h"
#include "code/shape_at.h"
#include "x86/encode.h"

enum {
    LEA_OPCODE = 0x8d,
    ADDRESSING_BITS = 0xc7, /* of a ModRM byte */
    RIP_RELATIVE = 0x05,
    TAIL_BYTES = 6, /* the opcode, that byte and the distance */
};

typedef struct {
    uint64_t field; /* of a `lea` that can be changed; else 0 */
    uint64_t target;
    uint8_t use;
} Sighting;

typedef struct {
    VEC(Sighting) sightings;
    Decoder decoder;
    Arena arena;
} Searcher;

typedef struct {
    const Program *program;
    uint64_t offset_table; /* or 0 */
    Searcher searchers[MAX_WORKERS];
} CodeSearch;

/* The instruction with a 64-bit operand that has this opcode, if it is known to be one. */
static const Shape *shape_around(const Program *program, Decoder *decoder, const Region *region,
                                 uint64_t opcode)
{
    if (!(program_marks(program, opcode - 1) & MARK_INSTRUCTION) ||
        (region->reason && !region->unwind))
        return NULL;
    const Shape *shape = shape_at(program->module, decoder, opcode - 1);
    return shape && shape->base == RIP && shape->length == 1 + TAIL_BYTES &&
                   shape->operands[0].size == WORD_BYTES
               ? shape
               : NULL;
}

static Sighting sight_lea(const Program *program, Decoder *decoder, const Region *region,
                          uint64_t opcode, uint64_t target)
{
    uint64_t next = opcode + TAIL_BYTES;
    Sighting sighting = {0, target, USE_PRYING};
    const Shape *shape = range_contains(program->span, target)
                             ? shape_around(program, decoder, region, opcode)
                             : NULL;
    if (!shape)
        return sighting;
    if (starts_known_function(program, target)) {
        sighting.use = (uint8_t)follow_address(program, decoder, shape, next).use;
        sighting.field = program_has_marks(program, (AddressRange){opcode - 1, next}, MARK_READ)
                             ? 0
                             : next - sizeof(int32_t);
    } else if (target == opcode - 1) {
        /* The large code model starts from here, and reaches each function by a constant. */
        sighting.use = USE_MEASURED;
    }
    /* A function's own start may be the base of its jump table. */
    if (target == region->start && target != opcode - 1 && region->has_indirect_jump)
        sighting.use = USE_PRYING;
    if (!sighting.field)
        sighting.use = MAX(sighting.use, USE_PRYING);
    return sighting;
}

/* A library takes an exported function's address from its GOT. */
static Sighting sight_load(const Program *program, Decoder *decoder, const Region *region,
                           uint64_t opcode, uint64_t slot)
{
    const Shape *shape = shape_around(program, decoder, region, opcode);
    const Relocation *relocation = shape ? module_relocation_at(program->module, slot) : NULL;
    if (!relocation || !starts_known_function(program, relocation->value))
        return (Sighting){0};
    return (Sighting){0, relocation->value,
                      (uint8_t)follow_address(program, decoder, shape, opcode + TAIL_BYTES).use};
}

static void search_region(void *context, uint32_t worker, uint32_t number)
{
    /* lea, and what reads a whole word: mov, add, sub, and cmp either way round. */
    static const bool is_wanted[256] = {[LEA_OPCODE] = true, [0x8b] = true, [0x03] = true,
                                        [0x2b] = true,       [0x39] = true, [0x3b] = true};
    CodeSearch *search = context;
    const Program *program = search->program;
    Searcher *searcher = &search->searchers[worker];
    const Region *region = &program->regions.items[number];
    Bytes code = module_bytes_at(program->module, region->start);
    size_t size = MIN(region->end - region->start, code.size - MIN(code.size, TAIL_BYTES - 1));
    for (size_t offset = 0; offset < size; offset++) {
        const uint8_t *bytes = code.data + offset;
        if (!((bytes[1] & ADDRESSING_BITS) == RIP_RELATIVE && is_wanted[bytes[0]]))
            continue;
        uint64_t opcode = region->start + offset;
        uint64_t target = opcode + TAIL_BYTES + (uint64_t)signed_field(bytes + 2, sizeof(int32_t));
        Sighting sighting = (bytes[0] == LEA_OPCODE ? sight_lea : sight_load)(
            program, &searcher->decoder, region, opcode, target);
        /* From there, constants reach any function. Start-up code names a neighbour's end. */
        if (bytes[0] == LEA_OPCODE && target && target == search->offset_table && region->unwind)
            sighting.use = USE_MEASURED;
        if (sighting.field || sighting.use)
            vec_push(&searcher->arena, &searcher->sightings, sighting);
    }
}

static uint64_t offset_table_of(const Module *module)
{
    const Elf64_Shdr *section = module_section(module, ".got.plt");
    return section ? section->sh_addr : module_dynamic_value(module, DT_PLTGOT);
}

void find_pointers_in_code(FunctionPointers *pointers)
{
    CodeSearch search = {.program = pointers->program,
                         .offset_table = offset_table_of(pointers->program->module)};
    parallel_for(pointers->program->regions.count, search_region, &search);
    for (Searcher *each = search.searchers; each < search.searchers + MAX_WORKERS; each++) {
        VEC_EACH (sighting, &each->sightings) {
            pointers->has_layout_in_mind |= sighting->use == USE_MEASURED;
            if (sighting->use == USE_PLAIN)
                note_pointer_field(pointers, sighting->field, sighting->target, true);
            else
                keep_address(pointers, sighting->target);
            vec_push(pointers->arena, &pointers->bases, sighting->target);
        }
        decoder_free(&each->decoder);
        arena_free(&each->arena);
    }
}
