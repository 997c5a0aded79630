"""Conditional moves against branches, and the counts that choose between them."""
import random
import re
import signal
from pathlib import Path

import pytest

from harness import assert_one_line, run
from misleading import LIES, mislead
from trials import changes_by_pass

REGISTERS = [("rax", "eax", "ax", "al"), ("rcx", "ecx", "cx", "cl"), ("rdx", "edx", "dx", "dl"),
             ("rsi", "esi", "si", "sil"), ("r8", "r8d", "r8w", "r8b"), ("r9", "r9d", "r9w", "r9b")]
SPARE = ["r10d", "r11d"]

# Each function gets a row of numbers to change. With an argument, `rare` is mostly not 0, and with
# two, it is always 0 and `pointer` is not valid.
MAIN = """
#include <stdio.h>
extern void (*const functions[])(unsigned long *);
unsigned long rare, number = 0x1234567890abcdef, *pointer = &number;
int main(int count, char **arguments)
{
    unsigned long state = 1, row[7];
    pointer = count > 2 ? NULL : pointer;
    for (int f = 0; functions[f]; f++) {
        unsigned long sum = 0;
        for (int turn = 0; turn < 1000; turn++) {
            for (int i = 0; i < 7; i++)
                state = state * 6364136223846793005 + 1, row[i] = state ^ state >> 32;
            rare = count == 2 ? turn % 3 : count == 1 && turn == 500;
            functions[f](row);
            for (int i = 0; i < 7; i++)
                sum = sum * 31 + row[i];
        }
        printf("f%d %lx\\n", f, sum);
    }
}
"""


def function(number, body, chance=None):
    """With `chance`, some registers start narrow or end dead, and the flags may be read."""
    def happens(odds):
        return chance and chance.random() < odds

    start = [f"mov {8 * i}(%rdi),%{names[1 if happens(0.5) else 0]}"
             for i, names in enumerate(REGISTERS)]
    end = ["setc 48(%rdi); setz 49(%rdi)"] if happens(0.15) else []
    end += [f"mov $0,%{names[1]}" if happens(0.3) else f"mov %{names[0]},{8 * i}(%rdi)"
            for i, names in enumerate(REGISTERS)]
    end += [f"mov $0,%{name}" for name in SPARE]
    return "\n".join([f".p2align 4; .type f{number},@function; f{number}: .cfi_startproc", *start,
                      body, *end, f"ret; .cfi_endproc; .size f{number},.-f{number}\n"])


def build(bodies, chance=None):
    table = "".join(f"f{number}," for number in range(len(bodies)))
    Path("main.c").write_text(MAIN)
    Path("functions.s").write_text(
        "".join(function(number, body, chance) for number, body in enumerate(bodies)) +
        f'.data; .globl functions; functions: .quad {table}0\n.section .note.GNU-stack,""\n')
    run("gcc", "-O1", "main.c", "functions.s", "-o", "program")


def random_instruction(chance):
    to, source = chance.choices(REGISTERS, k=2)
    size = chance.choice([0, 0, 0, 1, 1, 1, 2, 3])
    a, b, wide = f"%{to[size]}", f"%{source[size]}", f"%{to[size % 2]}"
    return chance.choice([
        *[f"mov {b},{a}"] * 5, f"mov $1,{a}", f"mov $-7,{a}", f"xor {a},{a}", f"add {b},{a}",
        f"sub $3,{a}", f"xor {b},{a}", f"and {b},{a}", f"neg {a}", f"not {a}", f"inc {a}",
        f"shl $3,{a}", f"sar %cl,{a}", "cltq", "mov %ah,%cl",
        f"imul $5,%{source[size % 2]},{wide}; inc {wide}",  # which defines the flags again
        f"lea 9(%{source[0]},%{to[0]},2),{wide}", f"movzbl %{source[3]},%{to[1]}",
        f"movslq %{source[1]},%{to[0]}", f"sets %{to[3]}", f"cmovb %{source[size % 2]},{wide}",
        f"adc {b},{a}"])


def random_fork(chance):
    def arm():
        return ";".join(random_instruction(chance) for _ in range(chance.randint(1, 3)))

    a, b = (names[1] for names in chance.sample(REGISTERS, 2))
    test = chance.choice([f"cmp %{a},%{b}", f"cmp 48(%rdi),%{b}", f"sub %{a},%{b}",
                          f"cmp %{a},%{b}; lea 1(%rsi),%{a}"])
    branch = f"{test}; j{chance.choice(['b', 'ae', 'l', 'g', 's', 'p'])} 1f"
    return chance.choice([f"{branch}; {arm()}; 1:", f"{branch}; {arm()}; jmp 2f; 1: {arm()}; 2:"])


def random_moves(chance):
    def move():
        to, source = chance.choices(REGISTERS, k=2)
        size = chance.randrange(3)
        operand = chance.choice([f"%{source[size]}"] * 3 + ["48(%rdi)", "number(%rip)"])
        return f"cmov{chance.choice(['e', 'ne'])} {operand},%{to[size]}"

    rest = [chance.choice([move(), move(), random_instruction(chance)])
            for _ in range(chance.randrange(4))]
    return ";".join(["cmpq $0,rare(%rip)", move(), *rest])


def optimize(hone, passes, *flags, profile="hone.prof"):
    return hone("optimize", "--verify", "--stats", "--passes", passes, "program", "-p", profile,
                "-o", "fast", *flags)


def changes(hone, name, **options):
    return changes_by_pass(optimize(hone, name, **options).stderr)[name]


def record(hone, *arguments, flags=("--moves",), output="hone.prof"):
    return hone.record("./program", *arguments, flags=[*flags, "--module", "program", "-o", output])


def assert_same_output():
    for arguments in [], ["often"]:
        assert run("./fast", *arguments).stdout.split("\n") == \
            run("./program", *arguments).stdout.split("\n")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long)
                                       for seed in range(1, 30))])
@pytest.mark.parametrize("name, body", [("branches-to-moves", random_fork),
                                        ("moves-to-branches", random_moves)])
def test_random_code(hone, name, body, seed):
    chance, count = random.Random(seed), 150
    build([body(chance) for _ in range(count)], chance)
    assert record(hone).stdout == run("./program").stdout
    assert changes(hone, name) > count // 4
    assert_same_output()
    optimize(hone, "all")
    assert_same_output()
    optimize(hone, "moves-to-branches,branches-to-moves,moves-to-branches,branches-to-moves",
             profile=mislead(hone, "hone.prof", "wrong", LIES[seed % len(LIES)], seed))
    assert_same_output()


@pytest.mark.parametrize("body, new_code", [
    ("cmp %rax,%rcx; jb 1f; mov %rax,%rcx; 1:", "cmovnb"),
    ("mov %ecx,%ecx; cmp %eax,%ecx; jb 1f; mov %eax,%ecx; 1:", "cmovnb"),
    ("cmp %eax,%ecx; jb 1f; mov %eax,%ecx; 1:", "mov cmovnb"),  # The upper half must stay.
    ("cmp %rax,%rcx; jb 1f; add %rax,%rcx; 1:", "mov add cmovnb"),
    ("cmp %rax,%rcx; jb 1f; mov $1,%edx; jmp 2f; 1: xor %edx,%edx; 2:", "mov setnb"),
    ("cmp %rax,%rcx; jb 1f; mov 8(%rdi),%rcx; 1:", ""),
    ("cmp %rax,%rcx; jb 1f; mov %rcx,48(%rdi); 1:", ""),
    ("cmp %rax,%rcx; jb 1f; add %rax,%rcx; 1: adc $0,%rdx", ""),
    ("cmp %rax,%rcx; jb 1f; inc %rax; inc %rcx; inc %rdx; 1:", ""),  # Two registers are spare.
    ("cmpq $0,rare(%rip); je 1f; mov %rax,%rcx; 1:", ""),
])
def test_which_branches_go(hone, body, new_code):
    build([body])
    record(hone, flags=[])
    dump = optimize(hone, "branches-to-moves", "--dump-after", "branches-to-moves",
                    "--function", "f0").stdout
    assert re.findall(r"^ +new +\d+ +(cmov[a-z]+?|set[a-z]+|mov|add)[lq]? ", dump, re.M) == \
        new_code.split()
    assert_same_output()


def test_a_move_that_does_not_move_still_reads(hone):
    build(["mov pointer(%rip),%rsi; cmpq $0,rare(%rip); cmovne (%rsi),%rax; mov $0,%esi"])
    record(hone)
    assert changes(hone, "moves-to-branches") == 1
    run("./fast", "bad", "pointer", status=-signal.SIGSEGV)


def test_counts_merge_and_scale(hone):
    build(["cmpq $0,rare(%rip); cmovne %rsi,%rax; cmove %rsi,%rdx"])
    record(hone, output="biased")
    record(hone, "often", output="even")
    record(hone, flags=[], output="plain")
    for inputs, weights, expected in [
            ("biased", "1", 1), ("even", "1", 0), ("plain", "1", 0), ("biased", "0.5", 1),
            ("biased plain", "1,1", 1), ("plain biased", "2.5,3", 1), ("biased even", "1,1", 0),
            ("biased even", "1000,1", 1), ("even biased", "1.5,1500", 1),
            ("biased even", "1.5,1.5", 0)]:
        hone("merge", *inputs.split(), "--weights", weights, "-o", "merged")
        assert changes(hone, "moves-to-branches", profile="merged") == expected, (inputs, weights)


def test_training_counts_moves_when_the_pass_is_on(hone):
    build(["cmpq $0,rare(%rip); cmovne %rsi,%rax"])
    result = hone("optimize", "--stats", "--passes", "+moves-to-branches", "-o", "fast", "--",
                  "./program")
    assert changes_by_pass(result.stderr)["moves-to-branches"] == 1


def test_moves_are_counted_only_exactly(hone):
    assert_one_line(hone("record", "--moves", "--mode", "burst", "--", "true", status=None),
                    "--moves", "exact")
