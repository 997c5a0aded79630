#include "code/trust.h"

#include <hone/marks.h>

#include "code/stack.h"
#include "x86/encode.h"

/* A few tables or templates may pass for functions, but not this many. */
enum { MANY_FUNCTIONS = 128, FUNCTION_ALIGNMENT = 16 };

/* Code that only looks like functions vouches for nothing that does not. */
typedef enum { BY_PROOF, BY_LOOKS } Ground;

typedef enum { AMONG_FOREIGN, AMONG_FEW, AMONG_PLAIN } Company;

/* Of the entries in gaps. */
typedef struct {
    uint32_t plain, others;
} Census;

typedef struct {
    const Program *program;
    bool *is_trusted;
    Census *before; /* each region, and the end */
    bool has_many;  /* of its functions have no unwind entries */
    IndexVec pending;
    IndexVec hesitant; /* trusted regions that lead to what proof does not vouch for */
    Arena *arena;
} Trust;

size_t zero_padding_at(const Program *program, uint64_t address)
{
    static const uint8_t zeros[FUNCTION_ALIGNMENT];
    Bytes code = module_bytes_at(program->module, address);
    size_t size = align_up(address, FUNCTION_ALIGNMENT) - address;
    return size <= code.size && memcmp(code.data, zeros, size) == 0 ? size : 0;
}

/* Of breakpoints, or of zeros behind a return. */
static size_t padding_before(const Program *program, uint64_t address)
{
    if (address % FUNCTION_ALIGNMENT)
        return 0;
    Bytes code = module_bytes_at(program->module, address - FUNCTION_ALIGNMENT);
    if (code.size < FUNCTION_ALIGNMENT)
        return 0;
    const uint8_t *end = code.data + FUNCTION_ALIGNMENT, *start = end - 1;
    while (start > code.data && start[-1] == end[-1])
        start--;
    bool is_padding =
        *start == BREAKPOINT_BYTE ||
        (*start == 0 && start > code.data && start[-1] == RETURN_BYTE &&
         (program_marks(program, address - (uint64_t)(end - start) - 1) & MARK_INSTRUCTION));
    return is_padding ? (size_t)(end - start) : 0;
}

bool looks_like_entry(const Program *program, uint64_t address)
{
    return bytes_start_with(module_bytes_at(program->module, address), MAKE_FRAME) ||
           padding_before(program, address);
}

void find_unnamed_entries(const Program *program, const Region *gap, AddressVec *entries,
                          Arena *arena)
{
    for (uint64_t address = gap->start + 1; address < gap->end; address++) {
        uint8_t marks = program->marks[address - program->span.start];
        if ((marks & MARK_AFTER_STOP) &&
            (marks & MARK_IN_DATA ? looks_like_entry(program, address)
                                  : padding_before(program, address) > 1))
            vec_push(arena, entries, address);
    }
}

static AddressVec list_pointed_to(const Program *program, const Region *gap, Arena *arena)
{
    enum { SIGNS = MARK_IN_DATA | MARK_AFTER_STOP };
    AddressVec found = {0};
    for (uint64_t address = align_up(gap->start + 1, FUNCTION_ALIGNMENT); address < gap->end;
         address += FUNCTION_ALIGNMENT)
        if ((program_marks(program, address) & SIGNS) == SIGNS)
            vec_push(arena, &found, address);
    return found;
}

/* `from_arrays` are the registers that have just been loaded through an index. */
static bool may_jump_to_label(const Program *program, const Shape *shape, RegisterSet from_arrays)
{
    if (shape->flow != FLOW_INDIRECT_JUMP)
        return false;
    return shape->has_memory_operand
               ? shape->index != NO_REGISTER
               : !program->module->position_independent || (shape->reads & from_arrays);
}

typedef struct {
    int32_t *changes;        /* at each place, in the number of jumps that cross it */
    AddressRange dispatches; /* from the first jump that may lead to a label, to the last */
} Jumps;

static Jumps find_jumps(const Program *program, Decoder *decoder, const Region *gap,
                        const AddressVec *places, Arena *arena)
{
    Jumps jumps = {arena_array(arena, int32_t, places->count + 1), {UINT64_MAX, 0}};
    RegisterSet from_arrays = 0;
    Bytes code = module_bytes_at(program->module, gap->start);
    for (uint64_t offset = 0; offset < MIN(code.size, gap->end - gap->start); offset++) {
        uint64_t from = gap->start + offset;
        const Shape *shape = program_marks(program, from) & MARK_INSTRUCTION
                                 ? decode(decoder, code.data + offset, code.size - offset)
                                 : NULL;
        if (!shape)
            continue;
        if (may_jump_to_label(program, shape, from_arrays))
            jumps.dispatches = (AddressRange){MIN(jumps.dispatches.start, from), from};
        from_arrays &= ~shape->writes;
        from_arrays |=
            shape->operation == OP_MOVE && shape->index != NO_REGISTER ? shape->writes : 0;
        if (!shape_is_direct_transfer(shape) || shape_is_call(shape))
            continue;
        uint64_t to = shape_target(shape, code.data + offset, from);
        bool is_tail_call =
            shape->flow == FLOW_JUMP && (to == gap->start || addresses_contain(places, to));
        if (is_tail_call || to < gap->start || to >= gap->end)
            continue;
        jumps.changes[vec_count_below(places, MIN(from, to) + 1)]++;
        jumps.changes[vec_count_below(places, MAX(from, to) + 1)]--;
    }
    return jumps;
}

/* At a fixed address, data also points to the cases of a switch, which follow its jump. It points
 * to the labels of a computed goto anywhere. Those stay together, unless each becomes an entry. */
static AddressRange range_of_labels(const Program *program, const Region *gap,
                                    AddressRange dispatches, const AddressVec *uncrossed)
{
    enum { SIGNS = MARK_IN_DATA | MARK_INSTRUCTION };
    if (!program->module->position_independent)
        return (AddressRange){dispatches.start, gap->end};
    for (uint64_t address = gap->end - 1; address > dispatches.start; address--)
        if ((program_marks(program, address) & SIGNS) == SIGNS &&
            !addresses_contain(uncrossed, address))
            return (AddressRange){dispatches.start, MAX(dispatches.end, address)};
    return (AddressRange){0};
}

void find_lone_entries(const Program *program, Decoder *decoder, const Region *gap,
                       AddressVec *entries, Arena *arena)
{
    AddressVec places = list_pointed_to(program, gap, arena), uncrossed = {0};
    if (!places.count)
        return;
    Jumps jumps = find_jumps(program, decoder, gap, &places, arena);
    int32_t crossing = 0;
    for (uint32_t i = 0; i < places.count; i++)
        if (!(crossing += jumps.changes[i]))
            vec_push(arena, &uncrossed, places.items[i]);
    AddressRange labels = range_of_labels(program, gap, jumps.dispatches, &uncrossed);
    VEC_EACH (place, &uncrossed)
        if (!range_contains(labels, *place))
            vec_push(arena, entries, *place);
}

/* Data is all but certain not to hold a call to the very start of another function. */
static bool calls_a_function(const Program *program, const Region *region)
{
    for (const Link *link = region->links; link < region->links + region->link_count; link++)
        if (link->kind == LINK_CALL && link->target != region->end &&
            program_entry_at(program, link->target))
            return true;
    return false;
}

/* V8, Haskell, OCaml and their kin keep their state in the registers that the ABI has saved. */
static bool is_plain_function(const Program *program, const Region *region)
{
    RegisterSet unsaved = (region->read_first | region->written) & ~region->stored_first;
    bool falls = region->link_count && region->links[region->link_count - 1].kind == LINK_FALL;
    return region->is_entry && !region->holds_nonsense && !falls && !(unsaved & CALLEE_SAVED) &&
           !(program_marks(program, region->start) & MARK_READ);
}

static void take_census(Trust *trust)
{
    const Program *program = trust->program;
    trust->before = arena_array(trust->arena, Census, program->regions.count + 1);
    for (uint32_t i = 0; i < program->regions.count; i++) {
        const Region *region = &program->regions.items[i];
        Census census = trust->before[i];
        if (!region->unwind && region->is_entry && !region->is_stub)
            ++*(is_plain_function(program, region) ? &census.plain : &census.others);
        trust->before[i + 1] = census;
    }
    Census all = trust->before[program->regions.count];
    trust->has_many = all.plain >= MANY_FUNCTIONS && all.plain > all.others;
}

/* A runtime's own code lies together, and most of it is not plain. Every other region may be
 * padding. */
static bool is_foreign(Census from, Census to, uint32_t reach)
{
    return to.others - from.others > MAX(to.plain - from.plain, reach / 4);
}

static Company company_within(const Trust *trust, const Region *region, uint32_t reach)
{
    uint32_t number = region_number(trust->program, region);
    Census first = trust->before[number - MIN(number, reach)], own = trust->before[number],
           end = trust->before[MIN(number + reach, trust->program->regions.count)];
    if (is_foreign(first, own, reach) || is_foreign(own, end, reach))
        return AMONG_FOREIGN;
    return end.plain - first.plain > reach ? AMONG_PLAIN : AMONG_FEW;
}

static Company company_of(const Trust *trust, const Region *region)
{
    enum { NEAR = 16, FAR = 128 };
    return company_within(trust, region, FAR) == AMONG_FOREIGN
               ? AMONG_FOREIGN
               : company_within(trust, region, NEAR);
}

/* Its callback has no unwind entry, and calls nothing. */
static bool is_constructor_of_marks(const Program *program, const Region *region)
{
    static const uint8_t start[] = {HONE_BEFORE_SLOT_};
    Bytes code = module_bytes_at(program->module, region->start);
    return code.size >= sizeof start && memcmp(code.data, start, sizeof start) == 0;
}

static const Region *untrusted_at(const Trust *trust, uint64_t address)
{
    const Region *region = program_region_at(trust->program, address);
    return region && !trust->is_trusted[region_number(trust->program, region)] ? region : NULL;
}

/* The runtime may look its return addresses up, whoever calls it. */
static bool is_runtimes_own(const Trust *trust, const Region *region)
{
    return !region->unwind && region_makes_calls(region) &&
           company_of(trust, region) == AMONG_FOREIGN;
}

static void accept(Trust *trust, uint64_t address)
{
    const Region *region = untrusted_at(trust, address);
    if (!region || is_runtimes_own(trust, region))
        return;
    trust->is_trusted[region_number(trust->program, region)] = true;
    vec_push(trust->arena, &trust->pending, region_number(trust->program, region));
}

static bool is_in_step(const Program *program, uint64_t address)
{
    uint8_t marks = program_marks(program, address);
    return (marks & MARK_INSTRUCTION) || !(marks & (MARK_TARGET | MARK_CALLED | MARK_IN_DATA));
}

/* A few bytes of data are often plain. They seldom also keep to the usual instructions and to the
 * registers for arguments, restore what they save, and jump only to instructions. */
static bool is_tidy(const Program *program, const Region *region)
{
    RegisterSet unset = SPARE_REGISTERS | (region_makes_calls(region) ? 0 : REGISTER_BIT(RAX));
    if (region->holds_oddities || (region->read_first & ~region->stored_first & unset) ||
        (region->may_return && (region->stored_first & ~region->written & CALLEE_SAVED)))
        return false;
    for (const Link *link = region->links; link < region->links + region->link_count; link++)
        if (link_transfers_control(link) &&
            !(program_marks(program, link->target) & MARK_INSTRUCTION))
            return false;
    uint64_t address = region->start;
    while (address < region->end && is_in_step(program, address))
        address++;
    return address == region->end;
}

static bool passes_for_function(const Trust *trust, const Region *region)
{
    return is_plain_function(trust->program, region) &&
           (calls_a_function(trust->program, region) ||
            (trust->has_many && is_tidy(trust->program, region))) &&
           company_of(trust, region) != AMONG_FOREIGN;
}

static bool vouches_for(const Trust *trust, const Region *source, const Link *link,
                        const Region *target, Ground ground)
{
    const Program *program = trust->program;
    if (link_transfers_control(link))
        return ground == BY_PROOF || ((!target->is_entry || is_plain_function(program, target)) &&
                                      company_of(trust, target) != AMONG_FOREIGN);
    if (link->kind != LINK_ADDRESS || !program_entry_at(program, link->target))
        return false;
    return ground == BY_LOOKS
               ? passes_for_function(trust, target)
               : calls_a_function(program, target) || is_constructor_of_marks(program, source);
}

static void spread(Trust *trust, Ground ground)
{
    while (trust->pending.count) {
        uint32_t number = vec_pop(&trust->pending);
        const Region *region = &trust->program->regions.items[number];
        bool hesitates = false;
        for (const Link *link = region->links; link < region->links + region->link_count; link++) {
            const Region *target = untrusted_at(trust, link->target);
            if (target && vouches_for(trust, region, link, target, ground))
                accept(trust, link->target);
            else if (target)
                hesitates = true;
        }
        if (hesitates && ground == BY_PROOF)
            vec_push(trust->arena, &trust->hesitant, number);
    }
}

static void trust_what_is_proved(Trust *trust)
{
    const Module *module = trust->program->module;
    VEC_EACH (region, &trust->program->regions) {
        const Symbol *symbol = module_function_at(module, region->start);
        if (region->unwind || (symbol && symbol->exported))
            accept(trust, region->start);
    }
    VEC_EACH (address, &module->initializers)
        accept(trust, *address);
    VEC_EACH (site, &module->sites)
        accept(trust, site->address);
    spread(trust, BY_PROOF);
}

/* Padding can cut a table in pieces, and only the first has its address taken. */
static void trust_what_looks_right(Trust *trust)
{
    const Program *program = trust->program;
    bool is_in_table = false;
    trust->pending = trust->hesitant;
    VEC_EACH (region, &program->regions) {
        uint8_t marks = program_marks(program, region->start);
        if (trust->is_trusted[region_number(program, region)] || calls_a_function(program, region))
            is_in_table = false;
        else if (marks & (MARK_TAKEN | MARK_READ))
            is_in_table = !passes_for_function(trust, region);
        if (!trust->is_trusted[region_number(program, region)] && !is_in_table &&
            passes_for_function(trust, region) &&
            ((marks & MARK_IN_DATA) ||
             (trust->has_many && company_of(trust, region) == AMONG_PLAIN)))
            accept(trust, region->start);
    }
    spread(trust, BY_LOOKS);
}

uint8_t *find_doubts(const Program *program, Arena *arena)
{
    Trust trust = {program, arena_array(arena, bool, program->regions.count), .arena = arena};
    take_census(&trust);
    trust_what_is_proved(&trust);
    trust_what_looks_right(&trust);
    uint8_t *doubts = arena_array(arena, uint8_t, program->regions.count);
    for (uint32_t i = 0; i < program->regions.count; i++)
        if (!trust.is_trusted[i])
            doubts[i] = is_runtimes_own(&trust, &program->regions.items[i])
                            ? REASON_MANAGED_CODE
                            : REASON_NOT_PROVED_CODE;
    return doubts;
}
