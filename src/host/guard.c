/* guard.c - runs the tool's code under one lock, and survives what it does wrong. */
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/naming.h"
#include "base/text.h"
#include "host/internal.h"

enum {
    SIGNAL_STACK_BYTES = 512 << 10,
    MAX_FRAMES = 64,
    NEAR_THE_STACK = 64 << 10,
    LOWEST_MAPPING = 64 << 10,
};

typedef struct Guarded {
    sigjmp_buf way_out;
    struct Guarded *outer;
    Stage stage;
    const char *what;
    bool has_crashed;
} Guarded;

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
static struct sigaction inherited_actions[COUNT(crash_signals)];

/* A waiter holds the turnstile, so a thread that drains without pause cannot keep it out. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, turnstile = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local uint32_t lock_depth;
static _Thread_local Guarded *guarded;
static _Thread_local bool has_signal_stack;
static _Thread_local sigset_t blocked_crashes; /* which the program must inherit as they are */
static uint64_t visit;

void host_lock(void)
{
    if (lock_depth++)
        return;
    pthread_mutex_lock(&turnstile);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&turnstile);
}

void host_unlock(void)
{
    if (--lock_depth == 0)
        pthread_mutex_unlock(&lock);
}

Stage guard_stage(void)
{
    return guarded ? guarded->stage : 0;
}

uint64_t guard_visit(void)
{
    return visit;
}

void host_name_tool(Error *err)
{
    if (strcmp(host.name, host.options.name) == 0)
        error_wrap(err, "tool %s", host.name);
    else
        error_wrap(err, "tool %s (%s)", host.name, host.options.name);
}

/* It takes no lock, as it may run in a signal handler or on a thread of the tool's. */
static void fail_with(Error cause)
{
    static bool is_claimed;
    if (__atomic_exchange_n(&is_claimed, true, __ATOMIC_ACQ_REL))
        return;
    host_name_tool(&cause);
    host.failure = cause;
    __atomic_store_n(&host.has_failed, true, __ATOMIC_RELEASE);
}

/* The program may run on for long. */
static void tell_failure(void)
{
    static bool is_told;
    if (host.has_failed && host.has_started && !host.options.is_baked && host.options.notify &&
        !__atomic_exchange_n(&is_told, true, __ATOMIC_ACQ_REL))
        host.options.notify(host.failure.message);
}

PRINTF_LIKE(1, 0)
static Error formatted(const char *format, va_list arguments)
{
    Error text;
    vsnprintf(text.message, sizeof text.message, format, arguments);
    size_t length = strlen(text.message);
    while (length > 0 && text.message[length - 1] == '\n')
        text.message[--length] = '\0';
    return text;
}

void host_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail_with(formatted(format, arguments));
    va_end(arguments);
    tell_failure();
}

void host_say(const Error *text)
{
    char shown[sizeof text->message], line[sizeof shown + 16];
    int length =
        snprintf(line, sizeof line, "hone: %s\n", display_into(shown, sizeof shown, text->message));
    (void)!write(STDERR_FILENO, line, (size_t)length);
}

static _Noreturn void abandon(Error cause)
{
    if (guarded) {
        fail_with(cause);
        siglongjmp(guarded->way_out, 1);
    }
    if (host.name && !has_signal_stack) { /* The tool has made this thread. */
        fail_with(cause);
        pthread_exit(NULL);
    }
    host_say(&cause);
    abort();
}

void hone_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Error cause = formatted(format, arguments);
    va_end(arguments);
    abandon(cause);
}

void host_misuse(const char *function, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Error cause = formatted(format, arguments);
    va_end(arguments);
    if (guarded && guarded->what)
        error_wrap(&cause, "misuse of %s in its %s", function, guarded->what);
    else
        error_wrap(&cause, "misuse of %s", function);
    abandon(cause);
}

void guard_bad_handle(const char *function, const void *handle, const char *kind)
{
    host_misuse(function, handle ? "that is not a %s" : "the %s is NULL", kind);
}

void host_require(unsigned stages, const char *function)
{
    static const char *const names[] = {"the tool's start", "a callback for code",
                                        "a callback for an event", "an exit callback"};
    if (guard_stage() & stages)
        return;
    if (!guarded)
        host_misuse(function, "only a tool's start and callbacks may call it");
    char allowed[128] = "", *end = allowed;
    for (size_t i = 0; i < COUNT(names); i++)
        if (stages >> i & 1)
            end = stpcpy(stpcpy(end, end == allowed ? "" : " or "), names[i]);
    host_misuse(function, "it belongs in %s", allowed);
}

void host_note_callback(const char *what)
{
    if (guarded)
        guarded->what = what;
}

/* ---- Crashes ---- */

typedef struct {
    int number;
    uint64_t address, instruction, stack;
} Crash;

/* The innermost of the tool's functions on the stack. A tail call leaves none. */
static const char *crashed_function(const Crash *crash)
{
    if (range_contains(tool_object.image, crash->instruction))
        return object_name_at(&tool_object, crash->instruction);
    if (crash->number == SIGSEGV && crash->address == crash->instruction) /* a wild call */
        return object_name_at(&tool_object, *(const uint64_t *)crash->stack - 1);
    void *frames[MAX_FRAMES];
    for (int i = 0, count = backtrace(frames, MAX_FRAMES); i < count; i++)
        if (range_contains(tool_object.image, (uint64_t)frames[i]))
            return object_name_at(&tool_object, (uint64_t)frames[i] - 1);
    return NULL;
}

static const char *readable_name(const char *symbol)
{
    static char text[MAX_DEMANGLED_BYTES];
    if (!demangle(symbol, false, text)) /* The compiler adds suffixes such as ".cold". */
        snprintf(text, sizeof text, "%.*s", (int)strcspn(symbol, "."), symbol);
    return text;
}

bool is_stack_overflow(int signal, uint64_t address, uint64_t stack)
{
    return signal == SIGSEGV && address + NEAR_THE_STACK - stack < (uint64_t)2 * NEAR_THE_STACK;
}

/* In Pin, a tool shares the program's memory, and so may follow its pointers. */
static const char *hint_for(const Crash *crash)
{
    bool may_be_programs = guard_stage() == STAGE_EVENT && crash->address >= LOWEST_MAPPING &&
                           crash->address != crash->instruction;
    return may_be_programs ? "; if that is the program's memory, use hone_thread_read" : "";
}

static Error describe_crash(const Crash *crash, const char *what, const char *function)
{
    Error place, text;
    bool is_fault = crash->number == SIGSEGV;
    const char *global = object_name_at(&tool_object, crash->address);
    error_set(&place, "in its %s%s%s", what, function ? ", in " : "",
              function ? readable_name(function) : "");
    if (is_fault && image_missing_call(crash->instruction))
        error_set(&text, "misuse of %s %s: in a baked file, only callbacks for code may call it",
                  image_missing_call(crash->instruction), place.message);
    else if (is_fault && commons_is_protected(crash->address))
        error_set(&text,
                  "misuse of hone_allow_caching: it wrote to %s%s %s; callbacks for code may then "
                  "write only to what they get from hone_alloc for the same module",
                  global ? "the global " : "", global ? readable_name(global) : "older memory",
                  place.message);
    else if (is_stack_overflow(crash->number, crash->address, crash->stack))
        error_set(&text, "crashed %s: stack overflow", place.message);
    else if (is_fault)
        error_set(&text, "crashed %s: SIGSEGV at address %#lx%s", place.message, crash->address,
                  hint_for(crash));
    else
        error_set(&text, "crashed %s: SIG%s", place.message, sigabbrev_np(crash->number));
    return text;
}

/* Nothing can go on after a crash on a thread that the tool has made, but it is not hone's. */
static void blame_own_thread(const Crash *crash)
{
    if (!range_contains(tool_object.image, crash->instruction))
        return;
    Error text = describe_crash(crash, "own thread", crashed_function(crash));
    host_name_tool(&text);
    host_say(&text);
}

static bool is_in_allocator(void)
{
    const hone_routine entries[] = {(hone_routine)malloc, (hone_routine)calloc,
                                    (hone_routine)realloc, (hone_routine)free};
    void *frames[MAX_FRAMES];
    Dl_info found;
    for (int i = 0, count = backtrace(frames, MAX_FRAMES); i < count; i++)
        for (size_t j = 0; j < COUNT(entries); j++)
            if (dladdr(frames[i], &found) && (uint64_t)found.dli_saddr == (uint64_t)entries[j])
                return true;
    return false;
}

/* hone shares that heap, which is damaged now and may be locked for good. */
static _Noreturn void end_with_the_heap(const Error *cause)
{
    Error text;
    error_set(&text, "%s, as it has damaged memory from malloc", cause->message);
    host_name_tool(&text);
    host_say(&text);
    _exit(EXIT_FAILURE);
}

static void on_crash(int number, siginfo_t *signal, void *context)
{
    static Error plain; /* for when the search for the function crashes too */
    const greg_t *registers = ((const ucontext_t *)context)->uc_mcontext.gregs;
    Crash crash = {number, (uint64_t)signal->si_addr, registers[REG_RIP], registers[REG_RSP]};
    bool is_from_outside = signal->si_code <= 0 && signal->si_pid != getpid();
    if (!guarded || !guarded->what || is_from_outside) {
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        if (!is_from_outside)
            blame_own_thread(&crash);
        raise(number);
        return;
    }
    if (guarded->has_crashed)
        abandon(plain);
    guarded->has_crashed = true;
    plain = describe_crash(&crash, guarded->what, NULL);
    plain = describe_crash(&crash, guarded->what, crashed_function(&crash));
    if (crash.address != crash.instruction &&
        !is_stack_overflow(crash.number, crash.address, crash.stack) && is_in_allocator())
        end_with_the_heap(&plain);
    abandon(plain);
}

/* When hone itself exits, the tool's exit handlers and destructors must not run unguarded. */
static void on_exit_call(int status, void *unused)
{
    (void)unused;
    if (!guarded) {
        fflush(host.has_failed ? stdout : NULL);
        _exit(status);
    }
    Error cause;
    error_set(&cause, "called exit(%d) in its %s; hone_fail ends a tool with a message", status,
              guarded->what ? guarded->what : "callback");
    guard_catch_exit();
    abandon(cause);
}

void guard_catch_exit(void)
{
    on_exit(on_exit_call, NULL);
}

/* A child that a callback forks must end as any process does, and not go on as hone. */
static void leave_guard(void)
{
    guarded = NULL;
}

void guard_install(void)
{
    pthread_atfork(NULL, NULL, leave_guard);
    void *frame;
    backtrace(&frame, 1); /* It loads the unwinder, which a signal handler must not. */
    struct sigaction action = {.sa_sigaction = on_crash,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], &action, &inherited_actions[i]);
    guard_catch_exit();
}

void guard_restore_signals(void)
{
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], &inherited_actions[i], NULL);
}

/* One stack serves all threads, as only one is under the guard and any other crash is the end. */
static void prepare_thread(void)
{
    static char stack[SIGNAL_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        if (sigismember(&mask, crash_signals[i]))
            sigaddset(&blocked_crashes, crash_signals[i]);
    has_signal_stack = true;
}

static void run_guarded(Guarded *frame, void (*work)(void *context), void *context)
{
    if (!frame->outer && !sigisemptyset(&blocked_crashes))
        pthread_sigmask(SIG_UNBLOCK, &blocked_crashes, NULL);
    if (sigsetjmp(frame->way_out, false) == 0)
        work(context);
    if (!frame->outer && !sigisemptyset(&blocked_crashes))
        pthread_sigmask(SIG_BLOCK, &blocked_crashes, NULL);
}

bool host_guard(Stage stage, const char *what, void (*work)(void *context), void *context)
{
    if (!has_signal_stack)
        prepare_thread();
    host_lock();
    if (!host.has_failed) {
        Guarded frame = {.outer = guarded, .stage = stage, .what = what};
        uint32_t depth = lock_depth;
        visit++;
        commons_protect(stage == STAGE_CODE);
        guarded = &frame;
        run_guarded(&frame, work, context);
        guarded = frame.outer;
        lock_depth = depth;
        result_keep_order();
    }
    tell_failure();
    bool ok = !host.has_failed;
    host_unlock();
    return ok;
}
