/* view.h - what the API's handles stand for. A handle points nowhere. Its bits hold
 *
 *     kind (5)   generation (16)   block (21)   part (22)
 *
 * and name a piece of a lifted function that is on view. So there is nothing to allocate, and
 * a handle that is stale, NULL or of another kind can be told from a good one. Blocks are numbered
 * as the tool sees them, in the function's order: those with original instructions, or in a pass
 * all that have code. */
#pragma once

#include "api/inspection.h"
#include "host/host.h"
#include "weave/routines.h"
#include "x86/accesses.h"

typedef enum {
    HANDLE_FUNCTION = 1,
    HANDLE_TRACE, /* the part numbers it */
    HANDLE_BLOCK,
    HANDLE_EDGE,        /* the part numbers it among those out of the block */
    HANDLE_LOOP,        /* the part is the BlockId of its header, which may be a dispatch */
    HANDLE_INSTRUCTION, /* the part is its position, followed by ACCESS_BITS */
    HANDLE_ACCESS,      /* which number this */
    /* Places have the block and the part of what they were made from. */
    PLACE_BEFORE,
    PLACE_AFTER,
    PLACE_TAKEN,
    PLACE_EDGE,
    PLACE_BLOCK,
    PLACE_ENTRY,
    PLACE_EXIT,
    PLACE_ACCESS,
    PLACE_CONDITION, /* the block and the part together number it */
    HANDLE_KIND_COUNT,
} HandleKind;

enum { ACCESS_BITS = 2, PART_BITS = 22, BLOCK_BITS = 21, GENERATION_BITS = 16 };

/* What hone_if made. */
typedef struct {
    const hone_place *place; /* no condition itself */
    uint32_t test;           /* in the insertions; NO_INDEX if the place is never reached */
} Guard;

/* Of a buffer that lets records move. */
typedef struct {
    uint32_t buffer, block, position;
    uint32_t number; /* 0 for the fetch, or else one more than its access's */
} WantedReference;

/* Takes what a tool inserts. It is used again for each function. */
typedef struct {
    Routines *routines;
    Requests requests;
    VEC(Guard) guards;
    VEC(WantedReference) references;
    Arena *arguments; /* lives until the function has been woven */
    Arena arena;
} Collector;

typedef VEC(hone_edge *) EdgeVec;

typedef struct View {
    struct View *outer; /* a callback may visit another module */
    Inspection *inspection;
    Function *function;
    Collector *collector;    /* NULL if the function is only looked at */
    struct Editor *editor;   /* only in a pass */
    struct Fetched *fetched; /* only on the shelf */
    uint32_t generation;
    uint32_t function_generation; /* that handle outlasts view_renew */
    uint32_t block_count;
    const Block **blocks;
    uint32_t *numbers; /* by BlockId; NO_INDEX for a block that the tool does not see */

    /* Each is worked out when it is first asked for. */
    Predecessors predecessors;
    EdgeVec *edges_in;
    IndexVec trace_starts; /* and the end of the last */
    struct Nest *nest;
} View;

/* An opened handle. */
typedef struct {
    View *view;
    uint32_t block, part;
} Subject;

extern _Thread_local View *current_view;

/* Views nest. What one needs comes from its function's arena. */
void view_open(View *view, Inspection *inspection, Function *function, Collector *collector);
void view_close(View *view);

/* The online optimizer has many functions on view at once. Such a view does not nest: its thread
 * keeps it on a shelf, and it gets new handles each time that it is put there. */
enum { MAX_SHELVED_VIEWS = 1 << (GENERATION_BITS - 2) };
void view_shelve(View *view);
void clear_shelf(void);

/* Shows the function as it is now, and makes all handles but its own stale. */
void view_renew(View *view);

/* The view that a handle belongs to. Anything else is a misuse of the API's `function`. */
View *view_of(const void *handle, HandleKind kind, const char *function);

_Noreturn void refuse_stale_handle(HandleKind kind, const char *function);

static inline HandleKind handle_kind(const void *handle)
{
    return (HandleKind)((uintptr_t)handle >> (GENERATION_BITS + BLOCK_BITS + PART_BITS));
}

static inline uint64_t handle_tag(const View *view, HandleKind kind)
{
    return (uint64_t)kind << GENERATION_BITS |
           (kind == HANDLE_FUNCTION ? view->function_generation : view->generation);
}

static inline void *make_handle(const View *view, HandleKind kind, uint32_t block, uint32_t part)
{
    return (void *)(uintptr_t)((handle_tag(view, kind) << BLOCK_BITS | block) << PART_BITS | part);
}

static inline void *remake_handle(Subject subject, HandleKind kind)
{
    return make_handle(subject.view, kind, subject.block, subject.part);
}

/* Generations come round again, so each caller also checks the part. */
static inline Subject open_handle(const void *handle, HandleKind kind, const char *function)
{
    uint64_t bits = (uintptr_t)handle;
    View *view = current_view;
    if (!view || bits >> (BLOCK_BITS + PART_BITS) != handle_tag(view, kind))
        view = view_of(handle, kind, function);
    Subject subject = {view, (uint32_t)(bits >> PART_BITS) & ((1U << BLOCK_BITS) - 1),
                       (uint32_t)bits & ((1U << PART_BITS) - 1)};
    if (subject.block >= view->block_count && kind != PLACE_CONDITION)
        refuse_stale_handle(kind, function);
    return subject;
}

static inline const Block *subject_block(Subject subject)
{
    return subject.view->blocks[subject.block];
}

static inline BlockId subject_block_id(Subject subject)
{
    return (BlockId)(subject_block(subject) - subject.view->function->blocks.items);
}

static inline uint32_t subject_position(Subject subject)
{
    return subject.part >> ACCESS_BITS;
}

static inline uint32_t subject_access(Subject subject)
{
    return subject.part & ((1U << ACCESS_BITS) - 1);
}

static inline const Instruction *subject_instruction(Subject subject)
{
    return &subject_block(subject)->instructions[subject_position(subject)];
}

static inline const Access *described_access(Subject access)
{
    return &subject_instruction(access)->shape->accesses[subject_access(access)];
}

static inline bool is_single_access(Subject access)
{
    AccessKind kind = described_access(access)->kind;
    return kind != ACCESS_REPEATED && kind != ACCESS_GATHERED;
}

/* For every kind whose part is an instruction's or an access's. */
static inline Subject open_instruction(const void *handle, HandleKind kind, const char *function)
{
    Subject subject = open_handle(handle, kind, function);
    if (subject_position(subject) >= subject_block(subject)->instruction_count ||
        ((kind == HANDLE_ACCESS || kind == PLACE_ACCESS) &&
         subject_access(subject) >= subject_instruction(subject)->shape->access_count))
        refuse_stale_handle(kind, function);
    return subject;
}

#define INSTRUCTION(handle) open_instruction(handle, HANDLE_INSTRUCTION, __func__)

/* The edges that the tool sees out of a block. Those of an indirect jump are its dispatch's. */
uint32_t shown_edge_count(const Function *function, const Block *block);
Subject open_edge(const void *handle, HandleKind kind, const char *function);
const Edge *subject_edge(Subject edge);

/* The address in the module that the instruction names, or 0; and where its bytes would mean that.
 * After a pass, the distances in the bytes may be stale or blank. */
uint64_t subject_target(Subject instruction);
uint64_t subject_base_address(Subject instruction);

/* Whether the instruction is a return or a tail call, perhaps a conditional one. */
bool subject_leaves(Subject instruction);

const Predecessors *view_predecessors(View *view);
const IndexVec *view_trace_starts(View *view);
Subject open_trace(const hone_trace *trace, const char *function);
