/* Each specimen has one `cld`, which marks the place that the test asks about. */
#include "code/constants.h"
#include "code/liveness.h"
#include "lifted.h"

enum { MARKER_OPCODE = 0xfc };

static Point open_at_marker(Lifted *lifted, const char *body, const char *rest)
{
    lifted_open(lifted, AS_LIBRARY, body, rest);
    expect(lifted->reason == REASON_NONE, "%s: %s", body, reason_name(lifted->reason));
    Point point = {NO_INDEX, 0};
    for (BlockId id = 0; id < lifted->function.blocks.count; id++) {
        const Block *block = function_block(&lifted->function, id);
        for (uint32_t i = 0; i < block->instruction_count; i++)
            if (block->instructions[i].bytes[0] == MARKER_OPCODE)
                point = (Point){id, i};
    }
    expect(point.block != NO_INDEX, "%s", body);
    return point;
}

static void a_constant_must_hold_on_every_path(void **state)
{
    (void)state;
    enum { UNKNOWN = -1 };
    static const struct {
        const char *body;
        int64_t rbx;
        bool is_sum;
    } cases[] = {
        {"mov $7,%ebx; cld; ret", 7, false},
        {"mov $-1,%ebx; cld; ret", UINT32_MAX, false},
        {"xor %ebx,%ebx; cld; ret", 0, false},
        {"cld; ret", UNKNOWN, false},
        {"mov $7,%ecx; mov %rcx,%rbx; cld; ret", 7, false},
        {"mov $7,%ebx; mov $1,%bh; cld; ret", UNKNOWN, false},
        {"mov $7,%ebx; cpuid; cld; ret", UNKNOWN, false},
        {"mov $7,%ebx; 1: cld; dec %edi; jnz 1b; ret", 7, false},
        {"mov $7,%ebx; 1: cld; add $1,%rbx; jnz 1b; ret", UNKNOWN, true},
        {"mov $7,%ebx; test %edi,%edi; jz 1f; mov $7,%ebx; 1: cld; ret", 7, false},
        {"mov $7,%ebx; test %edi,%edi; jz 1f; mov $8,%ebx; 1: cld; ret", UNKNOWN, false},
        {"lea 1(%rdi),%rbx; test %edi,%edi; jz 1f; pop %rbx; 1: cld; ret", UNKNOWN, true},
        {"mov $7,%ebx; mov $8,%ecx; test %edi,%edi; cmovz %rcx,%rbx; cld; ret", UNKNOWN, false},
        {"mov $7,%ebx; call *%rdi; cld; ret", 7, false},
        {"mov $7,%eax; call *%rdi; mov %rax,%rbx; cld; ret", UNKNOWN, false},
        {"movq $7,8(%rsp); push %rax; mov 16(%rsp),%rbx; cld; ret", 7, false},
        {"movq $7,8(%rsp); movb $1,15(%rsp); mov 8(%rsp),%rbx; cld; ret", UNKNOWN, false},
        {"add %rdi,%rax; mov %rax,8(%rsp); jmp 1f; 1: mov 8(%rsp),%rbx; cld; ret", UNKNOWN, true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        Point point = open_at_marker(&lifted, cases[i].body, "");
        Search search = search_begin(&lifted.function);
        Constant found = search_constant(&search, point, RBX);
        expect((found.is_known ? (int64_t)found.value : UNKNOWN) == cases[i].rbx, "%s",
               cases[i].body);
        expect(search_finds_sum(&search, point, RBX) == cases[i].is_sum, "%s", cases[i].body);
        lifted_close(&lifted);
    }
}

static void a_bound_must_hold_on_every_path(void **state)
{
    (void)state;
    static const struct {
        const char *body;
        Bound rax;
    } cases[] = {
        {"cmp $5,%eax; ja 1f; cld; 1: ret", {6, true}},
        {"cmp $5,%eax; jae 1f; cld; 1: ret", {5, true}},
        {"cmp $5,%eax; jbe 1f; ret; 1: cld; ret", {6, true}},
        {"cmp $5,%eax; jbe 1f; cld; 1: ret", {0}},
        {"cmp $5,%eax; jg 1f; cld; 1: ret", {0}},
        {"cmp $5,%al; ja 1f; cld; 1: ret", {0}},
        {"cmp $5,%al; ja 1f; movzbl %al,%eax; cld; 1: ret", {6, true}},
        {"mov %edi,%eax; cmp $5,%edi; ja 1f; cld; 1: ret", {6, true}},
        {"mov %edi,%eax; inc %edi; cmp $5,%edi; ja 1f; cld; 1: ret", {0}},
        {"cmp $5,%eax; test %esi,%esi; ja 1f; cld; 1: ret", {0}},
        {"cmp $5,%eax; ja 1f; inc %eax; cld; 1: ret", {0}},
        {"cmp $5,%eax; jbe 1f; and $15,%eax; 1: cld; ret", {16, false}},
        {"movzbl (%rdi),%eax; cld; ret", {256, false}},
        {"shr $29,%eax; cld; ret", {8, false}},
        {"cmpl $5,(%rdi); ja 1f; movl $9,4(%rdi); mov (%rdi),%eax; cld; 1: ret", {6, true}},
        {"cmpl $5,(%rdi); ja 1f; movl $9,8(%rsp); mov (%rdi),%eax; cld; 1: ret", {6, true}},
        {"cmpl $5,(%rdi); ja 1f; movb $9,1(%rdi); mov (%rdi),%eax; cld; 1: ret", {0}},
        {"cmpl $5,(%rdi); ja 1f; mov %rdx,-4(%rdi); mov (%rdi),%eax; cld; 1: ret", {0}},
        {"cmpl $5,(%rdi); ja 1f; movl $9,(%rsi); mov (%rdi),%eax; cld; 1: ret", {0}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        Point point = open_at_marker(&lifted, cases[i].body, "");
        Search search = search_begin(&lifted.function);
        Bound found = search_bound(&search, point, RAX);
        expect(found.count == cases[i].rax.count && found.is_exact == cases[i].rax.is_exact, "%s",
               cases[i].body);
        lifted_close(&lifted);
    }
}

static void what_may_be_read_is_live(void **state)
{
    (void)state;
    static const struct {
        const char *body, *rest;
        RegisterSet which;
        bool is_live;
    } cases[] = {
        {"cld; ret", "", REGISTER_BIT(R11), true},
        {"cld; ret", "", CARRY_FLAG, false},
        {"cld; xor %ecx,%ecx; ret", "", REGISTER_BIT(RCX), false},
        {"cld; mov $1,%cx; ret", "", REGISTER_BIT(RCX), true},
        {"cld; bsf %edi,%ecx; ret", "", REGISTER_BIT(RCX), true},
        {"cld; rdsspq %rcx; ret", "", REGISTER_BIT(RCX), true},
        {"cld; cmovz %edi,%ecx; ret", "", REGISTER_BIT(RCX), true},
        {"cld; inc %eax; setc %al; ret", "", CARRY_FLAG, true},
        {"cld; add $1,%eax; setc %al; ret", "", CARRY_FLAG, false},
        {"cld; shl %cl,%eax; setc %al; ret", "", CARRY_FLAG, true},
        {"cld; shr $3,%eax; setc %al; ret", "", CARRY_FLAG, false},
        {"cld; rol %eax; setc %al; ret", "", CARRY_FLAG, false},
        {"cld; shl $32,%eax; setc %al; ret", "", CARRY_FLAG, true},
        {"cld; rcl $3,%eax; setc %al; ret", "", CARRY_FLAG, true},
        {"cld; shld %cl,%edx,%eax; setc %al; ret", "", CARRY_FLAG, true},
        {"cld; repe cmpsb; setc %al; ret", "", CARRY_FLAG, true},
        {"cld; pushf; pop %rax; ret", "", CARRY_FLAG, true},
        {"clc; 1: adc %rdi,%rax; cld; loop 1b; ret", "", CARRY_FLAG, true},
        {"stc; cld; call g; ret", "FUNC g; setc %al; ret; END", CARRY_FLAG, true},
        {"stc; cld; jmp g", "FUNC g; setc %al; ret; END", CARRY_FLAG, true},
        {"stc; cld; call g; ret", "FUNC g; ret; END", CARRY_FLAG, false},
        {"here: stc; cld; ret", "FUNC g; call here; setc %al; ret; END", CARRY_FLAG, true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        Point point = open_at_marker(&lifted, cases[i].body, cases[i].rest);
        Liveness liveness = liveness_compute(&lifted.function, LIVENESS_SAFE);
        const Block *block = function_block(&lifted.function, point.block);
        RegisterSet live = live_at_end(&liveness, block);
        for (uint32_t at = block->instruction_count; at-- > point.position;)
            live = live_before(&liveness, &block->instructions[at], live);
        expect(((live & cases[i].which) != 0) == cases[i].is_live, "%s", cases[i].body);
        lifted_close(&lifted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_constant_must_hold_on_every_path),
        cmocka_unit_test(a_bound_must_hold_on_every_path),
        cmocka_unit_test(what_may_be_read_is_live),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
