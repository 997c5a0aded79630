#include "online/wishes.h"

#include <string.h>

#include "api/refusal.h"
#include "online/fetch.h"
#include "online/modules.h"
#include "passes/registry.h"

typedef struct {
    const char *text;
    Pipeline pipeline;
} NamedPipeline;

static VEC(NamedPipeline *) pipelines;

const Pipeline *pipeline_named(const char *text)
{
    VEC_EACH (known, &pipelines)
        if (strcmp((*known)->text, text) == 0)
            return &(*known)->pipeline;
    NamedPipeline named;
    Error err;
    if (!parse_pipeline(text, &named.pipeline, &err)) {
        refuse("%s", err.message);
        return NULL;
    }
    named.text = arena_printf(&online.arena, "%s", text);
    fit_pipeline_to_tool(&named.pipeline);
    named.pipeline.verifies = online.options.pipeline->verifies;
    vec_push(&online.arena, &pipelines, arena_copy(&online.arena, &named, 1, sizeof named));
    return &vec_last(&pipelines)->pipeline;
}

Wish *wish_for(OnlineModule *module, const Region *entry, const Pipeline *pipeline)
{
    Wish **wish = &module->wishes[region_number(&module->copier.program, entry)];
    if (!*wish)
        *wish = arena_array(&module->wish_arena, Wish, 1);
    (*wish)->pipeline = pipeline;
    module->has_new_wishes = true;
    return *wish;
}

void forget_wishes(OnlineModule *module)
{
    if (module->is_surveyed)
        memset(module->wishes, 0, module->copier.program.regions.count * sizeof(Wish *));
    arena_free(&module->wish_arena);
    module->has_new_wishes = false;
    module->part = (CodePart){0};
}

bool hone_generate_function(hone_module *module, uint64_t address, const char *passes)
{
    require_no_build(__func__);
    OnlineModule *observed = online_module_of(module, __func__);
    const Region *entry = observed ? movable_function_at(observed, address) : NULL;
    const Pipeline *pipeline = entry && passes ? pipeline_named(passes) : NULL;
    if (!entry || (passes && !pipeline))
        return false;
    wish_for(observed, entry, pipeline)->is_whole = true;
    return true;
}

hone_hot_function hone_module_hot_function(hone_module *module, size_t index)
{
    const OnlineModule *observed = online_module_of(module, __func__);
    if (!observed || index >= observed->hottest.count)
        return (hone_hot_function){0};
    const ProfileFunction *function = observed->hottest.items[index];
    return (hone_hot_function){function->address, function->calls, function->instructions_run};
}
