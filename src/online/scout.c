#include "online/scout.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/map.h"
#include "live/tracee.h"

enum {
    PROGRAM_SHARE = 10,      /* of the longest program's time */
    PROCESS_SHARE = 4,       /* of its program's, or else the following, in nanoseconds */
    ENOUGH_TIME = 100000000, /* attaching takes a tenth of that */
    STARTING_TIME = 1000000,
    MAX_THREADS_SEARCHED = 64 /* for children */
};

typedef struct {
    Scout *scout;
    IndexMap earlier; /* by pid */
    const ScoutedProcess *earlier_processes;
    Arena *scratch;
} Search;

static uint32_t program_of(Search *search, pid_t pid)
{
    Scout *scout = search->scout;
    struct stat status;
    if (stat(arena_printf(search->scratch, "/proc/%d/exe", pid), &status) != 0)
        return NO_INDEX;
    for (uint32_t i = 0; i < scout->programs.count; i++)
        if (scout->programs.items[i].device == status.st_dev &&
            scout->programs.items[i].inode == status.st_ino)
            return i;
    vec_push(&scout->arena, &scout->programs,
             (ScoutedProgram){status.st_dev, status.st_ino, 0, false});
    return scout->programs.count - 1;
}

static void add_process(Search *search, pid_t pid, uint32_t parent)
{
    Scout *scout = search->scout;
    uint32_t known = map_get(&search->earlier, (uint64_t)pid);
    ScoutedProcess before =
        known == NO_INDEX ? (ScoutedProcess){0} : search->earlier_processes[known];
    ScoutedProcess process = {(uint64_t)pid, process_cpu_time(pid), before.offered_image,
                              program_of(search, pid), parent};
    if (process.program != before.program)
        process.offered_image = 0;
    vec_push(&scout->recent, &scout->processes, process);
    if (process.program == NO_INDEX)
        return;
    ScoutedProgram *program = &scout->programs.items[process.program];
    program->time += process.time - MIN(process.time, before.time);
    scout->longest = MAX(scout->longest, program->time);
}

static void add_children(Search *search, uint32_t parent)
{
    pid_t pid = (pid_t)search->scout->processes.items[parent].pid;
    IndexVec threads = list_threads(pid, search->scratch);
    for (uint32_t i = 0; i < MIN(threads.count, MAX_THREADS_SEARCHED); i++) {
        IndexVec children = list_children(pid, (pid_t)threads.items[i], search->scratch);
        VEC_EACH (child, &children)
            if (!indexes_contain(search->scout->roots.items, search->scout->roots.count, *child))
                add_process(search, (pid_t)*child, parent);
    }
}

void scout_look(Scout *scout)
{
    Arena scratch = scout->recent;
    Search search = {scout, {0}, scout->processes.items, &scratch};
    for (uint32_t i = 0; i < scout->processes.count; i++)
        map_put(&scratch, &search.earlier, scout->processes.items[i].pid, i);
    scout->recent = (Arena){0};
    scout->processes = (__typeof__(scout->processes)){0};
    VEC_EACH (root, &scout->roots)
        add_process(&search, (pid_t)*root, NO_INDEX);
    for (uint32_t i = 0; i < scout->processes.count; i++)
        add_children(&search, i);
    arena_free(&scratch);
}

static bool is_worth_attaching(const Scout *scout, const ScoutedProcess *process)
{
    const ScoutedProgram *program =
        process->program == NO_INDEX ? NULL : &scout->programs.items[process->program];
    return program && !program->is_refused && program->time >= scout->longest / PROGRAM_SHARE &&
           process->time >= MAX(MIN(program->time / PROCESS_SHARE, ENOUGH_TIME), STARTING_TIME);
}

/* A server's first process may be idle, but its later workers inherit what it has. */
IndexVec scout_offer(Scout *scout, Arena *arena)
{
    IndexVec pids = {0};
    bool *has_worker = arena_array(arena, bool, scout->processes.count);
    for (uint32_t i = scout->processes.count; i-- > 0;) {
        ScoutedProcess *process = &scout->processes.items[i];
        if (!has_worker[i] && !is_worth_attaching(scout, process))
            continue;
        if (process->parent != NO_INDEX &&
            scout->processes.items[process->parent].program == process->program)
            has_worker[process->parent] = true;
        uint64_t image = process_image((pid_t)process->pid);
        if (image && image != process->offered_image)
            vec_push(arena, &pids, (uint32_t)process->pid);
        process->offered_image = image;
    }
    return pids;
}

void scout_forget_offers(Scout *scout, const IndexVec *pids)
{
    VEC_EACH (process, &scout->processes)
        if (indexes_contain(pids->items, pids->count, (uint32_t)process->pid))
            process->offered_image = 0;
}

void scout_refuse(Scout *scout, pid_t pid)
{
    VEC_EACH (process, &scout->processes)
        if (process->pid == (uint64_t)pid && process->program != NO_INDEX)
            scout->programs.items[process->program].is_refused = true;
}
