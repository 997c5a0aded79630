/* gcc.c - the file that gcc 12's -fauto-profile reads. Numbers have 4 bytes, and counts have 8.
 *
 *     header      magic, version, 0
 *     names       tag, 0, their number; each with its length, its NUL and no padding
 *     functions   tag, 0, their number; each is a count of calls and a body
 *     modules     tag, 0, 0
 *     a body      name, the numbers of sites and of inlined calls, the sites, the calls
 *     a site      key, the number of targets, count; each target is a kind, a name and a count
 *     a call      key, body
 */
#include <string.h>

#include "formats/tree_builder.h"

static const uint32_t MAGIC = 0x67636461, VERSION = 2, INDIRECT_CALL_KIND = 7;
static const uint32_t NAMES_TAG = 0xaa000000, FUNCTIONS_TAG = 0xac000000, MODULES_TAG = 0xae000000;

/* gcc crashes when it is asked for the first name, so that one is left empty. */
enum { FIRST_NAME = 1 };

static void write_word(Buffer *file, uint32_t word)
{
    write_unsigned(file, word, sizeof word);
}

static void write_count(Buffer *file, double count)
{
    write_unsigned(file, (uint64_t)count, sizeof(uint64_t));
}

/* Returns the place of a number that starts at 0 and is raised by count_item. */
static size_t start_list(Buffer *file)
{
    write_word(file, 0);
    return file->size - sizeof(uint32_t);
}

static void count_item(Buffer *file, size_t list)
{
    uint32_t count;
    memcpy(&count, file->data + list, sizeof count);
    count++;
    memcpy(file->data + list, &count, sizeof count);
}

static size_t start_section(Buffer *file, uint32_t tag)
{
    write_word(file, tag);
    write_word(file, 0);
    return start_list(file);
}

static void write_name(Buffer *file, size_t list, const char *name)
{
    count_item(file, list);
    write_word(file, strlen(name) + 1);
    write_string(file, name);
}

static void write_site(Buffer *file, const SourceTree *tree, const Site *site)
{
    write_word(file, site->key);
    size_t targets = start_list(file);
    write_count(file, site->count);
    TREE_EACH (callee, &tree->bodies, site->first_callee) {
        if (callee->calls <= 0)
            continue;
        count_item(file, targets);
        write_word(file, INDIRECT_CALL_KIND);
        write_count(file, callee->name + FIRST_NAME);
        write_count(file, callee->calls);
    }
}

static void write_body(Buffer *file, const SourceTree *tree, const Body *body)
{
    write_word(file, body->name + FIRST_NAME);
    size_t sites = start_list(file), calls = start_list(file);
    TREE_EACH (site, &tree->sites, body->first_site) {
        if (!site->has_count)
            continue;
        count_item(file, sites);
        write_site(file, tree, site);
    }
    TREE_EACH (site, &tree->sites, body->first_site) {
        TREE_EACH (callee, &tree->bodies, site->first_callee) {
            if (callee->first_site == NO_INDEX)
                continue;
            count_item(file, calls);
            write_word(file, site->key);
            write_body(file, tree, callee);
        }
    }
}

/* With no calls, gcc takes all of a function's blocks to be cold. */
static void write_tree(Buffer *file, const SourceTree *tree)
{
    write_word(file, MAGIC);
    write_word(file, VERSION);
    write_word(file, 0);
    size_t names = start_section(file, NAMES_TAG);
    write_name(file, names, "");
    VEC_EACH (name, &tree->names)
        write_name(file, names, *name);
    size_t functions = start_section(file, FUNCTIONS_TAG);
    TREE_EACH (body, &tree->bodies, tree->first_body) {
        count_item(file, functions);
        write_count(file, body->never_ran ? 0 : MAX(body->calls, 1));
        write_body(file, tree, body);
    }
    start_section(file, MODULES_TAG);
}

bool gcc_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    SourceTree tree;
    Buffer file = {0};
    bool ok = build_source_tree(&tree, study, options, FOR_GCC, err);
    if (ok) {
        write_tree(&file, &tree);
        fwrite(file.data, 1, file.size, out);
    }
    buffer_free(&file);
    arena_free(&tree.arena);
    return ok;
}
