"""The passes on calls, paths and frames, on odd but valid code. Each case is a function
subject(x, way). Training takes only way 0, and the test takes ways 0 to 3."""
from pathlib import Path

import pytest

from harness import run
from trials import changes_by_pass

MAIN = """#include <stdio.h>
unsigned long drive(long x, long way);
int main(int count, char **arguments)
{
    unsigned long sum = 0;
    for (long way = 0; way < arguments[count - 1][0] - '0'; way++)
        for (long x = 0; x < 500; x++)
            sum = sum * 31 + drive(x, way);
    printf("%lx\\n", sum);
}
"""

# drive() adds the callee-saved registers to the result.
PRELUDE = r"""
.macro function name; .text; .p2align 4; .type \name,@function; \name: .cfi_startproc; .endm
.macro done; .cfi_endproc; .endm
.macro save reg; push %\reg; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %\reg,0; .endm
.macro restore reg; pop %\reg; .cfi_adjust_cfa_offset -8; .cfi_restore %\reg; .endm
.macro room bytes; lea -\bytes(%rsp),%rsp; .cfi_adjust_cfa_offset \bytes; .endm
.macro unroom bytes; lea \bytes(%rsp),%rsp; .cfi_adjust_cfa_offset -\bytes; .endm
.section .note.GNU-stack,"",@progbits
.globl drive
function drive
    .irp reg,rbx,rbp,r12,r13,r14,r15; save \reg; .endr; room 8
    mov $3,%ebx; mov $50,%ebp; mov $700,%r12d; mov $9000,%r13d; mov $11,%r14d; mov $13,%r15d
    call subject
    .irp reg,rbx,rbp,r12,r13,r14,r15; imul $33,%rax; add %\reg,%rax; .endr
    unroom 8; .irp reg,r15,r14,r13,r12,rbp,rbx; restore \reg; .endr; ret
done
function leaf; lea 7(%rdi,%rdi,4),%rax; ret; done
function other; lea 1(%rdi,%rdi,8),%rax; ret; done
"""

SQUARE = "lea 1(%rdi),%r12; imul %r12,%r12; mov %r12,%rax"
USE_ALL = "mov %rdi,%rbx; mov %rsi,%rbp; call leaf; add %rbx,%rax; add %rbp,%rax; add %r12,%rax"
OUTSIDE = "call labs@PLT"  # After this, no caller can be keeping r10 or r11.
EPILOGUE = "restore r12; restore rbp; restore rbx; ret"


def framed(hot=SQUARE, cold=USE_ALL, name="subject"):
    """The hot path needs only the last of its saves, so the slots change places."""
    return f"""function {name}; save rbx; save rbp; save r12
        {hot}; test %rsi,%rsi; jnz 1f
        2: .cfi_remember_state; {EPILOGUE}; .cfi_restore_state
        1: {cold}; jmp 2b; done\n"""


def calling(before, after):
    return f"function subject; room 8; {before}; call inner; {after}; unroom 8; ret; done\n"


def table(name, *entries, section=".data.rel.ro"):
    return f".section {section}; .p2align 3; {name}: .quad {','.join(entries)}\n"


KEEPING = calling("lea 1(%rdi),%r10; lea 2(%rdi),%r11", "add %r10,%rax; imul %r11,%rax")
POINTERS = table("pointers", "leaf", "other", "leaf", "other", section=".data")
POINTER = "lea pointers(%rip),%rax; lea (%rax,%rsi,8),%rax"
CHAINED = "function nested; lea (%r10,%rdi),%rax; ret; done\n"


def threaded(jump, section=".data.rel.ro"):
    """Ways 2 and 3 lead past the labels, and before them. The handlers read the registers."""
    return f"""function subject
        lea indexes(%rip),%rcx; mov (%rcx,%rsi,8),%rcx; lea labels(%rip),%rdx; mov %rdx,%rax
        {jump}
        .Lone: sub %rdx,%rax; lea labels(%rip),%rcx; sub %rdx,%rcx; add %rcx,%rax; add %rdi,%rax
        ret
        .Ltwo: sub %rdx,%rax; imul %rdi,%rax; add %rcx,%rax; ret; done
        {table("indexes", "0", "1", "2", "-1", section=".data")}
        {table("before", "other", section=section)}
        {table("labels", ".Lone", ".Ltwo", "leaf", section=section)}"""


FROM_MEMORY, FROM_REGISTER = "jmp *(%rdx,%rcx,8)", "mov (%rdx,%rcx,8),%rax; inc %rdi; jmp *%rax"

# Each has a pass, whether that must change something, and the code.
CASES = {
    "slots": ("shrink-wrap", True, framed()),
    "stand_in": ("shrink-wrap", True, framed(cold=f"{USE_ALL}; mov %rax,%rdi; {OUTSIDE}")),
    "hot_call": ("shrink-wrap", True, framed(f"call leaf; mov %rax,%rdi; {SQUARE}")),
    "red_zone": ("shrink-wrap", True, framed(
        f"{SQUARE}; mov %rdi,-8(%rsp); mov %rax,-16(%rsp)",
        "mov -8(%rsp),%rbx; mov -16(%rsp),%rbp; lea (%rbx,%rbp,2),%rax")),
    "flags_over_saves": ("shrink-wrap", True, """function subject
        cmp $1,%rsi; save rbx; save rbp; room 24; jae 1f; lea 1(%rdi),%rax
        2: .cfi_remember_state; unroom 24; restore rbp; restore rbx; adc $0,%rax; ret
        .cfi_restore_state
        1: seta %al; movzbl %al,%ebx; mov %rdi,%rbp; call leaf; add %rbx,%rax; add %rbp,%rax
        jmp 2b; done"""),
    "long_jump": ("shrink-wrap", True, ".lcomm place,256; .lcomm way,8\n" + framed(
        f"mov %rsi,way(%rip); lea place(%rip),%rdi; call _setjmp@PLT; mov %eax,%edi; {SQUARE}\n"
        "mov way(%rip),%rsi",
        "xor %ebx,%ebx; xor %ebp,%ebp; mov %rbx,way(%rip); lea place(%rip),%rdi; call _longjmp@PLT")
        .replace("_longjmp@PLT; jmp 2b", "_longjmp@PLT")),
    "pointer_to_slots": ("shrink-wrap", False, framed(
        cold=f"{USE_ALL}; mov %rsp,%rdi; call peek") + "function peek; mov (%rdi),%rax; ret; done"),
    "table_leaves": ("shrink-wrap", False, framed(
        cold=f"{USE_ALL}; mov %ebp,%ecx; and $1,%ecx; lea ends(%rip),%rdx; jmp *(%rdx,%rcx,8)\n"
        ".Lown: inc %rax") + table("ends", ".Lown", ".Lforeign") +
        f"function twin; save rbx; save rbp; save r12; .Lforeign: neg %rax; {EPILOGUE}; done"),
    "exit_returns": ("shrink-wrap", False, framed(
        cold=f"{USE_ALL}; test $1,%ebp; jz 3f; call thrd_exit@PLT; 3: mov %rbx,%rax")),
    "callee_saves_nothing": ("shrink-wrap", False, framed(f"call helper; {SQUARE}") + """
        function helper; jmp spoiler; done
        function spoiler; mov %rdi,%rbx; mov %rdi,%rbp; ret; done"""),
    "set_between_saves": ("shrink-wrap", False,
                          framed().replace("save rbp;", "save rbp; mov %rdi,%r12;")),
    "old_value_shows": ("shrink-wrap", True, framed(
        "cmp $99,%rdi; cmovb %rdi,%r12; mov %r12,%rax", f"{USE_ALL}; mov %rax,%rdi; {OUTSIDE}")),
    "chain_passed_on": ("shrink-wrap", True, calling("lea 5(%rdi),%r10", "inc %rax") + CHAINED +
                        framed(cold=f"call nested; mov %rax,%r10; mov %r10,%rdi; {USE_ALL}\n"
                               f"mov %rax,%rdi; {OUTSIDE}", name="inner")),
    "spoilt_only_to_fail": ("shrink-wrap", True, KEEPING + framed(
        cold="cmp $9,%rsi; jne 3f; mov $1,%r10d; mov $1,%r11d; call abort@PLT\n3: " + USE_ALL,
        name="inner")),

    "side_entry": ("inline-calls", True, framed("call inner; mov %rax,%r12") + """
        function inner; lea 3(%rdi),%r11; lea 4(%rdi),%r10; cmp $1,%rsi; jae 1f
        mov %r11,%rax; ret
        1: save rbx; seta %bl; movzbl %bl,%eax; add %r11,%rax; imul %r10,%rax; restore rbx; ret
        done"""),
    "counted_branch": ("inline-calls", True, calling("inc %rdi", "inc %rax") + """
        function inner; mov %rdi,%rax; lea 2(%rsi),%rcx; 1: add %rcx,%rax; loop 1b
        mov %rsi,%rcx; jrcxz 2f; jmp other; 2: ret; done"""),
    "borrowed_register": ("inline-calls", False, """
        function subject; room 8; call inner; unroom 8; ret; done
        function inner; mov %rbx,%rdx; .cfi_register %rbx,%rdx; lea 1(%rdi),%rbx
        imul %rbx,%rbx; mov %rbx,%rax; mov %rdx,%rbx; .cfi_restore %rbx; ret; done"""),

    "call_by_pointer": ("promote-calls", True, POINTERS + framed(f"{POINTER}; call *(%rax)")),
    "jump_by_pointer": ("promote-calls", True,
                        f"{POINTERS}function subject; {POINTER}; jmp *(%rax); done"),
    "kept_over_jump": ("promote-calls", False,
                       f"{POINTERS}{KEEPING}function inner; {POINTER}; jmp *(%rax); done"),
    "kept_over_descriptor": ("promote-calls", False, POINTERS + KEEPING +
                             f"function inner; room 8; {POINTER}; call *(%rax); unroom 8; ret\n"
                             "done"),
    "preserve_most": ("promote-calls", False, POINTERS + calling("mov %rdi,%r10", "add %r10,%rax") +
                      f"function inner; room 8; {POINTER}; mov (%rax),%r11; call *%r11; unroom 8\n"
                      "ret; done"),
    "flags_to_target": ("promote-calls", False, f"""
        {table("pointers", "leaf", "carried", "leaf", "carried", section=".data")}
        function carried; mov %rdi,%rax; adc $0,%rax; ret; done
        function subject; {POINTER}; cmp $99,%rdi; jmp *(%rax); done"""),
    "flags_over_call": ("promote-calls", False, POINTERS + framed(
        f"{POINTER}; cmp $99,%rdi; call *(%rax); adc $0,%rax")),

    "goto_memory": ("guard-tables", True, threaded(FROM_MEMORY)),
    "goto_register": ("guard-tables", True, threaded(FROM_REGISTER)),
    "fixed_goto_memory": ("guard-tables", True, threaded("jmp *labels(,%rcx,8)", ".rodata")),
    "fixed_goto_register": ("guard-tables", True, threaded(FROM_REGISTER, ".rodata")),
    "signed_switch": ("promote-cases", True, """function subject
        lea -1(%rsi,%rsi),%ecx; neg %ecx; add $2,%ecx; cmp $3,%ecx; ja 3f; movslq %ecx,%rcx
        lea cases(%rip),%rdx; movslq (%rdx,%rcx,4),%rcx; lea 9(%rdi),%rax; add %rdx,%rcx; jmp *%rcx
        .Lodd: neg %rax; ret; .Lhot: inc %rax; ret; 3: mov %rdi,%rax; ret; done
        .section .rodata; cases: .long .Lodd-cases,.Lodd-cases,.Lodd-cases,.Lhot-cases"""),
    "counted_loop": ("unroll-loops", True, """function subject
        lea 20(%rsi),%rcx; mov %rdi,%rax; stc; 1: adc %rax,%rax; loop 1b; ret; done"""),
}

BACKWARDS = "frames,values,paths,calls,paths,frames,layout"


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    """main, with a frame that no pass changes, and a library with a thrd_exit that returns."""
    folder = tmp_path_factory.mktemp("frames")
    (folder / "main.c").write_text(MAIN)
    (folder / "library.c").write_text("void thrd_exit(void) {}")
    run("gcc", "-O0", "-fPIE", "-c", "main.c", cwd=folder)
    run("gcc", "-shared", "-fPIC", "library.c", "-o", "library.so", cwd=folder)
    return [folder / "main.o", folder / "library.so"]


@pytest.mark.parametrize("case", CASES)
def test_untrained_ways(hone, common, case):
    name, must_change, code = CASES[case]
    Path("case.s").write_text(f"{PRELUDE}{code}\n")
    run("gcc", "-no-pie" if case.startswith("fixed") else "-pie", "case.s", *common, "-o", "case")
    expected = run("./case", "4").stdout
    hone.record("./case", "1", flags=["--module", "case"])
    for passes in name, "all", BACKWARDS:
        told = hone("optimize", "--verify", "--stats", "--passes", passes, "case", "-p",
                    "hone.prof", "-o", "fast").stderr
        assert run("./fast", "4", timeout=60).stdout == expected, passes
        assert passes != name or not must_change or changes_by_pass(told)[name] > 0
