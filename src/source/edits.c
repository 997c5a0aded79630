#include "source/edits.h"

enum { TURN_BITS = 28 };

static void insert_pair(Edits *edits, uint32_t offset, uint32_t first, uint32_t last, Layer layer,
                        const char *before, const char *after)
{
    uint32_t length = last + 1 - first,
             depth = (uint32_t)layer << TURN_BITS | edits->insertions.count;
    if (*before)
        vec_push(edits->arena, &edits->insertions,
                 (Insertion){offset, true, length, depth, before});
    if (*after)
        vec_push(
            edits->arena, &edits->insertions,
            (Insertion){token_end(edits->unit->tokens.items[last]), false, length, depth, after});
}

void wrap_tokens(Edits *edits, uint32_t first, uint32_t last, Layer layer, const char *before,
                 const char *after)
{
    insert_pair(edits, edits->unit->tokens.items[first].offset, first, last, layer, before, after);
}

void wrap_with_pragmas(Edits *edits, uint32_t first, uint32_t last, Layer layer, const char *before,
                       const char *after)
{
    const Token *tokens = edits->unit->tokens.items;
    uint32_t offset =
        follows_pragma(edits->unit, first) ? token_end(tokens[first - 1]) : tokens[first].offset;
    insert_pair(edits, offset, first, last, layer, before, after);
}

static int compare_insertions(const void *a, const void *b)
{
    const Insertion *x = a, *y = b;
    if (x->offset != y->offset || x->opens != y->opens)
        return compare_numbers(2ULL * x->offset + x->opens, 2ULL * y->offset + y->opens);
    int inner_first = x->length != y->length ? compare_numbers(x->length, y->length)
                                             : compare_numbers(y->depth, x->depth);
    return x->opens ? -inner_first : inner_first;
}

typedef struct {
    const Preprocessed *unit;
    bool keeps_macros;
    uint32_t offset, directive; /* the next of each */
    Buffer *out;
} Copier;

static void copy_up_to(Copier *copier, uint32_t end)
{
    const Preprocessed *unit = copier->unit;
    for (; !copier->keeps_macros && copier->directive < unit->directives.count;
         copier->directive++) {
        const Directive *directive = &unit->directives.items[copier->directive];
        if (directive->start >= end)
            break;
        if (directive->kind != DIRECTIVE_MACRO)
            continue;
        write_bytes(copier->out, unit->text.data + copier->offset,
                    directive->start - copier->offset);
        copier->offset = directive->end;
    }
    write_bytes(copier->out, unit->text.data + copier->offset, end - copier->offset);
    copier->offset = end;
}

void write_edited(Edits *edits, bool keeps_macros, Buffer *out)
{
    Copier copier = {edits->unit, keeps_macros, .out = out};
    vec_sort(&edits->insertions, compare_insertions);
    VEC_EACH (insertion, &edits->insertions) {
        copy_up_to(&copier, insertion->offset);
        /* Else it could run into the name before it, as in `return(a)?b:c`. */
        write_byte(out, ' ');
        write_chars(out, insertion->text);
    }
    copy_up_to(&copier, edits->unit->text.size);
}
