#include "host/host.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "host/internal.h"

Host host;
Arena host_arena;

static XXH128_hash_t hash_of_inputs(const HostOptions *options)
{
    Buffer inputs = {0};
    XXH128_hash_t object = XXH3_128bits(options->object.data, options->object.size);
    write_bytes(&inputs, &object, sizeof object);
    write_byte(&inputs, options->is_baked);
    VEC_EACH (option, &options->options)
        write_string(&inputs, *option);
    XXH128_hash_t hash = XXH3_128bits_withSeed(inputs.data, inputs.size, options->salt);
    buffer_free(&inputs);
    return hash;
}

/* Inserted code also holds the addresses of what the start has made. */
static void set_digest(XXH128_hash_t inputs)
{
    uint64_t facts[] = {inputs.low64,
                        inputs.high64,
                        host.config.image.start,
                        host.config.commons.start,
                        host.config.commons.end,
                        commons_start_hash(),
                        start_counter_count()};
    XXH128_hash_t digest = XXH3_128bits(facts, sizeof facts);
    memcpy(host.digest, &digest, sizeof host.digest);
}

static bool imports_any(const char *const *names)
{
    while (*names && !image_imports(*names))
        names++;
    return *names != NULL;
}

/* A baked file learns of threads and their system calls only through their windows. */
static void note_imports(void)
{
    static const char *const thread_data[] = {"hone_arg_thread_data", "hone_this_thread_data",
                                              NULL};
    static const char *const windows[] = {
        "hone_count",          "hone_buffer_new",         "hone_arg_thread_id",
        "hone_this_thread_id", "hone_insert_engine_call", NULL};
    static const char *const events[] = {
        "hone_on_thread_start", "hone_on_thread_end",    "hone_on_fork",   "hone_on_exec",
        "hone_on_system_call",  "hone_on_system_return", "hone_thread_at", NULL};
    static const char *const returns[] = {"hone_arg_return_address", "hone_insert_wrapper", NULL};
    static const char *const wrappers[] = {"hone_insert_wrapper", "hone_insert_replacement", NULL};
    static const char *const routines[] = {"hone_insert_call", "hone_insert_test", NULL};
    bool is_built_in = host.options.start; /* so it makes its calls without importing them */
    host.routines_read_thread_data = is_built_in || imports_any(thread_data);
    host.uses_windows = host.routines_read_thread_data || imports_any(windows) ||
                        (host.options.is_baked && imports_any(events));
    host.marks_returns = imports_any(returns);
    host.wraps = imports_any(wrappers);
    host.has_routines = is_built_in || host.wraps || imports_any(routines);
}

static void run_start(void *context)
{
    const hone_tool_definition *definition = context;
    if (!definition->name || !*definition->name || !definition->start)
        host_misuse("HONE_TOOL", "a tool needs a name and a body");
    host.name = arena_printf(&host_arena, "%.100s", definition->name);
    host.summary = arena_printf(&host_arena, "%s", definition->summary ? definition->summary : "");
    definition->start();
    if (host.options.start)
        host.options.start();
    options_check();
}

static void load_and_start(void)
{
    Error err;
    XXH128_hash_t inputs = hash_of_inputs(&host.options);
    bool ok = image_prepare(inputs.low64, &err);
    if (ok)
        note_imports();
    if (!ok || !result_open(&err) || !commons_open(inputs.high64, &err)) {
        host_fail("%s", err.message);
        return;
    }
    guard_install();
    const hone_tool_definition *definition = image_load();
    if (definition)
        host_guard(STAGE_START, "start", run_start, (void *)definition);
    guard_catch_exit();
    set_digest(inputs);
}

bool host_start(const HostOptions *options, Error *err)
{
    if (host.name)
        return error_set(err, "tool %s: a process can host only one tool", options->name);
    host = (Host){.options = *options,
                  .name = options->name,
                  .summary = "",
                  .config.is_baked = options->is_baked,
                  .memory = -1};
    load_and_start();
    host.has_started = true;
    if (!host.has_failed)
        return true;
    host_discard_result();
    *err = host.failure;
    return false;
}

bool host_has_callbacks(CallbackKind first, CallbackKind last)
{
    while (first < last && !host.callbacks[first].count)
        first++;
    return host.callbacks[first].count > 0;
}

static void run_exit_callbacks(void *unused)
{
    (void)unused;
    host.has_finished = true;
    VEC_EACH (callback, &host.callbacks[ON_EXIT])
        (*callback)();
    host_note_callback("destructors");
    image_run_destructors();
    fflush(NULL); /* hone may end by the program's signal, which flushes nothing. */
}

bool host_finish(Error *err)
{
    static bool was_called;
    if (!was_called) {
        was_called = true;
        threads_end_all();
        host_guard(STAGE_EXIT, "exit callback", run_exit_callbacks, NULL);
        host_lock();
        result_finish();
        host_unlock();
    }
    if (host.has_failed)
        *err = host.failure;
    return !host.has_failed;
}

/* ---- The API ---- */

static void *private_data;

void *hone_private_data(void)
{
    return private_data;
}

void hone_set_private_data(void *data)
{
    host_require(STAGE_START, __func__);
    private_data = data;
}

void hone_allow_caching(void)
{
    host_require(STAGE_START, __func__);
    host.allows_caching = true;
}

bool hone_is_baked(void)
{
    return host.options.is_baked;
}

static void add_callback(CallbackKind kind, hone_routine callback, const char *function)
{
    host_require(STAGE_START, function);
    if (!callback)
        host_misuse(function, "the callback is NULL");
    vec_push(&host_arena, &host.callbacks[kind], callback);
}

#define DEFINE_REGISTRATION(name, kind, ...)                                                       \
    void name(void (*callback)(__VA_ARGS__))                                                       \
    {                                                                                              \
        add_callback(kind, (hone_routine)callback, __func__);                                      \
    }

DEFINE_REGISTRATION(hone_on_module, ON_MODULE, hone_module *)
DEFINE_REGISTRATION(hone_on_function, ON_FUNCTION, hone_function *)
DEFINE_REGISTRATION(hone_on_trace, ON_TRACE, hone_trace *)
DEFINE_REGISTRATION(hone_on_block, ON_BLOCK, hone_block *)
DEFINE_REGISTRATION(hone_on_instruction, ON_INSTRUCTION, hone_instruction *)
DEFINE_REGISTRATION(hone_on_load, ON_LOAD, hone_thread *, hone_module *, uint64_t)
DEFINE_REGISTRATION(hone_on_unload, ON_UNLOAD, hone_thread *, hone_module *, uint64_t)
DEFINE_REGISTRATION(hone_on_thread_start, ON_THREAD_START, hone_thread *)
DEFINE_REGISTRATION(hone_on_thread_end, ON_THREAD_END, hone_thread *)
DEFINE_REGISTRATION(hone_on_fork, ON_FORK, hone_thread *, hone_thread *)
DEFINE_REGISTRATION(hone_on_exec, ON_EXEC, hone_thread *, const char *)
DEFINE_REGISTRATION(hone_on_system_call, ON_SYSTEM_CALL, hone_thread *, const hone_system_call *)
DEFINE_REGISTRATION(hone_on_system_return, ON_SYSTEM_RETURN, hone_thread *,
                    const hone_system_call *)
DEFINE_REGISTRATION(hone_on_exit, ON_EXIT, void)
