/* A pass of one's own. Where nothing reads the flags of an addition, it has two shorter forms:
 *
 *     mov rax, rdi; add rax, rsi   ->   lea rax, [rdi+rsi]
 *     add ecx, 1                   ->   inc ecx
 *
 *     hone optimize --tool peephole.c --stats -o app.fast -- ./app
 *     hone run --tool peephole.c -- ./app */
#include <hone/hone.h>
#include <string.h>

/* Whether it is that operation, on a register of 32 or 64 bits. */
static bool is(const hone_instruction *instruction, const char *name)
{
    hone_operand to = hone_instruction_operand(instruction, 0);
    return to.kind == HONE_OPERAND_REGISTER && to.reg <= HONE_R15 && to.size >= 4 &&
           strcmp(hone_opcode_name(hone_instruction_opcode(instruction)), name) == 0;
}

static bool join_with_move(const hone_instruction *move, const hone_instruction *add)
{
    hone_operand to = hone_instruction_operand(add, 0), amount = hone_instruction_operand(add, 1);
    hone_operand copy = hone_instruction_operand(move, 0), from = hone_instruction_operand(move, 1);
    if (copy.reg != to.reg || copy.size != to.size || from.kind != HONE_OPERAND_REGISTER ||
        from.reg > HONE_R15 || amount.kind == HONE_OPERAND_MEMORY || amount.reg == to.reg)
        return false;
    /* An immediate has no register, and a register no value. */
    hone_operand sum = {.kind = HONE_OPERAND_ADDRESS,
                        .reg = from.reg,
                        .index = amount.reg,
                        .scale = 1,
                        .value = amount.value};
    /* Either edit may be refused. In this order the code is right after each. */
    if (!hone_replace_instruction(add, hone_encode("lea", 2, (hone_operand[]){to, sum})))
        return false;
    hone_delete_instruction(move);
    return true;
}

static void step_by_one(const hone_instruction *instruction, int sign)
{
    hone_operand to = hone_instruction_operand(instruction, 0);
    hone_operand amount = hone_instruction_operand(instruction, 1);
    if (amount.kind == HONE_OPERAND_IMMEDIATE && (amount.value == 1 || amount.value == -1))
        hone_replace_instruction(instruction,
                                 hone_encode(amount.value == sign ? "inc" : "dec", 1, &to));
}

static void shorten_sums(hone_function *function)
{
    const hone_block *block;
    for (size_t i = 0; (block = hone_function_block(function, i)); i++) {
        const hone_instruction *last = NULL, *next;
        for (size_t j = 0; (next = hone_block_instruction(block, j)); j++, last = next) {
            bool adds = is(next, "add");
            if ((!adds && !is(next, "sub")) || hone_is_live_after(next, HONE_FLAGS))
                continue;
            if (!(adds && last && is(last, "mov") && join_with_move(last, next)))
                step_by_one(next, adds ? 1 : -1);
        }
    }
}

HONE_TOOL("peephole", "optimizes with one more pass")
{
    hone_add_pass("shorten-sums", "makes lea, inc and dec of additions", shorten_sums);
}
