#include "live/tool_leftovers.h"

#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/prefixes.h"
#include "live/agent_link.h"
#include "live/foreign_changes.h"
#include "live/inject.h"
#include "live/steering.h"
#include "x86/encode.h"

enum {
    MAX_STACK_BYTES = 64 << 20,
    CHUNK_WORDS = PAGE_BYTES / sizeof(uint64_t),
    BATCH_PAGES = 16 << 10,
    PAGES_AT_ONCE = 8 << 10, /* that are read while a thread is stopped */
    BATCH_COST = 64,         /* as that many pages */
    CODE_SEGMENT_WORD = REG_CSGSFS - REG_RIP
};

static const uint64_t SAVED_SEGMENTS = UINT64_C(0x2b) << 48 | USER_CODE_SEGMENT; /* ss and cs */

static const uint64_t MAX_SEARCHED_BYTES = UINT64_C(1) << 40;

static bool has_code(const Process *process, ToolCode kind)
{
    VEC_EACH (overlay, &process->table)
        if (overlay->text_size && overlay->tool_code == kind)
            return true;
    return false;
}

/* They would count into a tool's part of the new windows. */
static bool may_have_counting_versions(const Process *process)
{
    uint64_t may_be_counting = false;
    VEC_EACH (overlay, &process->table)
        if (is_version(overlay))
            return process_read(process, AGENT_FIELD(process, may_be_counting), &may_be_counting,
                                sizeof may_be_counting) &&
                   may_be_counting;
    return false;
}

bool leftovers_check(const Process *process, Error *err)
{
    if (!job_is_lazy(process->session->job) && may_have_counting_versions(process))
        return error_set(err,
                         "a hone that optimized it was killed; put that right with "
                         "'hone run --pid %d --for 0.1 --restore'",
                         process->pid);
    bool stays = has_code(process, TOOL_CODE_STAYS);
    return (!stays && !has_code(process, TOOL_CODE_WRAPS)) ||
           error_set(err, "%s; restart it, or use 'hone record --mode sample'",
                     stays ? "it was started under a tool, whose code may still run in it"
                           : "an earlier tool wrapped or replaced functions in it, and such a call "
                             "may yet return");
}

static const AgentOverlay *tool_overlay_at(const Process *process, uint64_t address)
{
    VEC_EACH (overlay, &process->table)
        if (overlay->tool_code && address - overlay->text < overlay->text_size)
            return overlay;
    return NULL;
}

/* Where the instruction at `address` leaves a tool's overlay for, or 0. */
static uint64_t exit_target(const Process *process, uint64_t address)
{
    uint8_t jump[JUMP_BYTES];
    if (!process_read(process, address, jump, sizeof jump) || jump[0] != JUMP_BYTE)
        return 0;
    uint64_t target = address + JUMP_BYTES + (uint64_t)signed_field(jump + 1, sizeof(int32_t));
    return tool_overlay_at(process, target) ? 0 : target;
}

/* A system call that is to start again has only an exit behind it. */
static bool is_restart(const Process *process, uint64_t address)
{
    static const uint8_t system_call[] = {0x0f, 0x05};
    uint8_t code[sizeof system_call];
    return process_read(process, address, code, sizeof code) &&
           memcmp(code, system_call, sizeof code) == 0 &&
           exit_target(process, address + sizeof code);
}

/* A signal handler has cut into the code. In its frame, the code segment follows the place. */
static bool leads_back(const Process *process, const uint64_t *word)
{
    return word[CODE_SEGMENT_WORD] == SAVED_SEGMENTS && tool_overlay_at(process, *word) &&
           !exit_target(process, *word) && !is_restart(process, *word);
}

static bool memory_leads_back(const Process *process, AddressRange range)
{
    uint64_t words[CHUNK_WORDS + CODE_SEGMENT_WORD];
    for (uint64_t at = range.start; at < range.end; at += CHUNK_WORDS * sizeof *words) {
        /* It reads less at the end of the memory. */
        ssize_t size = pread(process->memory, words, sizeof words, (off_t)at);
        for (ssize_t i = 0; i + CODE_SEGMENT_WORD < size / (ssize_t)sizeof *words; i++)
            if (leads_back(process, words + i))
                return true;
    }
    return false;
}

static bool has_clear_stack(const Thread *thread, uint64_t top)
{
    Arena scratch = {0};
    Maps maps;
    Error ignored;
    const Mapping *stack =
        maps_read(thread->tid, &scratch, &maps, &ignored) ? maps_at(&maps, top) : NULL;
    top -= top % sizeof top;
    bool is_clear = stack && !memory_leads_back(
                                 thread->process,
                                 (AddressRange){top, MIN(stack->range.end, top + MAX_STACK_BYTES)});
    arena_free(&scratch);
    return is_clear;
}

/* A thread that sleeps in a copy's system call stands at an exit. It is moved on to the original,
 * where new patches take it into account, and where the same call can start again. */
static bool step_out(const Thread *thread, Registers *registers)
{
    uint64_t target = exit_target(thread->process, registers->rip);
    uint16_t before_exit, before_target;
    if (!target || (int64_t)registers->orig_rax < 0)
        return target;
    if (process_read(thread->process, registers->rip - sizeof before_exit, &before_exit,
                     sizeof before_exit) &&
        process_read(thread->process, target - sizeof before_target, &before_target,
                     sizeof before_target) &&
        before_exit == before_target) {
        registers->rip = target;
        thread_set_registers(thread, registers);
    }
    return true;
}

void leftovers_examine(Thread *thread)
{
    Registers registers;
    thread->is_clear =
        thread->is_clear ||
        (thread_registers(thread, &registers) && !runner_holds(thread->process, registers.rip) &&
         (!tool_overlay_at(thread->process, registers.rip) || step_out(thread, &registers)) &&
         has_clear_stack(thread, registers.rsp));
}

static bool may_hold_stacks(const Mapping *mapping)
{
    return mapping->is_writable && (!mapping->is_shared || starts_with(mapping->name, "/dev/zero"));
}

/* Goes on from `searched_end`. False if it has found a context, or `budget` is spent. */
static bool search_range(Process *process, AddressRange range, int64_t *budget)
{
    bool is_in_use[BATCH_PAGES];
    for (uint64_t *at = &process->searched_end; (*at = MAX(*at, range.start)) < range.end;) {
        AddressRange batch = {*at, MIN(range.end, *at + (uint64_t)BATCH_PAGES * PAGE_BYTES)};
        pages_in_use(process->pid, batch, is_in_use);
        *budget -= BATCH_COST;
        for (const bool *page = is_in_use; *at < batch.end; *at += PAGE_BYTES, page++) {
            if ((*budget -= *page) < 0) {
                process->drain_count = 0; /* This attempt was not in vain. */
                return false;
            }
            if (*page && memory_leads_back(process, (AddressRange){*at, *at + PAGE_BYTES})) {
                process->drain_obstacle =
                    "a signal handler has cut into an earlier tool's code, and may yet return "
                    "there, as from a coroutine; try again later, or restart it";
                return false;
            }
        }
    }
    return true;
}

static bool search_memory(Process *process)
{
    Arena scratch = {0};
    Maps maps = {0};
    Error ignored;
    uint64_t size = 0;
    int64_t budget = PAGES_AT_ONCE;
    bool is_clear = maps_read(process->pid, &scratch, &maps, &ignored);
    VEC_EACH (mapping, &maps)
        size += may_hold_stacks(mapping) ? mapping->range.end - mapping->range.start : 0;
    process->drain_obstacle = size > MAX_SEARCHED_BYTES
                                  ? "it has over 1 TB to search for ways back into an earlier "
                                    "tool's code; restart it"
                                  : NULL;
    is_clear &= !process->drain_obstacle;
    VEC_EACH (mapping, &maps)
        if (is_clear && may_hold_stacks(mapping))
            is_clear = search_range(process, mapping->range, &budget);
    arena_free(&scratch);
    return is_clear;
}

static bool threads_are_clear(Process *process)
{
    Thread *thread;
    bool are_clear = true;
    LIST_FOREACH (thread, &process->threads, siblings)
        if (!thread->is_clear) {
            are_clear = false;
            thread_interrupt(thread);
        }
    return are_clear;
}

bool leftovers_have_drained(Process *process)
{
    Thread *thread;
    if (!has_code(process, TOOL_CODE_DRAINS))
        return true;
    if (process->searched_end != UINT64_MAX && threads_are_clear(process) &&
        search_memory(process)) {
        process->searched_end = UINT64_MAX;
        LIST_FOREACH (thread, &process->threads, siblings)
            thread->is_clear = false;
    }
    process->is_draining = !threads_are_clear(process) || process->searched_end != UINT64_MAX;
    return !process->is_draining;
}
