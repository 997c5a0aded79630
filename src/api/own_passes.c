#include "api/own_passes.h"

uint32_t own_pass_count(void)
{
    return added_pass_count();
}

void pipeline_add_own_passes(Pipeline *pipeline)
{
    Error unused;
    pipeline_change(pipeline, "+" ADDED_GROUP, &unused);
}
