/* A placement strategy. The functions that do most of the work for their size go first, so that
 * they share few pages and cache lines. Within that core, and within the rest, hone's order stays,
 * which has callers near their callees.
 *
 *     hone run --tool placement.c --tool-option core=16K -- ./app */
#include <hone/hone.h>
#include <stdlib.h>

static uint64_t core_bytes;

static double density(const hone_piece *piece)
{
    return (double)piece->instructions / (double)(piece->hot_bytes + 1);
}

static int densest_first(const void *left, const void *right)
{
    return (density(left) < density(right)) - (density(left) > density(right));
}

static void put_core_first(hone_module *module, hone_piece *pieces, size_t count)
{
    hone_piece *others = malloc(count * sizeof *others);
    if (!others)
        hone_fail("no memory to place %s", hone_module_name(module));
    for (size_t i = 0; i < count; i++)
        others[i] = pieces[i];
    qsort(others, count, sizeof *others, densest_first);
    size_t last = 0;
    for (uint64_t size = others->hot_bytes; last + 1 < count && size < core_bytes;)
        size += others[++last].hot_bytes;
    double least = density(&others[last]);

    size_t in_core = 0, outside = 0;
    for (size_t i = 0; i < count; i++)
        if (density(&pieces[i]) >= least)
            pieces[in_core++] = pieces[i];
        else
            others[outside++] = pieces[i];
    for (size_t i = 0; i < outside; i++)
        pieces[in_core + i] = others[i];
    free(others);
}

HONE_TOOL("placement", "optimizes, and puts the densest functions together")
{
    core_bytes = hone_option_number("core", 16 << 10, "bytes of code in the core");
    hone_start_optimizer(0); /* hone's cache manager still tries the code and patches it in. */
    hone_on_placement(put_core_first);
}
