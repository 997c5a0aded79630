/* heat.h - which of a profile's modules are worth optimizing. */
#pragma once

#include "profile/profile.h"

/* Whether it has at least a two-hundredth of the work that was recorded in its mode. */
bool module_is_hot(const Profile *profile, const ProfileModule *module);
