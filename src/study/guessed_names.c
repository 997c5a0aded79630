#include "study/guessed_names.h"

#include <inttypes.h>

#include "code/imports.h"
#include "code/stubs.h"

enum { MAX_START_INSTRUCTIONS = 32, MAX_STUB_BYTES = 16, WORD_BYTES = sizeof(uint64_t) };

typedef struct {
    const Shape *shape; /* NULL if there is no instruction */
    const uint8_t *bytes;
    uint64_t target, next;
} Decoded;

static Decoded decode_at(Guesser *guesser, uint64_t address)
{
    Bytes code = module_bytes_at(guesser->binary, address);
    const Shape *shape = code.size ? decode(&guesser->decoder, code.data, code.size) : NULL;
    if (!shape)
        return (Decoded){0};
    return (Decoded){shape, code.data, shape_target(shape, code.data, address),
                     address + shape->length};
}

/* The first suggestion for an address stands. */
static void suggest(Guesser *guesser, uint64_t address, const char *name)
{
    if (!address || map_get(&guesser->name_at, address) != NO_INDEX)
        return;
    map_put(guesser->arena, &guesser->name_at, address, guesser->names.count);
    vec_push(guesser->arena, &guesser->names, name);
}

static uint64_t pointer_at(const Module *binary, uint64_t address)
{
    const Relocation *relocation = module_relocation_at(binary, address);
    Reader reader = reader_over(module_bytes_at(binary, address));
    return relocation ? relocation->value : read_unsigned(&reader, WORD_BYTES);
}

/* The address that an instruction puts in its register, or 0. */
static uint64_t address_loaded(const Module *binary, Decoded instruction)
{
    const Shape *shape = instruction.shape;
    if (shape->operation == OP_LOAD_ADDRESS)
        return instruction.target;
    if (shape->operation != OP_MOVE)
        return 0;
    if (shape->operands[1].kind == OPERAND_IMMEDIATE)
        return shape_unsigned_immediate(shape, instruction.bytes);
    return instruction.target ? pointer_at(binary, instruction.target) : 0;
}

/* A C library's start-up code marks the outermost frame by clearing rbp, and then passes main as
 * the first argument to __libc_start_main: glibc's directly, musl's in a second function. */
static void suggest_main(Guesser *guesser, uint64_t address)
{
    uint64_t argument = 0;
    bool is_outermost = false;
    for (int i = 0; i < MAX_START_INSTRUCTIONS; i++) {
        Decoded instruction = decode_at(guesser, address);
        const Shape *shape = instruction.shape;
        if (!shape)
            return;
        is_outermost |= shape->operation == OP_CLEAR && shape->operands[0].reg == RBP;
        if (shape->flow == FLOW_NEXT && (shape->writes & REGISTER_BIT(RDI)))
            argument = address_loaded(guesser->binary, instruction);
        if (shape->flow != FLOW_NEXT && argument && is_outermost) {
            suggest(guesser, argument, "main");
            if (shape_is_direct_transfer(shape))
                suggest(guesser, instruction.target, "__libc_start_main");
            return;
        }
        if (shape->flow != FLOW_NEXT && shape->flow != FLOW_CALL)
            return;
        address = shape->flow == FLOW_CALL ? instruction.target : instruction.next;
    }
}

static void suggest_array(Guesser *guesser, const char *section_name)
{
    const Module *binary = guesser->binary;
    const Elf64_Shdr *section = module_section(binary, section_name);
    size_t count = section ? module_section_bytes(binary, section).size / WORD_BYTES : 0;
    for (size_t i = 0; i < count; i++)
        suggest(guesser, pointer_at(binary, section->sh_addr + i * WORD_BYTES),
                arena_printf(guesser->arena, "%s_%zu", section_name + 1, i));
}

static void suggest_routine(Guesser *guesser, int64_t tag, const char *section_name,
                            const char *name)
{
    const Elf64_Shdr *section = module_section(guesser->binary, section_name);
    suggest(guesser, section ? section->sh_addr : module_dynamic_value(guesser->binary, tag), name);
}

void guesser_open(Guesser *guesser, const Module *binary, Arena *arena)
{
    *guesser = (Guesser){.binary = binary, .arena = arena};
    /* Old linkers give a library with no entry point the start of its code as one. */
    if (!binary->is_library) {
        suggest(guesser, binary->header->e_entry, "_start");
        suggest_main(guesser, binary->header->e_entry);
    }
    suggest_routine(guesser, DT_INIT, ".init", "_init");
    suggest_routine(guesser, DT_FINI, ".fini", "_fini");
    suggest_array(guesser, ".preinit_array");
    suggest_array(guesser, ".init_array");
    suggest_array(guesser, ".fini_array");
}

void guesser_close(Guesser *guesser)
{
    decoder_free(&guesser->decoder);
}

static bool is_in_plt(const Module *binary, uint64_t address)
{
    VEC_EACH (range, &binary->plt)
        if (range_contains(*range, address))
            return true;
    return false;
}

/* The import that the code at `address` does nothing but jump to, or NULL. */
static const char *import_behind(Guesser *guesser, uint64_t address)
{
    Decoded first = decode_at(guesser, address);
    if (first.shape && first.shape->operation == OP_END_BRANCH)
        first = decode_at(guesser, first.next);
    uint64_t stub = first.shape && first.shape->flow == FLOW_JUMP ? first.target : address;
    const char *name = NULL;
    import_slot(guesser->binary, stub_slot(guesser->binary, &guesser->decoder, stub), &name);
    return name && name[0] ? name : NULL;
}

const char *guess_name(Guesser *guesser, uint64_t address, uint64_t size)
{
    bool in_plt = is_in_plt(guesser->binary, address);
    /* Samples do not tell the stubs of a table apart. */
    const char *import = in_plt && size > MAX_STUB_BYTES ? NULL : import_behind(guesser, address);
    if (in_plt)
        return import ? arena_printf(guesser->arena, "%s@plt", import) : ".plt";
    uint32_t suggested = map_get(&guesser->name_at, address);
    if (suggested != NO_INDEX)
        return guesser->names.items[suggested];
    return import ? arena_printf(guesser->arena, "%s@thunk_%" PRIx64, import, address) : NULL;
}
