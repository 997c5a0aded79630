#include "profile/heat.h"

#include "profile/counts.h"

enum { LEAST_SHARE = 200 };

bool module_is_hot(const Profile *profile, const ProfileModule *module)
{
    uint64_t total = 0;
    VEC_EACH (other, &profile->modules)
        total = count_sum(total, other->mode == module->mode ? module_cost(other) : 0);
    return module_cost(module) > total / LEAST_SHARE;
}
