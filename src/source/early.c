/* early.c - a thread keeps its distance in the stand-in. Once its real storage reads as 0, it asks
 * the runtime again, and gets the same counters. */
#include "source/early.h"

#include "source/tail.h"

#define EARLY(section, flags, type) GROUP_SECTION("hone.early", section, flags, type)
#define LOOKUP(section, flags, type) GROUP_SECTION("hone.lookup", section, flags, type)
#define SET_FS_TO_RSI "movl $158,%eax;movl $0x1002,%edi;syscall;"

/* hone.lend gives a static program an FS base, with zeroed memory down to the distance, unless it
 * has one. libc later sets its own. hone.resolve calls the resolver in rdi. */
// clang-format off
static const char STAND_IN[] =
    EARLY(".data.hone.early", "aw", "progbits")
    WEAK("hone.has_storage", "object") ".quad 0;"
    WEAK("hone.early_calls", "object") ".quad 0;.popsection;"
    EARLY(".init_array.00099", "aw", "init_array") ".quad .Lhone.settle;.popsection;"
    EARLY(".text.hone.early", "ax", "progbits")
    ".Lhone.settle:endbr64;pushq %rax;" FIND_DISTANCE "popq %rax;"
    "movb $1,hone.has_storage(%rip);ret;"
    WEAK("hone.lend", "function")
    "pushq $0;movq %rsp,%rsi;movl $158,%eax;movl $0x1003,%edi;syscall;"
    "orq (%rsp),%rax;jnz .Lhone.lent;"
    SET_FS_TO_RSI FIND_DISTANCE "movq %rax,(%rsp);"
    "xorl %edi,%edi;movl $4096,%esi;subq %rax,%rsi;movl $3,%edx;movl $0x22,%r10d;"
    "movq $-1,%r8;xorl %r9d,%r9d;movl $9,%eax;syscall;"
    "subq (%rsp),%rax;movq %rax,(%rax);movq %rax,%rsi;" SET_FS_TO_RSI
    ".Lhone.lent:popq %rax;ret;"
    WEAK("hone.resolve", "function")
    "cmpb $0,hone.has_storage(%rip);je .Lhone.early;jmp *%rdi;"
    ".Lhone.early:pushq %rdi;call hone.lend;"
    "incq hone.early_calls(%rip);call *(%rsp);decq hone.early_calls(%rip);popq %rdi;ret;"
    ".popsection";

/* The loader's __tls_get_addr fails for a library that it is still relocating. This one hides it
 * from the whole library, and so has to ask for it by name; the constructor sees to that. */
static const char LIBRARY_STAND_IN[] =
    LOOKUP(".data.hone.lookup", "aw", "progbits")
    ".Lhone.loaders:.quad 0;.Lhone.distance:.quad 0;"
    ".Lhone.name:.asciz \\\"__tls_get_addr\\\";.popsection;"
    LOOKUP(".text.hone.lookup", "ax", "progbits") WEAK("__tls_get_addr", "function")
    "cmpq $0,hone.early_calls(%rip);jne .Lhone.stand_in;"
    "movq .Lhone.loaders(%rip),%rax;testq %rax,%rax;jz .Lhone.ask;jmp *%rax;"
    ".Lhone.ask:pushq %rdi;xorl %edi,%edi;leaq .Lhone.name(%rip),%rsi;"
    "incq hone.early_calls(%rip);call dlsym@PLT;decq hone.early_calls(%rip);"
    "movq %rax,.Lhone.loaders(%rip);popq %rdi;jmp *%rax;"
    ".Lhone.stand_in:xorl %ecx,%ecx;leaq hone.distance@dtpoff(%rcx),%rcx;"
    "leaq .Lhone.distance(%rip),%rax;subq %rcx,%rax;addq 8(%rdi),%rax;ret;"
    ".popsection";
// clang-format on

#define MEMCPY_DECLARATIONS                                                                        \
    "extern char __hone_has_storage __asm__(\"hone.has_storage\") "                                \
    "__attribute__((__visibility__(\"hidden\")));"                                                 \
    "extern void __hone_lend(void) __asm__(\"hone.lend\") "                                        \
    "__attribute__((__visibility__(\"hidden\")));"

/* The compiler wants a function of its own for a resolver. The local alias needs no relocation. */
#define NEW_RESOLVER                                                                               \
    "static void *__hone_old_%1$u(void) __attribute__((__alias__(%2$s),__used__));"                \
    "static void *__hone_new_%1$u(void) __asm__(\"__hone_%1$u_\" %2$s) "                           \
    "__attribute__((__naked__,__used__,__no_instrument_function__,__no_stack_protector__));"       \
    "static void *__hone_new_%1$u(void)"                                                           \
    "{__asm__(\"leaq __hone_old_%1$u(%%rip),%%rdi;jmp hone.resolve\");}\n"

void edit_early_functions(const UnitSyntax *syntax, Edits *edits)
{
    const Preprocessed *unit = edits->unit;
    VEC_EACH (open, &syntax->resolvers)
        wrap_tokens(edits, *open + 1, *open + 1, LAYER_TEST,
                    arena_printf(edits->arena, "\"__hone_%u_\"", *open), "");
    if (!syntax->memcpy_body)
        return;
    wrap_tokens(edits, 0, unit->tokens.count - 1, LAYER_BODY, MEMCPY_DECLARATIONS, "");
    wrap_tokens(edits, syntax->memcpy_body, unit->partners[syntax->memcpy_body], LAYER_BODY,
                "{if(!__hone_has_storage)__hone_lend();", "}");
}

/* It may be in several literals. */
static const char *resolver_name(const Preprocessed *unit, uint32_t open, Arena *arena)
{
    const char *name = "";
    for (uint32_t token = open + 1; token < unit->partners[open]; token++) {
        Bytes text = token_text(unit, token);
        name = arena_printf(arena, "%s %.*s", name, (int)text.size, text.data);
    }
    return name;
}

void write_early_tail(const Preprocessed *unit, const UnitSyntax *syntax, Buffer *out, Arena *arena)
{
    if (!syntax->resolvers.count && !syntax->memcpy_body)
        return;
    bool needs_lookup = syntax->resolvers.count && is_for_library(unit);
    write_chars(out, arena_printf(arena, "__asm__(\"%s;%s\");\n", STAND_IN,
                                  needs_lookup ? LIBRARY_STAND_IN : ""));
    VEC_EACH (open, &syntax->resolvers)
        write_chars(out,
                    arena_printf(arena, NEW_RESOLVER, *open, resolver_name(unit, *open, arena)));
}
