"""What the passes on values must leave, and what they take. tests/unit/passes_values_test.c has
random code."""
import re
from pathlib import Path

import pytest

from harness import compile_helped, compile_program, run

VALUES = ("fold-branches,thread-jumps,propagate-constants,reuse-values,propagate-copies,"
          "peepholes,remove-dead-code")


def assert_same_when_optimized(hone, program, *arguments):
    expected = run(program, *arguments).stdout
    hone.record(program, *arguments, flags=["--module", program.name])
    for passes in VALUES, "all":
        fast = hone.optimize(program, "hone.prof", "fast", "--passes", passes)
        assert run(fast, *arguments, timeout=60).stdout == expected


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def watched(request, tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("watched") / "watched", "watched.c",
                           request.param, "-pthread")


@pytest.mark.parametrize("case", ["thread", "signal", "unused", "stage", "constant"])
def test_what_is_shared_or_faults_stays(hone, watched, case):
    assert_same_when_optimized(hone, watched, case)


@pytest.mark.parametrize("case", ["constant", "flags"])
def test_what_unseen_code_writes_or_reads_stays(hone, tmp_path, case):
    assert_same_when_optimized(hone, compile_helped(tmp_path), case)


def test_a_landing_pad_finds_its_registers_after_a_fault(hone):
    assert_same_when_optimized(
        hone, compile_program("faulting", "faulting.cc", "-fnon-call-exceptions", compiler="g++"))


PROBE = """990: nop; .pushsection .note.stapsdt,"","note"; .long 8,992f-991f,3; .asciz "stapsdt"
991: .quad 990b,0,0; .asciz "a","b","8@%rdx"; 992: .balign 4; .popsection"""
SPILL = "mov %rdi,-8(%rsp); mov -8(%rsp),%rax"
CONSTANT = "mov constant(%rip),%eax"

# Each has the code, and a pattern that is in its listing afterwards or not.
CASES = {
    "dead": ("mov $77,%edx; xor %edx,%edx", "0x4d", False),
    "probed": (f"mov $77,%edx; {PROBE}; xor %edx,%edx", "0x4d", True),
    "unwound": ("mov %rsp,%r10; .cfi_def_cfa_register %r10; mov %edi,%eax\n"
                ".cfi_def_cfa_register %rsp; xor %r10d,%r10d", "mov r10, rsp", True),
    "spilt": (SPILL, "rsp", False),
    "framed": ("push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp,-16; mov %rsp,%rbp\n"
               ".cfi_def_cfa_register %rbp; mov %edi,-4(%rbp); add -4(%rbp),%esi; leave\n"
               ".cfi_def_cfa %rsp,8", r"\[rbp", False),
    "escaped": (f"lea -8(%rsp),%rdx; {SPILL}", r"rax, \[rsp", True),
    "argument": ("mov 8(%rsp),%rax; mov 8(%rsp),%rdx", r"rdx, \[rsp", True),
    "wiped": ("movq $0,-8(%rsp)", "rsp", True),
    "shared": ("mov data(%rip),%eax; mov data(%rip),%eax", r"\[(.|\n)*\[", True),
    "read_only": (CONSTANT, "mov eax, 0x4d", True),
    "thread_local": ("lea 1(%rdi),%eax; mov %eax,%ecx; mov %ecx,%fs:own@tpoff", "fs:", True),
    "relocated": ("mov pointer(%rip),%rax", r"\[", True),
    "below": ("cmp $9,%edi; jae 1f; cmp $20,%edi; jg 1f; inc %eax; 1:", "jnle", False),
    "negative": ("cmp $9,%edi; jge 1f; cmp $20,%edi; ja 1f; inc %eax; 1:", "jnbe", True),
    "mirrored": ("cmp %rsi,%rdi; jge 1f; cmp %rdi,%rsi; jle 1f; inc %eax; 1:", "jle", False),
    "tested": ("sub %esi,%edi; test %edi,%edi; je 1f; inc %eax; 1:", "test", False),
    "truth": ("cmp %esi,%edi; setl %al; test %al,%al; je 1f; inc %eax; 1:", "jnl", True),
    "adjusted": ("sub $8,%rsp; .cfi_adjust_cfa_offset 8; add $8,%rsp; .cfi_adjust_cfa_offset -8",
                 "rsp", False),
}


def test_single_cases(hone):
    calls = "".join(f"mov $1,%edi; mov $2,%esi; call {name}\n" for name in CASES)
    functions = {**{name: code for name, (code, _, _) in CASES.items()},
                 "main": f"push %rax; .cfi_adjust_cfa_offset 8; {calls} pop %rax\n"
                         ".cfi_adjust_cfa_offset -8; xor %eax,%eax"}
    Path("cases.s").write_text("".join(
        f".p2align 4; .type {name},@function; {name}: .cfi_startproc\n{code}; ret; .cfi_endproc\n"
        for name, code in functions.items()) + """.globl main; .data; data: .long 77
        .section .rodata; constant: .long 77; .section .data.rel.ro; pointer: .quad data
        .section .tbss,"awT",@nobits; own: .zero 4\n""")
    run("gcc", "-pie", "-z", "noexecstack", "cases.s", "-o", "cases")
    hone.record("./cases", flags=["--module", "cases"])
    dump = hone("optimize", "--verify", "--passes", VALUES, "--dump-after", "remove-dead-code",
                "cases", "-p", "hone.prof", "-o", "fast").stdout
    listings = dict(re.findall(r"^(\w+), after .*\n((?: .*\n)*)", dump, re.M))
    for name, (_, pattern, is_there) in CASES.items():
        assert bool(re.search(pattern, listings[name])) == is_there, f"{name}\n{listings[name]}"
    run("./fast")
