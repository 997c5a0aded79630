/* folded.c - one line for each stack, the outermost function first: `main;parse;scan 42`. */
#include <inttypes.h>

#include "formats/export.h"
#include "formats/stack_tree.h"
#include "profile/counts.h"

/* Stacks that differ only in their addresses are one. */
typedef struct {
    uint32_t name, caller;
    uint64_t weight;
} Fold;

typedef struct {
    StackTree tree;
    VEC(Fold) folds;
    IndexMap numbers; /* by caller and name */
} Folder;

static uint32_t fold_place(Folder *folder, const Place *place, uint32_t caller)
{
    StackTree *tree = &folder->tree;
    for (uint32_t i = place->line_count; i-- > 0;) {
        uint32_t name = tree->routines.items[tree->lines.items[place->first_line + i].routine].name;
        uint64_t key = (uint64_t)caller << 32 | name;
        uint32_t fold = map_get(&folder->numbers, key);
        if (fold == NO_INDEX) {
            fold = folder->folds.count;
            map_put(&tree->arena, &folder->numbers, key, fold);
            vec_push(&tree->arena, &folder->folds, (Fold){name, caller, 0});
        }
        caller = fold;
    }
    return caller;
}

static void fold_nodes(Folder *folder)
{
    StackTree *tree = &folder->tree;
    uint32_t *folds = arena_indexes(&tree->arena, tree->nodes.count);
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const StackNode *node = &tree->nodes.items[i];
        folds[i] = fold_place(folder, &tree->places.items[node->place],
                              node->caller == NO_INDEX ? NO_INDEX : folds[node->caller]);
        Fold *fold = &folder->folds.items[folds[i]];
        fold->weight = count_sum(fold->weight, node->weight);
    }
}

/* The format cannot quote its separator, which Rust has in the names of array types. */
static void write_name(const char *name, FILE *out)
{
    for (; *name; name++)
        putc_unlocked(*name == ';' ? ':' : *name, out);
}

static void write_stack(const Folder *folder, const Fold *innermost, FILE *out)
{
    uint32_t names[MAX_STACK_DEPTH], depth = 0;
    for (const Fold *fold = innermost; fold && depth < MAX_STACK_DEPTH;
         fold = fold->caller == NO_INDEX ? NULL : &folder->folds.items[fold->caller])
        names[depth++] = fold->name;
    while (depth-- > 0) {
        write_name(folder->tree.strings.texts.items[names[depth]], out);
        putc_unlocked(depth ? ';' : ' ', out);
    }
    fprintf(out, "%" PRIu64 "\n", innermost->weight);
}

/* Weights must have one unit. Samples come first here, since only they have stacks. */
static ProfileMode choose_mode(const Study *study, const ExportOptions *options)
{
    bool has[PROFILE_SAMPLE + 1] = {0};
    for (uint32_t i = 0; i < study->profile.modules.count; i++) {
        const ProfileModule *module = &study->profile.modules.items[i];
        has[module->mode] |= export_selects(study, options, i) && module_cost(module) > 0;
    }
    if (has[PROFILE_SAMPLE])
        return PROFILE_SAMPLE;
    return has[PROFILE_EXACT] ? PROFILE_EXACT : PROFILE_BURST;
}

bool folded_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    const ProfileModule *all = study->profile.modules.items;
    IndexVec modules;
    if (!export_modules(study, options, &modules, err))
        return false;
    ProfileMode mode = choose_mode(study, options);
    bool *is_wanted = arena_array(&study->arena, bool, study->profile.modules.count);
    for (uint32_t i = 0; i < study->profile.modules.count; i++)
        is_wanted[i] = export_selects(study, options, i) && all[i].mode == mode;
    Folder folder = {.tree = stack_tree_build(study, is_wanted,
                                              mode == PROFILE_SAMPLE && !options->modules.count)};
    fold_nodes(&folder);
    VEC_EACH (fold, &folder.folds)
        if (fold->weight > 0)
            write_stack(&folder, fold, out);
    arena_free(&folder.tree.arena);
    if (folder.folds.count == 0)
        return export_needs_counts(&all[modules.items[0]], "a flame graph", err) &&
               error_set(err, "nothing to export: the profile has only branch records");
    if (mode != PROFILE_SAMPLE)
        study->notify("counts have no callers, so each line is a function with the instructions "
                      "that it ran; for stacks, record with --mode sample");
    return true;
}
