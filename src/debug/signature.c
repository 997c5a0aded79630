#include "debug/signature.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>
#include <string.h>

#include "debug/elfutils.h"

enum { WORD = 8, REGISTER_WORDS = 2, LARGEST_IN_REGISTERS = REGISTER_WORDS * WORD };
enum { MAX_TYPE_STEPS = 4096, MAX_TYPE_DEPTH = 32 };

/* What the scalars of one value come to. */
typedef struct {
    bool has_integer[REGISTER_WORDS], has_float[REGISTER_WORDS];
    bool has_x87, has_unaligned, is_unclear;
    uint64_t alignment;
    uint32_t steps, depth;
} Classes;

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value : 0;
}

static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
           dwarf_peel_type(type, type) == 0;
}

static uint64_t size_of(Dwarf_Die *type)
{
    Dwarf_Word size;
    return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

static void add_scalar(Classes *classes, bool *kind, uint64_t offset, uint64_t size)
{
    classes->alignment = MAX(classes->alignment, size);
    classes->has_unaligned |= size && offset % size;
    if (offset < LARGEST_IN_REGISTERS)
        kind[offset / WORD] = true;
    if (!offset && size > WORD && kind == classes->has_integer)
        kind[1] = true;
}

static void add_base_type(Classes *classes, Dwarf_Die *type, uint64_t offset)
{
    uint64_t encoding = number_of(type, DW_AT_encoding), size = size_of(type);
    uint64_t parts = encoding == DW_ATE_complex_float ? 2 : 1;
    bool is_float = parts > 1 || encoding == DW_ATE_float || encoding == DW_ATE_decimal_float;
    const char *name = dwarf_diename(type);
    classes->is_unclear |= encoding >= DW_ATE_lo_user;
    classes->has_x87 |= is_float && size / parts > WORD && !(name && strstr(name, "128"));
    for (uint64_t part = 0; part < parts; part++)
        add_scalar(classes, is_float ? classes->has_float : classes->has_integer,
                   offset + part * size / parts, size / parts);
}

static void add_value(Classes *classes, Dwarf_Die *holder, uint64_t offset);

static void add_member(Classes *classes, Dwarf_Die *member, uint64_t offset)
{
    offset += number_of(member, DW_AT_data_member_location);
    if (dwarf_hasattr(member, DW_AT_bit_size))
        add_scalar(classes, classes->has_integer,
                   offset + number_of(member, DW_AT_data_bit_offset) / 8, 1);
    else if (!dwarf_hasattr(member, DW_AT_declaration))
        add_value(classes, member, offset);
}

static void add_members(Classes *classes, Dwarf_Die *type, uint64_t offset)
{
    Dwarf_Die child;
    classes->is_unclear |= dwarf_hasattr(type, DW_AT_declaration);
    for (int end = dwarf_child(type, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        classes->is_unclear |= tag == DW_TAG_subprogram || tag == DW_TAG_inheritance;
        if (tag == DW_TAG_member)
            add_member(classes, &child, offset);
    }
}

/* Elements beyond the first two words change nothing. */
static void add_elements(Classes *classes, Dwarf_Die *array, uint64_t offset)
{
    Dwarf_Die element;
    uint64_t size = size_of(array), step = type_of(array, &element) ? size_of(&element) : 0;
    if (dwarf_hasattr(array, DW_AT_GNU_vector)) {
        classes->is_unclear |= size < WORD || (size > LARGEST_IN_REGISTERS && classes->depth > 1);
        add_scalar(classes, classes->has_float, offset, size);
        return;
    }
    for (uint64_t done = 0; step && done < MIN(size, LARGEST_IN_REGISTERS); done += step)
        add_value(classes, array, offset + done);
}

/* Adds a value of the type that `holder` names. */
static void add_value(Classes *classes, Dwarf_Die *holder, uint64_t offset)
{
    Dwarf_Die type;
    classes->is_unclear |= classes->steps++ > MAX_TYPE_STEPS || classes->depth > MAX_TYPE_DEPTH;
    if (classes->is_unclear || !type_of(holder, &type)) {
        classes->is_unclear = true;
        return;
    }
    classes->alignment = MAX(classes->alignment, number_of(&type, DW_AT_alignment));
    classes->depth++;
    switch (dwarf_tag(&type)) {
    case DW_TAG_base_type:
        add_base_type(classes, &type, offset);
        break;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
    case DW_TAG_enumeration_type:
        add_scalar(classes, classes->has_integer, offset, size_of(&type));
        break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        add_members(classes, &type, offset);
        break;
    case DW_TAG_array_type:
        add_elements(classes, &type, offset);
        break;
    default:
        classes->is_unclear = true;
    }
    classes->depth--;
}

/* False if that is unclear. Of a result, only `is_in_memory` means anything. */
static bool classify(Dwarf_Die *holder, bool is_result, Parameter *parameter)
{
    Classes classes = {.alignment = WORD};
    Dwarf_Die type;
    add_value(&classes, holder, 0);
    if (classes.is_unclear || !type_of(holder, &type))
        return false;
    uint64_t size = size_of(&type);
    bool is_vector = dwarf_hasattr(&type, DW_AT_GNU_vector);
    bool is_large = size > LARGEST_IN_REGISTERS && !is_vector;
    *parameter =
        (Parameter){.words = (size + WORD - 1) / WORD, .alignment = classes.alignment / WORD};
    if (is_result && classes.has_x87 && dwarf_tag(&type) == DW_TAG_base_type)
        return true;
    parameter->is_in_memory = is_large || classes.has_unaligned || (classes.has_x87 && !is_result);
    for (size_t i = 0; i < REGISTER_WORDS && !parameter->is_in_memory; i++) {
        parameter->integers += classes.has_integer[i];
        parameter->vectors += classes.has_float[i] && !classes.has_integer[i];
    }
    return true;
}

/* A copy of a function that is also inlined may list its parameters in any order. */
static bool read_parameters(Dwarf_Die *function, Arena *arena, Signature *signature)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin = *function, child;
    Parameter parameter = {0};
    dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &origin);
    if (type_of(&origin, &child) && !classify(&origin, true, &parameter))
        return false;
    signature->returns_in_memory = parameter.is_in_memory;
    for (int end = dwarf_child(&origin, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        signature->is_variadic |= tag == DW_TAG_unspecified_parameters;
        if (tag == DW_TAG_GNU_formal_parameter_pack)
            return false;
        if (tag != DW_TAG_formal_parameter)
            continue;
        if (!classify(&child, false, &parameter))
            return false;
        vec_push(arena, &signature->parameters, parameter);
    }
    return true;
}

typedef struct {
    uint64_t address;
    const char *name;
    Dwarf_Die function;
    bool is_found;
    uint32_t namesakes; /* with no address: gcc gives none to a function that is like another */
} Quest;

static int look_at_function(Dwarf_Die *function, void *context)
{
    Quest *quest = context;
    const char *name = dwarf_diename(function);
    bool is_namesake = name && strcmp(name, quest->name) == 0 &&
                       !dwarf_hasattr(function, DW_AT_low_pc) &&
                       !dwarf_hasattr(function, DW_AT_ranges);
    quest->namesakes += is_namesake;
    quest->is_found = dwarf_haspc(function, quest->address) == 1;
    if (quest->is_found || is_namesake)
        quest->function = *function;
    return quest->is_found ? DWARF_CB_ABORT : DWARF_CB_OK;
}

SignatureStatus signature_read(Bytes file, uint64_t address, const char *name, Arena *arena,
                               Signature *signature)
{
    char *copy = memcpy(heap_resize(NULL, file.size, 1), file.data, file.size); /* libelf writes */
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(copy, file.size);
    Dwarf *dwarf = open_dwarf(elf);
    Quest quest = {.address = address, .name = name};
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL;
         !quest.is_found && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;)
        dwarf_getfuncs(&root, look_at_function, &quest, 0);
    *signature = (Signature){0};
    SignatureStatus status = SIGNATURE_MISSING;
    if (quest.is_found || quest.namesakes == 1)
        status = read_parameters(&quest.function, arena, signature) ? SIGNATURE_KNOWN
                                                                    : SIGNATURE_UNCLEAR;
    heed_elfutils();
    dwarf_end(dwarf);
    elf_end(elf);
    free(copy);
    return status;
}
