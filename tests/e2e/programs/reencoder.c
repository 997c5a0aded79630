/* Encodes each instruction of a file again from what libhone says of it. Prints the text, the old
 * bytes and the new ones of each that does not come out the same, and then how many did. */
#include <hone/hone.h>
#include <stdio.h>
#include <string.h>

static void print_bytes(const uint8_t *bytes, size_t size)
{
    putchar('\t');
    for (size_t i = 0; i < size; i++)
        printf("%02x", bytes[i]);
}

static bool comes_back(const hone_instruction *instruction)
{
    hone_operand operands[16];
    size_t count = 0, size = hone_instruction_size(instruction);
    while ((operands[count] = hone_instruction_operand(instruction, count)).kind)
        count++;
    hone_encoding again = hone_encode(hone_instruction_mnemonic(instruction), count, operands);
    if (again.size == size && memcmp(again.bytes, hone_instruction_bytes(instruction), size) == 0)
        return true;
    printf("%s", hone_instruction_text(instruction));
    print_bytes(hone_instruction_bytes(instruction), size);
    print_bytes(again.bytes, again.size);
    putchar('\n');
    return false;
}

static void visit(hone_function *function, void *same)
{
    const hone_block *block;
    const hone_instruction *instruction;
    for (size_t i = 0; (block = hone_function_block(function, i)); i++)
        for (size_t j = 0; (instruction = hone_block_instruction(block, j)); j++)
            if (hone_instruction_flow(instruction) == HONE_FLOW_NEXT)
                *(size_t *)same += comes_back(instruction);
}

int main(int argc, char **argv)
{
    size_t same = 0;
    hone_module *module = argc == 2 ? hone_module_open(argv[1]) : NULL;
    if (!module)
        return 1;
    hone_module_visit(module, visit, &same);
    hone_module_close(module);
    printf("%zu\n", same);
    return 0;
}
