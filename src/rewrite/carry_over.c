#include "rewrite/carry_over.h"

#include <string.h>

#include "passes/passes.h"
#include "profile/match.h"
#include "rewrite/describer.h"

/* Two programs share their start-up code and the name `main`, and little else. */
static const double LEAST_KEPT_OF_MODULE = 0.25, LEAST_KEPT_OF_FUNCTION = 0.1;

/* Samples have no blocks to go by, so they move in proportion unless a function is rebuilt. */
static const double MOST_GROWTH_FOR_SAMPLES = 2;

enum { DEPTH_OF_NEW_CALLS = 3 };

typedef struct {
    const Profile *whole;
    Describer describer;
    ModuleMatch match;
    double *kept;    /* for each old function: instructions or samples */
    uint64_t *calls; /* for each new function */
    Arena scratch;
} Carrier;

static size_t length_without_version(const char *name)
{
    const char *suffix = strstr(name, ".so.");
    return suffix ? (size_t)(suffix - name) + strlen(".so") : strlen(name);
}

const ProfileModule *find_namesake(const Profile *profile, const char *path)
{
    const char *name = basename(path);
    size_t length = length_without_version(name);
    const ProfileModule *best = NULL;
    VEC_EACH (module, &profile->modules)
        if (length_without_version(basename(module->path)) == length &&
            strncmp(basename(module->path), name, length) == 0 &&
            profile_find_module(profile, module->identity) == module &&
            (!best || module_cost(module) > module_cost(best)))
            best = module;
    return best;
}

/* Names and hashes are enough to tell which module is the earlier build. */
static const ProfileModule *find_likeliest(Carrier *carrier)
{
    const ProfileModule *best = NULL;
    uint32_t most = 0;
    VEC_EACH (module, &carrier->whole->modules) {
        if (profile_find_module(carrier->whole, module->identity) != module)
            continue;
        ModuleMatch match = match_functions(module, &carrier->describer.module, &carrier->scratch);
        uint32_t paired = 0;
        for (uint32_t i = 0; i < module->functions.count; i++)
            paired += is_paired(&match.functions, SIDE_OLD, i) &&
                      function_cost(&module->functions.items[i]);
        best = paired > most ? module : best;
        most = MAX(most, paired);
        arena_reset(&carrier->scratch);
    }
    return best;
}

static const ProfileFunction *old_function(const Carrier *carrier, uint32_t new_index)
{
    uint32_t index = carrier->match.functions.partners[SIDE_NEW][new_index];
    return index == NO_INDEX ? NULL : &carrier->match.modules[SIDE_OLD]->functions.items[index];
}

static void carry_targets(const Carrier *carrier, const ProfileFunction *old, const Pairing *blocks,
                          ProfileFunction *description)
{
    VEC_EACH (target, &old->targets) {
        uint32_t id = blocks->partners[SIDE_OLD][target->block];
        if (id != NO_INDEX &&
            description->blocks.items[id].end == old->blocks.items[target->block].end)
            vec_push(
                blocks->arena, &description->targets,
                (ProfileTarget){id, matched_entry(&carrier->match, target->target), target->count});
    }
}

/* Code that is new may well run, so it does not go out of line. */
static void carry_coverage(Function *function, const ProfileFunction *old, const uint32_t *old_ids)
{
    for (BlockId id = 0; id < function->blocks.count; id++)
        function_block(function, id)->count =
            old_ids[id] == NO_INDEX || old->blocks.items[old_ids[id]].count;
    VEC_EACH (block, &function->blocks)
        EACH_SUCCESSOR (edge, function, block)
            edge->count = block->count && function_block(function, edge->to)->count;
}

static void carry_counts(void *context, uint32_t index, Function *function,
                         ProfileFunction *description)
{
    Carrier *carrier = context;
    const ProfileFunction *old = old_function(carrier, index);
    Pairing blocks = match_blocks(&carrier->match, old, description, function->arena);
    double kept = 0;
    for (uint32_t id = 0; id < old->blocks.count; id++)
        if (is_paired(&blocks, SIDE_OLD, id))
            kept += (double)old->blocks.items[id].count * old->blocks.items[id].instruction_count;
    if (kept < LEAST_KEPT_OF_FUNCTION * (double)old->instructions_run)
        return;
    carrier->kept[carrier->match.functions.partners[SIDE_NEW][index]] = kept;
    if (carrier->match.modules[SIDE_OLD]->mode == PROFILE_COVER)
        carry_coverage(function, old, blocks.partners[SIDE_NEW]);
    else
        apply_matches(function, old, blocks.partners[SIDE_NEW]);
    describe_counts(function, description);
    carry_targets(carrier, old, &blocks, description);
}

static bool has_unmatched_counts(const Carrier *carrier)
{
    const ProfileModule *old = carrier->match.modules[SIDE_OLD];
    for (uint32_t i = 0; i < old->functions.count; i++)
        if (old->functions.items[i].instructions_run &&
            !is_paired(&carrier->match.functions, SIDE_OLD, i))
            return true;
    return false;
}

static void guess_counts(void *context, uint32_t index, Function *function,
                         ProfileFunction *description)
{
    estimate_counts(function);
    scale_to_calls(function, ((const Carrier *)context)->calls[index]);
    describe_counts(function, description);
}

/* New functions move with their callers, or each call would leave the hot code. */
static IndexVec add_new_callees(Carrier *carrier, const IndexVec *callers)
{
    const ProfileModule *module = &carrier->describer.module;
    IndexVec callees = {0};
    VEC_EACH (caller, callers)
        VEC_EACH (block, &module->functions.items[*caller].blocks) {
            const ProfileFunction *callee = function_with_entry(module, block->callee);
            if (!block->count || !callee || callee->instructions_run)
                continue;
            uint32_t index = (uint32_t)(callee - module->functions.items);
            if (!carrier->calls[index])
                vec_push(&carrier->scratch, &callees, index);
            carrier->calls[index] = MAX(carrier->calls[index], block->count);
        }
    describer_draw(&carrier->describer, &callees, guess_counts, carrier);
    return callees;
}

/* Counts are carried only once all pairs are known, so what is drawn here may be lifted again. */
static void match_by_graphs(Carrier *carrier)
{
    IndexVec needed = {0};
    for (uint32_t i = 0; i < carrier->describer.module.functions.count; i++)
        if (match_needs_graph(&carrier->match, i))
            vec_push(&carrier->scratch, &needed, i);
    describer_draw(&carrier->describer, &needed, NULL, NULL);
    match_changed_functions(&carrier->match);
}

static void carry_graphs(Carrier *carrier)
{
    Describer *describer = &carrier->describer;
    IndexVec ran = {0};
    if (has_unmatched_counts(carrier))
        match_by_graphs(carrier);
    for (uint32_t i = 0; i < describer->module.functions.count; i++)
        if (old_function(carrier, i) && old_function(carrier, i)->instructions_run)
            vec_push(&carrier->scratch, &ran, i);
    describer_draw(describer, &ran, carry_counts, carrier);
    carrier->calls = arena_array(&carrier->scratch, uint64_t, describer->module.functions.count);
    for (int depth = 0; depth < DEPTH_OF_NEW_CALLS && describer->module.mode != PROFILE_COVER;
         depth++)
        ran = add_new_callees(carrier, &ran);
    VEC_EACH (function, &describer->module.functions)
        if (!function->instructions_run)
            *function = (ProfileFunction){function->address, function->size, function->hash,
                                          function->name, .reason = NULL};
}

/* Or 0. A run of branch records needs both of its ends to be right, so it takes `is_exact`. */
static uint64_t carry_address(const Carrier *carrier, uint64_t address, bool is_exact)
{
    const ProfileFunction *old = function_holding(carrier->match.modules[SIDE_OLD], address);
    const ProfileFunction *new = matched_function(&carrier->match, old);
    if (!new)
        return 0;
    double growth = (double)new->size / (double)MAX(old->size, 1);
    if ((is_exact && old->hash != new->hash) || MAX(growth, 1 / growth) > MOST_GROWTH_FOR_SAMPLES)
        return 0;
    return new->address + (uint64_t)((double)(address - old->address) * growth);
}

static ProfileSpanVec carry_spans(const Carrier *carrier, const ProfileSpanVec *spans)
{
    ProfileSpanVec carried = {0};
    VEC_EACH (span, spans) {
        uint64_t from = carry_address(carrier, span->from, true);
        if (from)
            vec_push(carrier->describer.arena, &carried,
                     (ProfileSpan){from, carry_address(carrier, span->to, true), span->count});
    }
    return carried;
}

static void carry_samples(Carrier *carrier)
{
    ProfileModule *module = &carrier->describer.module;
    for (uint32_t i = 0; i < module->functions.count; i++) {
        const ProfileFunction *old = old_function(carrier, i);
        ProfileFunction *new = &module->functions.items[i];
        if (!old)
            continue;
        VEC_EACH (sample, &old->samples) {
            uint64_t address = carry_address(carrier, sample->address, false);
            if (address)
                vec_push(carrier->describer.arena, &new->samples,
                         (ProfileSample){address, sample->count});
            new->sample_count += address ? sample->count : 0;
        }
        new->branches = carry_spans(carrier, &old->branches);
        new->ranges = carry_spans(carrier, &old->ranges);
        module->sample_count += new->sample_count;
        carrier->kept[carrier->match.functions.partners[SIDE_NEW][i]] = (double)new->sample_count;
    }
}

static void carry_frames(const Carrier *carrier, Profile *carried)
{
    const Profile *whole = carrier->whole;
    VEC_EACH (frame, &whole->frames) {
        bool is_ours = frame->module == carrier->match.modules[SIDE_OLD] - whole->modules.items;
        uint64_t address = is_ours ? carry_address(carrier, frame->address, false) : 0;
        vec_push(&carried->arena, &carried->frames,
                 (ProfileFrame){frame->caller, address ? 0 : NO_INDEX, address, frame->count});
    }
}

static void summarize(const Carrier *carrier, CarrySummary *summary)
{
    const ProfileModule *old = carrier->match.modules[SIDE_OLD];
    summary->path = old->path;
    for (uint32_t i = 0; i < old->functions.count; i++) {
        uint32_t partner = carrier->match.functions.partners[SIDE_OLD][i];
        summary->kept += carrier->kept[i] / (double)MAX(module_cost(old), 1);
        if (carrier->kept[i] == 0)
            summary->dropped += function_cost(&old->functions.items[i]) > 0;
        else if (carrier->describer.module.functions.items[partner].hash ==
                 old->functions.items[i].hash)
            summary->unchanged++;
        else
            summary->changed++;
    }
}

static void carry_module(Carrier *carrier, const ProfileModule *earlier, Profile *carried,
                         CarrySummary *summary)
{
    ProfileModule *module = &carrier->describer.module;
    carrier->match = match_functions(earlier, module, &carrier->scratch);
    carrier->kept = arena_array(&carrier->scratch, double, earlier->functions.count);
    /* The counts are estimates now. */
    module->mode = earlier->mode == PROFILE_EXACT ? PROFILE_BURST : earlier->mode;
    module->runs = earlier->runs;
    if (earlier->mode == PROFILE_SAMPLE) {
        match_changed_functions(&carrier->match);
        carry_samples(carrier);
        carry_frames(carrier, carried);
    } else {
        carry_graphs(carrier);
    }
    summarize(carrier, summary);
    summary->fits = summary->kept >= LEAST_KEPT_OF_MODULE;
    vec_push(&carried->arena, &carried->modules, *module);
}

bool carry_profile(const Profile *whole, const Module *binary, const ProfileModule *earlier,
                   Profile *carried, CarrySummary *summary, Error *err)
{
    Carrier carrier = {.whole = whole};
    *carried = (Profile){0};
    *summary = (CarrySummary){0};
    if (!describer_open(&carrier.describer, binary, &carried->arena, err))
        return false;
    earlier = earlier ? earlier : find_likeliest(&carrier);
    if (earlier)
        carry_module(&carrier, earlier, carried, summary);
    describer_close(&carrier.describer);
    arena_free(&carrier.scratch);
    return true;
}

bool optimize_later_build(const Profile *whole, const Module *binary, const ProfileModule *earlier,
                          OptimizeOptions options, Overlay *overlay, CarrySummary *summary,
                          Error *err)
{
    Profile carried;
    bool ok = carry_profile(whole, binary, earlier, &carried, summary, err) &&
              (!summary->fits || optimize_module(&carried, binary, carried.modules.items, options,
                                                 overlay, &summary->rewrite, err));
    profile_free(&carried);
    return ok;
}

const char *describe_carry(const Module *binary, const CarrySummary *summary, Arena *arena)
{
    return arena_printf(arena,
                        "%s is another build: kept %.1f%% of the profile of %s; of the functions "
                        "that ran, %u are the same, %u changed and %u have no match",
                        binary->path, 100 * summary->kept, summary->path, summary->unchanged,
                        summary->changed, summary->dropped);
}
