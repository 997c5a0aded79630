/* source_attach.c - starts a module that `hone cc` has built, and gives a thread its counters. */
#define XXH_INLINE_ALL
#define XXH_VECTOR XXH_SCALAR
#include <xxhash.h>

#include "runtime/source_abi.h"
#include "runtime/state.h"
#include "runtime/system.h"

enum { MAX_SEATS = 8192, MAX_PROBES = 64, IDENTITY_BYTES = 16, NUMBER_BYTES = 5 };

/* A seat is an address at which one thread at a time has a block. */
typedef struct {
    Account common;
    struct __attribute__((aligned(PAGE_BYTES))) {
        int32_t users[MAX_SEATS]; /* 0 until it has a block of this process's */
        uint32_t next_to_probe;
    } since_fork; /* fork wipes it */

    StoredPlan plan;
    uintptr_t spare; /* a block and a page of private memory */
    uint32_t seat_count;
    RecordHeader *seats[MAX_SEATS];
} SourceAccount;

/* As docs/profile-format.md has it, with no identity, build-id, path or target table. */
typedef struct {
    uint8_t size, mode, identity[IDENTITY_BYTES], build_id, path;
    uint8_t counter_count[NUMBER_BYTES], table_entries;
} Summary;

void source_attach(SavedRegisters *registers);

static uintptr_t map_or_give_up(uint64_t size)
{
    uintptr_t memory = map_private(0, size, PROT_READ | PROT_WRITE);
    if (!memory)
        give_up("out of memory");
    return memory;
}

static void *follow(const Relative *field)
{
    return (void *)((uintptr_t)field + *field);
}

static StoredPlan make_plan(const SourceModule *module)
{
    uint64_t size = sizeof(RecordHeader) + sizeof(Summary), counter_count = 0;
    for (const UnitEntry *unit = follow(&module->units); unit != follow(&module->units_end);
         unit++) {
        size += unit->chunk_size;
        counter_count += unit->counter_count;
    }
    RecordHeader *record = (RecordHeader *)map_or_give_up(size);
    Summary *summary = (Summary *)(record + 1);
    summary->size = sizeof *summary - 1;
    summary->mode = PLAN_OF_SOURCE;
    for (int i = 0; i < NUMBER_BYTES; i++)
        summary->counter_count[i] = (counter_count >> 7 * i & 0x7f) | (i + 1 < NUMBER_BYTES) << 7;
    uint8_t *next = (uint8_t *)(summary + 1);
    for (const UnitEntry *unit = follow(&module->units); unit != follow(&module->units_end);
         unit++) {
        memcpy(next, follow(&unit->chunk), unit->chunk_size);
        next += unit->chunk_size;
    }
    record->kind = RECORD_PLAN;
    record->size = size;
    record->plan = XXH3_64bits(summary, size - sizeof *record);
    return (StoredPlan){record,
                        align_up(sizeof *record + counter_count * sizeof(uint64_t), PAGE_BYTES)};
}

static SourceAccount *open_account(Process *process, StoredPlan plan)
{
    SourceAccount *account = (SourceAccount *)process_find_account(process, plan.record->plan);
    if (account) {
        SYSTEM(munmap, plan.record, plan.record->size);
        return account;
    }
    account = (SourceAccount *)process_add_account(process, plan.record->plan, sizeof *account);
    SYSTEM(madvise, &account->since_fork, sizeof account->since_fork, MADV_WIPEONFORK);
    choose_profile_path(process, &account->common);
    account->plan = plan;
    account->spare = map_or_give_up(plan.block_bytes + PAGE_BYTES);
    return account;
}

static void start_module(Process *process, SourceModule *module)
{
    SourceAccount *account = open_account(process, make_plan(module));
    uintptr_t next = account->spare + sizeof(RecordHeader);
    for (UnitEntry *unit = follow(&module->units); unit != follow(&module->units_end); unit++) {
        unit->counters = next;
        next += unit->counter_count * sizeof(uint64_t);
    }
    module->account = account;
}

/* The one that the thread counts at already, or did before its module was loaded anew. */
static uint32_t own_seat(const SourceAccount *account, int32_t thread, uintptr_t distance)
{
    for (uint32_t i = 0; i < account->seat_count; i++)
        if (distance ? (uintptr_t)account->seats[i] == account->spare + distance
                     : account->since_fork.users[i] == thread)
            return i;
    return NO_INDEX;
}

/* Starting many threads must not take quadratic time. */
static uint32_t free_seat(SourceAccount *account, const BlockOwner *owner)
{
    for (uint32_t i = 0; i < MIN(account->seat_count, MAX_PROBES); i++) {
        uint32_t seat = account->since_fork.next_to_probe++ % account->seat_count;
        int32_t user = account->since_fork.users[seat];
        if (!user || SYSTEM(tgkill, owner->pid, user, 0) == -ESRCH)
            return seat;
    }
    return account->seat_count;
}

/* NULL if the thread can have none of its own. */
static RecordHeader *take_seat(Process *process, SourceAccount *account, uintptr_t distance)
{
    int32_t thread = (int32_t)SYSTEM(gettid, 0);
    uint32_t seat = own_seat(account, thread, distance);
    if (seat == NO_INDEX && !distance)
        seat = free_seat(account, process_as_owner(process));
    if (seat >= MAX_SEATS)
        return NULL;
    if (!account->since_fork.users[seat]) {
        RecordHeader *block = store_new_block(process, &account->common, account->plan,
                                              (uintptr_t)account->seats[seat]);
        if (!block)
            return NULL;
        account->seats[seat] = block;
        account->seat_count = MAX(account->seat_count, seat + 1);
    }
    account->since_fork.users[seat] = thread;
    return account->seats[seat];
}

void source_attach(SavedRegisters *registers)
{
    SourceModule *module = (SourceModule *)registers->rdi;
    uint64_t old_mask;
    Process *process = process_enter((Process **)&module->process, &old_mask);
    if (!module->account)
        start_module(process, module);
    SourceAccount *account = module->account;
    RecordHeader *block = take_seat(process, account, registers->rax);
    if (!block && (block = account->common.any_block))
        store_add_caveat(block, CAVEAT_COUNTERS_SHARED);
    if (!registers->rax)
        registers->rax = block ? (uintptr_t)block - account->spare : PAGE_BYTES;
    store_count_run(&account->common);
    process_leave(process, old_mask);
}
