#include "base/naming.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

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
    if (length >= MAX_DEMANGLED_BYTES - result->length)
        longjmp(result->too_long, 1);
    memcpy(result->text + result->length, piece, length);
    result->length += length;
    result->text[result->length] = '\0';
}

bool demangle(const char *symbol, bool with_parameters, char text[MAX_DEMANGLED_BYTES])
{
    Demangled result = {.text = text};
    if (setjmp(result.too_long))
        return false;
    int options = with_parameters ? DMGL_PARAMS : 0;
    /* Rust goes first, because its older symbols are also valid C++ ones. */
    if (rust_demangle_callback(symbol, options, append_piece, &result))
        return result.length > 0;
    result.length = 0;
    return cplus_demangle_v3_callback(symbol, options | DMGL_ANSI, append_piece, &result) &&
           result.length > 0;
}
