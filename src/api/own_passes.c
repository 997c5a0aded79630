#include "api/own_passes.h"

#include "api/editor.h"
#include "api/noted_functions.h"
#include "api/refusal.h"
#include "base/prefixes.h"

enum { MAX_NAME_BYTES = 40 };

typedef struct {
    Pass pass; /* first, so that it leads here */
    void (*callback)(hone_function *function);
    const char *title; /* completes "in its ..." */
} OwnPass;

static Arena kept; /* for as long as the registry */

uint32_t own_pass_count(void)
{
    return added_pass_count();
}

void pipeline_add_own_passes(Pipeline *pipeline)
{
    Error unused;
    pipeline_change(pipeline, "+" ADDED_GROUP, &unused);
}

/* Functions are copied on one thread while there are own passes, so it may use the decoders. */
static Inspection *inspection_for(const Function *function)
{
    Inspection *inspection = inspection_of_program(function->program);
    if (inspection && !inspection->program) {
        inspection->program = (Program *)function->program;
        NotedFunctions functions = note_surveyed_functions(inspection->program, &inspection->arena);
        host_module_set_functions(inspection->handle, &functions);
    }
    return inspection;
}

static const OwnPass *running_pass(const Editor *editor)
{
    return (const OwnPass *)editor->run->pass;
}

/* The online optimizer's last build may outlast the tool's exit callbacks and destructors. */
static void call_pass(void *context)
{
    Editor *editor = context;
    if (!host.has_finished)
        running_pass(editor)->callback(make_handle(&editor->view, HANDLE_FUNCTION, 0, 0));
}

static void run_own_pass(PassRun *run)
{
    Inspection *inspection = inspection_for(run->function);
    if (!inspection)
        host_fail("its pass %s cannot run on %s", run->pass->name,
                  run->function->program->module->path);
    if (host.has_failed)
        return;
    Editor editor;
    editor_open(&editor, inspection, run);
    host_guard(STAGE_CODE, running_pass(&editor)->title, call_pass, &editor);
    editor_apply(&editor);
    editor_close(&editor);
}

void hone_add_pass(const char *name, const char *summary, void (*pass)(hone_function *function))
{
    host_require(STAGE_START, __func__);
    if (!name || !pass)
        host_misuse(__func__, "the %s is NULL", name ? "callback" : "name");
    if (hone_is_baked())
        host_misuse(__func__, "a baked tool runs no passes; use 'hone optimize --tool'");
    if (strlen(name) > MAX_NAME_BYTES)
        host_misuse(__func__, "a pass's name has at most %d characters", MAX_NAME_BYTES);
    OwnPass *own = arena_array(&kept, OwnPass, 1);
    *own = (OwnPass){{.name = arena_printf(&kept, "%s", name),
                      .summary = arena_printf(&kept, "%s", summary ? summary : ""),
                      .needs = LIVENESS,
                      .run = run_own_pass},
                     pass,
                     arena_printf(&kept, "pass %s", name)};
    Error err;
    if (!register_pass(&own->pass, &err))
        host_misuse(__func__, "%s", err.message);
}

/* ---- hone's passes within one of these ---- */

static bool can_run_inside(const Pass *pass)
{
    return pass->run && !is_added_pass(pass);
}

static bool asks_for(const char *list, const char *name)
{
    static const char separators[] = "+, \t\r\n";
    for (size_t length; *(list += strspn(list, separators)); list += length) {
        length = strcspn(list, separators);
        if (spells(list, length, name))
            return true;
    }
    return false;
}

/* What cannot run here is passed over, unless the list has its very name. */
static bool parse_inner_passes(const char *list, Pipeline *pipeline)
{
    Error err;
    if (!parse_pipeline(list, pipeline, &err))
        return refuse("%s", err.message);
    for (uint32_t i = 0; i < pipeline->count; i++) {
        const Pass *pass = pipeline->passes[i];
        if (!can_run_inside(pass) && asks_for(list, pass->name))
            return refuse("%s cannot run inside a pass, as it %s", pass->name,
                          pass->run ? "is not one of hone's own" : "works on a whole module");
    }
    return true;
}

bool hone_run_passes(hone_function *function, const char *passes)
{
    Editor *editor = view_editor(open_handle(function, HANDLE_FUNCTION, __func__).view, __func__);
    Pipeline pipeline;
    if (!passes)
        host_misuse(__func__, "the list is NULL");
    if (!parse_inner_passes(passes, &pipeline))
        return false;
    host_note_callback(NULL);
    editor_apply(editor);
    for (uint32_t i = 0; i < pipeline.count; i++)
        if (can_run_inside(pipeline.passes[i]))
            pass_run_inner(editor->run, pipeline.passes[i]);
    editor_show(editor);
    host_note_callback(running_pass(editor)->title);
    return true;
}
