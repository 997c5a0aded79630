#include "passes/path_odds.h"

enum { MAX_PATHS = 256 }; /* of the most frequent */

static uint64_t own_end(const Block *block)
{
    const Instruction *last = block->instruction_count ? block_last(block) : NULL;
    return last && last->origin && !block->is_inlined ? last->origin + last->shape->length : 0;
}

/* NULL past the path's end. The edge that ended a path belongs to it. */
static const ProfileBlock *block_at(const PathBundle *bundle, PathCursor cursor)
{
    const ProfilePath *path = cursor.path;
    uint32_t id = cursor.position < path->block_count    ? path->blocks[cursor.position]
                  : cursor.position == path->block_count ? path->next
                                                         : NO_INDEX;
    return id < bundle->profile->blocks.count ? &bundle->profile->blocks.items[id] : NULL;
}

/* Moves the cursor past the block that ends there, and returns where it then is. */
static const ProfileBlock *pass_by(const PathBundle *bundle, PathCursor *cursor, uint64_t end)
{
    for (const ProfileBlock *block; end && (block = block_at(bundle, *cursor));) {
        cursor->position++;
        if (block->instruction_count && block->address < end && profile_block_end(block) == end)
            return block_at(bundle, *cursor);
    }
    return NULL;
}

PathBundle paths_along(const PassRun *run, const Block *from, const Block *to)
{
    PathBundle bundle = {run->profile, {0}};
    for (uint32_t i = 0; i < MIN(run->profile->paths.count, MAX_PATHS); i++) {
        PathCursor cursor = {&run->profile->paths.items[i], 0};
        const ProfileBlock *next = pass_by(&bundle, &cursor, own_end(from));
        if (next && next->address == to->address)
            vec_push(run->function->arena, &bundle.cursors, cursor);
    }
    return bundle;
}

double paths_taken_chance(const PathBundle *bundle, const Block *block)
{
    double taken = 0, all = 0;
    VEC_EACH (cursor, &bundle->cursors) {
        const ProfileBlock *next =
            pass_by(bundle, &(PathCursor){cursor->path, cursor->position}, own_end(block));
        all += next ? (double)cursor->path->count : 0;
        taken += next && next->address != own_end(block) ? (double)cursor->path->count : 0;
    }
    return all > 0 ? taken / all : -1;
}

void paths_follow(PathBundle *bundle, const Block *block, bool is_taken)
{
    uint32_t kept = 0;
    if (!own_end(block))
        return;
    VEC_EACH (cursor, &bundle->cursors) {
        const ProfileBlock *next = pass_by(bundle, cursor, own_end(block));
        if (next && (next->address != own_end(block)) == is_taken)
            bundle->cursors.items[kept++] = *cursor;
    }
    bundle->cursors.count = kept;
}
