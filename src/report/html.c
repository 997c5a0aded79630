#include "report/html.h"

#include <inttypes.h>

#include "report/html_page.h"

typedef struct {
    const char *id;
    ChunkWriter *write;
    PageModule *module;
    uint32_t index;
    Buffer element;
} Job;

typedef struct {
    Page page;
    VEC(Job) jobs;
    Arena scratch[MAX_WORKERS];
} Writing;

static void put_module_layout(Chunk *chunk, const Subject *subject)
{
    put_layout(chunk, &subject->module->layout, subject->scratch);
}

static void add_job(Writing *writing, Job job)
{
    vec_push(&writing->page.arena, &writing->jobs, job);
}

static void add_for_each_module(Writing *writing, const char *name, ChunkWriter *write)
{
    VEC_EACH (module, &writing->page.modules)
        add_job(writing, (Job){arena_printf(&writing->page.arena, "%s-%u", name, module->id), write,
                               .module = module});
}

static void add_code_and_source(Writing *writing, PageModule *module)
{
    Arena *arena = &writing->page.arena;
    for (uint32_t i = 0; i < module->functions.count; i++) {
        const PageFunction *function = &module->functions.items[i];
        if (function->has_code)
            add_job(writing, (Job){arena_printf(arena, "code-%u-0x%" PRIx64, module->id,
                                                function->recorded->address),
                                   put_code, module, .index = i});
    }
    for (uint32_t i = 0; i < module->files.count; i++)
        if (module->files.items[i].text.path || module->files.items[i].lines.run)
            add_job(writing, (Job){arena_printf(arena, "source-%u-%u", module->id, i), put_source,
                                   module, .index = i});
}

/* What the first view needs comes first, so that it shows while the browser reads on. */
static void plan_chunks(Writing *writing)
{
    add_job(writing, (Job){"summary", .write = put_summary});
    const Coverage *coverage = &writing->page.selection.coverage;
    if (coverage->has_file)
        add_job(writing, (Job){"counted", .write = put_counted_lists});
    add_for_each_module(writing, "ran", put_functions_that_ran);
    add_for_each_module(writing, "rest", put_other_functions);
    add_for_each_module(writing, "files", put_files);
    add_for_each_module(writing, "calls", put_calls);
    add_for_each_module(writing, "layout", put_module_layout);
    add_job(writing, (Job){"stacks", .write = put_stacks});
    VEC_EACH (module, &writing->page.modules)
        add_code_and_source(writing, module);
    for (uint32_t i = 0; i < coverage->files.count; i++)
        add_job(writing, (Job){arena_printf(&writing->page.arena, "counted-%u", i),
                               put_counted_file, .index = i});
}

static void run_job(void *context, uint32_t worker, uint32_t index)
{
    Writing *writing = context;
    Job *job = &writing->jobs.items[index];
    Chunk chunk = {0};
    Subject subject = {&writing->page, job->module, job->index,
                       job->module ? &job->module->namers[worker] : NULL,
                       &writing->scratch[worker]};
    job->write(&chunk, &subject);
    job->element = finish_chunk(&chunk, job->id);
    arena_reset(subject.scratch);
}

static void write_page(Writing *writing, FILE *out)
{
    plan_chunks(writing);
    parallel_for_long(writing->jobs.count, run_job, writing);
    begin_page(out);
    VEC_EACH (job, &writing->jobs) {
        fwrite(job->element.data, 1, job->element.size, out);
        buffer_free(&job->element);
    }
    fwrite(writing->page.analyses.data, 1, writing->page.analyses.size, out);
    end_page(out);
    for (uint32_t i = 0; i < MAX_WORKERS; i++)
        arena_free(&writing->scratch[i]);
}

bool report_html(Study *study, const PageOptions *options, FILE *out, Error *err)
{
    Writing writing = {0};
    bool ok = page_gather(&writing.page, study, options, err);
    if (ok)
        write_page(&writing, out);
    page_close(&writing.page);
    return ok;
}
