/* machine_front.c - the front end for ELF files. Opening one surveys it and chooses the functions;
 * each is lifted only when it is read. */
#include "analyze/machine_counts.h"
#include "analyze/machine_graph.h"
#include "analyze/machine_operations.h"
#include "base/naming.h"
#include "code/hints.h"
#include "code/lift.h"
#include "debug/debug_symbols.h"
#include "debug/source_map.h"
#include "passes/passes.h"
#include "study/guessed_names.h"

typedef struct {
    const Region *entry; /* NULL if no pattern matches */
    const char *name;    /* or NULL */
} Choice;

typedef struct {
    Front front;
    FrontOptions options;
    const Module *binary;
    Module own_binary;
    Program *program, own_survey;
    MachineCounts counts;
    SourceMap source; /* empty unless lines are wanted, and to be had */
    VEC(Choice) choices;
    OperationCache caches[MAX_WORKERS];
    Arena arena;
} MachineFront;

/* Some reasons only keep a function from moving: all that it runs has been found. */
static bool has_whole_graph(const Function *function, Reason reason)
{
    return reason == REASON_NONE || reason == REASON_LABEL_TAKEN ||
           (reason == REASON_UNREACHED_BYTES && !function->entry->has_indirect_jump);
}

/* The survey rules out code that must not move, and gaps that may be data. Nothing moves here, and
 * a function's symbol is proof enough. */
static void admit_foreign_code(Program *program)
{
    VEC_EACH (region, &program->regions) {
        bool is_doubted =
            region->reason == REASON_MANAGED_CODE || region->reason == REASON_NOT_PROVED_CODE;
        if (region->reason == REASON_GO_CODE ||
            (is_doubted && (region->unwind || module_function_at(program->module, region->start))))
            region->reason = REASON_NONE;
    }
}

static CountsKind apply_counts(const MachineFront *machine, Function *function)
{
    const ProfileModule *module = &machine->counts.module;
    const ProfileFunction *profile = function_with_entry(module, function->entry->start);
    if (!profile || !profile->instructions_run)
        return COUNTS_NONE;
    apply_profile(function, profile);
    return module->mode == PROFILE_COVER ? COUNTS_COVERAGE : COUNTS_RUNS;
}

static void find_line(const SourceMap *source, const Block *block, FrontBlock *described)
{
    const SourceRow *row = source_row_at(source, block_last(block)->origin);
    if (!row || row->position.file == NO_INDEX)
        return;
    described->file = source->files.items[row->position.file];
    described->line = row->position.line;
}

static const char *read_function(Front *front, uint32_t worker, uint32_t index, Arena *arena,
                                 FrontFunction *result)
{
    MachineFront *machine = (MachineFront *)front;
    Choice choice = machine->choices.items[index];
    unsigned long long address = choice.entry->start;
    *result = (FrontFunction){
        .name = choice.name ? choice.name : arena_printf(arena, UNNAMED_FUNCTION_FORMAT, address),
        .address = address,
        .calls = machine->options.profile || machine->options.counts ? 0 : -1,
    };
    Program *program = machine->program;
    Function function;
    Reason reason =
        lift_function(program, choice.entry, &program->decoders[worker], arena, &function);
    if (!has_whole_graph(&function, reason))
        return reason_text(reason);
    MachineGraph graph = draw_machine_graph(&function, apply_counts(machine, &function), result);
    translate_graph(&machine->caches[worker], &function, graph, machine->options.wants_texts,
                    result);
    for (uint32_t node = 0; machine->source.rows.count && node < result->graph.node_count; node++)
        if (graph.blocks[node].count)
            find_line(&machine->source, function_block(&function, graph.ids[node]),
                      &graph.blocks[node]);
    return NULL;
}

/* With the names that reports use. */
static void list_functions(MachineFront *machine)
{
    const Module *binary = machine->binary;
    const Program *program = machine->program;
    SymbolVec symbols = {0};
    if (!binary->symbols.count)
        symbols = read_debug_symbols(&(Search){0}, binary, &machine->arena);
    Guesser guesser;
    guesser_open(&guesser, binary, &machine->arena);
    VEC_EACH (entry, &program->regions) {
        if (entry->is_stub || !(entry->is_entry || is_named_function(program, entry)))
            continue;
        if (machine->options.entries && !addresses_contain(machine->options.entries, entry->start))
            continue;
        const Symbol *own = module_function_at(binary, entry->start);
        const char *name =
            own && own->name[0] ? own->name : debug_symbol_at(&symbols, entry->start);
        name = name ? name : guess_name(&guesser, entry->start, entry->end - entry->start);
        vec_push(&machine->arena, &machine->choices, (Choice){entry, name});
    }
    guesser_close(&guesser);
}

static void drop_unless_wanted(void *context, uint32_t worker, uint32_t index)
{
    (void)worker;
    MachineFront *machine = context;
    Patterns patterns = {(const char **)machine->options.patterns, machine->options.pattern_count,
                         0};
    Choice *choice = &machine->choices.items[index];
    if (!patterns_match_function(&patterns, choice->name, choice->entry->start))
        choice->entry = NULL;
}

static void choose_functions(MachineFront *machine)
{
    list_functions(machine);
    if (machine->options.pattern_count)
        parallel_for(machine->choices.count, drop_unless_wanted, machine);
    VEC_EACH (choice, &machine->choices)
        if (choice->entry)
            machine->choices.items[machine->front.function_count++] = *choice;
}

/* A file with no debug information simply has no lines. */
static void read_lines(MachineFront *machine)
{
    AddressVec entries = {0};
    for (uint32_t i = 0; i < machine->front.function_count; i++)
        vec_push(&machine->arena, &entries, machine->choices.items[i].entry->start);
    SourceMap source;
    Error unused;
    if (source_map_read(&source, &(Search){0}, machine->binary, &entries, &unused))
        machine->source = source;
}

static void close_front(Front *front)
{
    MachineFront *machine = (MachineFront *)front;
    for (uint32_t worker = 0; worker < MAX_WORKERS; worker++)
        arena_free(&machine->caches[worker].arena);
    source_map_free(&machine->source);
    machine_counts_free(&machine->counts);
    program_free(&machine->own_survey);
    module_close(&machine->own_binary);
    arena_free(&machine->arena);
    free(machine);
}

static bool open_front(MachineFront *machine, Error *err)
{
    const FrontOptions *options = &machine->options;
    if (options->passes)
        return error_set(err, "%s: is machine code, and --passes is only for LLVM IR",
                         options->path);
    machine->binary = options->binary ? options->binary : &machine->own_binary;
    if ((!options->binary && !module_open(&machine->own_binary, options->path, err)) ||
        (options->profile &&
         !machine_counts_read(&machine->counts, options->profile, machine->binary, err)) ||
        (!options->survey && !program_survey(&machine->own_survey, machine->binary, err)))
        return false;
    machine->program = options->survey ? options->survey : &machine->own_survey;
    admit_foreign_code(machine->program);
    if (options->counts)
        machine->counts.module = *options->counts;
    machine->front.notice = machine->counts.notice;
    for (uint32_t worker = 0; worker < MAX_WORKERS; worker++)
        machine->caches[worker].model = options->model;
    choose_functions(machine);
    read_lines(machine);
    return true;
}

Front *machine_code_front(const FrontOptions *options, Error *err)
{
    MachineFront *machine = heap_resize(NULL, 1, sizeof *machine);
    *machine =
        (MachineFront){.front = {.read = read_function, .close = close_front}, .options = *options};
    if (open_front(machine, err))
        return &machine->front;
    close_front(&machine->front);
    return NULL;
}
