#include "live/sample_spaces.h"

static Space *space_of(Spaces *spaces, uint32_t process)
{
    uint32_t index = map_get(&spaces->space_of, process);
    if (index != NO_INDEX)
        return &spaces->spaces.items[index];
    map_put(&spaces->arena, &spaces->space_of, process, spaces->spaces.count);
    vec_push(&spaces->arena, &spaces->spaces, (Space){0});
    return &vec_last(&spaces->spaces);
}

static void keep_part(Spaces *spaces, MappedCode code, AddressRange limits)
{
    AddressRange part = {MAX(code.range.start, limits.start), MIN(code.range.end, limits.end)};
    if (part.start < part.end)
        vec_push(&spaces->arena, &spaces->spare,
                 (MappedCode){part, code.offset + (part.start - code.range.start), code.file});
}

static void replace_with_spare(Spaces *spaces, Space *space)
{
    space->count = 0;
    VEC_EACH (code, &spaces->spare)
        vec_push(&spaces->arena, space, *code);
    spaces->spare.count = 0;
}

void spaces_map(Spaces *spaces, uint32_t process, MappedCode code)
{
    Space *space = space_of(spaces, process);
    VEC_EACH (old, space)
        keep_part(spaces, *old, (AddressRange){0, code.range.start});
    keep_part(spaces, code, code.range);
    VEC_EACH (old, space)
        keep_part(spaces, *old, (AddressRange){code.range.end, UINT64_MAX});
    replace_with_spare(spaces, space);
}

void spaces_fork(Spaces *spaces, uint32_t parent, uint32_t child)
{
    const Space *inherited = space_of(spaces, parent);
    VEC_EACH (code, inherited)
        keep_part(spaces, *code, code->range);
    replace_with_spare(spaces, space_of(spaces, child));
}

void spaces_exec(Spaces *spaces, uint32_t process)
{
    space_of(spaces, process)->count = 0;
}

const MappedCode *spaces_find(const Spaces *spaces, uint32_t process, uint64_t address)
{
    uint32_t index = map_get(&spaces->space_of, process);
    if (index == NO_INDEX)
        return NULL;
    const Space *space = &spaces->spaces.items[index];
    uint32_t begun = vec_count_below(space, address + 1);
    return begun && address < space->items[begun - 1].range.end ? &space->items[begun - 1] : NULL;
}

uint32_t spaces_size(Spaces *spaces, uint32_t process)
{
    return space_of(spaces, process)->count;
}
