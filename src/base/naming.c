#include "base/naming.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

static const char DIGITS[] = "0123456789abcdef";

typedef struct {
    char *text;
    size_t length;
    jmp_buf too_long;
} Demangled;

/* Back-references let a short symbol expand to terabytes, and the demanglers offer no way to stop
 * but to jump out of them. */
static void append_piece(const char *piece, size_t length, void *context)
{
    Demangled *result = context;
    if (length == 0) /* for which Rust's demangler passes NULL */
        return;
    if (length >= MAX_DEMANGLED_BYTES - result->length)
        longjmp(result->too_long, 1);
    memcpy(result->text + result->length, piece, length);
    result->length += length;
    result->text[result->length] = '\0';
}

static void append_text(Demangled *result, const char *text)
{
    append_piece(text, strlen(text), result);
}

/* What a compiler or linker added. Older symbols have dots of their own, before their hash. */
static const char *rust_suffix(const char *symbol)
{
    const size_t hash_length = strlen("17h0123456789abcdefE");
    for (const char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.'))
        if (symbol[1] == 'R' || ((size_t)(dot - symbol) > hash_length && dot[-1] == 'E' &&
                                 starts_with(dot - hash_length, "17h")))
            return dot;
    return NULL;
}

/* The demangler drops suffixes, which would give a cold part the name of its function. The one
 * that only makes a local symbol unique stays dropped, as in Rust's own tools. */
static void append_rust_suffix(Demangled *result, const char *symbol)
{
    const char *suffix = rust_suffix(symbol);
    if (suffix && starts_with(suffix, ".llvm."))
        suffix = strchr(suffix + strlen(".llvm."), '.');
    if (!suffix)
        return;
    append_text(result, " [clone ");
    append_text(result, suffix);
    append_text(result, "]");
}

static bool append_demangled(Demangled *result, const char *symbol, bool with_parameters)
{
    int options = with_parameters ? DMGL_PARAMS : 0;
    /* Rust goes first, because its older symbols are also valid C++ ones. */
    if (rust_demangle_callback(symbol, options, append_piece, result)) {
        if (with_parameters)
            append_rust_suffix(result, symbol);
        return true;
    }
    result->length = 0;
    return cplus_demangle_v3_callback(symbol, options | DMGL_ANSI, append_piece, result);
}

bool demangle(const char *symbol, bool with_parameters, char text[MAX_DEMANGLED_BYTES])
{
    char stem[MAX_DEMANGLED_BYTES];
    const char *tag = strchr(symbol, '@'); /* a version, or @plt */
    if (tag && (size_t)(tag - symbol) >= sizeof stem)
        return false;
    if (tag)
        *(char *)mempcpy(stem, symbol, (size_t)(tag - symbol)) = '\0';

    Demangled result = {.text = text};
    if (setjmp(result.too_long))
        return false;
    if (!append_demangled(&result, tag ? stem : symbol, with_parameters) || result.length == 0)
        return false;
    append_text(&result, tag ? tag : "");
    return true;
}

char *address_text(Arena *arena, const char *prefix, uint64_t address)
{
    size_t length = strlen(prefix), count = (67 - __builtin_clzll(address | 1)) / 4;
    char *text = arena_reserve(arena, length + count + sizeof "0x", 1);
    char *digits = stpcpy(stpcpy(text, prefix), "0x");
    for (digits[count] = '\0'; count > 0; address >>= 4)
        digits[--count] = DIGITS[address & 15];
    return text;
}

char *hex_text(Arena *arena, Bytes bytes)
{
    char *text = arena_array(arena, char, 2 * bytes.size + 1);
    for (size_t i = 0; i < 2 * bytes.size; i++)
        text[i] = DIGITS[bytes.data[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return text;
}
