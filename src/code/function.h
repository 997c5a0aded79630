/* function.h - one function as basic blocks. Only function_tidy changes block and edge numbers: a
 * pass moves code by permuting `order`, and adds code by appending. The function's arena owns
 * everything.
 *
 * A block ends at every call, so a count holds for all its instructions. A direct jump or branch
 * stays as a block's last instruction but is written anew from the block's edges. Edges never
 * leave the function: a jump that does leads to an empty block that ends in END_TAIL_CALL. */
#pragma once

#include "code/program.h"
#include "elf/exceptions.h"
#include "flow/graph.h"

typedef uint32_t BlockId;

enum { BLOCK_ENTRY = 0, EDGE_TAKEN = 0, EDGE_NOT_TAKEN = 1 };

/* What the linker fills into an instruction's 32-bit field, and what `target` then means. */
typedef enum {
    REFERENCE_NONE,
    REFERENCE_ORIGINAL,    /* an address in the module */
    REFERENCE_FUNCTION,    /* an entry: its copy if it has one */
    REFERENCE_DETOUR,      /* a call to the block of that number, which goes on to the callee */
    REFERENCE_TABLE,       /* the number of a Table, RIP-relative */
    REFERENCE_TABLE_SHIFT, /* the same, added as the distance from the table that it replaces */
    REFERENCE_COUNTER,     /* one of the function's counters, as an offset from GS */
    REFERENCE_COUNTER_NUMBER,
    REFERENCE_RUNTIME,      /* a RuntimeRoutine */
    REFERENCE_ROUTINE,      /* a call or jump to the copy of a tool's routine, by its number */
    REFERENCE_THREAD_FIELD, /* an offset in the ThreadArea, as an offset from GS */
    REFERENCE_BLOCK,        /* the address of the block of that number, or a branch to it */
    REFERENCE_SETTLED,      /* a jump within inserted code, which has its distance already */
    REFERENCE_EXIT,         /* a no-op, which can become a jump to that address in the module */
    REFERENCE_SIDE_ENTRY,   /* a call or jump into the middle of a copy, by its side_entry_code */
    REFERENCE_CELL,         /* see bindings.h */
} Reference;

enum { MAX_SIDE_ENTRIES = 32 };

static inline uint32_t side_entry_code(uint32_t region, uint32_t number)
{
    return region * MAX_SIDE_ENTRIES + number;
}

typedef enum {
    RUNTIME_CHECK_THREAD,
    RUNTIME_CHECK_CLONE,
    RUNTIME_RECORD_TARGET,
    /* Only with a tool. Each keeps all registers but the arithmetic flags, and pops its arguments,
     * of which the first is pushed last. */
    RUNTIME_CALL_ENGINE,   /* the routine, and six arguments */
    RUNTIME_RESERVE,       /* a run_code, which it replaces with the cursor instead */
    RUNTIME_SYSTEM_CALL,   /* none: comes right before a `syscall` */
    RUNTIME_SYSTEM_RETURN, /* none: comes right after one, in a baked file */
    RUNTIME_ENDING,        /* none: a baked program is about to end */
    RUNTIME_EXECUTING,     /* none: a baked program is about to run the file that rdi names */
    RUNTIME_LOCKING,       /* none: it is about to call mlockall; if done, rax is 0 and ZF set */
    RUNTIME_LOCKING_BY_NUMBER, /* the same for the function `syscall` */
    RUNTIME_LIMITING,          /* none: it is about to call setrlimit; may change rsi */
    RUNTIME_FIND_CALLER,       /* for these two, see runtime/tool_wrappers.S */
    RUNTIME_CHECK_NOTHING,
    /* C functions, for a tool's routines. */
    RUNTIME_MEMMOVE,
    RUNTIME_MEMMOVE_CHECKED,
    RUNTIME_MEMSET,
    RUNTIME_MEMSET_CHECKED,
    RUNTIME_MEMCMP,
    RUNTIME_STRCMP,
    RUNTIME_STRLEN,
    RUNTIME_OVERFLOW,
    RUNTIME_ALLOCATE,
    RUNTIME_BUFFER_PUT,
    RUNTIME_ROUTINE_COUNT,
} RuntimeRoutine;

/* The first two of every function's rows. */
enum { ROW_AT_ENTRY, ROW_UNKNOWN };

/* How to unwind from a place in the code. */
typedef struct {
    uint32_t row;         /* in Function.rows */
    uint32_t site;        /* in Function.sites, or NO_INDEX */
    uint32_t stack_shift; /* bytes that inserted code has pushed */
} FrameState;

/* How a thread can pass between the original and the copy just before an instruction. Each allows
 * what those before it do. */
typedef enum {
    TRANSFER_NONE,
    TRANSFER_EXIT, /* from the copy to the original */
    TRANSFER_LOOP, /* a stopped thread can be moved into the copy, and no gate would bring it in */
    TRANSFER_GATE, /* a jump to the copy can replace this one instruction */
} Transfer;

typedef struct {
    const uint8_t *bytes;
    const Shape *shape;
    uint64_t origin; /* 0 for inserted code; one that a pass has changed keeps it */
    uint64_t target;
    FrameState frame;
    uint8_t reference, transfer;
    uint16_t routine; /* if it is an inlined routine's and may fault: 1 + that one's number */
} Instruction;

typedef VEC(Instruction) InstructionVec;

typedef enum {
    END_FALL,
    END_JUMP,
    END_BRANCH,
    END_CALL, /* direct, or through an import's slot */
    END_INDIRECT_CALL,
    END_TAIL_CALL,
    END_INDIRECT_TAIL, /* an indirect jump out of the function, or one to a side entry */
    END_INDIRECT_JUMP, /* one edge, to an END_DISPATCH block */
    END_DISPATCH,      /* no code: stands for all the jumps that share a set of targets */
    END_RETURN,
    END_TRAP,
} BlockEnd;

/* A block's place in a trace that the online optimizer was asked for. The layout keeps to it. */
typedef enum { OFF_TRACE, TRACE_HEAD, TRACE_TAIL } TraceRole;

typedef struct {
    uint64_t address; /* in the module; for a new block, that of a neighbour */
    uint64_t callee;  /* or 0 */
    uint64_t resume;  /* with no edge after a call or trap: where to go if control does come back */
    uint64_t count;
    Instruction *instructions;
    const struct ProfileTarget *targets; /* where an indirect call or tail call went */
    uint32_t instruction_count, target_count;
    uint32_t first_edge, edge_count;
    uint32_t table_load; /* END_INDIRECT_JUMP: how many instructions before the jump it is read */
    FrameState frame;    /* at the start */
    uint8_t end, trace_role;
    uint8_t alignment; /* in bytes, or 0 */
    bool is_landing_pad;
    bool is_detour;         /* holds only a probe that will be bypassed, so it lies out of line */
    bool is_transfer_point; /* the original code at `address` is to jump here */
    bool is_inlined;        /* its instructions are a callee's, and `address` is the call's */
    bool may_leave;         /* its last instruction may not come back, or come back twice */
} Block;

typedef struct {
    BlockId to;
    uint64_t count;
} Edge;

typedef struct {
    uint64_t address; /* the original target */
    uint32_t edge;    /* that leads to its copy, or NO_INDEX */
} TableEntry;

/* A new jump table. Each entry holds its target's address less `anchor`. */
typedef struct {
    uint64_t original; /* the table that it replaces, or 0 */
    uint64_t anchor;   /* 0 with no original: the new table's own address */
    uint8_t entry_size;
    VEC(TableEntry) entries;
} Table;

/* Indirect jumps that share their targets. Either they read `table`, or, with no table, they look
 * their target up at run time; the last edge is then for targets that are not found. */
typedef struct {
    BlockId block;
    uint32_t table;          /* in Function.tables, or NO_INDEX */
    uint8_t target_register; /* holds the target at the jump, or NO_REGISTER */
    uint8_t offset_register; /* holds the table's entry at the jump, or NO_REGISTER */
    uint8_t base_register;   /* holds `anchor` while an absolute table is read in a PIE */
    bool is_switch;          /* so only the compiler knows of the values in those registers */
} Dispatch;

typedef struct {
    const Program *program;
    const Region *entry;
    Decoder *decoder;
    Arena *arena;
    RangeVec originals; /* what it was lifted from: regions, or the first parts of gaps */

    VEC(Block) blocks;
    VEC(Edge) edges; /* each block's lie together */
    VEC(Dispatch) dispatches;
    VEC(Table) tables;
    IndexVec order;        /* the blocks to write; the first is where the entry's patch leads */
    uint32_t cold_start;   /* order[cold_start..] goes out of line */
    IndexVec side_entries; /* blocks that callers go on in, having inlined what comes before */

    FrameRowVec rows;
    CallSiteVec sites;
    IndexVec site_pads; /* for each site, the block of its landing pad, or NO_INDEX */
    Handlers handlers;
    TablePointer personality;
    VEC(MarkSite) new_sites; /* an inserted OP_SITE has its number here, plus 1, as its target */
    RegisterSet observed;    /* a tool looks at these, so they are live throughout */
    RegisterSet unsure; /* a debugger may not find the original's values there; rsp: in the frame */
    uint64_t
        spared_branches; /* taken ones that its callees' copies count, for calls it has inlined */
    bool has_unwind, has_exception_table;
    bool counts;         /* it has been instrumented */
    bool needs_original; /* an indirect jump goes on there */
} Function;

#define EACH_SUCCESSOR(edge, function, block)                                                      \
    for (Edge *edge = (function)->edges.items + (block)->first_edge,                               \
              *edge##_end = edge + (block)->edge_count;                                            \
         edge != edge##_end; edge++)

static inline Block *function_block(const Function *function, BlockId id)
{
    return &function->blocks.items[id];
}

static inline Edge *block_edge(const Function *function, const Block *block, uint32_t which)
{
    return &function->edges.items[block->first_edge + which];
}

/* The block must not be empty. */
static inline Instruction *block_last(const Block *block)
{
    return &block->instructions[block->instruction_count - 1];
}

static inline bool block_ends_with_call(const Block *block)
{
    return block->end == END_CALL || block->end == END_INDIRECT_CALL;
}

static inline bool block_ends_with_tail_call(const Block *block)
{
    return block->end == END_TAIL_CALL || block->end == END_INDIRECT_TAIL;
}

/* Whether it only falls, jumps or branches to other blocks. */
static inline bool block_ends_plainly(const Block *block)
{
    return block->end == END_FALL || block->end == END_JUMP || block->end == END_BRANCH;
}

/* Where an exception from the instruction goes, or NO_INDEX. */
static inline BlockId instruction_landing_pad(const Function *function,
                                              const Instruction *instruction)
{
    uint32_t site = instruction->frame.site;
    return site == NO_INDEX ? NO_INDEX : function->site_pads.items[site];
}

/* The landing pad of the call that ends the block, or NO_INDEX. */
static inline BlockId block_landing_pad(const Function *function, const Block *block)
{
    return block_ends_with_call(block) ? instruction_landing_pad(function, block_last(block))
                                       : NO_INDEX;
}

/* Alignment no-ops are left out of a copy, and so is the endbr64 of an entry that only direct jumps
 * reach. Direct jumps are written from edges. */
bool instruction_is_copied(const Function *function, const Instruction *instruction);

/* Where the instruction at its origin ends, which a changed one need not. */
uint64_t original_end(const Function *function, const Instruction *instruction);

/* What a site's no-op stands for; NULL for any other instruction. */
const MarkSite *instruction_site(const Function *function, const Instruction *instruction);

/* Bytes that the block's copied instructions take. */
uint32_t block_copied_size(const Function *function, const Block *block);

/* Blocks and edges keep their numbers. */
Graph function_graph(const Function *function);

typedef struct {
    BlockId from;
    uint32_t edge; /* NO_INDEX for an exception */
} Predecessor;

typedef struct {
    uint32_t *first; /* one more than there are blocks */
    Predecessor *items;
} Predecessors;

Predecessors function_predecessors(const Function *function);

#define EACH_PREDECESSOR(item, predecessors, id)                                                   \
    for (const Predecessor *item = (predecessors)->items + (predecessors)->first[id],              \
                           *item##_end = (predecessors)->items + (predecessors)->first[(id) + 1];  \
         item != item##_end; item++)
