/* profile.c - reads a profile: for each plan, adds up its blocks and derives the counts. */
#include "profile/profile.h"

#include <string.h>

#include "profile/listing.h"
#include "profile/merge.h"
#include "profile/plan_module.h"
#include "profile/source_plan.h"

const ProfileMode MODES_BEST_FIRST[] = {PROFILE_EXACT, PROFILE_BURST, PROFILE_SAMPLE,
                                        PROFILE_COVER};

static bool read_counts(Profile *profile, const RecordFile *file, const StoredRecord *records,
                        uint32_t count, Error *err)
{
    Buffer contents = {0};
    Plan plan;
    Tally tally = {0};
    bool ok = plan_load(&plan, file, records, &contents, err) &&
              tally_add_records(&tally, &plan, file, records, count, 1, err);
    tally_finish(&tally);
    ok = ok &&
         (plan.is_of_source ? source_plan_add_units : plan_add_module)(profile, plan, &tally, err);
    buffer_free(&contents);
    arena_free(&tally.arena);
    return ok;
}

static bool read_group(void *profile, const RecordFile *file, const StoredRecord *records,
                       uint32_t count, Error *err)
{
    return is_listing(&records->header) ? listing_load(profile, file, records, err)
                                        : read_counts(profile, file, records, count, err);
}

const ProfileModule *profile_find_in_mode(const Profile *profile,
                                          const uint8_t identity[MODULE_IDENTITY_BYTES],
                                          ProfileMode mode)
{
    VEC_EACH (module, &profile->modules)
        if (module->mode == mode && memcmp(module->identity, identity, MODULE_IDENTITY_BYTES) == 0)
            return module;
    return NULL;
}

const char *profile_mode_name(ProfileMode mode)
{
    static const char *const names[] = {[PROFILE_EXACT] = "exact",
                                        [PROFILE_COVER] = "cover",
                                        [PROFILE_BURST] = "burst",
                                        [PROFILE_SAMPLE] = "sample"};
    return names[mode];
}

bool profile_read(Profile *profile, const char *path, Error *err)
{
    *profile = (Profile){0};
    if (!read_record_groups(path, read_group, profile, err)) {
        profile_free(profile);
        return false;
    }
    merge_equal_modules(profile);
    return true;
}

bool profile_read_for_binaries(Profile *profile, const char *path, Error *err)
{
    if (!profile_read(profile, path, err))
        return false;
    if (profile->modules.count > 0 || profile->units.count == 0)
        return true;
    profile_free(profile);
    return error_set(err,
                     "%s: has only source counts, which 'hone cc --use' takes; for counts of a "
                     "binary, use 'hone record'",
                     path);
}

void profile_free(Profile *profile)
{
    arena_free(&profile->arena);
    *profile = (Profile){0};
}

const ProfileModule *profile_find_module(const Profile *profile,
                                         const uint8_t identity[MODULE_IDENTITY_BYTES])
{
    const ProfileModule *module = NULL;
    for (size_t i = 0; i < COUNT(MODES_BEST_FIRST) && !module; i++)
        module = profile_find_in_mode(profile, identity, MODES_BEST_FIRST[i]);
    return module;
}

const ProfileFunction *function_with_entry(const ProfileModule *module, uint64_t address)
{
    uint32_t index = vec_count_below(&module->functions, address);
    if (index == module->functions.count || module->functions.items[index].address != address)
        return NULL;
    return &module->functions.items[index];
}

const ProfileFunction *function_holding(const ProfileModule *module, uint64_t address)
{
    uint32_t begun = vec_count_below(&module->functions, address + 1);
    const ProfileFunction *function = begun ? &module->functions.items[begun - 1] : NULL;
    return function && address - function->address < MAX(function->size, 1) ? function : NULL;
}
