/* callgraph.c - counts the calls between each pair of functions, tail calls included.
 * Shows: if/then, and calls in the engine.
 *
 * A direct call only needs a counter. At an indirect one, a routine looks the target up in a table;
 * if it is new, the thread waits while the engine names it and adds it. */
#include <hone/hone.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKET_BITS = 16, VIEW_COUNT = 4096 };

typedef struct Target Target;

typedef struct Site {
    struct Site *next;
    uint64_t caller, callee; /* the callee is 0 if the call is indirect */
    hone_counter *calls;
    Target *targets;
} Site;

struct Target {
    const Site *site;
    uint64_t address, view;
    _Atomic uint64_t calls;
    Target *next_in_bucket, *next_of_site;
    hone_location location;
};

typedef struct {
    hone_location caller, callee;
    uint64_t calls;
} Arc;

/* No global, since the program can write over those. */
typedef struct {
    Arc *items;
    size_t count, capacity;
} Arcs;

static Target *_Atomic buckets[1 << BUCKET_BITS];

/* What an address means depends on the process, and changes when that loads a module. Each such
 * view has a number, and a thread's data points at that of its process. */
static uint64_t views[VIEW_COUNT], last_view;

static uint64_t top;
static bool draws;

static Target *_Atomic *bucket_of(const Site *site, uint64_t address, uint64_t view)
{
    uint64_t key = ((uint64_t)site << 16) + address + (view << 40);
    return &buckets[key * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

/* Runs in the program. Counts the call, unless its target is new. */
static bool is_new_target(const Site *site, uint64_t address, const uint64_t *view)
{
    if (!view)
        return false;
    for (Target *known = *bucket_of(site, address, *view); known; known = known->next_in_bucket) {
        if (known->site == site && known->address == address && known->view == *view) {
            known->calls++;
            return false;
        }
    }
    return true;
}

/* Runs in the engine, so never twice at once. If two threads add one target, the report merges. */
static void add_target(Site *site, uint64_t address, const uint64_t *view)
{
    hone_span notes = hone_alloc_span();
    if (!hone_span_holds(notes, site, sizeof *site))
        hone_fail("the program has written over its request");
    Target *_Atomic *bucket = bucket_of(site, address, *view);
    Target *target = hone_alloc(sizeof *target);
    *target = (Target){.site = site,
                       .address = address,
                       .view = *view,
                       .calls = 1,
                       .next_in_bucket = *bucket,
                       .next_of_site = site->targets,
                       .location = hone_locate(hone_current_thread(), address)};
    site->targets = target;
    *bucket = target;
}

static void note_call(hone_block *block)
{
    hone_instruction *last = hone_block_last(block);
    hone_flow flow = hone_instruction_flow(last);
    bool is_tail_call = hone_instruction_leaves(last) && flow != HONE_FLOW_RETURN;
    if (flow != HONE_FLOW_CALL && flow != HONE_FLOW_INDIRECT_CALL && !is_tail_call)
        return;

    hone_function *function = hone_block_function(block);
    hone_module *module = hone_function_module(function);
    Site *site = hone_alloc(sizeof *site);
    *site = (Site){.next = hone_module_data(module),
                   .caller = hone_function_address(function),
                   .callee = hone_instruction_target(last)};
    hone_module_set_data(module, site);
    if (site->callee) {
        site->calls = hone_counter_new();
        hone_count(hone_at_taken(last), site->calls, 1);
    } else if (flow == HONE_FLOW_INDIRECT_CALL || flow == HONE_FLOW_INDIRECT_JUMP) {
        hone_arg note = hone_arg_pointer(site), target = hone_arg_branch_target();
        hone_arg view = hone_arg_thread_data();
        hone_place *if_new = hone_if(hone_before(last), is_new_target, note, target, view);
        hone_call_in_engine(if_new, add_target, note, target, view);
    }
}

static void start_thread(hone_thread *thread)
{
    uint64_t *view = &views[hone_thread_pid(thread) % VIEW_COUNT];
    if (hone_thread_tid(thread) == hone_thread_pid(thread))
        *view = ++last_view;
    hone_thread_set_data(thread, view);
}

static void change_view(hone_thread *thread, hone_module *module, uint64_t bias)
{
    (void)module, (void)bias;
    views[hone_thread_pid(thread) % VIEW_COUNT] = ++last_view;
}

static void add_arc(Arcs *arcs, Arc arc)
{
    if (arcs->count == arcs->capacity) {
        arcs->capacity = 2 * arcs->capacity + 1024;
        if (!(arcs->items = realloc(arcs->items, arcs->capacity * sizeof arc)))
            hone_fail("no memory for %zu calls", arcs->capacity);
    }
    arcs->items[arcs->count++] = arc;
}

static void add_arcs(Arcs *arcs, hone_module *module, const Site *site)
{
    uint64_t calls = site->calls ? hone_counter_total(site->calls) : 0;
    if (!calls && !site->targets)
        return;
    hone_location caller = hone_module_locate(module, site->caller);
    if (calls)
        add_arc(arcs, (Arc){caller, hone_module_locate(module, site->callee), calls});
    for (const Target *target = site->targets; target; target = target->next_of_site)
        add_arc(arcs, (Arc){caller, target->location, target->calls});
}

static int compare_functions(const hone_location *a, const hone_location *b)
{
    if (a->module != b->module)
        return strcmp(a->module ? hone_module_path(a->module) : "",
                      b->module ? hone_module_path(b->module) : "");
    uint64_t first = a->function ? a->function_address : 0;
    uint64_t second = b->function ? b->function_address : 0;
    return (first > second) - (first < second);
}

static int by_functions(const void *left, const void *right)
{
    const Arc *a = left, *b = right;
    int order = compare_functions(&a->caller, &b->caller);
    return order ? order : compare_functions(&a->callee, &b->callee);
}

static int most_first(const void *left, const void *right)
{
    const Arc *a = left, *b = right;
    return a->calls != b->calls ? (a->calls > b->calls ? -1 : 1) : by_functions(a, b);
}

/* Returns how many are left. */
static size_t merge_arcs(Arc *arcs, size_t count)
{
    if (!count)
        return 0;
    qsort(arcs, count, sizeof *arcs, by_functions);
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        if (by_functions(&arcs[last], &arcs[i]) == 0)
            arcs[last].calls += arcs[i].calls;
        else
            arcs[++last] = arcs[i];
    }
    qsort(arcs, last + 1, sizeof *arcs, most_first);
    return last + 1;
}

/* In a label, Graphviz expands both backslashes and entities. */
static void print_name(const char *name)
{
    for (; *name; name++) {
        if (draws && (*name == '"' || *name == '\\'))
            putchar('\\');
        putchar(*name);
        if (draws && *name == '&')
            fputs("amp;", stdout);
    }
}

static void print_function(const char *before, const hone_location *location)
{
    fputs(before, stdout);
    print_name(location->module ? hone_module_name(location->module) : "?");
    putchar(':');
    print_name(location->function ? location->function : "?");
}

static void print_arc(const Arc *arc)
{
    if (draws) {
        print_function("    \"", &arc->caller);
        print_function("\" -> \"", &arc->callee);
        printf("\" [label=%" PRIu64 "]\n", arc->calls);
    } else {
        printf("%14" PRIu64, arc->calls);
        print_function("  ", &arc->caller);
        print_function(" -> ", &arc->callee);
        putchar('\n');
    }
}

static void report(void)
{
    Arcs arcs = {0};
    hone_module *module;
    for (size_t i = 0; (module = hone_module_at(i)); i++)
        for (const Site *site = hone_module_data(module); site; site = site->next)
            add_arcs(&arcs, module, site);
    size_t count = merge_arcs(arcs.items, arcs.count);

    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += arcs.items[i].calls;
    printf("%s%" PRIu64 " calls between %zu pairs of functions\n", draws ? "digraph { // " : "",
           total, count);
    for (size_t i = 0; i < count && (!top || i < top); i++)
        print_arc(&arcs.items[i]);
    if (draws)
        puts("}");
    free(arcs.items);
}

HONE_TOOL("callgraph", "counts the calls between each pair of functions")
{
    top = hone_option_number("top", 30, "how many pairs to list; 0 for all");
    draws = hone_option_flag("dot", "write a graph for Graphviz");
    hone_allow_caching();
    hone_on_block(note_call);
    hone_on_thread_start(start_thread);
    hone_on_load(change_view);
    hone_on_exit(report);
}
