#include "passes/registry.h"

#include <string.h>

extern const Pass PROMOTE_CALLS, SHRINK_WRAP;
extern const Pass FORM_TRACES, GUARD_TABLES, PROMOTE_CASES, COPY_DISPATCH, ROTATE_LOOPS,
    UNROLL_LOOPS;
extern const Pass BRANCHES_TO_MOVES;
extern const Pass FOLD_BRANCHES, THREAD_JUMPS, PROPAGATE_CONSTANTS, REUSE_VALUES, PROPAGATE_COPIES;
extern const Pass PEEPHOLES, REMOVE_DEAD_CODE;

extern const Pass SKIP_JUMPS, ORDER_BLOCKS, ALIGN_LOOPS;

extern const Pass OUTLINE_COLD;

const Pass ORDER_FUNCTIONS = {"order-functions", "puts callers near their callees", 0, 0, NULL};
const Pass DIRECT_POINTERS = {"direct-pointers", "sends function pointers straight to the copies",
                              0, 0, NULL};
const Pass MERGE_FUNCTIONS = {"merge-functions",
                              "lets equal functions that make no call share one body", 0, 0, NULL};

enum { OFF, ON };

/* clang-format off */
static Registration registry[MAX_PIPELINE] = {
    /* A promoted call may lead to a stub, or be inlined. */
    {&PROMOTE_CALLS, "calls", CODE_STAGE, ON},
    {&SKIP_STUBS, "calls", CODE_STAGE, ON},
    {&INLINE_CALLS, "calls", CODE_STAGE, ON},
    {&INLINE_EXITS, "calls", CODE_STAGE, ON},
    {&INLINE_IMPORTS, "calls", CODE_STAGE, OFF},
    {&BIND_IMPORTS, "calls", CODE_STAGE, OFF},

    {&GUARD_TABLES, "paths", CODE_STAGE, ON},
    {&PROMOTE_CASES, "paths", CODE_STAGE, ON},
    {&COPY_DISPATCH, "paths", CODE_STAGE, ON},
    {&ROTATE_LOOPS, "paths", CODE_STAGE, ON},
    {&FORM_TRACES, "paths", CODE_STAGE, ON},
    {&UNROLL_LOOPS, "paths", CODE_STAGE, ON},

    /* While moves still have their addresses, and so their counts. */
    {&MOVES_TO_BRANCHES, "values", CODE_STAGE, OFF},
    {&BRANCHES_TO_MOVES, "values", CODE_STAGE, OFF},
    /* Fewer ways into a block leave more known there. Each of these leaves dead code. */
    {&FOLD_BRANCHES, "values", CODE_STAGE, ON},
    {&THREAD_JUMPS, "values", CODE_STAGE, ON},
    {&PROPAGATE_CONSTANTS, "values", CODE_STAGE, ON},
    {&REUSE_VALUES, "values", CODE_STAGE, ON},
    {&PROPAGATE_COPIES, "values", CODE_STAGE, ON},
    {&PEEPHOLES, "values", CODE_STAGE, ON},
    {&REMOVE_DEAD_CODE, "values", CODE_STAGE, ON},

    /* Added passes come here, and so see what the others have made of the code. */

    /* Once inlining has taken calls off the hot path. */
    {&SHRINK_WRAP, "frames", CODE_STAGE, ON},

    {&SKIP_JUMPS, "layout", LAYOUT_STAGE, ON},
    {&ORDER_BLOCKS, "layout", LAYOUT_STAGE, ON},
    {&ALIGN_LOOPS, "layout", LAYOUT_STAGE, ON},

    {&MERGE_COLD, "module", LAYOUT_STAGE, OFF},
    {&OUTLINE_COLD, "module", LAYOUT_STAGE, ON},
    {&ORDER_FUNCTIONS, "module", MODULE_STAGE, ON},
    {&DIRECT_POINTERS, "module", MODULE_STAGE, ON},
    {&MERGE_FUNCTIONS, "module", MODULE_STAGE, OFF},
};
/* clang-format on */

static uint32_t added_count;

const Registration *registry_start(void)
{
    return registry;
}

const Registration *registry_end(void)
{
    const Registration *end = registry;
    while (end->pass)
        end++;
    return end;
}

const Registration *registration_of(const Pass *pass)
{
    const Registration *entry = registry;
    while (entry->pass != pass)
        entry++;
    return entry;
}

uint32_t pipeline_position(const Pipeline *pipeline, const Pass *pass)
{
    for (uint32_t i = 0; i < pipeline->count; i++)
        if (pipeline->passes[i] == pass)
            return i;
    return NO_INDEX;
}

Pipeline default_pipeline(void)
{
    Pipeline pipeline = {.limit = UINT64_MAX};
    for (const Registration *entry = registry; entry->pass; entry++)
        if (entry->is_default)
            pipeline.passes[pipeline.count++] = entry->pass;
    return pipeline;
}

void pipeline_take_out(Pipeline *pipeline, const Pass *pass)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < pipeline->count; i++)
        if (pipeline->passes[i] != pass)
            pipeline->passes[kept++] = pipeline->passes[i];
    pipeline->count = kept;
}

static bool put_in(Pipeline *pipeline, const Registration *entry, bool as_registered, Error *err)
{
    if (pipeline->count == MAX_PIPELINE)
        return error_set(err, "--passes names more than %d passes", MAX_PIPELINE);
    uint32_t place = pipeline->count++;
    for (; place > 0; place--) {
        const Registration *before = registration_of(pipeline->passes[place - 1]);
        if (as_registered ? before < entry : before->stage <= entry->stage)
            break;
        pipeline->passes[place] = before->pass;
    }
    pipeline->passes[place] = entry->pass;
    return true;
}

static bool is_named(const Registration *entry, const char *name)
{
    return strcmp(name, entry->pass->name) == 0 || strcmp(name, entry->group) == 0 ||
           strcmp(name, "all") == 0 || (entry->is_default && strcmp(name, "default") == 0);
}

bool register_pass(const Pass *pass, Error *err)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    const char *name = pass->name;
    if (!*name || *name == '-' || name[strspn(name, allowed)])
        return error_set(err, "a pass's name has letters, digits, '_' and inner '-'; not '%s'",
                         name);
    bool is_taken = !strcmp(name, "none") || !strcmp(name, "input") || !strcmp(name, ADDED_GROUP);
    for (const Registration *entry = registry; entry->pass; entry++)
        is_taken |= is_named(entry, name);
    if (is_taken)
        return error_set(err, "the name '%s' is taken", name);
    if (added_count == MAX_ADDED_PASSES)
        return error_set(err, "a tool can add at most %d passes", MAX_ADDED_PASSES);
    Registration *place = &registry[registration_of(&SHRINK_WRAP) - registry];
    memmove(place + 1, place, (size_t)(registry_end() - place) * sizeof *place);
    *place = (Registration){pass, ADDED_GROUP, CODE_STAGE, ON};
    added_count++;
    return true;
}

uint32_t added_pass_count(void)
{
    return added_count;
}

bool is_added_pass(const Pass *pass)
{
    return strcmp(registration_of(pass)->group, ADDED_GROUP) == 0;
}

bool pipeline_change(Pipeline *pipeline, const char *word, Error *err)
{
    const char *name = word + (*word == '+' || *word == '-');
    bool is_known = strcmp(name, "none") == 0;
    for (const Registration *entry = registry; entry->pass; entry++) {
        if (!is_named(entry, name))
            continue;
        is_known = true;
        /* A module's copies are gone over once. */
        bool is_once = *word == '+' || entry->stage == MODULE_STAGE;
        if (*word == '-')
            pipeline_take_out(pipeline, entry->pass);
        else if (!(is_once && pipeline_position(pipeline, entry->pass) != NO_INDEX) &&
                 !put_in(pipeline, entry, is_once, err))
            return false;
    }
    return is_known ||
           error_set(err, "there is no pass '%s'; see 'hone optimize --list-passes'", name);
}

bool parse_pipeline(const char *text, Pipeline *pipeline, Error *err)
{
    static const char separators[] = ", \t\r\n";
    Arena arena = {0};
    char *rest, *word = strtok_r(arena_printf(&arena, "%s", text), separators, &rest);
    bool ok = word || error_set(err, "--passes names no pass; for none, say 'none'");
    *pipeline = default_pipeline();
    if (word && *word != '+' && *word != '-')
        pipeline->count = 0;
    for (; ok && word; word = strtok_r(NULL, separators, &rest))
        ok = pipeline_change(pipeline, word, err);
    arena_free(&arena);
    return ok;
}

bool pipeline_dump_after(Pipeline *pipeline, const char *name, Error *err)
{
    bool is_all = strcmp(name, "all") == 0;
    pipeline->dumps_input = is_all || strcmp(name, "input") == 0;
    for (uint32_t i = 0; i < pipeline->count; i++)
        if (pipeline->passes[i]->run && (is_all || strcmp(name, pipeline->passes[i]->name) == 0))
            pipeline->dumps_after |= UINT64_C(1) << i;
    return pipeline->dumps_input || pipeline->dumps_after ||
           error_set(err,
                     "--dump-after needs 'input', 'all', or a pass over functions that is to run, "
                     "not '%s'",
                     name);
}
