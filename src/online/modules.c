#include "online/modules.h"

#include <unistd.h>

#include "api/noted_functions.h"
#include "api/refusal.h"

/* glibc's loader has hone's hook in its text. A static program's unwinder would miss new code. */
static bool is_eligible(const Sighting *sighting)
{
    const ModuleFacts *facts = &sighting->facts;
    return sighting->is_selected && !facts->obstacle.message[0] && !facts->loader_state &&
           !facts->is_static && !facts->has_go_code;
}

OnlineModule *online_module_for(const KnownFile *file)
{
    VEC_EACH (known, &online.modules)
        if ((*known)->file == file)
            return *known;
    OnlineModule *module = arena_array(&online.arena, OnlineModule, 1);
    module->file = file;
    if (!steering_sight(&online.steering, file, &module->sighting, &online.arena))
        return NULL;
    module->is_eligible = is_eligible(&module->sighting);
    vec_push(&online.arena, &online.modules, module);
    return module;
}

static bool read_module(OnlineModule *module, Error *err)
{
    const Sighting *sighting = &module->sighting;
    Destination destination = {.way = INTO_VERSIONS,
                               .loader_hook = sighting->facts.loader_hook,
                               .text = sighting->facts.text};
    KnownFile file = {.file = sighting->file, .path = sighting->path};
    if (!known_file_open(&file, &module->module, &online.arena, err))
        return false;
    if (versions_open(&module->copier, &module->module, destination, &sighting->foreign_patches,
                      err))
        return true;
    module_close(&module->module);
    return false;
}

static hone_module *make_handle(OnlineModule *module)
{
    hone_module *handle = module->sighting.handle;
    if (!handle)
        handle = host_module_new(&(ModuleSketch){.path = module->sighting.path,
                                                 .image = module->module.image,
                                                 .is_library = module->sighting.facts.is_library});
    if (host.has_started && !host_has_callbacks(ON_MODULE, ON_INSTRUCTION)) {
        Arena scratch = {0};
        NotedFunctions functions = note_surveyed_functions(&module->copier.program, &scratch);
        host_module_set_functions(handle, &functions);
        arena_free(&scratch);
    }
    return handle;
}

bool survey_online_module(OnlineModule *module)
{
    Error err;
    if (module->is_surveyed || !module->is_eligible)
        return module->is_surveyed;
    module->is_eligible = module->is_surveyed = read_module(module, &err);
    close(module->sighting.file);
    if (!module->is_surveyed) {
        job_notify(online.job, "%s is left out: %s", module->sighting.path, err.message);
        return false;
    }
    uint32_t count = module->copier.program.regions.count;
    module->is_counted = arena_array(&online.arena, bool, count);
    module->wishes = arena_array(&online.arena, Wish *, count);
    module->inspection = (Inspection){.handle = make_handle(module),
                                      .module = &module->module,
                                      .program = &module->copier.program,
                                      .is_standalone = !host.has_started};
    inspection_begin(&module->inspection);
    return true;
}

OnlineModule *online_module_of(const hone_module *handle, const char *function)
{
    require_optimizer_callback(function);
    if (!handle)
        host_misuse(function, "the hone_module is NULL");
    VEC_EACH (module, &online.modules)
        if ((*module)->is_surveyed && (*module)->inspection.handle == handle)
            return *module;
    refuse("%s has not been observed to be hot", hone_module_name(handle));
    return NULL;
}

uint64_t original_address(const OnlineModule *module, uint64_t address)
{
    if (range_contains(module->sighting.facts.text, address))
        return address;
    VEC_EACH (each, &module->versions) {
        const CachedVersion *version = *each;
        AddressRange span = version->version.header.span;
        if (address - span.start >= span.end - span.start)
            continue;
        uint32_t begun = vec_count_below(&version->counterparts, address - span.start + 1);
        return begun ? version->counterparts.items[begun - 1].origin : 0;
    }
    return 0;
}
