/* Loads the counting runtime as a linker would, around two tiny functions. Each scenario runs in a
 * child process, and the test then reads the profile that it left. */
#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profile/plan.h"
#include "runtime/abi.h"
#include "runtime/image.h"
#include "specimen.h"

#define PROFILE "counts.prof"

/* For the child, where cmocka cannot report. */
#define require(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), abort()))

enum { ROUNDS = 200000, THREADS = 8, MODULE_END = 0x100000, SLOT = 2 };

typedef struct {
    void (*count)(void);             /* function 0 */
    void (*count_after_clone)(void); /* the same */
    void (*call)(uintptr_t target);  /* function 1, which ends in an indirect jump */
    uintptr_t origin;
    void *memory;
    size_t size;
} Loaded;

static bool uses_gs;
static Loaded module;

static Bytes make_plan(uint8_t name, Arena *arena, RuntimeConfig *config)
{
    Bytes encoded[2];
    for (uint32_t i = 0; i < COUNT(encoded); i++) {
        ProfileBlock block = {.address = 0x1000 + i,
                              .end = i ? PROFILE_END_INDIRECT_TAIL : PROFILE_END_RETURN,
                              .is_entry = true,
                              .may_leave = true};
        ProfileFunction function = {.address = block.address, .blocks = {&block, 1, 1}};
        plan_place_counters(&function, &(float){1}, NULL, arena);
        Buffer out = {0};
        plan_encode_function(&out, &function);
        encoded[i] = buffer_finish(&out, arena);
    }
    uint8_t identity[MODULE_IDENTITY_BYTES] = {name};
    PlanInput input = {
        PROFILE_EXACT, "/module", identity, {0}, encoded, 2, SLOT + TARGET_SLOT_WORDS, 1};
    CounterLayout layout;
    Bytes plan = plan_encode(&input, arena, &layout);
    config->block_bytes = layout.block_bytes;
    config->target_table = layout.target_table;
    config->target_mask = layout.target_mask;
    return plan;
}

typedef struct {
    Module image;
    Buffer text, sites;
    size_t last_site;
} Linker;

static void write_call(Linker *linker, const char *routine)
{
    write_byte(&linker->text, 0xe8);
    VEC_EACH (symbol, &linker->image.functions)
        if (strcmp(symbol->name, routine) == 0)
            write_unsigned(&linker->text, symbol->address - linker->text.size - 4, 4);
}

static size_t write_function(Linker *linker, const char *check, uint32_t counter)
{
    size_t start = linker->text.size;
    write_call(linker, check);
    write_uleb(&linker->sites, linker->text.size - linker->last_site);
    linker->last_site = linker->text.size;
    write_bytes(&linker->text, "\x65\x48\xff\x04\x25", 5);
    write_unsigned(&linker->text, FIRST_COUNTER_OFFSET + 8 * counter, 4);
    if (counter == 1) {
        write_bytes(&linker->text, (uint8_t[]){0x57, 0x6a, SLOT}, 3); /* push %rdi; push $SLOT */
        write_call(linker, "hone_record_target");
    }
    write_byte(&linker->text, 0xc3);
    return start;
}

static int64_t append(Buffer *text, const void *data, size_t size)
{
    write_padding(text, 8, 0);
    write_bytes(text, data, size);
    return (int64_t)(text->size - size);
}

static Loaded load(uint8_t name)
{
    Linker linker = {0};
    Error err;
    Bytes file = {hone_runtime_image, hone_runtime_image_size};
    require(module_open_bytes(&linker.image, "runtime", file, &err));
    Bytes segment = module_bytes_at(&linker.image, 0);
    write_bytes(&linker.text, segment.data, segment.size);
    size_t count = write_function(&linker, "hone_check_thread", 0);
    size_t count_after_clone = write_function(&linker, "hone_check_clone", 0);
    size_t call = write_function(&linker, "hone_check_thread", 1);

    RuntimeConfig config = {.module_origin = -MODULE_END,
                            .module_end = MODULE_END,
                            .counter_site_count = 3,
                            .text_bytes = linker.text.size,
                            .program_uses_gs = uses_gs};
    Bytes plan = make_plan(name, &linker.image.arena, &config);
    config.plan = append(&linker.text, plan.data, plan.size);
    config.counter_sites = append(&linker.text, linker.sites.data, linker.sites.size);
    memcpy(linker.text.data + module_section(&linker.image, ".hone.config")->sh_addr, &config,
           sizeof config);

    size_t state = config.block_bytes + PAGE_BYTES, size = state + linker.text.size;
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t text = (uintptr_t)memcpy(memory + state, linker.text.data, linker.text.size);
    require(mprotect((void *)text, linker.text.size, PROT_READ | PROT_EXEC) == 0);
    buffer_free(&linker.text);
    buffer_free(&linker.sites);
    module_close(&linker.image);
    return (Loaded){(void (*)(void))(text + count),
                    (void (*)(void))(text + count_after_clone),
                    (void (*)(uintptr_t))(text + call),
                    text - MODULE_END,
                    memory,
                    size};
}

/* Its stderr goes to the file "errors". */
static pid_t start(void (*scenario)(void))
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        require(dup2(open("errors", O_WRONLY | O_CREAT | O_TRUNC, 0666), 2) == 2);
        signal(SIGSEGV, SIG_DFL);
        module = load('a');
        scenario();
        _exit(0);
    }
    return child;
}

static int status_of(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

static void run(void (*scenario)(void))
{
    assert_int_equal(status_of(start(scenario)), 0);
}

static Profile profile;

static const ProfileModule *read_module(const char *path, uint8_t name)
{
    profile_free(&profile);
    Error err;
    expect(profile_read(&profile, path, &err), "%s", err.message);
    const ProfileModule *found =
        profile_find_module(&profile, (uint8_t[MODULE_IDENTITY_BYTES]){name});
    expect(found, "no module %c", name);
    return found;
}

static void expect_exactly(uint8_t name, uint64_t calls, uint64_t runs)
{
    const ProfileModule *found = read_module(PROFILE, name);
    assert_int_equal(found->functions.items[0].calls, calls);
    assert_int_equal(found->runs, runs);
    assert_false(found->cut_off || found->counters_shared || found->counts_lost);
}

static uint64_t profile_size(void)
{
    struct stat status = {0};
    assert_int_equal(stat(PROFILE, &status), 0);
    return (uint64_t)status.st_size;
}

static void count_once(void)
{
    module.count();
}

static void count_rounds(void)
{
    for (int i = 0; i < ROUNDS; i++)
        module.count();
}

static void *run_in_thread(void *work)
{
    (*(void (**)(void))work)();
    return NULL;
}

static void in_threads(void (*work)(void))
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, run_in_thread, &work) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void count_in_threads_and_a_child(void)
{
    in_threads(count_rounds);
    pid_t child = fork();
    count_rounds();
    in_threads(count_rounds);
    if (child == 0)
        _exit(0);
    require(status_of(child) == 0);
}

static void threads_and_children_count_exactly(void **state)
{
    (void)state;
    run(count_in_threads_and_a_child);
    expect_exactly('a', (3 * THREADS + 2) * ROUNDS, 2);
}

static void concurrent_runs_add_up_and_later_ones_reuse_their_space(void **state)
{
    (void)state;
    run(count_once);
    uint64_t size = profile_size();
    for (int i = 0; i < 20; i++)
        run(count_once);
    assert_int_equal(profile_size(), size);

    for (int i = 0; i < THREADS; i++)
        start(count_rounds);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(status_of(-1), 0);
    expect_exactly('a', 21 + THREADS * ROUNDS, 21 + THREADS);
}

static void count_in_many_short_lives(void)
{
    for (int i = 0; i < 100; i++) {
        in_threads(count_once);
        pid_t child = fork();
        if (child == 0) {
            count_once();
            _exit(0);
        }
        require(status_of(child) == 0);
    }
}

static void short_threads_and_children_reuse_space(void **state)
{
    (void)state;
    run(count_once);
    uint64_t size = profile_size();
    run(count_in_many_short_lives);
    expect_exactly('a', 1 + 100 * (THREADS + 1), 102);
    assert_in_range(profile_size(), size, size * 4 * THREADS);
}

static void count_then_die(void)
{
    count_rounds();
    raise(SIGKILL);
}

static void counts_survive_sigkill(void **state)
{
    (void)state;
    assert_int_equal(WTERMSIG(status_of(start(count_then_die))), SIGKILL);
    expect_exactly('a', ROUNDS, 1);
}

static int count_in_clone(void *unused)
{
    (void)unused;
    module.count_after_clone();
    count_rounds();
    return 0;
}

static void count_in_raw_clones(void)
{
    static _Alignas(16) char stack[64 << 10];
    static volatile pid_t alive = 1;
    count_once();
    int flags = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_CHILD_CLEARTID;
    require(clone(count_in_clone, stack + sizeof stack, flags, NULL, NULL, NULL, &alive) > 0);
    count_rounds();
    while (alive)
        sched_yield();
    flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
    require(status_of(clone(count_in_clone, stack + sizeof stack, flags, NULL)) == 0);
}

static void threads_that_share_tls_count_exactly(void **state)
{
    (void)state;
    run(count_in_raw_clones);
    expect_exactly('a', 3 * ROUNDS + 3, 1);
}

static __attribute__((no_stack_protector, no_sanitize("address"))) void count_before_tls(void)
{
    long result, thread_pointer = (long)pthread_self();
    for (long base = 0, round = 0; round < 2; base = thread_pointer, round++) {
        __asm__ volatile("syscall"
                         : "=a"(result)
                         : "a"(SYS_arch_prctl), "D"(ARCH_SET_FS), "S"(base)
                         : "rcx", "r11", "memory");
        module.count();
        module.count();
    }
}

static void code_counts_before_there_is_tls(void **state)
{
    (void)state;
    run(count_before_tls);
    expect_exactly('a', 4, 1);
}

static Loaded library;

static void count_in_both(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        library.count();
        module.count();
        library.count();
    }
}

static void load_and_unload_a_library(void)
{
    count_once();
    for (int i = 0; i < 3; i++) {
        library = load('b');
        in_threads(count_in_both);
        munmap(library.memory, library.size);
    }
}

static void modules_count_side_by_side(void **state)
{
    (void)state;
    run(load_and_unload_a_library);
    expect_exactly('a', 1 + 3 * THREADS * ROUNDS, 1);
    expect_exactly('b', 6 * THREADS * ROUNDS, 1);
}

static void load_a_library_where_code_cannot_be_written(void)
{
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    library = load('b');
    prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0); /* from Linux 6.3 */
    count_in_both();
}

static void counters_move_without_writable_code(void **state)
{
    (void)state;
    run(load_a_library_where_code_cannot_be_written);
    expect_exactly('a', 1 * ROUNDS, 1);
    expect_exactly('b', 2 * ROUNDS, 1);
}

static void count_with_own_gs(void)
{
    static uint64_t own, seen;
    require(syscall(SYS_arch_prctl, ARCH_SET_GS, &own) == 0);
    count_in_threads_and_a_child();
    require(syscall(SYS_arch_prctl, ARCH_GET_GS, &seen) == 0 && seen == (uintptr_t)&own);
}

static void count_without_the_meeting_place(void)
{
    void *page = (void *)(FIRST_COUNTER_OFFSET & -0x10000);
    require(mmap(page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
    count_in_threads_and_a_child();
}

static void counting_is_atomic_where_gs_cannot_be_used(void **state)
{
    (void)state;
    run(count_with_own_gs);
    run(count_without_the_meeting_place);
    expect_exactly('a', 2 * (3 * THREADS + 2) * ROUNDS, 4);
}

enum { TARGETS = 500 };

/* Target n is called n times, starting with a different one in each thread. */
static void call_targets(void)
{
    for (uintptr_t i = 0, first = (uintptr_t)gettid(); i < TARGETS; i++)
        for (uintptr_t n = (first + i) % TARGETS + 1, call = 0; call < n; call++)
            module.call(module.origin + 16 * n);
    module.call(module.origin - 1);
    module.call(module.origin + MODULE_END);
}

static void call_targets_in_threads(void)
{
    in_threads(call_targets);
}

static void targets_are_exact(void **state)
{
    (void)state;
    run(call_targets_in_threads);
    uses_gs = true;
    run(call_targets_in_threads);

    const ProfileModule *found = read_module(PROFILE, 'a');
    assert_false(found->targets_lost);
    assert_int_equal(found->functions.items[1].targets.count, TARGETS + 1);
    for (uint64_t n = 0; n <= TARGETS; n++) {
        const ProfileTarget *target = &found->functions.items[1].targets.items[n];
        assert_int_equal(target->target, 16 * n);
        assert_int_equal(target->count, (n ? n : 2) * 2 * THREADS);
    }
}

static void call_too_many_targets(void)
{
    for (uintptr_t i = 1; i < 10000; i++)
        module.call(module.origin + i);
}

static void a_full_target_table_is_reported(void **state)
{
    (void)state;
    run(call_too_many_targets);
    const ProfileModule *found = read_module(PROFILE, 'a');
    assert_true(found->targets_lost);
    assert_int_equal(found->functions.items[1].calls, 9999);
}

static void other_files_are_left_alone(void **state)
{
    (void)state;
    specimen_run("seq 1000 > " PROFILE);
    run(count_in_threads_and_a_child);
    specimen_run("seq 1000 | cmp - " PROFILE);
    specimen_run("echo \"hone: not counting into $(pwd -P)/" PROFILE
                 ": it is not a hone profile\" |"
                 "cmp - errors");
}

static void count_without_space(void)
{
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 * PAGE_BYTES, 2 * PAGE_BYTES}) == 0);
    count_in_threads_and_a_child();
}

static void lack_of_space_is_recorded_and_harmless(void **state)
{
    (void)state;
    run(count_without_space);
    assert_true(read_module(PROFILE, 'a')->counts_lost);
    specimen_run("grep -q 'file size limit' errors");
}

static void count_without_descriptors(void)
{
    count_once();
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    pthread_t thread;
    require(pthread_create(&thread, NULL, run_in_thread, &(void (*)(void)){count_rounds}) == 0);
    pthread_join(thread, NULL);
}

static void a_thread_that_cannot_open_the_profile_shares_a_block(void **state)
{
    (void)state;
    run(count_without_descriptors);
    const ProfileModule *found = read_module(PROFILE, 'a');
    assert_true(found->counters_shared);
    assert_int_equal(found->functions.items[0].calls, 1 + ROUNDS);
}

static void count_in_a_sandbox(void)
{
    count_once();
    struct sock_filter refuse_arch_prctl[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_arch_prctl, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT(refuse_arch_prctl), refuse_arch_prctl};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    library = load('b');
    in_threads(library.count);
    in_threads(count_once);
}

static void a_sandbox_that_refuses_calls_does_not_stop_the_program(void **state)
{
    (void)state;
    run(count_in_a_sandbox);
    assert_true(read_module(PROFILE, 'a')->counters_shared);
    expect_exactly('b', THREADS, 1);
}

static void what_a_killed_writer_left_is_dropped(void **state)
{
    (void)state;
    run(count_once);
    specimen_run("seq 100000 >> " PROFILE);
    expect_exactly('a', 1, 1);
    run(load_and_unload_a_library);
    expect_exactly('b', 6 * THREADS * ROUNDS, 1);
}

static void count_on_signal(int signal)
{
    (void)signal;
    module.count();
}

static void start_on_a_signal_stack(void)
{
    static uint8_t stack[64 << 10];
    memset(stack, 0xa5, sizeof stack);
    require(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    struct sigaction action = {.sa_handler = count_on_signal, .sa_flags = SA_ONSTACK};
    require(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    size_t untouched_at_start = strspn((char *)stack, "\xa5");

    memset(stack, 0xa5, sizeof stack);
    require(raise(SIGUSR1) == 0);
    require(strspn((char *)stack, "\xa5") - untouched_at_start < 1000);
}

static void starting_takes_little_stack(void **state)
{
    (void)state;
    run(start_on_a_signal_stack);
    expect_exactly('a', 2, 1);
}

static int count_as_a_daemon(void)
{
    module = load('a');
    library = load('b');
    count_once();
    require(chdir("/") == 0 && clearenv() == 0);
    in_threads(count_in_both);
    return 0;
}

static void the_environment_names_the_profile_once(void **state)
{
    (void)state;
    specimen_run("env -i NOT_HONE_PROFILE=x HONE_PROFILES=y HONE_PROFILE=" PROFILE
                 " /proc/%d/exe daemon",
                 getpid());
    expect_exactly('b', 2 * THREADS * ROUNDS, 1);
    specimen_run("env -i /proc/%d/exe daemon", getpid());
    assert_int_equal(read_module("hone.prof", 'a')->runs, 1);
    specimen_run("HONE_PROFILE=$(printf %%05000d 0) /proc/%d/exe daemon 2>&1 | grep -q 'too long'",
                 getpid());
}

static int clean_up(void **state)
{
    (void)state;
    uses_gs = false;
    profile_free(&profile);
    unlink(PROFILE);
    return 0;
}

#define TEST(name) cmocka_unit_test_teardown(name, clean_up)

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "daemon") == 0)
        return count_as_a_daemon();
    /* The runtime reads the environment that the process started with. */
    if (argc == 1 && setenv("HONE_PROFILE", PROFILE, true) == 0)
        return execl(argv[0], argv[0], "again", NULL);
    const struct CMUnitTest tests[] = {
        TEST(threads_and_children_count_exactly),
        TEST(concurrent_runs_add_up_and_later_ones_reuse_their_space),
        TEST(short_threads_and_children_reuse_space),
        TEST(counts_survive_sigkill),
        TEST(threads_that_share_tls_count_exactly),
        TEST(code_counts_before_there_is_tls),
        TEST(modules_count_side_by_side),
        TEST(counters_move_without_writable_code),
        TEST(counting_is_atomic_where_gs_cannot_be_used),
        TEST(targets_are_exact),
        TEST(a_full_target_table_is_reported),
        TEST(other_files_are_left_alone),
        TEST(lack_of_space_is_recorded_and_harmless),
        TEST(a_thread_that_cannot_open_the_profile_shares_a_block),
        TEST(a_sandbox_that_refuses_calls_does_not_stop_the_program),
        TEST(what_a_killed_writer_left_is_dropped),
        TEST(starting_takes_little_stack),
        TEST(the_environment_names_the_profile_once),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
