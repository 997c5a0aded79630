/* inferred.h - graphs with counts that add up, from a sparse profile or from none. */
#pragma once

#include "profile/profile.h"

/* `counts` is a module of `whole` with bursts or samples, and `binary` its file. The result has
 * mode PROFILE_BURST and every function of the file; those that were seen to run have graphs. From
 * samples, INSTRUCTIONS_PER_SAMPLE instructions stand for one. */
bool infer_module(const Profile *whole, const ProfileModule *counts, const Module *binary,
                  ProfileModule *inferred, Arena *arena, Error *err);

/* As if each function had run about as long as any other. The caller frees the profile. */
bool guess_profile(const Module *binary, Profile *guessed, Error *err);
