/* merge_copies.c - keeps equal code once: whole copies, and the out-of-line parts of copies.
 *
 * Shared code has one name, so only code that makes no call, no system call and no trap is shared.
 * It is then in no backtrace but that of a signal, and there only as the innermost frame. */
#include <xxhash.h>

#include "base/map.h"
#include "rewrite/module_passes.h"
#include "x86/encode.h"

enum {
    MAX_ROUNDS = 4,        /* each finds the functions that jump to those of the last */
    LEAST_FOR_A_JUMP = 48, /* bytes; a smaller copy that pointers lead to stays whole */
};

typedef struct {
    ModuleRun *run;
    const Copy **body_of; /* by region number: the copy that has taken its place, or NULL */
    Buffer keys[2];
} Merger;

/* From a first part to before a last. */
typedef struct {
    PartKind first, end;
} Parts;

static const Parts WHOLE = {PART_HOT, PART_COUNT};

static bool is_never_a_caller(Decoder *decoder, const Fragment *part)
{
    for (uint32_t offset = 0; offset < part->size;) {
        const Shape *shape = decode(decoder, part->bytes + offset, part->size - offset);
        if (!shape || shape_is_call(shape) || shape->flow >= FLOW_SYSTEM ||
            shape->operation == OP_BREAKPOINT)
            return false;
        offset += shape->length;
    }
    return true;
}

/* Probes and sites each have a note, and labels lead back to one copy. */
static bool can_share(const Merger *merger, const Copy *copy, Parts parts)
{
    Decoder *decoder = &merger->run->copier->program.decoders[0];
    if (copy->handlers || copy->probes.count || copy->marks.count || copy->labels.count)
        return false;
    for (PartKind part = parts.first; part < MIN(parts.end, CODE_PART_COUNT); part++)
        if (!is_never_a_caller(decoder, &copy->parts[part]))
            return false;
    return true;
}

/* A branch to a function names it by its offset in the image. */
static void name_shared_body(const Merger *merger, uint8_t *field)
{
    const Program *program = &merger->run->copier->program;
    uint64_t image = program->module->image.start;
    const Region *entry =
        program_entry_at(program, image + (uint64_t)signed_field(field, FIELD_BYTES));
    const Copy *body = entry ? merger->body_of[region_number(program, entry)] : NULL;
    for (; body; body = merger->body_of[region_number(program, body->entry)]) {
        uint32_t offset = (uint32_t)(body->entry->start - image);
        memcpy(field, &offset, FIELD_BYTES);
    }
}

/* Equal keys mean equal code. */
static Bytes key_of(const Merger *merger, Buffer *key, const Copy *copy, Parts parts)
{
    uint64_t facts[] = {copy->has_unwind, copy->personality.address, copy->personality.indirect};
    key->size = 0;
    write_bytes(key, facts, sizeof facts);
    for (const Fragment *part = copy->parts + parts.first; part < copy->parts + parts.end; part++) {
        uint32_t sizes[] = {part->size, part->unwind_size, part->fixup_count};
        write_bytes(key, sizes, sizeof sizes);
        size_t code = key->size;
        write_bytes(key, part->bytes, part->size);
        write_bytes(key, part->unwind, part->unwind_size);
        write_bytes(key, part->fixups, part->fixup_count * sizeof(Fixup));
        for (uint32_t i = 0; i < part->fixup_count; i++)
            if (part->fixups[i].kind == FIXUP_FUNCTION)
                name_shared_body(merger, key->data + code + part->fixups[i].offset);
    }
    return buffer_bytes(key);
}

/* The first of the copies that were seen with the same code, or NULL. */
static Copy *find_equal(Merger *merger, IndexMap *seen, uint32_t position, Parts parts)
{
    Copy *const *copies = merger->run->input->copies;
    Bytes key = key_of(merger, &merger->keys[0], copies[position], parts);
    uint64_t hash = XXH3_64bits(key.data, key.size);
    uint32_t first = map_get(seen, hash);
    if (first == NO_INDEX) {
        map_put(&merger->run->copier->arena, seen, hash, position);
        return NULL;
    }
    Bytes other = key_of(merger, &merger->keys[1], copies[first], parts);
    return other.size == key.size && memcmp(other.data, key.data, key.size) == 0 ? copies[first]
                                                                                 : NULL;
}

static void share(Copy *copy, Copy *with, Parts parts)
{
    for (PartKind part = parts.first; part < parts.end; part++) {
        Fragment *kept = &with->parts[part];
        kept->alignment = MAX(kept->alignment, copy->parts[part].alignment);
        copy->parts[part] = (Fragment){.same_as = kept};
    }
}

static bool is_merged(const Copy *copy)
{
    return copy->parts[PART_HOT].same_as != NULL;
}

/* A copy that is only a jump to the function's shared body, to give that an address of its own. */
static Copy *make_jump(Merger *merger, const Copy *copy)
{
    Copier *copier = merger->run->copier;
    const Fragment *hot = &copy->parts[PART_HOT];
    const Shape *first = decode(&copier->program.decoders[0], hot->bytes, hot->size);
    Buffer code = {0};
    write_bytes(&code, hot->bytes, first->operation == OP_END_BRANCH ? first->length : 0);
    write_byte(&code, JUMP_BYTE);
    Fixup fixup = {(uint32_t)code.size, FIXUP_FUNCTION, 0, 1, JUMP_BYTES};
    write_unsigned(&code, copy->entry->start - copier->program.module->image.start, FIELD_BYTES);
    Bytes bytes = buffer_finish(&code, &copier->arena);

    Copy jump = {.entry = copy->entry, .has_unwind = copy->has_unwind, .is_pointed_to = true};
    jump.parts[PART_HOT] = (Fragment){.bytes = bytes.data,
                                      .size = (uint32_t)bytes.size,
                                      .fixups = arena_copy(&copier->arena, &fixup, 1, sizeof fixup),
                                      .fixup_count = 1,
                                      .alignment = hot->alignment};
    vec_push(&copier->arena, &jump.runs, (Run){copy->entry->start, 0, PART_HOT, RUN_ADDED, true});
    return arena_copy(&copier->arena, &jump, 1, sizeof jump);
}

static bool merge(Merger *merger, Copy *copy, Copy *body)
{
    ModuleRun *run = merger->run;
    if (!manager_allows(run->manager, &MERGE_FUNCTIONS, copy->entry) ||
        (copy->is_pointed_to && copy->parts[PART_HOT].size < LEAST_FOR_A_JUMP))
        return false;
    if (copy->is_pointed_to)
        copy->stand_in = make_jump(merger, copy);
    share(copy, body, WHOLE);
    merger->body_of[region_number(&run->copier->program, copy->entry)] = body;
    copy_changed(run, &MERGE_FUNCTIONS, copy, 1);
    return true;
}

static bool merge_once(Merger *merger, const IndexVec *candidates)
{
    Copy *const *copies = merger->run->input->copies;
    IndexMap seen = {0};
    bool has_merged = false;
    VEC_EACH (position, candidates) {
        Copy *body =
            is_merged(copies[*position]) ? NULL : find_equal(merger, &seen, *position, WHOLE);
        has_merged |= body && merge(merger, copies[*position], body);
    }
    return has_merged;
}

static Merger open_merger(ModuleRun *run)
{
    Copier *copier = run->copier;
    return (Merger){.run = run,
                    .body_of =
                        arena_array(&copier->arena, const Copy *, copier->program.regions.count)};
}

static void close_merger(Merger *merger)
{
    buffer_free(&merger->keys[0]);
    buffer_free(&merger->keys[1]);
}

/* Those that pointers lead to come first, as the one that is kept needs no jump. */
void merge_functions(ModuleRun *run)
{
    Merger merger = open_merger(run);
    IndexVec candidates = {0};
    for (int is_pointed_to = true; is_pointed_to >= false; is_pointed_to--)
        for (uint32_t i = 0; i < run->input->copy_count; i++)
            if (run->input->copies[i]->is_pointed_to == is_pointed_to &&
                can_share(&merger, run->input->copies[i], WHOLE))
                vec_push(&run->copier->arena, &candidates, i);
    for (int round = 0; round < MAX_ROUNDS && merge_once(&merger, &candidates);)
        round++;
    close_merger(&merger);
}

/* Whether it leads to no other part of its copy. */
static bool stands_alone(const Fragment *part)
{
    for (uint32_t i = 0; i < part->fixup_count; i++)
        if (part->fixups[i].kind != FIXUP_ORIGINAL && part->fixups[i].kind != FIXUP_FUNCTION)
            return false;
    return part->size > 0;
}

void merge_cold_parts(ModuleRun *run)
{
    Merger merger = open_merger(run);
    for (Parts parts = {PART_WARM, PART_COLD}; parts.first < CODE_PART_COUNT;
         parts = (Parts){parts.end, parts.end + 1}) {
        IndexMap seen = {0};
        for (uint32_t i = 0; i < run->input->copy_count; i++) {
            Copy *copy = run->input->copies[i];
            Copy *equal = stands_alone(&copy->parts[parts.first]) && can_share(&merger, copy, parts)
                              ? find_equal(&merger, &seen, i, parts)
                              : NULL;
            if (equal && manager_allows(run->manager, &MERGE_COLD, copy->entry)) {
                share(copy, equal, parts);
                manager_changed(run->manager, &MERGE_COLD, 1, 0);
            }
        }
    }
    close_merger(&merger);
}
