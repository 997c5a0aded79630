/* relative_pointers.c - no relocation marks a distance to a function, so whatever looks like one
 * counts as one. It may be measured from itself, from the start of a row of them, as in a relative
 * vtable, or from the nearest address below it that is taken. */
#include "code/function_pointers.h"

enum { DISTANCE_BYTES = sizeof(int32_t), LEAST_CASES = 4, SIEVE_SIZE = 1 << 18 };

typedef struct {
    FunctionPointers *pointers;
    const bool *sieve; /* spares most looks at the marks, which miss the cache */
    AddressRange range;
    const uint8_t *bytes;
} Scan;

static size_t place_in_sieve(uint64_t address)
{
    return (address ^ address / SIEVE_SIZE) % SIEVE_SIZE;
}

static bool has_distance_at(const Scan *scan, uint64_t address)
{
    return address + DISTANCE_BYTES <= scan->range.end;
}

static uint64_t distance_at(const Scan *scan, uint64_t address)
{
    return (uint64_t)signed_field(scan->bytes + (address - scan->range.start), DISTANCE_BYTES);
}

/* Returns whether a function or a PLT stub starts there. */
static bool keep_if_function(const Scan *scan, uint64_t target)
{
    const Program *program = scan->pointers->program;
    if (!(program_marks(program, target) & MARK_AFTER_STOP))
        return false;
    const Region *region = program_region_at(program, target);
    keep_address(scan->pointers, target);
    return region && (region->is_stub || (region->is_entry && region->start == target));
}

/* Returns the first place from `address` on that holds no distance from `base` to a function. */
static uint64_t scan_row(const Scan *scan, uint64_t base, uint64_t address)
{
    while (has_distance_at(scan, address) &&
           keep_if_function(scan, base + distance_at(scan, address)))
        address += DISTANCE_BYTES;
    return address;
}

/* The family of the function that has an instruction there, other than its first; or NO_INDEX. */
static uint32_t family_of_label(const Program *program, uint64_t address)
{
    const Region *region = program_marks(program, address) & MARK_INSTRUCTION
                               ? program_region_at(program, address)
                               : NULL;
    return region && !region->is_stub && !(region->is_entry && region->start == address)
               ? region->family
               : NO_INDEX;
}

/* Distances from `base` to labels of one function are a switch's, and are measured no other way. */
static uint64_t end_of_jump_table(const Scan *scan, uint64_t base, uint64_t limit)
{
    const Program *program = scan->pointers->program;
    uint32_t family = NO_INDEX;
    uint64_t address = base;
    for (; address < limit && has_distance_at(scan, address); address += DISTANCE_BYTES) {
        uint32_t next = family_of_label(program, base + distance_at(scan, address));
        if (next == NO_INDEX || (address > base && next != family))
            break;
        family = next;
    }
    return address - base >= (uint64_t)LEAST_CASES * DISTANCE_BYTES ? address : base;
}

static void scan_from_own_places(const Scan *scan)
{
    const AddressVec *bases = &scan->pointers->bases;
    AddressRange code = scan->pointers->program->span;
    uint32_t next = vec_count_below(bases, scan->range.start);
    for (uint64_t address = scan->range.start, row_end = 0; address < scan->range.end; next++) {
        uint64_t end =
            next < bases->count ? MIN(bases->items[next], scan->range.end) : scan->range.end;
        for (address = end_of_jump_table(scan, address, end);
             address < end && has_distance_at(scan, address); address++) {
            uint64_t target = address + distance_at(scan, address);
            bool may_start_row = address % DISTANCE_BYTES == 0;
            if (range_contains(code, target) &&
                (may_start_row || scan->sieve[place_in_sieve(target)]) &&
                keep_if_function(scan, target) && address >= row_end)
                row_end = scan_row(scan, address, address);
        }
        address = end;
    }
}

/* A table of records ends where the next thing starts, but a plain row may go on past that. */
static void scan_from_bases(const Scan *scan, uint32_t stride)
{
    const AddressVec *bases = &scan->pointers->bases;
    uint32_t last = vec_count_below(bases, scan->range.end);
    uint64_t row_end = 0;
    for (uint32_t i = vec_count_below(bases, scan->range.start); i < last; i++) {
        uint64_t base = bases->items[i], end = i + 1 < last ? bases->items[i + 1] : scan->range.end;
        if (starts_known_function(scan->pointers->program, base)) /* whose uses have been seen */
            continue;
        for (uint64_t address = base; address < end && has_distance_at(scan, address);
             address += stride)
            if (distance_at(scan, address))
                keep_if_function(scan, base + distance_at(scan, address));
        if (base >= row_end)
            row_end = scan_row(scan, base, base);
    }
}

static void aim(Scan *scan, uint64_t start, uint64_t size)
{
    Bytes bytes = module_bytes_at(scan->pointers->program->module, start);
    scan->range = (AddressRange){start, start + MIN(size, bytes.size)};
    scan->bytes = bytes.data;
}

/* Unwind tables name every function, but only to say which code they describe. */
static bool holds_data(const Module *module, const Elf64_Shdr *section)
{
    const char *name = module_section_name(module, section);
    return (section->sh_type == SHT_PROGBITS || section->sh_type == SHT_NOTE) &&
           (section->sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC &&
           !strstr(name, ".eh_frame") && !strstr(name, "except_table") &&
           strcmp(name, ".sframe") != 0;
}

/* Code can learn its place by calling a label of its own, and add a constant to that. */
static void scan_from_own_call(const Scan *scan, const Region *region)
{
    const Link *link = region->links, *end = link + region->link_count;
    while (link < end && (link->kind != LINK_CALL || link->target == region->start ||
                          !range_contains(scan->range, link->target)))
        link++;
    for (uint64_t address = region->start; link < end && has_distance_at(scan, address); address++)
        keep_if_function(scan, link->target + distance_at(scan, address));
}

/* Assembly code keeps tables among its instructions. */
static void scan_region(Scan *scan, const Region *region)
{
    const AddressVec *bases = &scan->pointers->bases;
    uint32_t next = vec_count_below(bases, region->start + 1);
    aim(scan, region->start, region->end - region->start);
    if (!region->unwind || (next < bases->count && bases->items[next] < region->end)) {
        scan_from_own_places(scan);
        scan_from_bases(scan, 1);
    }
    scan_from_own_call(scan, region);
}

void find_relative_pointers(FunctionPointers *pointers)
{
    const Program *program = pointers->program;
    bool *sieve = arena_array(pointers->arena, bool, SIEVE_SIZE);
    VEC_EACH (number, &program->functions)
        sieve[place_in_sieve(program->regions.items[*number].start)] |=
            pointers->can_change[*number];
    Scan scan = {.pointers = pointers, .sieve = sieve};
    VEC_EACH (section, &program->module->sections) {
        if (!holds_data(program->module, section))
            continue;
        aim(&scan, section->sh_addr, section->sh_size);
        scan_from_own_places(&scan);
        scan_from_bases(&scan, DISTANCE_BYTES);
    }
    VEC_EACH (region, &program->regions)
        if (!region->is_padding && !region->is_stub)
            scan_region(&scan, region);
}
