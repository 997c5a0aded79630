#include "analyze/machine_counts.h"

#include "rewrite/carry_over.h"
#include "rewrite/inferred.h"

static bool take_module(MachineCounts *counts, Profile *profile, const ProfileModule *module,
                        const Module *binary, Error *err)
{
    if (module->mode == PROFILE_BURST || module->mode == PROFILE_SAMPLE)
        return infer_module(profile, module, binary, &counts->module, &profile->arena, err);
    counts->module = *module;
    return true;
}

static bool take_earlier_build(MachineCounts *counts, const char *path, const Module *binary,
                               Error *err)
{
    const Profile *whole = &counts->whole;
    CarrySummary summary;
    if (!carry_profile(whole, binary, find_namesake(whole, binary->path), &counts->carried,
                       &summary, err))
        return false;
    if (!summary.fits)
        return error_set(err, "%s: a profile of another binary, %s; it has no counts for this %s",
                         path, whole->modules.items[0].path, binary->path);
    counts->notice = describe_carry(binary, &summary, &counts->carried.arena);
    return take_module(counts, &counts->carried, counts->carried.modules.items, binary, err);
}

bool machine_counts_read(MachineCounts *counts, const char *path, const Module *binary, Error *err)
{
    *counts = (MachineCounts){0};
    Profile whole;
    if (!profile_read_for_binaries(&whole, path, err))
        return false;
    counts->whole = whole;
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(binary, identity);
    const ProfileModule *module = profile_find_module(&whole, identity);
    if (module && module_cost(module))
        return take_module(counts, &counts->whole, module, binary, err);
    if (module || whole.modules.count == 0)
        return error_set(err, "%s: the profile is empty: none of its code was seen to run",
                         binary->path);
    return take_earlier_build(counts, path, binary, err);
}

void machine_counts_free(MachineCounts *counts)
{
    profile_free(&counts->carried);
    profile_free(&counts->whole);
}
