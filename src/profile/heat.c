#include "profile/heat.h"

enum { LEAST_SHARE = 200 };

static uint64_t work_in(const ProfileModule *module)
{
    return module->mode == PROFILE_SAMPLE ? module->sample_count : module->instructions_run;
}

bool module_is_hot(const Profile *profile, const ProfileModule *module)
{
    uint64_t total = 0;
    VEC_EACH (other, &profile->modules)
        total += other->mode == module->mode ? work_in(other) : 0;
    return work_in(module) > total / LEAST_SHARE;
}
