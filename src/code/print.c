#include "code/print.h"

#include "base/naming.h"
#include "code/stack.h"
#include "x86/disassemble.h"
#include "x86/opcodes.h"

const char *function_name(const Program *program, const Region *entry, Arena *arena)
{
    const Symbol *symbol = module_function_at(program->module, entry->start);
    return symbol ? symbol->name
                  : arena_printf(arena, UNNAMED_FUNCTION_FORMAT, (unsigned long long)entry->start);
}

/* An instruction's own distances are stale or blank; it is shown where they would be right. */
static const char *instruction_text(const Function *function, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    char text[MAX_INSTRUCTION_TEXT];
    if (instruction->reference == REFERENCE_SIDE_ENTRY)
        return arena_printf(function->arena, "%s, past the inlined blocks",
                            opcode_name(shape->opcode));
    if (shape_is_direct_transfer(shape) && shape->flow != FLOW_CALL)
        return opcode_name(shape->opcode);
    disassemble((Bytes){instruction->bytes, shape->length},
                instruction->target - shape_target(shape, instruction->bytes, 0), text);
    return arena_printf(function->arena, "%s%s", text,
                        instruction->reference == REFERENCE_TABLE_SHIFT ? "  ; the new table" : "");
}

static void print_heading(const Function *function, BlockId id, Buffer *out)
{
    const Block *block = function_block(function, id);
    write_chars(
        out, arena_printf(
                 function->arena, "  block %u: ran %llu%s%s%s%s%s\n", id,
                 (unsigned long long)block->count, block->end == END_DISPATCH ? ", dispatch" : "",
                 block->is_inlined ? ", inlined" : "", block->is_landing_pad ? ", landing pad" : "",
                 block->is_transfer_point ? ", label" : "", block->alignment ? ", aligned" : ""));
}

static void print_block(const Function *function, BlockId id, Buffer *out)
{
    Arena *arena = function->arena;
    const Block *block = function_block(function, id);
    print_heading(function, id, out);
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Instruction *instruction = &block->instructions[i];
        write_chars(
            out,
            arena_printf(arena, "    %10s %5d  %s\n",
                         instruction->origin ? address_text(arena, "", instruction->origin) : "new",
                         frame_depth(function, instruction->frame),
                         instruction_text(function, instruction)));
    }
    if (block->end == END_TAIL_CALL)
        write_chars(out,
                    arena_printf(arena, "    to %s\n", address_text(arena, "", block->callee)));
    EACH_SUCCESSOR (edge, function, block)
        write_chars(out, arena_printf(arena, "    to block %u: %llu\n", edge->to,
                                      (unsigned long long)edge->count));
}

void print_function(const Function *function, Buffer *out)
{
    for (uint32_t i = 0; i < function->order.count; i++) {
        if (i == function->cold_start)
            write_chars(out, "  out of line:\n");
        print_block(function, function->order.items[i], out);
    }
}
