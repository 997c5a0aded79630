/* program.h - what is known about all of a module's code before any function is lifted.
 *
 * The code is cut into regions: one for each unwind entry, and the gaps between those, cut again
 * wherever a function starts. A function is whatever can be reached from an entry region without
 * passing through another entry, so it takes in its cold fragments, and two functions may share
 * code. Regions that jump into one another form a family. Once surveyed, a Program is read-only. */
#pragma once

#include "base/parallel.h"
#include "code/reasons.h"
#include "elf/unwind.h"
#include "x86/decode.h"

/* Facts about one byte of code. */
enum {
    MARK_INSTRUCTION = 1 << 0, /* decoding its region from the start finds one here */
    MARK_AFTER_STOP = 1 << 1,  /* the first real instruction after a jump, return, trap or call */
    MARK_TARGET = 1 << 2,      /* control arrives by a jump, a return or an exception */
    MARK_CALLED = 1 << 3,
    MARK_TAKEN = 1 << 4,       /* some code or data holds this address */
    MARK_LOOKS_TAKEN = 1 << 5, /* a number that is probably no address equals it */
    MARK_READ = 1 << 6,        /* read as data, named by a probe, or changed by binding a site */
    MARK_IN_DATA = 1 << 7,     /* with MARK_TAKEN: data holds it */
    MARKS_THAT_PIN = MARK_TARGET | MARK_CALLED | MARK_TAKEN | MARK_LOOKS_TAKEN | MARK_READ,
};

enum { SPARE_REGISTERS = REGISTER_BIT(R10) | REGISTER_BIT(R11) };

typedef enum {
    LINK_CALL,
    LINK_JUMP,
    LINK_BRANCH,
    LINK_FALL,        /* off the region's end */
    LINK_LANDING_PAD, /* in another region */
    LINK_RESUME,      /* off the end, should a last call or trap come back after all */
    LINK_ADDRESS,     /* computes the address */
    LINK_NUMBER,      /* holds a constant that equals the address */
    LINK_READ,
} LinkKind;

/* A reference from a region to code. Jumps within the region have none. */
typedef struct {
    uint64_t target;
    uint8_t kind;
    bool flags_read_after; /* a call whose caller then reads the flags */
} Link;

typedef struct {
    uint64_t start, end;
    const UnwindEntry *unwind; /* NULL in a gap */
    const Link *links;
    const char *import;   /* of a PLT stub, if it has a name */
    uint64_t last_callee; /* if the region ends with a direct call */
    uint32_t link_count;
    uint32_t family;         /* the lowest region of the family */
    uint32_t next_in_family; /* or NO_INDEX */
    uint8_t reason;          /* why no function that takes in this region can move */

    bool is_entry, is_padding, is_stub;
    bool is_listed_stub; /* which can be lifted and copied, up to its jump */
    bool is_jumped_to;   /* or may be, so the stack below the stack pointer may be in use */
    bool has_indirect_jump, uses_gs;
    bool holds_nonsense; /* bytes that are no instruction, or none that programs have */
    bool holds_oddities; /* instructions that compilers do without */
    bool may_return;
    bool may_leave;     /* may also not return, or return twice */
    bool calls_outside; /* has a tail call to code that is not known or stays, or reaches one */
    bool takes_flags, returns_flags;
    bool uses_return_address;
    bool calls_unknown_code;           /* that returns, and follows the ABI */
    uint16_t written;                  /* general registers: see spares.h */
    uint16_t read_first, stored_first; /* before that, in the order of addresses */
} Region;

typedef struct Program {
    const Module *module;
    UnwindTable unwind;
    AddressRange span;         /* all code */
    AddressRange offset_table; /* .got; may be empty */
    uint8_t *marks;            /* one for each byte of the span */
    VEC(Region) regions;       /* sorted, and disjoint */
    uint32_t *region_index;
    IndexVec functions;         /* the entry regions; PLT stubs only with `lists_stubs` */
    AddressVec data_references; /* sorted: data whose address some code computes */
    bool uses_gs, lists_stubs, trusts_frames;
    Decoder decoders[MAX_WORKERS];
    Arena arena;
} Program;

bool program_survey(Program *program, const Module *module, Error *err);

/* For tools, which see each PLT stub as a function. */
bool program_survey_with_stubs(Program *program, const Module *module, Error *err);

/* For marks, which only a compiler's code has. Some compilers leave no symbols and no unwind
 * tables, and do leave dead code. Here the making of a frame starts a function, and bytes that no
 * edge reaches do not keep one in place unless it has an indirect jump. */
bool program_survey_by_frames(Program *program, const Module *module, Error *err);
void program_free(Program *program);

/* Makes program_region_at right again after the regions have changed. */
void program_index_regions(Program *program);

/* NULL outside the code. */
Region *program_region_at(const Program *program, uint64_t address);

/* The entry region that starts at `address`, or NULL. */
Region *program_entry_at(const Program *program, uint64_t address);

/* The entry of the function that holds the address, or NULL. A fragment that functions share counts
 * for the first of them. */
const Region *program_function_at(const Program *program, uint64_t address);

bool family_has_other_entry(const Program *program, const Region *entry);

static inline uint32_t region_number(const Program *program, const Region *region)
{
    return (uint32_t)(region - program->regions.items);
}

static inline uint8_t program_marks(const Program *program, uint64_t address)
{
    return range_contains(program->span, address) ? program->marks[address - program->span.start]
                                                  : 0;
}

bool region_makes_calls(const Region *region);

/* Whether any byte of the range has one of the marks. */
bool program_has_marks(const Program *program, AddressRange range, uint8_t marks);

/* The region's last instruction that is not padding, and its address; NULL if it has none. */
const Shape *region_last_instruction(const Program *program, const Region *region, Decoder *decoder,
                                     uint64_t *address);

/* A copy in a converted file goes back to the original should a call return against all odds. */
static inline bool goes_back_to_original(const Program *program, uint64_t from, uint64_t to)
{
    const Module *module = program->module;
    return module->was_converted && from >= vec_last(&module->code).start &&
           to < vec_last(&module->code).start;
}

/* So other functions, or data, may follow the one that it starts with. */
static inline bool has_no_known_end(const Program *program, const Region *region)
{
    if (region->unwind)
        return false;
    const Symbol *symbol = module_function_at(program->module, region->start);
    return !symbol || !symbol->size;
}

static inline bool link_transfers_control(const Link *link)
{
    return link->kind <= LINK_LANDING_PAD;
}
