#include "lifted.h"

#define CASES "a: not %edi; b: neg %edi; c: mov %edi,%eax; ret"
#define SWITCH "lea t(%rip),%rdx; movslq (%rdx,%rsi,4),%rax; add %rdx,%rax; jmp *%rax;"
#define ADD_TO_LABEL "lea u(%rip),%rdx; movslq (%rdx,%rcx,4),%rax; lea a(%rip),%rdx; add %rdx,%rax;"
#define DISTANCES ".section .rodata; t: .long a-t, b-t, c-t;"
#define ADDRESSES ".p2align 3; t: .quad a, b, c, a"

static void tables_are_copied_whole_or_looked_up(void **state)
{
    (void)state;
    static const struct {
        const char *name, *link, *body, *rest;
        uint32_t entries; /* 0: a lookup */
    } cases[] = {
        {"checked switch", AS_LIBRARY, "cmp $2,%esi; ja c;" SWITCH CASES, DISTANCES ".long a-t", 3},
        {"unchecked switch", AS_LIBRARY, SWITCH CASES, DISTANCES ".ascii \"text\"", 3},
        {"impossible case in padding", AS_LIBRARY, SWITCH CASES,
         "FUNC g; ret; END; gap: FUNC h; ret; END;" DISTANCES ".long gap-t, a-t", 5},
        {"impossible case at the end of the code", AS_LIBRARY, SWITCH CASES,
         "FUNC g; ret; END; last:" DISTANCES ".long last-t, a-t", 5},
        {"fixed addresses", AT_FIXED_ADDRESS, "cmp $2,%esi; ja c; jmp *t(,%rsi,8);" CASES,
         ".section .rodata;" ADDRESSES, 3},
        {"fixed addresses, no bound", AT_FIXED_ADDRESS, "jmp *t(,%rsi,8);" CASES,
         ".section .rodata;" ADDRESSES, 0},
        {"relocated addresses", AS_LIBRARY,
         "and $3,%esi; lea t(%rip),%rdx; jmp *(%rdx,%rsi,8);" CASES,
         ".section .data.rel.ro;" ADDRESSES, 4},
        {"writable addresses", AS_LIBRARY,
         "and $3,%esi; lea t(%rip),%rdx; jmp *(%rdx,%rsi,8);" CASES, ".data;" ADDRESSES, 0},
        {"jumps through one operand share a lookup", AS_LIBRARY,
         "jmp *8(%rsi); a: jmp *8(%rsi); b: jmp *8(%rsi); c: ret", ".data;" ADDRESSES, 0},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        lifted_open(&lifted, cases[i].link, cases[i].body, cases[i].rest);
        const Function *function = &lifted.function;
        expect(lifted.reason == REASON_NONE && function->dispatches.count == 1, "%s",
               cases[i].name);
        const Dispatch *dispatch = &function->dispatches.items[0];
        bool is_lookup = dispatch->table == NO_INDEX;
        expect((is_lookup ? 0 : function->tables.items[0].entries.count) == cases[i].entries, "%s",
               cases[i].name);
        expect(function_block(function, dispatch->block)->edge_count == 3U + is_lookup, "%s",
               cases[i].name);
        lifted_close(&lifted);
    }
}

static void what_a_copy_would_break_stays_in_place(void **state)
{
    (void)state;
    static const struct {
        const char *name, *body, *rest;
        Reason reason;
    } cases[] = {
        {"plain call", "call g; ret", "FUNC g; ret; END", REASON_NONE},
        {"dead code after abort", "call abort@PLT; ret", "", REASON_NONE},
        {"dead code after hlt", "hlt; mov %edi,%eax; ret", "", REASON_NONE},
        {"data inside", "jmp 1f; .long 0x12345678; 1: ret", "", REASON_UNREACHED_BYTES},
        {"own label called", "call 1f; 1: pop %rax; ret", "", REASON_CALLS_OWN_LABEL},
        {"false_base", ".byte 0x67, 0x41, 0x8d, 0x04, 0x0d; .long 5; ret", "",
         REASON_UNSUPPORTED_INSTRUCTION},
        {"transaction", "xbegin 1f; 1: ret", "", REASON_UNSUPPORTED_INSTRUCTION},
        {"stored label", CASES, ".data; .quad b", REASON_LABEL_TAKEN},
        {"exported label", CASES, ".globl b", REASON_LABEL_TAKEN},
        {"label plus offset", ADD_TO_LABEL "jmp *%rax;" CASES, ".section .rodata; u: .long b-a",
         REASON_COMPUTED_JUMP},
        {"the same, summed in another block", ADD_TO_LABEL "jmp 1f; 1: jmp *%rax;" CASES,
         ".section .rodata; u: .long b-a", REASON_COMPUTED_JUMP},
        {"the same, beside a switch",
         "test %edi,%edi; jz 1f;" SWITCH "1:" ADD_TO_LABEL "jmp *%rax;" CASES,
         ".section .rodata; t: .long c-t; u: .long b-a", REASON_COMPUTED_JUMP},
        {"callee skips an instruction", "call g; ret", "FUNC g; addq $1,(%rsp); ret; END",
         REASON_RETURN_ADDRESS_USED},
        {"split stack",
         "cmp %fs:0x70,%rsp; jae 1f; mov $8,%r10d; xor %r11d,%r11d; call g; ret; 1: ret",
         "FUNC g; ret; END", REASON_RETURN_ADDRESS_USED},
        {"gprof's hook", "call mcount@PLT; ret", "", REASON_RETURN_ADDRESS_USED},
        {"gprof's hook, through its slot", "call *__fentry__@GOTPCREL(%rip); ret", "",
         REASON_RETURN_ADDRESS_USED},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        lifted_open(&lifted, AS_LIBRARY, cases[i].body, cases[i].rest);
        expect(lifted.reason == cases[i].reason, "%s: '%s'", cases[i].name,
               reason_name(lifted.reason));
        lifted_close(&lifted);
    }
}

static Reason lift_callee(Lifted *lifted, const char *code)
{
    lifted_open(lifted, AS_LIBRARY, "call g; ret", code);
    Program *program = &lifted->program;
    const Region *callee = program_entry_at(program, lifted->function.blocks.items[0].callee);
    assert_non_null(callee);
    return lift_function(program, callee, &program->decoders[0], &lifted->specimen.arena,
                         &lifted->function);
}

#define THREADED                                                                                   \
    "g: lea b(%rip),%rax; jmp *%rsi; a: not %edi; jmp *%rdx; b: neg %edi; jmp *%rcx; c: ret;"      \
    ".pushsection .data; .quad a, c; .popsection;"

static void a_label_does_not_split_code_that_has_no_unwind_entry(void **state)
{
    (void)state;
    Lifted lifted;
    assert_int_equal(lift_callee(&lifted, THREADED ".type g, @function; .size g, . - g"),
                     REASON_NONE);
    assert_int_equal(lifted.program.functions.count, 2);
    lifted_close(&lifted);

    assert_int_equal(lift_callee(&lifted, THREADED), REASON_COMPUTED_JUMP);
    lifted_close(&lifted);
}

/* Counts are derived on the premise that all other calls come back exactly once. */
static void a_call_may_leave_if_its_callee_returns_elsewhere(void **state)
{
    (void)state;
    static const struct {
        const char *callee;
        bool may_leave;
    } cases[] = {
        {"FUNC g; ret; END", false},
        {"FUNC g; sub $24,%rsp; mov %rdi,(%rsp); add $24,%rsp; ret; END", false},
        {"FUNC g; push %rbp; mov %rsp,%rbp; sub %rdi,%rsp; mov %rbp,%rsp; pop %rbp; ret; END",
         false},
        {"FUNC g; mov %r11,(%rsp); ret; END", true},
        {"FUNC g; lea 8(%rsp),%rsp; ret; END", true},
        {"FUNC g; pop %rax; ret; END", true},
        {"FUNC g; jmp h; END; FUNC h; mov (%rsp),%rdx; mov %rdx,(%rdi); ret; END", true},
        {"FUNC g; push %rdi; ret; END", true},
        {"FUNC g; mov %rsp,(%rdi); mov (%rsi),%rsp; ret; END", true},
        {"FUNC g; xchg %rsp,%rdi; ret; END", true},
        {"FUNC g; call h; ret; END; FUNC h; mov %rdi,%rsp; ret; END", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        lifted_open(&lifted, AS_LIBRARY, "call g; ret", cases[i].callee);
        assert_int_equal(lifted.reason, REASON_NONE);
        expect(function_block(&lifted.function, BLOCK_ENTRY)->may_leave == cases[i].may_leave, "%s",
               cases[i].callee);
        lifted_close(&lifted);
    }
}

static void text_in_a_gap_is_no_use_of_gs(void **state)
{
    (void)state;
    static const struct {
        const char *rest;
        bool uses_gs;
    } cases[] = {
        {"gap: mov %gs:8, %rax\n ret", true},
        {"gap: ret\n .asciz \"de0000 module not found, nor loaded\"", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        lifted_open(&lifted, AT_FIXED_ADDRESS, "call gap\n ret", cases[i].rest);
        expect(lifted.program.uses_gs == cases[i].uses_gs, "%s", cases[i].rest);
        lifted_close(&lifted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_are_copied_whole_or_looked_up),
        cmocka_unit_test(what_a_copy_would_break_stays_in_place),
        cmocka_unit_test(a_label_does_not_split_code_that_has_no_unwind_entry),
        cmocka_unit_test(text_in_a_gap_is_no_use_of_gs),
        cmocka_unit_test(a_call_may_leave_if_its_callee_returns_elsewhere),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
