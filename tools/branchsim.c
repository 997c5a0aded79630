/* branchsim.c - simulates branch predictors, and lists the branches that they get wrong most.
 * Shows: the outcome and the target of a branch, and records that point at the tool's notes.
 *
 * Conditional branches go to a bimodal and a gshare predictor. An indirect jump or call is expected
 * to go where it went last. Each thread has its own tables, indexed by addresses in files, so the
 * result depends neither on scheduling nor on where modules are loaded. */
#include <hone/hone.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TARGET_COUNT = 512 };

typedef struct Branch {
    struct Branch *next;
    uint32_t address;
    bool is_indirect;
    uint64_t executed, missed; /* by gshare, if it is conditional */
} Branch;

typedef struct {
    Branch *branch;
    uint32_t address;
    uint32_t outcome; /* whether it was taken, or else the low half of its target */
} Record;

typedef struct {
    uint32_t history, targets[TARGET_COUNT];
    uint16_t counters[]; /* bimodal's, then gshare's; from 2, one predicts a taken branch */
} Predictors;

typedef struct {
    hone_module *module;
    const Branch *branch;
} Row;

static hone_buffer *conditionals, *indirects;
static uint64_t top, index_bits, history_bits, bimodal_misses;

static void record_branch(hone_block *block)
{
    hone_instruction *last = hone_block_last(block);
    hone_flow flow = hone_instruction_flow(last);
    bool is_indirect = flow == HONE_FLOW_INDIRECT_JUMP || flow == HONE_FLOW_INDIRECT_CALL;
    if (flow != HONE_FLOW_BRANCH && !is_indirect)
        return;

    hone_module *module = hone_function_module(hone_block_function(block));
    Branch *branch = hone_alloc(sizeof *branch);
    *branch = (Branch){.next = hone_module_data(module),
                       .address = (uint32_t)hone_instruction_address(last),
                       .is_indirect = is_indirect};
    hone_module_set_data(module, branch);
    hone_arg outcome = is_indirect ? hone_arg_branch_target() : hone_arg_branch_taken();
    hone_record(hone_before(last), is_indirect ? indirects : conditionals,
                HONE_FIELD(Record, branch, hone_arg_pointer(branch)),
                HONE_FIELD(Record, address, hone_arg_number(branch->address)),
                HONE_FIELD(Record, outcome, outcome));
}

/* Trains a counter, and says whether it was wrong. */
static inline unsigned mispredicts(uint16_t *counter, unsigned taken)
{
    static const uint8_t trained[2][4] = {{0, 0, 1, 2}, {1, 2, 3, 3}};
    unsigned old = *counter;
    *counter = trained[taken][old];
    return old >> 1 ^ taken;
}

/* The program can write over its records, even now. */
static inline Record checked(const volatile Record *shared, hone_span notes)
{
    Record record = {shared->branch, shared->address, shared->outcome};
    if (!hone_span_holds(notes, record.branch, sizeof(Branch)))
        hone_fail("the program has written over its records");
    return record;
}

static void predict_directions(hone_thread *thread, const void *records, size_t count)
{
    Predictors *predictors = hone_thread_data(thread);
    uint32_t mask = (1U << index_bits) - 1, history_mask = (1U << history_bits) - 1;
    uint32_t history = predictors->history;
    uint16_t *bimodal = predictors->counters, *gshare = bimodal + mask + 1;
    uint64_t misses = 0;
    hone_span notes = hone_alloc_span();
    for (const Record *next = records; count--; next++) {
        Record record = checked(next, notes);
        unsigned taken = record.outcome & 1;
        misses += mispredicts(&bimodal[record.address & mask], taken);
        record.branch->missed += mispredicts(&gshare[(record.address ^ history) & mask], taken);
        record.branch->executed++;
        history = (2 * history + taken) & history_mask;
    }
    predictors->history = history;
    bimodal_misses += misses;
}

static void predict_targets(hone_thread *thread, const void *records, size_t count)
{
    Predictors *predictors = hone_thread_data(thread);
    hone_span notes = hone_alloc_span();
    for (const Record *next = records; count--; next++) {
        Record record = checked(next, notes);
        uint32_t *target = &predictors->targets[record.address % TARGET_COUNT];
        record.branch->missed += *target != record.outcome;
        record.branch->executed++;
        *target = record.outcome;
    }
}

static void start_thread(hone_thread *thread)
{
    Predictors *predictors = calloc(1, sizeof *predictors + (2 * sizeof(uint16_t) << index_bits));
    if (!predictors)
        hone_fail("no memory for the predictors");
    hone_thread_set_data(thread, predictors);
}

static void end_thread(hone_thread *thread)
{
    free(hone_thread_data(thread));
}

static int worst_first(const void *left, const void *right)
{
    const Row *a = left, *b = right;
    if (a->branch->missed != b->branch->missed)
        return a->branch->missed > b->branch->missed ? -1 : 1;
    if (a->module != b->module)
        return strcmp(hone_module_path(a->module), hone_module_path(b->module));
    return (a->branch->address > b->branch->address) - (a->branch->address < b->branch->address);
}

static void list_worst(size_t count)
{
    Row *rows = hone_alloc((count + 1) * sizeof *rows), *end = rows;
    hone_module *module;
    for (size_t i = 0; (module = hone_module_at(i)); i++)
        for (const Branch *branch = hone_module_data(module); branch; branch = branch->next)
            if (branch->missed)
                *end++ = (Row){module, branch};
    qsort(rows, count, sizeof *rows, worst_first);
    for (size_t i = 0; i < count && (!top || i < top); i++) {
        const Branch *branch = rows[i].branch;
        const char *function = hone_module_locate(rows[i].module, branch->address).function;
        printf("%14" PRIu64 " of %12" PRIu64 "  %-11s  %#" PRIx32 "  %s:%s\n", branch->missed,
               branch->executed, branch->is_indirect ? "indirect" : "conditional", branch->address,
               hone_module_name(rows[i].module), function ? function : "?");
    }
}

static void print_misses(const char *predictor, uint64_t missed, uint64_t executed)
{
    printf("%14" PRIu64 " missed by %s (%.2f%%)\n", missed, predictor,
           executed ? 100.0 * missed / executed : 0);
}

static void report(void)
{
    uint64_t executed[2] = {0}, missed[2] = {0};
    size_t ever_missed = 0;
    hone_module *module;
    for (size_t i = 0; (module = hone_module_at(i)); i++) {
        for (const Branch *branch = hone_module_data(module); branch; branch = branch->next) {
            executed[branch->is_indirect] += branch->executed;
            missed[branch->is_indirect] += branch->missed;
            ever_missed += branch->missed > 0;
        }
    }
    printf("%" PRIu64 " conditional branches\n", executed[false]);
    print_misses("bimodal", bimodal_misses, executed[false]);
    print_misses("gshare", missed[false], executed[false]);
    printf("%" PRIu64 " indirect jumps and calls\n", executed[true]);
    print_misses("last target", missed[true], executed[true]);
    puts("missed most:");
    list_worst(ever_missed);
}

HONE_TOOL("branchsim", "simulates branch predictors")
{
    top = hone_option_number("top", 10, "how many branches to list; 0 for all that were missed");
    index_bits = hone_option_number("bits", 14, "each predictor has 2 to this power counters");
    history_bits = hone_option_number("history", 14, "how many outcomes gshare remembers");
    if (index_bits > 28)
        hone_fail("bits=%" PRIu64 " is more than 28", index_bits);
    if (history_bits > index_bits)
        history_bits = index_bits;
    conditionals = hone_buffer_new(sizeof(Record), predict_directions);
    indirects = hone_buffer_new(sizeof(Record), predict_targets);
    hone_allow_caching();
    hone_on_block(record_branch);
    hone_on_thread_start(start_thread);
    hone_on_thread_end(end_thread);
    hone_on_exit(report);
}
