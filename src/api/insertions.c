/* insertions.c - the calls that insert. Each is checked at once, so that a misuse is reported from
 * the callback that made it. Messages name the macro that the tool's author wrote. */
#include "api/arguments.h"
#include "host/modules.h"
#include "host/server.h"

/* Returns its number, or NO_INDEX if it can never run. */
static uint32_t insert(const ToolPlace *place, Insertion *insertion)
{
    Collector *collector = place->subject.view->collector;
    if (!place->is_reached)
        return NO_INDEX;
    insertion->site = place->site;
    insertion->condition = place->condition;
    vec_push(&collector->arena, &collector->requests.insertions, *insertion);
    return collector->requests.insertions.count - 1;
}

static Argument *reserve_arguments(const ToolPlace *place, Insertion *insertion, size_t count,
                                   const void *given, const char *function)
{
    if (count > HONE_MAX_ARGS)
        host_misuse(function, "it was given %zu values, and takes at most %d", count,
                    HONE_MAX_ARGS);
    if (count && !given)
        host_misuse(function, "the list of values is NULL");
    Argument *arguments =
        arena_reserve(place->subject.view->collector->arguments, count, sizeof *arguments);
    insertion->arguments = arguments;
    insertion->argument_count = (uint8_t)count;
    return arguments;
}

static uint64_t own_routine(hone_routine routine, const char *function)
{
    if (!routine)
        host_misuse(function, "the routine is NULL");
    if (!range_contains(host.config.image, (uintptr_t)routine))
        host_misuse(function, "the routine is not one of the tool's own functions");
    return (uintptr_t)routine;
}

static Insertion with_arguments(Action action, const ToolPlace *place, hone_routine routine,
                                size_t count, const hone_arg *args, const char *function)
{
    if (!routine_takes_integers(place->subject.view->collector->routines,
                                own_routine(routine, function)))
        host_misuse(function, "a routine's parameters must be integers or pointers");
    Insertion insertion = {.action = (uint8_t)action};
    Argument *arguments = reserve_arguments(place, &insertion, count, args, function);
    for (size_t i = 0; i < count; i++)
        arguments[i] = check_argument(args[i], place, function);
    return insertion;
}

static const Routine *find_routine(const View *view, hone_routine routine, bool is_wrapper,
                                   const char *function)
{
    Error err;
    if (!host.has_routines)
        host_misuse(function, "the tool's own file has to make that call, and not a library");
    const Routine *found =
        routines_find(view->collector->routines, own_routine(routine, function), is_wrapper, &err);
    if (!found)
        host_misuse(function, "%s", err.message);
    return found;
}

void hone_insert_call(hone_place *place, hone_routine routine, size_t count, const hone_arg *args)
{
    static const char function[] = "hone_call";
    ToolPlace where = open_place(place, function);
    Insertion insertion = with_arguments(ACTION_CALL, &where, routine, count, args, function);
    insertion.call.routine = find_routine(where.subject.view, routine, false, function);
    insert(&where, &insertion);
}

void hone_insert_engine_call(hone_place *place, hone_routine routine, size_t count,
                             const hone_arg *args)
{
    static const char function[] = "hone_call_in_engine";
    ToolPlace where = open_place(place, function);
    Insertion insertion =
        with_arguments(ACTION_ENGINE_CALL, &where, routine, count, args, function);
    insertion.engine_routine = own_routine(routine, function);
    host_module_allow_routine(where.subject.view->inspection->handle, insertion.engine_routine);
    insert(&where, &insertion);
}

static bool is_integer_size(size_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static void check_nesting(const ToolPlace *place, const char *function)
{
    const Insertion *tests = place->subject.view->collector->requests.insertions.items;
    uint32_t depth = 1;
    for (uint32_t test = place->condition; test != NO_INDEX; test = tests[test].condition)
        depth++;
    if (depth > MAX_NESTED_TESTS)
        host_misuse(function, "conditions nest at most %d deep", MAX_NESTED_TESTS);
}

hone_place *hone_insert_test(hone_place *place, size_t result_size, hone_routine routine,
                             size_t count, const hone_arg *args)
{
    static const char function[] = "hone_if";
    ToolPlace where = open_place(place, function);
    check_nesting(&where, function);
    if (!is_integer_size(result_size))
        host_misuse(function, "what the routine returns is no integer");
    Insertion insertion = with_arguments(ACTION_TEST, &where, routine, count, args, function);
    insertion.call.routine = find_routine(where.subject.view, routine, false, function);
    insertion.call.result_size = (uint8_t)result_size;
    return guard_place(&where, insert(&where, &insertion));
}

void hone_count(hone_place *place, hone_counter *counter, int32_t amount)
{
    ToolPlace where = open_place(place, __func__);
    CounterWords words = host_counter_words(counter, __func__);
    Insertion insertion = {.action = ACTION_COUNT,
                           .count = {words.is_modules, words.first, words.count, amount}};
    if (amount)
        insert(&where, &insertion);
}

hone_field hone_field_at(size_t offset, size_t size, hone_arg value)
{
    return (hone_field){offset, size, value};
}

static void check_field(const hone_field *fields, size_t number, size_t record_size,
                        const char *function)
{
    const hone_field *field = &fields[number];
    if (!is_integer_size(field->size))
        host_misuse(function, "a field has %zu bytes, and must have 1, 2, 4 or 8", field->size);
    if (field->offset > record_size || field->size > record_size - field->offset)
        host_misuse(function, "the field at offset %zu does not fit in a record of %zu bytes",
                    field->offset, record_size);
    for (const hone_field *other = fields; other < field; other++)
        if (field->offset < other->offset + other->size &&
            other->offset < field->offset + field->size)
            host_misuse(function, "the fields at offsets %zu and %zu overlap", other->offset,
                        field->offset);
}

void hone_insert_record(hone_place *place, hone_buffer *buffer, size_t count,
                        const hone_field *fields)
{
    static const char function[] = "hone_record";
    ToolPlace where = open_place(place, function);
    BufferFacts facts = host_buffer_facts(buffer, function);
    Insertion insertion = {.action = ACTION_RECORD,
                           .record = {facts.number, facts.record_size, facts.may_move, false, 0}};
    Argument *arguments = reserve_arguments(&where, &insertion, count, fields, function);
    for (size_t i = 0; i < count; i++) {
        check_field(fields, i, facts.record_size, function);
        arguments[i] = check_argument(fields[i].value, &where, function);
        arguments[i].offset = (uint8_t)fields[i].offset;
        arguments[i].size = (uint8_t)fields[i].size;
    }
    insert(&where, &insertion);
}

static void replace(hone_function *replaced, hone_routine routine, bool wraps, const char *function)
{
    if (!current_view)
        host_require(STAGE_CODE, function);
    View *view = open_handle(replaced, HANDLE_FUNCTION, function).view;
    Requests *requests = &view_collector(view, function)->requests;
    if (requests->replacement)
        host_misuse(function, "%s has already been replaced or wrapped",
                    entry_name(view->inspection, view->function->entry, false));
    requests->replacement = find_routine(view, routine, wraps, function);
    requests->wraps = wraps;
}

void hone_insert_replacement(hone_function *function, hone_routine routine)
{
    replace(function, routine, false, "hone_replace");
}

void hone_insert_wrapper(hone_function *function, hone_routine routine)
{
    replace(function, routine, true, "hone_wrap");
}
