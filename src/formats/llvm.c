/* llvm.c - the text that clang's -fprofile-sample-use reads:
 *
 *     parse:9100:100          a function, its weight and its calls
 *      2.1: 100 scan:97       2 lines below its first, with discriminator 1: a count and targets
 *      3: peek:400            an inlined call and its weight; the body follows, one space deeper
 *       1: 100
 *      !CFGChecksum: 5629     with pseudo-probes, whose ids then stand in for the lines
 *
 * With calling contexts nothing is nested. Each body is a function called `[main:4 @ parse]`. */

#include <string.h>

#include "formats/digits.h"
#include "formats/tree_builder.h"
#include "report/names.h"

typedef struct {
    SourceTree tree;
    FILE *out;
    const char **names; /* as written; NULL until needed */
} Writer;

/* The format has no quoting, so whatever its reader could take for syntax becomes \xNN. */
static const char *escape(Arena *arena, const char *name)
{
    const char *text = display_text(arena, name);
    Buffer buffer = {0};
    for (const char *next = text; *next; next++) {
        if (strchr(next == text ? " :[]#!0123456789" : " :[]", *next))
            write_bytes(&buffer, arena_printf(arena, "\\x%02x", *next), strlen("\\xNN"));
        else
            write_byte(&buffer, *next);
    }
    write_byte(&buffer, 0);
    return (const char *)buffer_finish(&buffer, arena).data;
}

static void write_name(Writer *writer, const Body *body)
{
    const char **name = &writer->names[body->name];
    if (!*name)
        *name = escape(&writer->tree.arena, writer->tree.names.items[body->name]);
    fputs_unlocked(*name, writer->out);
}

static void write_key(Writer *writer, const char *prefix, uint32_t key)
{
    put_decimal(writer->out, prefix, key >> DISCRIMINATOR_BITS);
    if (key & UINT16_MAX)
        put_decimal(writer->out, ".", key & UINT16_MAX);
}

static void start_line(Writer *writer, uint32_t depth)
{
    fputc_unlocked('\n', writer->out);
    for (uint32_t i = 0; i < depth; i++)
        fputc_unlocked(' ', writer->out);
}

static void write_site(Writer *writer, const Site *site, uint32_t depth)
{
    start_line(writer, depth);
    write_key(writer, "", site->key);
    put_decimal(writer->out, ": ", (uint64_t)site->count);
    TREE_EACH (callee, &writer->tree.bodies, site->first_callee) {
        if (callee->calls <= 0)
            continue;
        fputc_unlocked(' ', writer->out);
        write_name(writer, callee);
        put_decimal(writer->out, ":", (uint64_t)callee->calls);
    }
}

static void write_body(Writer *writer, const Body *body, uint32_t depth)
{
    const SourceTree *tree = &writer->tree;
    TREE_EACH (site, &tree->sites, body->first_site) {
        if (site->has_count)
            write_site(writer, site, depth);
        TREE_EACH (callee, &tree->bodies, site->first_callee) {
            if (tree->has_contexts || callee->first_site == NO_INDEX)
                continue;
            start_line(writer, depth);
            write_key(writer, "", site->key);
            fputs_unlocked(": ", writer->out);
            write_name(writer, callee);
            put_decimal(writer->out, ":", (uint64_t)callee->weight);
            write_body(writer, callee, depth + 1);
        }
    }
    if (tree->has_probes) {
        start_line(writer, depth);
        put_decimal(writer->out, "!CFGChecksum: ", body->checksum);
    }
}

/* clang ignores a function with no weight, which would leave one that never ran lukewarm. */
static void write_function(Writer *writer, const Body *body, double weight)
{
    put_decimal(writer->out, ":", (uint64_t)MAX(weight, 1));
    put_decimal(writer->out, ":", (uint64_t)body->calls);
    write_body(writer, body, 1);
    fputc_unlocked('\n', writer->out);
}

static void write_chain(Writer *writer, const Body *body)
{
    if (body->caller != NO_INDEX) {
        const Site *site = &writer->tree.sites.items[body->caller];
        write_chain(writer, &writer->tree.bodies.items[site->body]);
        write_key(writer, ":", site->key);
        fputs_unlocked(" @ ", writer->out);
    }
    write_name(writer, body);
}

static void write_contexts(Writer *writer, const Body *body)
{
    if (body->own_weight > 0 || body->never_ran) {
        fputc_unlocked('[', writer->out);
        write_chain(writer, body);
        fputc_unlocked(']', writer->out);
        write_function(writer, body, body->own_weight);
    }
    TREE_EACH (site, &writer->tree.sites, body->first_site) {
        TREE_EACH (callee, &writer->tree.bodies, site->first_callee) {
            write_contexts(writer, callee);
        }
    }
}

bool llvm_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    Writer writer = {.out = out};
    SourceTree *tree = &writer.tree;
    bool ok = build_source_tree(tree, study, options, FOR_LLVM, err);
    writer.names = arena_array(&tree->arena, const char *, tree->names.count);
    TREE_EACH (body, &tree->bodies, ok ? tree->first_body : NO_INDEX) {
        if (tree->has_contexts) {
            write_contexts(&writer, body);
            continue;
        }
        write_name(&writer, body);
        write_function(&writer, body, body->weight);
    }
    arena_free(&tree->arena);
    return ok;
}
