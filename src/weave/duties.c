#include "weave/duties.h"

#include <sys/syscall.h>

#include "base/prefixes.h"
#include "code/constants.h"
#include "code/edit.h"
#include "code/imports.h"

typedef struct {
    const Function *function;
    const WeaveOptions *options;
    InsertionVec duties;
    Search search;
} Lister;

static void add_duty(Lister *lister, SiteKind kind, BlockId id, RuntimeRoutine routine)
{
    const Block *block = function_block(lister->function, id);
    vec_push(lister->function->arena, &lister->duties,
             (Insertion){.site = {kind, id, block->instruction_count - 1, block->first_edge},
                         .condition = NO_INDEX,
                         .action = ACTION_RUNTIME_CALL,
                         .runtime_routine = routine});
}

/* What it maps are modules, which the tool gets to see. */
static bool is_loader(const Module *module)
{
    const char *name = module_soname(module);
    return name && starts_with(name, "ld-");
}

static Constant call_number(Lister *lister, BlockId id)
{
    if (!lister->search.function)
        lister->search = search_begin(lister->function);
    Point point = {id, function_block(lister->function, id)->instruction_count - 1};
    return search_constant(&lister->search, point, RAX);
}

static bool is_watched(Lister *lister, BlockId id)
{
    const Function *function = lister->function;
    if (lister->options->shows_system_calls)
        return true;
    Constant number = call_number(lister, id);
    if (!number.is_known || number.value == SYS_exit_group || number.value == SYS_mlockall)
        return true;
    if (number.value == SYS_execve || number.value == SYS_execveat)
        return lister->options->way == INTO_FILE;
    return (number.value == SYS_mmap || number.value == SYS_mprotect ||
            number.value == SYS_pkey_mprotect || number.value == SYS_shmat) &&
           !is_loader(function->program->module);
}

static void watch_system_call(Lister *lister, BlockId id)
{
    if (!is_watched(lister, id))
        return;
    add_duty(lister, SITE_TAKEN, id, RUNTIME_SYSTEM_CALL);
    if (lister->options->way == INTO_FILE && function_block(lister->function, id)->edge_count)
        add_duty(lister, SITE_EDGE, id, RUNTIME_SYSTEM_RETURN);
}

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; name && i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static bool ends_program(const Module *module, const char *name)
{
    static const char *const names[] = {"_exit", "_Exit",         "quick_exit",
                                        "abort", "__assert_fail", "__stack_chk_fail"};
    return is_among(name, names, COUNT(names)) ||
           (name && !module->is_library && strcmp(name, "exit") == 0);
}

static bool replaces_program(const char *name)
{
    static const char *const names[] = {"execve", "execv",  "execvp", "execvpe",
                                        "execl",  "execle", "execlp"};
    return is_among(name, names, COUNT(names));
}

/* A stub that is copied answers for its callers. */
static const char *import_called(const Lister *lister, const Block *block)
{
    const Program *program = lister->function->program;
    const Instruction *last = block_last(block);
    const char *name = NULL;
    if (last->shape->flow == FLOW_INDIRECT_CALL || last->shape->flow == FLOW_INDIRECT_JUMP)
        return last->target && import_slot(program->module, last->target, &name) ? name : NULL;
    const Region *callee = block->callee ? program_region_at(program, block->callee) : NULL;
    bool stays =
        callee && callee->is_stub &&
        (!callee->is_listed_stub || lister->options->reasons[region_number(program, callee)]);
    return stays ? callee->import : NULL;
}

static void watch_import(Lister *lister, BlockId id)
{
    const char *name = import_called(lister, function_block(lister->function, id));
    if (!name)
        return;
    if (ends_program(lister->function->program->module, name))
        add_duty(lister, SITE_TAKEN, id, RUNTIME_ENDING);
    else if (replaces_program(name))
        add_duty(lister, SITE_TAKEN, id, RUNTIME_EXECUTING);
    else if (strcmp(name, "setrlimit") == 0 || strcmp(name, "setrlimit64") == 0)
        add_duty(lister, SITE_TAKEN, id, RUNTIME_LIMITING);
}

static void watch_entry(Lister *lister)
{
    const Module *module = lister->function->program->module;
    uint64_t address = lister->function->entry->start;
    const Symbol *symbol = module_function_at(module, address);
    if (addresses_contain(&module->finalizers, address) ||
        (symbol && ends_program(module, symbol->name)))
        add_duty(lister, SITE_ENTRY, BLOCK_ENTRY, RUNTIME_ENDING);
}

static bool import_may_lock(const char *name)
{
    static const char *const names[] = {"mlockall", "syscall"};
    return is_among(name, names, COUNT(names));
}

/* In a followed process, the agent stands in for these imports. */
static const char *locking_import(const Lister *lister, const Block *block)
{
    if (lister->options->way != INTO_FILE || !block->instruction_count)
        return NULL;
    const char *name = import_called(lister, block);
    return import_may_lock(name) ? name : NULL;
}

bool region_may_lock(const Program *program, const Region *entry)
{
    static const uint8_t system_call[] = {0x0f, 0x05};
    Bytes code = module_bytes_at(program->module, entry->start);
    return import_may_lock(entry->import) ||
           memmem(code.data, MIN(code.size, entry->end - entry->start), system_call,
                  sizeof system_call);
}

bool function_may_lock(const Function *function, const WeaveOptions *options)
{
    Lister lister = {.function = function, .options = options};
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        if (locking_import(&lister, block))
            return true;
        if (block->instruction_count && block_last(block)->shape->operation == OP_SYSCALL) {
            Constant number = call_number(&lister, id);
            if (!number.is_known || number.value == SYS_mlockall)
                return true;
        }
    }
    return false;
}

/* No flags make mlockall do nothing and succeed, so the call has to be left out. */
static void guard_locking_call(Function *function, Block *block, RuntimeRoutine routine)
{
    uint32_t position = block->instruction_count - 1;
    Snippet snippet = snippet_at(function, block_frame_at(block, position));
    snippet_call_runtime(&snippet, routine, 0);
    if (!shape_is_call(block_last(block)->shape)) {
        uint32_t skip = snippet_skip(&snippet, encode_branch(CONDITION_NOT_EQUAL, true, 0));
        snippet_add(&snippet, RETURN);
        snippet_land(&snippet, skip);
    } else if (block->edge_count) {
        snippet_add_reference(&snippet, encode_branch(CONDITION_EQUAL, false, 0), REFERENCE_BLOCK,
                              block_edge(function, block, 0)->to);
    }
    block_splice(block, position, 0, &snippet);
}

void guard_locking_calls(Function *function, const WeaveOptions *options)
{
    Lister lister = {.function = function, .options = options};
    VEC_EACH (block, &function->blocks) {
        const char *name = locking_import(&lister, block);
        if (name)
            guard_locking_call(function, block,
                               strcmp(name, "syscall") ? RUNTIME_LOCKING
                                                       : RUNTIME_LOCKING_BY_NUMBER);
    }
}

InsertionVec list_duties(const Function *function, const WeaveOptions *options)
{
    Lister lister = {.function = function, .options = options};
    if (options->way == INTO_FILE)
        watch_entry(&lister);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        if (!block->instruction_count)
            continue;
        if (block_last(block)->shape->operation == OP_SYSCALL)
            watch_system_call(&lister, id);
        else if (options->way == INTO_FILE)
            watch_import(&lister, id);
    }
    return lister.duties;
}
