/* For tools that optimize programs/steered.c step by step: see steering.py. */
#include <hone/hone.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ALL_PARTS (HONE_MONITOR | HONE_GENERATOR | HONE_OPTIMIZER | HONE_CACHE_MANAGER)
#define ADDRESS(name) address_of(#name)
#define AT(name) hone_fetch_block(program, address_of("at_" #name))
#define EDGE(from, to) edge_between(AT(from), AT(to))
#define SAY(...) (printf(__VA_ARGS__), putchar('\n'), fflush(stdout))
#define TRY(...) SAY("%s", (__VA_ARGS__) ? "accepted" : hone_last_error())

enum { ENOUGH_RUNS = 200000 };

static hone_module *program;
static hone_code *latest;
static bool is_counted;

static inline uint64_t address_of(const char *name)
{
    hone_symbol symbol = hone_module_find_symbol(program, name);
    if (!symbol.name)
        hone_fail("there is no symbol %s", name);
    return symbol.address;
}

static inline hone_edge *edge_between(const hone_block *from, const hone_block *to)
{
    hone_edge *edge;
    for (size_t i = 0; (edge = hone_block_edge_out(from, i)); i++)
        if (hone_edge_to(edge) == to)
            return edge;
    hone_fail("there is no such edge");
}

/* From the names of its blocks, with spaces. "(" follows a call, and ")" its return. */
static inline hone_hot_trace *trace_of(const char *names)
{
    char name[64] = "at_";
    hone_hot_trace *trace = NULL;
    hone_block *last = NULL;
    for (int size; sscanf(names, "%60s%n", name + 3, &size) == 1; names += size) {
        hone_block *next =
            strchr("()", name[3]) ? NULL : hone_fetch_block(program, address_of(name));
        if (!trace)
            last = (trace = hone_trace_start(next)) ? next : NULL;
        else if (next)
            last = hone_trace_add_edge(trace, edge_between(last, next));
        else
            last = name[3] == '(' ? hone_trace_follow_call(trace) : hone_trace_follow_return(trace);
        if (!last)
            hone_fail("at %s: %s", name + 3, hone_last_error());
    }
    return trace;
}

static inline void note_counts(hone_module *module)
{
    program = module;
    hone_block *head = AT(head), *leaf = AT(leaf);
    is_counted = head && hone_block_runs(head) >= ENOUGH_RUNS &&
                 (!leaf || hone_block_runs(leaf) >= ENOUGH_RUNS / 2);
}

static inline void note_code(hone_code *code)
{
    latest = code;
}

static inline void patch_in(hone_code *code)
{
    hone_patch(code);
}

static void take_step(int number);

/* What a step asks for is done before the next tick. */
static inline void tick(void)
{
    static int taken, told;
    static double seconds = 0.01;
    char request[32];
    snprintf(request, sizeof request, "step-%d", taken);
    if (!is_counted && !taken)
        hone_observe(seconds = seconds < 2 ? 1.5 * seconds : seconds);
    else if (told < taken)
        SAY("done %d", told++);
    else if (access(request, F_OK) == 0)
        take_step(taken++);
}

static inline void start_steps(unsigned own_parts)
{
    hone_start_optimizer(own_parts);
    hone_on_counts(note_counts);
    hone_on_code(note_code);
    hone_on_timer(0.002, tick);
}
