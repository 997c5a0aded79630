#include "report/facts.h"

#include <string.h>

#include "code/reasons.h"

/* What runs from there until the next call or return is the original, which has no counters. */
static bool jumps_into_original(const ProfileModule *module)
{
    VEC_EACH (function, &module->functions)
        VEC_EACH (target, &function->targets) {
            uint32_t before = vec_count_below(&module->functions, target->target);
            const ProfileFunction *around = &module->functions.items[before ? before - 1 : 0];
            if (before && !around->reason && target->target - around->address < around->size)
                return true;
        }
    return false;
}

uint32_t module_caveats(const ProfileModule *module, Caveat caveats[MAX_CAVEATS])
{
    uint32_t count = 0;
    if (module->cut_off)
        caveats[count++] = (Caveat){
            "cut-off", "a thread ended inside a block, so counts near it may be off by one"};
    if (module->counters_shared)
        caveats[count++] = (Caveat){
            "counters-shared", "some threads had to share their counters, so counts may be low"};
    if (module->counts_lost)
        caveats[count++] = (Caveat){
            "counts-lost", "some counts could not be kept in the profile, so counts are low"};
    if (module->targets_lost)
        caveats[count++] = (Caveat){
            "targets-lost", "indirect calls had more targets than there was room to record"};
    if (module->mode == PROFILE_EXACT && jumps_into_original(module))
        caveats[count++] = (Caveat){
            "left-copy",
            "an indirect jump led into the middle of original code, so counts there are low"};
    return count;
}

const char *explain_reason(const char *name)
{
    return reason_text(reason_from_name(name));
}

const char *block_end_name(ProfileBlockEnd end)
{
    static const char *const names[] = {
        [PROFILE_END_FALL] = "fall",
        [PROFILE_END_JUMP] = "jump",
        [PROFILE_END_BRANCH] = "branch",
        [PROFILE_END_CALL] = "call",
        [PROFILE_END_INDIRECT_CALL] = "indirect-call",
        [PROFILE_END_TAIL_CALL] = "tail-call",
        [PROFILE_END_INDIRECT_TAIL] = "indirect-tail-call",
        [PROFILE_END_INDIRECT_JUMP] = "indirect-jump",
        [PROFILE_END_DISPATCH] = "dispatch",
        [PROFILE_END_RETURN] = "return",
        [PROFILE_END_TRAP] = "trap",
    };
    return names[end];
}

const char *cost_unit(ProfileMode mode)
{
    if (mode == PROFILE_SAMPLE)
        return "sample";
    return mode == PROFILE_COVER ? "distinct instruction" : "instruction";
}

const char *cost_heading(ProfileMode mode)
{
    return mode == PROFILE_SAMPLE ? "samples" : "instructions";
}

void print_mode_and_caveats(const ProfileModule *module, FILE *out)
{
    fprintf(out, "  Mode %s: %s.\n", profile_mode_name(module->mode), explain_mode(module->mode));
    Caveat caveats[MAX_CAVEATS];
    uint32_t count = module_caveats(module, caveats);
    for (uint32_t i = 0; i < count; i++)
        fprintf(out, "  Note: %s.\n", caveats[i].text);
}

const char *explain_mode(ProfileMode mode)
{
    static const char *const texts[] = {
        [PROFILE_EXACT] = "every run of every block is counted",
        [PROFILE_COVER] = "what ran counts once, however often it did",
        [PROFILE_BURST] = "counts are of short spells only, not of the whole run",
        [PROFILE_SAMPLE] = "shares are of the samples in all modules",
    };
    return texts[mode];
}

bool is_not_selected(const ProfileFunction *function)
{
    return function->reason && strcmp(function->reason, reason_name(REASON_NOT_SELECTED)) == 0;
}

double share_of(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}
