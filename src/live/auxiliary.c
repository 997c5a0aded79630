#include "live/auxiliary.h"

typedef struct {
    const Process *process;
    uint64_t address; /* of the next word */
    uint64_t start, words[PAGE_BYTES / sizeof(uint64_t)];
} Stack;

/* 0 past the end. */
static uint64_t next_word(Stack *stack)
{
    uint64_t offset = stack->address % PAGE_BYTES, page = stack->address - offset;
    stack->address += sizeof(uint64_t);
    if (page != stack->start && !process_read(stack->process, page, stack->words, PAGE_BYTES))
        return 0;
    stack->start = page;
    return stack->words[offset / sizeof(uint64_t)];
}

/* The stack holds the argument count, the arguments, 0, the environment, 0, and the vector. */
Auxiliary auxiliary_find(const Thread *thread, uint64_t type)
{
    Registers registers;
    if (!thread_registers(thread, &registers))
        return (Auxiliary){0};
    Stack stack = {.process = thread->process, .address = registers.rsp};
    uint64_t argument_count = next_word(&stack);
    stack.address += (argument_count + 1) * sizeof(uint64_t);
    while (next_word(&stack))
        continue;
    for (uint64_t found; (found = next_word(&stack)) != AT_NULL; stack.address += sizeof(uint64_t))
        if (found == type) {
            uint64_t address = stack.address;
            return (Auxiliary){address, next_word(&stack)};
        }
    return (Auxiliary){0};
}
