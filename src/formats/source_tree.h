/* source_tree.h - counts by source position, as compilers want them. A body has sites, a site has
 * the bodies that it calls, and so on down. A callee that was inlined, or that has a calling
 * context of its own, has sites in turn; any other has only its calls.
 *
 * Counts are doubles, so that sums cannot overflow, until tree_finish makes them whole numbers. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

/* Who will read a tree. That of hone's front end for IR has columns in place of discriminators. */
typedef enum { FOR_GCC, FOR_LLVM, FOR_IR } TreeReader;

enum { MAX_TREE_DEPTH = 256, DISCRIMINATOR_BITS = 16 };

typedef struct {
    uint32_t name;
    uint32_t caller; /* a site; NO_INDEX at the top */
    uint32_t depth;
    double calls;          /* that were not inlined */
    double calls_to_parts; /* that gcc split off it */
    double own_weight;     /* how hot its code was; only the order of magnitude matters */
    uint64_t checksum;     /* with pseudo-probes */
    bool never_ran;

    double weight; /* with the bodies below it; this and the links are set by tree_finish */
    uint32_t first_site, next;
} Body;

typedef struct {
    uint32_t body;
    uint32_t key; /* the line's offset or the probe's id, above the discriminator */
    double count;
    double hottest; /* of its instructions, which is what llvm-profgen takes; 0 if not noted */
    bool has_count; /* not if all its code is an inlined callee's */
    uint32_t first_callee, next;
} Site;

/* A zeroed tree is empty. */
typedef struct {
    VEC(const char *) names;
    VEC(Body) bodies; /* each after its caller's */
    VEC(Site) sites;
    uint32_t first_body; /* at the top */
    bool has_probes, has_contexts;
    bool counts_passes; /* so a line with three calls ran once for all three */
    double divisor;     /* by which tree_finish has scaled the counts down */
    IndexMap name_index, body_index, site_index;
    Arena arena;
} SourceTree;

static inline uint32_t site_key(uint32_t offset, uint32_t discriminator)
{
    return offset << DISCRIMINATOR_BITS | (discriminator & UINT16_MAX);
}

/* Each finds its item or adds it. tree_body gives NO_INDEX beyond MAX_TREE_DEPTH. */
uint32_t tree_name(SourceTree *tree, const char *text, size_t length);
uint32_t tree_body(SourceTree *tree, uint32_t caller, uint32_t name);
uint32_t tree_site(SourceTree *tree, uint32_t body, uint32_t key);

/* Each gives NO_INDEX for an item that is absent. */
uint32_t tree_find_body(const SourceTree *tree, uint32_t caller, uint32_t name);
uint32_t tree_find_site(const SourceTree *tree, uint32_t body, uint32_t key);

void tree_add_count(SourceTree *tree, uint32_t site, double count);

/* Keeps the tree interchangeable with llvm-profgen's: counts may differ from `hottest` by 2.5% in
 * all, and those that it would get most wrong go first. That binds only in tiny programs. */
void tree_limit_corrections(SourceTree *tree);

/* Scales the counts to fit 31 bits, and links sites by key and bodies by heat. Bodies at the top
 * that say nothing are left out. False if nothing ran at all. */
bool tree_finish(SourceTree *tree);

/* Declares `item` as a pointer to each member of a list in turn. */
#define TREE_EACH(item, vec, first)                                                                \
    for (const __typeof__(*(vec)->items) *item = (first) == NO_INDEX ? NULL                        \
                                                                     : &(vec)->items[first];       \
         item; item = item->next == NO_INDEX ? NULL : &(vec)->items[item->next])
