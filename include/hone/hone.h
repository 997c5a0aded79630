/* hone.h - write instrumentation tools and optimizers for x86-64 Linux programs. The manuals are
 * docs/tool-api.md and docs/optimizer-api.md.
 *
 * A tool has two kinds of code. Callbacks run in hone, one at a time, and may use any library.
 * Routines are inserted into the program, run on its threads, and may call only the tool's own
 * functions and the few marked "also in routines". Both see the tool's globals and what hone_alloc
 * returns. A tool's stdout is its result, and never the program's stdout.
 *
 * A call that breaks a rule stated here ends the tool, with a message. */
#ifndef HONE_HONE_H
#define HONE_HONE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#include <initializer_list>
extern "C" {
#endif

#pragma GCC visibility push(default)

#define HONE_API_VERSION 1

/* These last as long as the tool. */
typedef struct hone_module hone_module;
typedef struct hone_thread hone_thread;
typedef struct hone_counter hone_counter;
typedef struct hone_buffer hone_buffer;

/* These last until the callbacks for their function are over. */
typedef struct hone_function hone_function;
typedef struct hone_trace hone_trace;
typedef struct hone_block hone_block;
typedef struct hone_edge hone_edge;
typedef struct hone_loop hone_loop;
typedef struct hone_instruction hone_instruction;
typedef struct hone_access hone_access;
typedef struct hone_place hone_place;

/* ---- The tool ---- */

typedef struct {
    uint32_t api_version;
    const char *name, *summary;
    void (*start)(void);
} hone_tool_definition;

extern const hone_tool_definition hone_tool;

/* HONE_TOOL("name", "what it does") { ... } defines the tool. The body is its start: the one place
 * to read options, register callbacks and make buffers. */
#define HONE_TOOL(name, summary)                                                                   \
    static void hone_tool_start(void);                                                             \
    const hone_tool_definition hone_tool = {HONE_API_VERSION, name, summary, hone_tool_start};     \
    static void hone_tool_start(void)

/* Each declares an option, and returns what --tool-option NAME=VALUE gave, or else the default.
 * Numbers may end in K, M or G. */
const char *hone_option(const char *name, const char *otherwise, const char *help);
uint64_t hone_option_number(const char *name, uint64_t otherwise, const char *help);
bool hone_option_flag(const char *name, const char *help);

/* Promises that the callbacks for code depend only on that code and the options, and write only to
 * memory that they allocate. hone then keeps instrumented modules from run to run. */
void hone_allow_caching(void);

/* Whether the tool is baked into a file, and so sees that module alone. */
bool hone_is_baked(void);

/* Zeroed memory that callbacks and routines share, and that is never freed. Also in routines,
 * where it returns NULL once there is no more. */
void *hone_alloc(size_t size);

/* The program can write over its records, and over the globals and that memory if the tool has
 * routines. A pointer from there is safe to write through if it leads into hone_alloc's span. */
typedef struct {
    uint64_t start, size;
} hone_span;

hone_span hone_alloc_span(void);
#define hone_span_holds(span, address, bytes)                                                      \
    ((uint64_t)(address) - (span).start <= (span).size - (bytes))

/* One pointer that the program cannot reach, for what callbacks keep in memory from malloc. It is
 * set in the start. */
void *hone_private_data(void);
void hone_set_private_data(void *data);

/* Ends the tool with this message. */
void hone_fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/* ---- Callbacks for code: once for each module, before it runs, from the largest part down ---- */

void hone_on_module(void (*callback)(hone_module *module));
void hone_on_function(void (*callback)(hone_function *function));
void hone_on_trace(void (*callback)(hone_trace *trace));
void hone_on_block(void (*callback)(hone_block *block));
void hone_on_instruction(void (*callback)(hone_instruction *instruction));

/* ---- Callbacks for events ---- */

typedef struct {
    uint64_t number, arguments[6];
    int64_t result; /* once it has returned; a failure is a negative errno */
} hone_system_call;

/* A module's addresses in that process are those of its file plus `bias`. It is unloaded only by
 * dlclose, and not by an exec or an exit. */
void hone_on_load(void (*callback)(hone_thread *thread, hone_module *module, uint64_t bias));
void hone_on_unload(void (*callback)(hone_thread *thread, hone_module *module, uint64_t bias));
void hone_on_thread_start(void (*callback)(hone_thread *thread));
void hone_on_thread_end(void (*callback)(hone_thread *thread));
void hone_on_fork(void (*callback)(hone_thread *parent, hone_thread *child));
void hone_on_exec(void (*callback)(hone_thread *thread, const char *path));
void hone_on_system_call(void (*callback)(hone_thread *thread, const hone_system_call *call));
void hone_on_system_return(void (*callback)(hone_thread *thread, const hone_system_call *call));

/* After the last process has ended and the buffers are drained: the place to print the result. */
void hone_on_exit(void (*callback)(void));

/* ---- Modules and threads. A call that takes an index returns NULL past the last. The names of
 * modules and functions are fit to print, with \xNN for control characters and invalid UTF-8.
 * Paths, symbols and the names of sites are as they come. ---- */

hone_module *hone_module_at(size_t index); /* of those whose code the tool has been shown */
const char *hone_module_path(const hone_module *module);
const char *hone_module_name(const hone_module *module); /* without its folder */
bool hone_module_is_library(const hone_module *module);

/* One pointer for the tool, NULL at first. */
void *hone_module_data(const hone_module *module);
void hone_module_set_data(hone_module *module, void *data);

hone_thread *hone_thread_at(size_t id);             /* also those that have ended */
uint64_t hone_thread_id(const hone_thread *thread); /* 0, 1, 2, ... over all processes */
int hone_thread_tid(const hone_thread *thread);
int hone_thread_pid(const hone_thread *thread);

/* One pointer for the tool, NULL at first. Set it when the thread starts. */
void *hone_thread_data(const hone_thread *thread);
void hone_thread_set_data(hone_thread *thread, void *data);

/* Reads the program's memory, and returns how many bytes it could. */
size_t hone_thread_read(const hone_thread *thread, uint64_t address, void *data, size_t size);

/* The thread whose routine is running in hone: see hone_call_in_engine. */
hone_thread *hone_current_thread(void);

typedef struct {
    hone_module *module;  /* NULL if the address lies in none that the tool has seen */
    uint64_t address;     /* in the module's file */
    const char *function; /* NULL if it lies in none */
    uint64_t function_address;
} hone_location;

/* Of an address in the thread's process, or in a module's file. */
hone_location hone_locate(const hone_thread *thread, uint64_t address);
hone_location hone_module_locate(hone_module *module, uint64_t address);

/* ---- Inspecting code. Addresses are those of the module's file, and text lasts. ---- */

typedef enum {
    HONE_RAX,
    HONE_RCX,
    HONE_RDX,
    HONE_RBX,
    HONE_RSP,
    HONE_RBP,
    HONE_RSI,
    HONE_RDI,
    HONE_R8,
    HONE_R9,
    HONE_R10,
    HONE_R11,
    HONE_R12,
    HONE_R13,
    HONE_R14,
    HONE_R15,
    HONE_FLAGS,
    HONE_RIP,
    HONE_XMM0, /* HONE_XMM0 + n, up to 31, also stands for ymm and zmm */
    HONE_OTHER_REGISTER = HONE_XMM0 + 32,
    HONE_NO_REGISTER,
} hone_register;

const char *hone_register_name(hone_register reg);

typedef struct {
    const char *name; /* NULL past the last */
    uint64_t address, size;
    bool is_function;
} hone_symbol;

typedef struct {
    const char *file; /* NULL if the debug information does not say */
    uint32_t line, column;
} hone_source_line;

/* Of the module whose code is being visited. */
hone_symbol hone_module_symbol(const hone_module *module, size_t index);
hone_symbol hone_module_find_symbol(const hone_module *module, const char *name);

hone_module *hone_function_module(const hone_function *function);
uint64_t hone_function_address(const hone_function *function);

/* Demangled; "fn_ADDRESS" with no symbol; "NAME@plt" for a stub. */
const char *hone_function_name(const hone_function *function);

/* Whether one of its symbols is exactly this, or it is the stub that calls this import. Live, a
 * call into a library passes both, so skip the stub unless the tool is baked. */
bool hone_function_has_name(const hone_function *function, const char *symbol);
bool hone_function_is_stub(const hone_function *function);
size_t hone_function_block_count(const hone_function *function);
hone_block *hone_function_block(const hone_function *function, size_t index); /* 0: the entry */
hone_trace *hone_function_trace(const hone_function *function, size_t index);
hone_loop *hone_function_loop(const hone_function *function, size_t index);

/* A trace is a run of blocks that fall into each other, and is entered only at its first. */
hone_function *hone_trace_function(const hone_trace *trace);
hone_block *hone_trace_block(const hone_trace *trace, size_t index);

/* A block ends at a jump, a call or a system call, or where another is entered. */
hone_function *hone_block_function(const hone_block *block);
size_t hone_block_index(const hone_block *block);
uint64_t hone_block_address(const hone_block *block);
size_t hone_block_size(const hone_block *block); /* in bytes */
size_t hone_block_instruction_count(const hone_block *block);
hone_instruction *hone_block_instruction(const hone_block *block, size_t index);
hone_instruction *hone_block_last(const hone_block *block);
hone_edge *hone_block_edge_out(const hone_block *block, size_t index);
hone_edge *hone_block_edge_in(const hone_block *block, size_t index);
hone_loop *hone_block_loop(const hone_block *block); /* the innermost, or NULL */

typedef enum {
    HONE_EDGE_FALL_THROUGH, /* also of a branch that is not taken */
    HONE_EDGE_TAKEN,        /* of a branch or a direct jump */
    HONE_EDGE_INDIRECT,     /* of a switch or a computed goto */
    HONE_EDGE_AFTER_CALL,
} hone_edge_kind;

hone_edge_kind hone_edge_kind_of(const hone_edge *edge);
hone_block *hone_edge_from(const hone_edge *edge);
hone_block *hone_edge_to(const hone_edge *edge); /* NULL if it leaves the function */
uint64_t hone_edge_target(const hone_edge *edge);
bool hone_edge_is_back(const hone_edge *edge); /* to the header of a loop that it lies in */

hone_block *hone_loop_header(const hone_loop *loop);
hone_loop *hone_loop_parent(const hone_loop *loop);
size_t hone_loop_depth(const hone_loop *loop); /* from 1 */
bool hone_loop_contains(const hone_loop *loop, const hone_block *block);

typedef enum {
    HONE_FLOW_NEXT,
    HONE_FLOW_BRANCH, /* conditional */
    HONE_FLOW_JUMP,
    HONE_FLOW_INDIRECT_JUMP,
    HONE_FLOW_CALL,
    HONE_FLOW_INDIRECT_CALL,
    HONE_FLOW_RETURN,
    HONE_FLOW_SYSTEM_CALL,
    HONE_FLOW_TRAP,
} hone_flow;

typedef enum {
    HONE_NO_OPERAND, /* past the last */
    HONE_OPERAND_REGISTER,
    HONE_OPERAND_IMMEDIATE,
    HONE_OPERAND_MEMORY,  /* reg + index * scale + value; with HONE_RIP, the address is `value` */
    HONE_OPERAND_ADDRESS, /* the same, but only computed */
} hone_operand_kind;

enum { HONE_NO_SEGMENT, HONE_FS, HONE_GS };

typedef struct {
    hone_operand_kind kind;
    hone_register reg, index;
    uint32_t scale, size; /* the size is in bytes */
    int64_t value;
    bool is_read, is_written, is_implicit;
    bool is_high_byte; /* ah, ch, dh or bh */
    bool is_narrow;    /* the address is computed in 32 bits */
    uint8_t segment;
    uint16_t detail; /* hone's business: 0 in an operand of your own making */
} hone_operand;

hone_block *hone_instruction_block(const hone_instruction *instruction);
uint64_t hone_instruction_address(const hone_instruction *instruction);
size_t hone_instruction_size(const hone_instruction *instruction);
const uint8_t *hone_instruction_bytes(const hone_instruction *instruction); /* lasts as it does */
const char *hone_instruction_text(const hone_instruction *instruction);
hone_flow hone_instruction_flow(const hone_instruction *instruction);
uint64_t hone_instruction_target(const hone_instruction *instruction); /* 0 unless direct */
bool hone_instruction_leaves(const hone_instruction *instruction);     /* a return or a tail call */
bool hone_instruction_repeats(const hone_instruction *instruction); /* a `rep` string operation */
hone_operand hone_instruction_operand(const hone_instruction *instruction, size_t index);
hone_source_line hone_instruction_source(const hone_instruction *instruction);

/* The function or import that a call or tail call names, or NULL. */
const char *hone_instruction_callee(const hone_instruction *instruction);

/* Opcodes number the mnemonics, from 0 to below the count, for one version of hone. */
uint32_t hone_instruction_opcode(const hone_instruction *instruction);
uint32_t hone_opcode_count(void);
const char *hone_opcode_name(uint32_t opcode);
const char *hone_instruction_category(const hone_instruction *instruction); /* such as "AVX2" */

/* What an instruction reads and writes of memory, the stack included; reads come first. One access
 * may do both. The size is that of one element, of a gather or a repeated string operation. */
hone_access *hone_instruction_access(const hone_instruction *instruction, size_t index);
hone_instruction *hone_access_instruction(const hone_access *access);
bool hone_access_reads(const hone_access *access);
bool hone_access_writes(const hone_access *access);
size_t hone_access_size(const hone_access *access);
bool hone_access_is_single(const hone_access *access); /* and so neither of those two */

typedef enum {
    HONE_SITE_POINT,
    HONE_SITE_INTEGER, /* a point whose register holds an int64_t */
    HONE_SITE_REAL,    /* or the bits of a double */
    HONE_SITE_BEGIN,
    HONE_SITE_END, /* with a register, it has no name: the low 32 bits are its begin's key */
} hone_site_kind;

/* The no-op of a mark from hone/marks.h. Insert before it. */
typedef struct {
    const char *name; /* NULL past the last, or if the instruction is none */
    uint64_t address;
    hone_site_kind kind;
    hone_register reg; /* or HONE_NO_REGISTER */
    uint32_t key;
} hone_site;

hone_site hone_module_site(const hone_module *module, size_t index);
hone_site hone_instruction_site(const hone_instruction *instruction);

/* ---- Inspecting a file from a program of one's own, linked with -lhone ---- */

/* NULL on failure, and hone_last_error says why. */
hone_module *hone_module_open(const char *path);
const char *hone_last_error(void);
void hone_module_close(hone_module *module);

/* Returns how many functions it had to pass over, as their code is not understood. */
size_t hone_module_visit(hone_module *module, void (*callback)(hone_function *function, void *data),
                         void *data);

/* ---- Places. What is inserted at one place runs in the order of insertion. ---- */

hone_place *hone_before(const hone_instruction *instruction);
hone_place *hone_after(const hone_instruction *instruction); /* on its way to the next one */
hone_place *hone_at_taken(const hone_instruction *transfer);
hone_place *hone_at_fall_through(const hone_instruction *branch);
hone_place *hone_at_edge(const hone_edge *edge);
hone_place *hone_at_block(const hone_block *block);
hone_place *hone_at_trace(const hone_trace *trace);
hone_place *hone_at_function_entry(const hone_function *function);
hone_place *hone_at_function_exit(const hone_function *function); /* returns and tail calls */

/* Before each element that is accessed: each round of a string operation, each lane of a gather. */
hone_place *hone_at_access(const hone_access *access);

/* ---- Arguments: 64-bit values, as the program would see them without the tool ---- */

typedef struct {
    const void *kind; /* both are hone's business */
    uint64_t value;
} hone_arg;

hone_arg hone_arg_number(uint64_t number);
hone_arg hone_arg_pointer(const void *pointer); /* to a global, or from hone_alloc */
hone_arg hone_arg_address(uint64_t address);   /* of the module's file, as it lies in the process */
hone_arg hone_arg_instruction_address(void);   /* the same, of the place */
hone_arg hone_arg_register(hone_register reg); /* of xmm0 to xmm15, the low 64 bits */

/* At the access, or before its instruction. There, a string operation's are those of all rounds. */
hone_arg hone_arg_access_address(const hone_access *access);
hone_arg hone_arg_access_size(const hone_access *access);

/* Before a transfer, or on its edges. A branch has its target whether or not it is taken. */
hone_arg hone_arg_branch_target(void);
hone_arg hone_arg_branch_taken(void);

/* At a function's entry, or before a call: its integer arguments, from 0. */
hone_arg hone_arg_function_argument(size_t index);

/* At a function's exit, or after a call. At a tail call it is 0, as there is none yet. */
hone_arg hone_arg_function_result(void);
hone_arg hone_arg_is_tail_call(void);

/* At a function's entry or exit. */
hone_arg hone_arg_return_address(void);

/* Where the function's return address lies, which tells its calls apart. Where the unwind table
 * does not give that plainly, it is the stack pointer. */
hone_arg hone_arg_frame(void);

/* The word at the stack pointer, as it is: a return address may be one in hone's copy. */
hone_arg hone_arg_stack_top(void);

/* What `rdtsc` reads. As a record's first field, it is read before any wait for room. */
hone_arg hone_arg_time_stamp(void);

hone_arg hone_arg_thread_id(void);
hone_arg hone_arg_thread_data(void);

/* ---- Inserting ---- */

#define HONE_MAX_ARGS 6

/* hone_call(place, routine, arg...), with a hone_arg for each of the routine's parameters. Those
 * are integers or pointers, and never floating-point: a vector register comes as its bits. */
#define hone_call(place, ...) hone_insert_call(place, HONE_ROUTINE_(__VA_ARGS__))

/* hone_if(place, routine, arg...) is a place that is reached when the routine returns an integer
 * other than zero. */
#define hone_if(place, ...)                                                                        \
    hone_insert_test(place, HONE_INTEGER_SIZE_(HONE_SAMPLE_CALL_(__VA_ARGS__)),                    \
                     HONE_ROUTINE_(__VA_ARGS__))

/* hone_call_in_engine(place, routine, arg...) stops the thread while the routine runs as a
 * callback, with any library. That takes microseconds. */
#define hone_call_in_engine(place, ...) hone_insert_engine_call(place, HONE_ROUTINE_(__VA_ARGS__))

/* Each thread adds to a counter of its own, inline. Make one in the tool's start or in a callback
 * for code; the latter serves that module alone, and has no totals by thread. */
hone_counter *hone_counter_new(void);
void hone_count(hone_place *place, hone_counter *counter, int32_t amount);
uint64_t hone_counter_total(const hone_counter *counter);
uint64_t hone_counter_of_thread(const hone_counter *counter, const hone_thread *thread);

/* Each thread fills a buffer of its own, inline. `drain` is a callback, and gets each thread's
 * records in order while the program runs on. */
typedef void hone_drain(hone_thread *thread, const void *records, size_t count);
hone_buffer *hone_buffer_new(size_t record_size, hone_drain *drain);

/* Lets hone write neighbouring records together, in order and with the same values. That is much
 * faster. If a fault or a kill cuts code short, its last few records may be missing, or be there
 * though it did not run. */
void hone_allow_moving_records(hone_buffer *buffer);

typedef struct {
    size_t offset, size;
    hone_arg value;
} hone_field;

hone_field hone_field_at(size_t offset, size_t size, hone_arg value);
#define HONE_FIELD(type, member, value)                                                            \
    hone_field_at(offsetof(type, member), sizeof(((type *)0)->member), value)

/* hone_record(place, buffer, HONE_FIELD(...)...) leaves the record's other bytes undefined. */
#define hone_record(place, buffer, ...)                                                            \
    hone_insert_record(place, buffer, HONE_COUNT_(0, __VA_ARGS__),                                 \
                       HONE_ARRAY_(hone_field, __VA_ARGS__))

/* A dense trace, in a buffer of hone_group. A record has a pattern of references to memory, and the
 * values that their addresses count from. Unless records may move, a pattern has one reference. */
void hone_record_access(hone_buffer *buffer, const hone_access *access);
void hone_record_fetch(hone_buffer *buffer, const hone_instruction *instruction);

typedef enum { HONE_FETCH, HONE_LOAD, HONE_STORE, HONE_MODIFY } hone_reference_kind;

typedef struct {
    int32_t offset;          /* its address is the group's bases[base] + offset */
    signed instruction : 14; /* added to the pattern's */
    unsigned size : 14, kind : 2, base : 2;
} hone_reference;

__extension__ typedef struct {
    uint64_t data;        /* for the tool, 0 at first */
    uint32_t instruction; /* an address in the module's file */
    uint32_t count;
    hone_reference references[];
} hone_pattern;

typedef struct {
    hone_pattern *pattern;
    uint64_t bases[3];
} hone_group;

/* Only in routines. */
void hone_buffer_put(hone_buffer *buffer, const void *record);
uint64_t hone_this_thread_id(void);
void *hone_this_thread_data(void);

/* The routine gets the function's calls, and has its type. */
#define hone_replace(function, routine) hone_insert_replacement(function, (hone_routine)(routine))

/* The same, but the routine first gets a pointer by which to call the function, and then the
 * address that it was called from. The tool must be built with -g.
 *     void *wrapper(void *(*original)(size_t), uint64_t caller, size_t size) */
#define hone_wrap(function, routine) hone_insert_wrapper(function, (hone_routine)(routine))

/* ---- The optimizer. It has four parts, and a tool can replace each one by itself.
 *
 * Callbacks are registered in the tool's start. They run one at a time, while the program runs on,
 * and what they ask for happens once they have returned. A call that hone refuses changes nothing
 * and returns false or NULL; hone_last_error says why. ---- */

enum { HONE_MONITOR = 1, HONE_GENERATOR = 2, HONE_OPTIMIZER = 4, HONE_CACHE_MANAGER = 8 };

/* Has `hone run` optimize the program. hone's own parts do all but `own_parts`. */
void hone_start_optimizer(unsigned own_parts);

/* All that was generated up to one moment, for all modules. It lasts as long as the tool. */
typedef struct hone_code hone_code;

/* -- The monitor decides when to look at the program. -- */

void hone_on_timer(double seconds, void (*callback)(void));

/* Once the program has been observed: it has begun to spend its time elsewhere. */
void hone_on_phase_change(void (*callback)(void));

/* Samples for hot code, counts it for about that long, and then calls the generator. While sampled
 * code still lacks counts, it goes on for up to three times as long. */
void hone_observe(double seconds);

/* In the start: observations count paths too. */
void hone_count_paths(void);

/* CPU seconds: of the program that has run longest, over all its processes; and of hone. */
double hone_program_time(void);
double hone_own_time(void);

/* After an observation, hottest first: each module that has counts; and each function's entry and
 * loop's header that ran at least `runs` times. */
void hone_on_counts(void (*callback)(hone_module *module));
void hone_on_threshold(uint64_t runs, void (*callback)(hone_block *head));

/* Counts are those of the last observation, plus half of what they were before it. */
typedef struct {
    uint64_t address; /* 0 past the last */
    uint64_t calls, instructions;
} hone_hot_function;

hone_hot_function hone_module_hot_function(hone_module *module, size_t index); /* hottest first */
uint64_t hone_block_runs(const hone_block *block);
uint64_t hone_edge_runs(const hone_edge *edge);

/* A path has no block twice. The most frequent comes first; past the last, it has 0 runs. */
uint64_t hone_path_runs(const hone_function *function, size_t path);
hone_block *hone_path_block(const hone_function *function, size_t path, size_t index);

/* -- The generator chooses the code. Its handles last until the callback returns. -- */

/* What holds the address, in a module that has been observed. */
hone_function *hone_fetch_function(hone_module *module, uint64_t address);
hone_block *hone_fetch_block(hone_module *module, uint64_t address);

/* The blocks that start from `start` up to `end`, by address. Returns how many there are, of which
 * it stores as many as there is room for. */
size_t hone_fetch_range(hone_module *module, uint64_t start, uint64_t end, hone_block **blocks,
                        size_t room);

/* Blocks that are to lie one after another. Control enters at the first only. */
typedef struct hone_hot_trace hone_hot_trace;

hone_hot_trace *hone_trace_start(const hone_block *head);

/* Each adds a block, and returns it. An edge back to the head closes the trace as a loop. */
hone_block *hone_trace_add_edge(hone_hot_trace *trace, const hone_edge *edge);
hone_block *hone_trace_follow_call(hone_hot_trace *trace);   /* the callee's entry */
hone_block *hone_trace_follow_return(hone_hot_trace *trace); /* the block after that call */

bool hone_trace_is_closed(const hone_hot_trace *trace);
size_t hone_trace_instruction_count(const hone_hot_trace *trace);

/* Each adds to the next code, and to all later ones until hone_flush. A trace replaces one with the
 * same head. `passes` is a list as for --passes, or NULL for the optimizer's. */
bool hone_generate(hone_hot_trace *trace, const char *passes);
bool hone_generate_function(hone_module *module, uint64_t address, const char *passes);

/* -- The optimizer runs passes over each function that is generated, with its traces. It starts
 * with hone's default passes, or with none if the tool has this part. -- */

/* In the start. A pass of one's own also runs under `hone optimize --tool`, and goes by its name
 * in lists of passes. */
void hone_add_pass(const char *name, const char *summary, void (*pass)(hone_function *function));

/* The rest is for such a pass. This runs a list of hone's own passes at once. Only the function's
 * handle outlasts it. */
bool hone_run_passes(hone_function *function, const char *passes);

/* Whether anything may read the register after the instruction, before it is written. */
bool hone_is_live_after(const hone_instruction *instruction, hone_register reg);

typedef struct {
    size_t size; /* 0 if there is no such instruction; an edit then refuses it */
    uint8_t bytes[15];
    uint64_t address; /* of the module's file, if it has an operand with HONE_RIP */
} hone_encoding;

/* Its opcode's name with the other words that hone_encode needs, as in "lock add". */
const char *hone_instruction_mnemonic(const hone_instruction *instruction);

/* hone_encode takes operands in Intel's order, and passes over the implicit ones. */
hone_operand hone_operand_register(hone_register reg, uint32_t size);
hone_operand hone_operand_immediate(int64_t value);
hone_encoding hone_encode(const char *mnemonic, size_t count, const hone_operand *operands);

/* Edits take effect when the pass returns or calls hone_run_passes, so handles stay good. */
bool hone_insert_before(const hone_instruction *instruction, hone_encoding encoding);
bool hone_replace_instruction(const hone_instruction *instruction, hone_encoding encoding);
bool hone_delete_instruction(const hone_instruction *instruction);

/* -- The cache manager decides where code lies, and which code runs. -- */

typedef struct {
    uint64_t address; /* of the function's original */
    uint64_t hot_bytes, other_bytes;
    uint64_t calls, instructions;
} hone_piece;

/* The callback may put the pieces in another order. They come with callers near their callees. */
void hone_on_placement(void (*callback)(hone_module *module, hone_piece *pieces, size_t count));

/* The code has been generated. It does not run until it is patched in. */
void hone_on_code(void (*callback)(hone_code *code));

/* One code at a time is patched in, in all processes. */
bool hone_patch(hone_code *code);
void hone_unpatch(void);
hone_code *hone_patched_code(void); /* or NULL */

/* Unpatches, retires every code for good, and forgets what was asked to be generated. */
void hone_flush(void);

/* Runs the code and the original in turn, for at most that long, and then calls `done`. */
bool hone_try(hone_code *code, double seconds, void (*done)(hone_code *code));

typedef struct {
    size_t function_count, bytes;
    bool is_retired;

    /* The share of CPU time that it saved in its last trial, with a 95% interval. */
    bool is_measured;
    double gain, least_gain, most_gain;

    double fit; /* the share of the latest samples that lie in what it was made for */
} hone_code_facts;

hone_code *hone_code_at(size_t index);
hone_code_facts hone_code_describe(const hone_code *code);

/* Whether code has been turned away. Its room is never used again, as a thread may return there. */
bool hone_cache_is_full(void);

/* ---- What the macros stand for. They also have the compiler count a routine's parameters. ---- */

typedef void (*hone_routine)(void);

void hone_insert_call(hone_place *place, hone_routine routine, size_t count, const hone_arg *args);
void hone_insert_engine_call(hone_place *place, hone_routine routine, size_t count,
                             const hone_arg *args);
hone_place *hone_insert_test(hone_place *place, size_t result_size, hone_routine routine,
                             size_t count, const hone_arg *args);
void hone_insert_record(hone_place *place, hone_buffer *buffer, size_t count,
                        const hone_field *fields);
void hone_insert_replacement(hone_function *function, hone_routine routine);
void hone_insert_wrapper(hone_function *function, hone_routine routine);

#ifdef __cplusplus
#define HONE_ARRAY_(type, ...) std::initializer_list<type>{__VA_ARGS__}.begin()
#else
#define HONE_ARRAY_(type, ...) ((const type[]){__VA_ARGS__})
#endif

#define HONE_PICK_(a0, a1, a2, a3, a4, a5, a6, picked, ...) picked
#define HONE_COUNT_(...) HONE_PICK_(__VA_ARGS__, 6, 5, 4, 3, 2, 1, 0, ~)
#define HONE_FIRST_(first, ...) first
#define HONE_REST_(first, ...) HONE_ARRAY_(hone_arg, __VA_ARGS__)
#define HONE_SAMPLE_CALL_(...)                                                                     \
    (HONE_FIRST_(__VA_ARGS__, ~)) HONE_PICK_(__VA_ARGS__, (0, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0),     \
                                             (0, 0, 0, 0), (0, 0, 0), (0, 0), (0), (), ~)
/* The classes from 1 to 5 are the integers and the pointers. */
#define HONE_INTEGER_SIZE_(call)                                                                   \
    ((unsigned)__builtin_classify_type(call) - 1 < 5 ? sizeof(call) : 0)
#define HONE_ROUTINE_(...)                                                                         \
    (hone_routine)(HONE_FIRST_(__VA_ARGS__, ~)),                                                   \
        HONE_COUNT_(__VA_ARGS__) + 0 * sizeof(HONE_SAMPLE_CALL_(__VA_ARGS__), 0),                  \
        HONE_REST_(__VA_ARGS__, {NULL, 0})

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
