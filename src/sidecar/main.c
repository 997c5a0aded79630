#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/prefixes.h"
#include "base/text.h"
#include "host/cargo.h"
#include "runtime/allowances.h"
#include "sidecar/sidecar.h"
#include "x86/opcodes.h"

typedef struct {
    Hello hello;
    int slots, locked_slots; /* two descriptions of one file */
    SlotTable *table;
    uint32_t slot_count;
    hone_module *module;
} Setup;

static Arena arena;
static Cargo cargo;

/* The sidecar has no decoder to ask. */
uint32_t opcode_count(void)
{
    return cargo.opcode_names.count;
}

const char *opcode_name(uint32_t opcode)
{
    return cargo.opcode_names.items[opcode];
}

void show_failure(void)
{
    static atomic_flag is_shown = ATOMIC_FLAG_INIT;
    if (host.has_failed && !atomic_flag_test_and_set(&is_shown))
        host_say(&host.failure);
}

static bool read_cargo(Error *err)
{
    int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    off_t size = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        return error_from_errno(err, "/proc/self/exe");
    close(file);
    return cargo_unpack((Bytes){data, size}, &arena, &cargo) ||
           error_set(err, "the file is damaged");
}

/* What the tool takes is lost to the program, whose limit the sidecar has inherited. */
static uint64_t spare_addresses(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur / HONES_SHARE;
}

static bool start_host(pid_t root, Error *err)
{
    HostOptions options = cargo.options;
    const char *output = getenv("HONE_TOOL_OUTPUT");
    options.output = output && *output ? output : options.output;
    options.pid = root;
    options.baked_notes = cargo.notes;
    options.room = spare_addresses() / 2; /* the rest is for threads */
    if (options.output &&
        (options.output_file = output_claim(host_expand_output(options.output, root), err)) < 0)
        return false;
    return host_start(&options, err);
}

/* A slot that is in use is mapped a second time, in a window. */
static bool count_slots(Setup *setup, Error *err)
{
    uint64_t spare = spare_addresses();
    VEC_EACH (piece, &host.pieces)
        spare -= MIN(spare, piece->range.end - piece->range.start);
    setup->slot_count = (uint32_t)MIN(spare / 2 / setup->hello.slot_bytes, MAX_TOOL_SLOTS);
    return setup->slot_count || error_set(err, TOO_FEW_ADDRESSES);
}

static bool make_slots(Setup *setup, Error *err)
{
    int file = setup->slots = memfd_create("hone-slots", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || ftruncate(file, (off_t)slot_offset(MAX_TOOL_SLOTS, setup->hello.slot_bytes)) ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return error_from_errno(err, "cannot make its threads' memory");
    setup->table = mmap(NULL, sizeof(SlotTable), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    setup->locked_slots = open(arena_printf(&arena, "/proc/self/fd/%d", file), O_RDWR | O_CLOEXEC);
    if (setup->table == MAP_FAILED || flock(setup->locked_slots, LOCK_EX) != 0)
        return error_from_errno(err, "cannot share its threads' memory");
    host_set_windows((WindowMemory){file, sizeof(SlotTable), setup->hello.slot_bytes});
    return true;
}

static bool restore_module(Setup *setup, Error *err)
{
    setup->module = host_module_new(&(ModuleSketch){.path = ""});
    if (!host_module_restore(setup->module, cargo.notes, err))
        return false;
    host_module_place_counters(setup->module,
                               THREAD_AREA_BYTES + FIRST_COUNTER_OFFSET % PAGE_BYTES);
    return true;
}

static bool prepare(Setup *setup, Error *err)
{
    pid_t root = (pid_t)setup->hello.pid;
    take_environment(root_open(root));
    if (!read_cargo(err) || !start_host(root, err) ||
        (host.uses_windows && !neighbours_leave_gs_alone(&setup->hello, err)) ||
        !count_slots(setup, err) || !make_slots(setup, err) || !restore_module(setup, err))
        return false;
    if (host.pieces.count > MAX_SHARED_PIECES)
        return error_set(err, "it has over %d segments", MAX_SHARED_PIECES);
    roster_open(setup->table, setup->module, root);
    return watch_start(setup->slots, err) && server_start(roster_handle_request, err);
}

static bool send_welcome(int socket, const Setup *setup)
{
    Welcome welcome = {.pid = getpid(), .slot_count = setup->slot_count};
    VEC_EACH (piece, &host.pieces)
        welcome.pieces[welcome.piece_count++] =
            (WelcomePiece){piece->range, piece->offset, piece->is_writable};
    int files[WELCOME_FILE_COUNT] = {host.memory, setup->locked_slots};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&welcome, sizeof welcome},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof files), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), files, sizeof files);
    return sendmsg(socket, &message, 0) > 0;
}

/* The runtime names the tool itself. */
static void send_refusal(int socket, const char *cause)
{
    const char *name = arena_printf(&arena, "tool %s: ", host.name ? host.name : "");
    Welcome welcome = {0};
    display_into(welcome.refusal, sizeof welcome.refusal, without_start(cause, name));
    send(socket, &welcome, sizeof welcome, 0);
}

static void note_missed(const Setup *setup)
{
    uint32_t missed = setup->table->missed;
    if (missed & MISSED_NO_SLOT)
        host_note_unseen("some threads, as there is room for only %u at once", setup->slot_count);
    if (missed & MISSED_APART)
        host_note_unseen(SHARED_STATE_NOTE);
    if (missed & MISSED_NAMESPACE)
        host_note_unseen("processes in another pid namespace");
    if (missed & MISSED_GS)
        host_note_unseen("threads that took the GS register, or were not allowed to set it");
    if (missed & MISSED_AND_OFF)
        host_note_unseen("later calls into the module, in a process with such a thread");
}

static void report(const Setup *setup)
{
    Error failure;
    server_stop();
    if (!roster_close())
        return;
    note_missed(setup);
    host_finish(&failure);
    show_failure();
}

/* After an exec, the new program may be baked too, and must then add to this report. */
static void leave(void)
{
    if (output_is_claimed() && !root_has_ended()) {
        close(STDERR_FILENO);
        root_await_end();
    }
    output_release();
    root_release();
}

int main(void)
{
    Setup setup = {.locked_slots = -1};
    Error err;
    int socket = settle_in();
    if (recv(socket, &setup.hello, sizeof setup.hello, 0) != sizeof setup.hello)
        return EXIT_FAILURE;
    if (!prepare(&setup, &err)) {
        send_refusal(socket, err.message);
        _exit(EXIT_FAILURE);
    }
    bool is_welcome = send_welcome(socket, &setup);
    close(socket);
    close(setup.locked_slots);
    if (is_welcome) {
        watch_until_end();
        report(&setup);
        leave();
    }
    _exit(EXIT_SUCCESS); /* The tool's destructors are part of the report, and have run. */
}
