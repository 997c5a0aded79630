/* function_pointers.h - finds the functions whose address could be given another value, and all the
 * fields of the module that would have to change with it.
 *
 * In position-independent code an address comes from a relocation, a dynamic symbol or a `lea`. A
 * function is left out if anything suggests another source, or a use that cares where it lies. */
#pragma once

#include "code/trails.h"

/* 8 bytes that hold a function's link-time address, or 4 that hold the distance to it. */
typedef struct {
    uint64_t address;
    const Region *entry;
    bool is_distance;
} PointerField;

typedef struct {
    const Program *program;
    Arena *arena;
    bool *can_change;         /* by region number */
    VEC(PointerField) fields; /* also of functions that cannot; dynamic symbols are not listed */
    AddressVec bases;         /* all addresses that are taken, of code and of data */
    bool has_layout_in_mind;  /* the module's code orders or measures functions, so none can */
} FunctionPointers;

/* Narrows `wanted`, which becomes `can_change`. */
FunctionPointers find_function_pointers(const Program *program, bool *wanted, Arena *arena);

/* Takes out the function that starts there, if one does. */
void keep_address(FunctionPointers *pointers, uint64_t address);

/* As opposed to what may be data among the code. */
static inline bool starts_known_function(const Program *program, uint64_t address)
{
    const Region *entry = program_entry_at(program, address);
    return entry && (entry->unwind || !entry->reason);
}

/* The steps of the search. */
void note_pointer_field(FunctionPointers *pointers, uint64_t field, uint64_t target,
                        bool is_distance);
void find_pointers_in_code(FunctionPointers *pointers);
void find_relative_pointers(FunctionPointers *pointers);
