/* tree_builder.h - one source tree from all the modules of a profile. */
#pragma once

#include "formats/export.h"
#include "formats/source_tree.h"

/* clang's tree may have pseudo-probes and calling contexts. The tree is finished. Its arena has to
 * be freed even after a failure, which means that it would be empty. */
bool build_source_tree(SourceTree *tree, Study *study, const ExportOptions *options,
                       TreeReader reader, Error *err);
