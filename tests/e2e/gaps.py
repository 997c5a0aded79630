"""Assembly for a program that has hundreds of functions with no unwind entries, and among them
what only looks like one. `programs/gaps.c` has the rest."""
import random

FILLERS = 5  # between two tables, which keeps them in plain company

# Each of these decodes, and ends as a function does.
LOOKALIKES = [
    bytes.fromhex("55555555c3c3c3c3"),  # pushes what it never pops
    bytes.fromhex("3c3c3c3cc3c3c3c3"),  # reads al
    bytes.fromhex("f8fcf8fcf8fcf8c3"),  # has odd instructions
    bytes.fromhex("7401b8c3c3c3c3c3"),  # jumps into an instruction
    bytes.fromhex("89f8ffc0ffc0f7d0" "0000" "c3" "cccccccccc" "89f8ffc0ffc0f7d0c3"),  # two pieces
]
FUNCTION = bytes.fromhex("488d447f07" "48c1c005" "c3")


def aligned(label, body):
    return f".p2align 4, 0xcc\n{label}: {body}\n"


def listing(name, labels):
    return f".globl {name}\n{name}: .quad {', '.join([*labels, '0'])}\n"


def source():
    rng = random.Random(1)
    tables = [*LOOKALIKES, *(rng.randbytes(rng.choice([8, 16])) for _ in range(1000))]
    text, data, steps, readers = ".text\n", ".data\n", [], []

    def add(table, reader):
        nonlocal text
        number = len(readers)
        for filler in range(FILLERS):
            steps.append(f"step{number}_{filler}")
            text += aligned(steps[-1], f"lea {len(steps)}(%rdi,%rdi,4), %rax; rol $3, %rax; ret")
        readers.append(f"reader{number}")
        text += aligned(readers[-1], reader.format(n=number, size=len(table)))
        text += aligned(f"table{number}", ".byte " + ",".join(map(str, table)))

    # A call returns through padding into the next function.
    readers += ["falls", "fallen_into"]
    text += aligned("falls", "mov $1, %edi; call callee; .p2align 4")
    text += aligned("fallen_into", "mov $12345, %eax; ret")
    text += aligned("callee", "lea 12345(%rdi), %rax; ret")
    for table in tables:
        data += f"pointer{len(readers)}: .quad table{len(readers)}\n"
        add(table, "mov pointer{n}(%rip), %rdi; mov ${size}, %esi; jmp digest")
    # These are functions in all but their use.
    add(FUNCTION, "lea table{n}(%rip), %rdi; mov ${size}, %esi; jmp digest")
    add(FUNCTION, "mov table{n}@GOTPCREL(%rip), %rax; mov 1(%rax), %rax; ret")
    # A table that starts with zeros follows a return at once.
    add(b"\0", "lea 1f(%rip), %rax; mov (%rax), %rax; ret; 1: .quad 0, 1")
    return (text + data + listing("steps", steps) + listing("readers", readers) +
            '.section .note.GNU-stack, "", @progbits\n')
