/* standalone.c - inspecting a file that nothing runs. */
#include "api/noted_functions.h"
#include "api/refusal.h"
#include "api/view.h"
#include "code/lift.h"

typedef struct {
    Inspection inspection; /* first, so that it leads here */
    Module module;
    Program program;
} OpenModule;

static bool read_module(OpenModule *opened, const char *path)
{
    Error err;
    if (!module_open(&opened->module, path, &err))
        return refuse("%s", err.message);
    if (program_survey_with_stubs(&opened->program, &opened->module, &err))
        return true;
    module_close(&opened->module);
    return refuse("%s", err.message);
}

hone_module *hone_module_open(const char *path)
{
    if (!path)
        host_misuse(__func__, "the path is NULL");
    OpenModule *opened = heap_resize(NULL, 1, sizeof *opened);
    Inspection *inspection = &opened->inspection;
    *inspection =
        (Inspection){.module = &opened->module, .program = &opened->program, .is_standalone = true};
    path = keep_text(inspection, path);
    if (!read_module(opened, path)) {
        arena_free(&inspection->arena);
        free(opened);
        return NULL;
    }
    inspection->handle = host_module_new(&(ModuleSketch){
        .path = path, .image = opened->module.image, .is_library = opened->module.is_library});
    NotedFunctions functions = note_surveyed_functions(&opened->program, &inspection->arena);
    host_module_set_functions(inspection->handle, &functions);
    inspection_begin(inspection);
    return inspection->handle;
}

static OpenModule *open_module_of(const hone_module *module, const char *function)
{
    Inspection *inspection = inspection_of(module, function);
    if (!inspection->is_standalone)
        host_misuse(function, "the module does not come from hone_module_open");
    return (OpenModule *)inspection;
}

void hone_module_close(hone_module *module)
{
    if (!module)
        return;
    OpenModule *opened = open_module_of(module, __func__);
    for (const View *view = current_view; view; view = view->outer)
        if (view->inspection == &opened->inspection)
            host_misuse(__func__, "the module is being visited");
    host_module_discard(module);
    program_free(&opened->program);
    module_close(&opened->module);
    inspection_end(&opened->inspection);
    free(opened);
}

size_t hone_module_visit(hone_module *module, void (*callback)(hone_function *function, void *data),
                         void *data)
{
    OpenModule *opened = open_module_of(module, __func__);
    Program *program = &opened->program;
    Arena scratch = {0};
    size_t passed_over = 0;
    if (!callback)
        host_misuse(__func__, "the callback is NULL");
    VEC_EACH (number, &program->functions) {
        Function function;
        View view;
        if (opened->inspection.is_wanted && !opened->inspection.is_wanted[*number])
            continue;
        arena_reset(&scratch);
        if (lift_function(program, &program->regions.items[*number], &program->decoders[0],
                          &scratch, &function)) {
            passed_over++;
            continue;
        }
        view_open(&view, &opened->inspection, &function, NULL);
        callback(make_handle(&view, HANDLE_FUNCTION, 0, 0), data);
        view_close(&view);
    }
    arena_free(&scratch);
    return passed_over;
}
