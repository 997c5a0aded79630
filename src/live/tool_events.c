#include "live/tool_events.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "live/auxiliary.h"
#include "live/steering.h"
#include "live/tool_calls.h"

bool tool_sees_code(const Job *job)
{
    for (CallbackKind kind = ON_MODULE; job->has_tool && kind <= ON_INSTRUCTION; kind++)
        if (host.callbacks[kind].count)
            return true;
    return false;
}

bool tool_has_failed(const Job *job)
{
    return job->has_tool && host.has_failed;
}

static hone_thread *known_sibling(const Thread *thread)
{
    const Thread *other;
    LIST_FOREACH (other, &thread->process->threads, siblings)
        if (other->tool.handle)
            return other->tool.handle;
    return NULL;
}

static void introduce(Thread *thread, Birth birth, hone_thread *parent, uint32_t slot)
{
    thread->tool = (ToolThread){
        .handle = host_thread_start(birth, parent, thread->pid, thread->tid, slot), .slot = slot};
}

static void meet_one(Thread *thread)
{
    hone_thread *sibling = known_sibling(thread);
    introduce(thread, sibling ? BIRTH_SIBLING : BIRTH_FIRST, sibling, NO_INDEX);
}

/* The main thread comes first. */
void tool_meet(Thread *thread)
{
    if (!thread->process->session->job->has_tool || thread->tool.handle)
        return;
    Thread *leader = session_thread(thread->process->session, thread->pid);
    if (leader && leader != thread && leader->process == thread->process && !leader->tool.handle)
        meet_one(leader);
    meet_one(thread);
}

void tool_at_birth(Thread *parent, Thread *child, Birth birth)
{
    Phase phase = parent->process->phase;
    if (phase == PHASE_ARRIVING || phase >= PHASE_LEAVING)
        return;
    tool_meet(parent);
    if (parent->tool.handle)
        introduce(child, birth, parent->tool.handle,
                  birth == BIRTH_VFORK ? parent->tool.slot : NO_INDEX);
}

void tool_at_window(Thread *thread)
{
    const Window *window = &thread->process->windows.items[thread->window];
    uint32_t slot = window->users == 1 ? window->slot : NO_INDEX;
    tool_meet(thread);
    if (!thread->tool.handle)
        return;
    if (slot == NO_INDEX && !job_is_lazy(thread->process->session->job))
        host_note_unseen(SHARED_STATE_NOTE);
    if (slot != thread->tool.slot)
        host_thread_move(thread->tool.handle, slot);
    thread->tool.slot = slot;
}

/* As it was given to exec, where that can be had. */
static void read_program_path(const Thread *thread, char path[PATH_MAX])
{
    Registers registers;
    uint64_t given = thread_registers(thread, &registers) && registers.cs == USER_CODE_SEGMENT
                         ? auxiliary_find(thread, AT_EXECFN).value
                         : 0;
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", thread->tid);
    ssize_t size = given ? pread(thread->process->memory, path, PATH_MAX - 1, (off_t)given) : 0;
    if (size <= 0)
        size = readlink(link, path, PATH_MAX - 1);
    path[MAX(size, 0)] = '\0';
}

void tool_at_exec(Thread *thread, const Thread *former)
{
    char path[PATH_MAX];
    if (!former->tool.handle)
        return;
    thread->tool = former->tool;
    thread->tool.slot = NO_INDEX;
    read_program_path(thread, path);
    host_thread_exec(thread->tool.handle, path, NO_INDEX);
    tool_end_call(thread, 0);
}

void tool_at_end(Thread *thread)
{
    if (thread->tool.handle)
        host_thread_end(thread->tool.handle);
    thread->tool.handle = NULL;
}

void tool_at_load(Thread *thread, const Loaded *module)
{
    if (thread->tool.handle && module->handle)
        host_thread_load(thread->tool.handle, module->handle, module->bias);
}

void tool_at_unload(Thread *thread, const Loaded *module)
{
    if (thread->tool.handle && module->handle)
        host_thread_unload(thread->tool.handle, module->handle, module->bias);
}

static bool is_hones(const Process *process, const Mapping *mapping)
{
    VEC_EACH (overlay, &process->table)
        if (overlay->text_size && (range_contains(overlay->span, mapping->range.start) ||
                                   range_contains(overlay->parking, mapping->range.start) ||
                                   range_contains(overlay->module.in_use, mapping->range.start)))
            return true;
    return range_contains(mapping->range, process->agent);
}

void tool_note_fileless_code(const Process *process, const Maps *maps)
{
    if (!tool_sees_code(process->session->job))
        return;
    VEC_EACH (mapping, maps) {
        if (!mapping->is_executable || strcmp(mapping->name, "[vsyscall]") == 0)
            continue;
        if (strcmp(mapping->name, "[vdso]") == 0)
            host_note_unseen("the vDSO, which is the kernel's code for reading the clock");
        else if ((!mapping->inode || mapping->is_writable || mapping->is_shared) &&
                 !is_hones(process, mapping))
            ((ToolControl *)host.config.commons.start)->made_code = true;
    }
}

void tool_heed_failure(Session *session)
{
    if (!tool_has_failed(session->job) || !session->child->pid || session->child->has_begun ||
        session->child->has_ended)
        return;
    kill(session->child->pid, SIGKILL);
}

void tool_let_begin(Session *session)
{
    Child *child = session->child;
    const JobClient *client = &session->job->client;
    if (client->accepts && child->pid && !child->has_begun && !child->has_ended &&
        !client->accepts(&session->failure))
        kill(child->pid, SIGKILL);
    child->has_begun = true;
}
