/* settle.h - makes sure that every run of a copied function's code is a run of its copy. */
#pragma once

#include "rewrite/copier.h"

/* Where only some functions were copied: also copies those that share code with one, and the
 * callers or the neighbours of one that has no room for a patch. */
void copier_copy_helpers(Copier *copier, Transform *transform, void *context);

/* Leaves in place each function whose original could still run. */
LinkInput copier_settle(Copier *copier);

/* For each family, whether none of its original code can run. */
bool *find_dead_families(Copier *copier, const RedirectVec *redirects);
