/* store.c - gets counter blocks from the profile file, which is open and locked only meanwhile.
 * A record joins the file when the header's `end` covers it, so a writer may die at any point. */
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/text.h"
#include "runtime/state.h"
#include "runtime/system.h"

/* Threads share blocks once a process has this many for a module, and this much disk in them. */
enum { BLOCK_COUNT_ALLOWED = 64, BLOCK_BYTES_ALLOWED = 1 << 30 };

/* Causes of failure, beside negative errnos. */
enum { NOT_A_PROFILE = -5000, OTHER_VERSION, DAMAGED };

typedef struct {
    StoredPlan own;
    long file;
    uint64_t inode, end;
    uint64_t plan, block; /* offsets of records; zero if not found */
} Store;

static long write_at(const Store *store, const void *data, uint64_t size, uint64_t offset)
{
    for (uint64_t done = 0; done < size;) {
        long result =
            SYSTEM(pwrite64, store->file, (const uint8_t *)data + done, size - done, offset + done);
        if (result <= 0)
            return result ? result : -EIO;
        done += result;
    }
    return 0;
}

static bool read_at(const Store *store, void *data, long size, uint64_t offset)
{
    return SYSTEM(pread64, store->file, data, size, offset) == size;
}

static long commit(Store *store, uint64_t end)
{
    FileHeader header = {PROFILE_MAGIC, PROFILE_VERSION, end};
    long result = write_at(store, &header, sizeof header, 0);
    if (result == 0)
        store->end = end;
    return result;
}

static long drop_uncommitted(const Store *store)
{
    return SYSTEM(ftruncate, store->file, store->end);
}

static long read_header(Store *store)
{
    struct stat status = {0};
    if (SYSTEM(fstat, store->file, &status) != 0 || !S_ISREG(status.st_mode))
        return NOT_A_PROFILE;
    store->inode = status.st_ino;
    if (status.st_size == 0)
        return commit(store, sizeof(FileHeader));

    FileHeader header = {0};
    if (!read_at(store, &header, sizeof header, 0) || header.magic != PROFILE_MAGIC)
        return NOT_A_PROFILE;
    if (header.version != PROFILE_VERSION)
        return OTHER_VERSION;
    if (header.end < sizeof header || header.end > (uint64_t)status.st_size)
        return DAMAGED;
    store->end = header.end;
    return store->end < (uint64_t)status.st_size ? drop_uncommitted(store) : 0;
}

/* In doubt the answer is no: that costs only space. */
static bool has_died(const BlockOwner *owner, const BlockOwner *self)
{
    if (owner->pid_namespace != self->pid_namespace)
        return false;
    if (owner->pid == self->pid)
        return owner->birth != self->birth;
    return SYSTEM(kill, owner->pid, 0) == -ESRCH;
}

static long search(Store *store, uint64_t start, const BlockOwner *self)
{
    for (uint64_t offset = start; offset < store->end && !store->block;) {
        RecordHeader record = {0};
        if (!read_at(store, &record, sizeof record, offset) ||
            !record_fits(&record, offset, store->end))
            return DAMAGED;
        bool is_ours = record.plan == store->own.record->plan;
        if (is_ours && record.kind == RECORD_PLAN)
            store->plan = offset;
        if (is_ours && record.kind == RECORD_COUNTERS && record.size == store->own.block_bytes &&
            has_died(&record.owner, self))
            store->block = offset;
        offset = record_after(offset + record.size);
    }
    return 0;
}

static long append_plan(Store *store)
{
    uint64_t offset = record_after(store->end);
    long result = write_at(store, store->own.record, store->own.record->size, offset);
    if (result == 0)
        result = commit(store, offset + store->own.record->size);
    store->plan = result == 0 ? offset : 0;
    return result;
}

/* Without disk space behind it, a store to the block could raise SIGBUS. */
static long allocate_block(const Store *store)
{
    uint64_t size = store->own.block_bytes;
    long result = SYSTEM(fallocate, store->file, 0, store->block, size);
    if (result != -EOPNOTSUPP)
        return result;
    if (store->block < store->end)
        return 0;
    uintptr_t zeros = map_private(0, size, PROT_READ);
    if (!zeros)
        return -ENOMEM;
    result = write_at(store, (const void *)zeros, size, store->block);
    SYSTEM(munmap, zeros, size);
    return result;
}

static long claim_block(Store *store, const BlockOwner *owner)
{
    bool is_new = !store->block;
    if (is_new)
        store->block = record_after(store->end);
    long result = allocate_block(store);
    if (result != 0)
        return result;
    if (!is_new)
        return write_at(store, owner, sizeof *owner, store->block + offsetof(RecordHeader, owner));

    RecordHeader record = {.kind = RECORD_COUNTERS,
                           .size = store->own.block_bytes,
                           .plan = store->own.record->plan,
                           .owner = *owner};
    result = write_at(store, &record, sizeof record, store->block);
    return result != 0 ? result : commit(store, store->block + record.size);
}

/* Returns the block's address, or the cause of failure. */
static long map_block(Store *store, Account *account, const BlockOwner *owner, uintptr_t address)
{
    bool resumes = account->since_fork.searched && account->since_fork.inode == store->inode;
    long result = search(store, resumes ? account->since_fork.searched : PAGE_BYTES, owner);
    if (result != 0)
        return result;
    if (!resumes && !store->plan)
        result = append_plan(store);
    if (result == 0)
        result = claim_block(store, owner);
    if (result != 0) {
        drop_uncommitted(store);
        return result;
    }
    account->since_fork.inode = store->inode;
    account->since_fork.searched = store->block + store->own.block_bytes;
    return SYSTEM(mmap, address, store->own.block_bytes, PROT_READ | PROT_WRITE,
                  MAP_SHARED | (address ? MAP_FIXED : 0), store->file, store->block);
}

static void admit_loss(const Store *store)
{
    uint32_t caveats = CAVEAT_COUNTS_LOST;
    write_at(store, &caveats, sizeof caveats, store->plan + offsetof(RecordHeader, caveats));
}

static RecordHeader *open_and_map(Account *account, StoredPlan plan, const BlockOwner *owner,
                                  uintptr_t address, long *cause)
{
    int flags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    Store store = {.own = plan, .file = SYSTEM(open, account->path, flags, DEFFILEMODE)};
    if (store.file < 0) {
        *cause = store.file;
        return NULL;
    }
    long result = SYSTEM(flock, store.file, LOCK_EX);
    if (result == 0)
        result = read_header(&store);
    if (result == 0)
        result = map_block(&store, account, owner, address);
    if (result < 0 && store.plan && !account->any_block)
        admit_loss(&store);
    if (result < 0)
        discard_signal(SIGXFSZ);

    /* The mapping keeps the file open, so closing would not unlock it. */
    SYSTEM(flock, store.file, LOCK_UN);
    SYSTEM(close, store.file);
    *cause = result;
    return result < 0 ? NULL : (RecordHeader *)result;
}

static const char *explain(long cause)
{
    static const struct {
        int cause;
        char text[36]; /* not a pointer, which would need a relocation */
    } causes[] = {
        {NOT_A_PROFILE, ": it is not a hone profile"},
        {OTHER_VERSION, ": it has another format version"},
        {DAMAGED, ": it is damaged"},
        {-ENOENT, ": no such directory"},
        {-ENOTDIR, ": no such directory"},
        {-EISDIR, ": it is a directory"},
        {-EACCES, ": permission denied"},
        {-EPERM, ": permission denied"},
        {-EROFS, ": read-only file system"},
        {-ENOSPC, ": no space left on device"},
        {-EDQUOT, ": disk quota exceeded"},
        {-EFBIG, ": file size limit exceeded"},
        {-EMFILE, ": too many open files"},
        {-ENOMEM, ": out of memory"},
    };
    for (size_t i = 0; i < COUNT(causes); i++)
        if (causes[i].cause == cause)
            return causes[i].text;
    return ": it cannot be locked, written or mapped";
}

RecordHeader *store_new_block(Process *process, Account *account, StoredPlan plan,
                              uintptr_t address)
{
    uint32_t count = account->since_fork.block_count;
    if (!account->path[0] ||
        (count >= BLOCK_COUNT_ALLOWED && count * plan.block_bytes >= BLOCK_BYTES_ALLOWED))
        return NULL;

    long cause;
    RecordHeader *block = open_and_map(account, plan, process_as_owner(process), address, &cause);
    if (block) {
        account->since_fork.block_count++;
        account->any_block = block;
    } else if (!account->any_block && !account->complained) {
        /* Only at the start: later, descriptor 2 may be one of the program's files. */
        complain("not counting into ",
                 display_into(process->scratch, sizeof process->scratch, account->path),
                 explain(cause));
        account->complained = true;
    }
    return block;
}

void store_add_caveat(RecordHeader *block, uint32_t caveat)
{
    __atomic_fetch_or(&block->caveats, caveat, __ATOMIC_RELAXED);
}

void store_count_run(Account *account)
{
    if (!account->since_fork.started && account->any_block)
        __atomic_fetch_add(&account->any_block->runs, 1, __ATOMIC_RELAXED);
    __atomic_store_n(&account->since_fork.started, true, __ATOMIC_RELEASE);
}
