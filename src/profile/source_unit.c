#include "profile/source_unit.h"

#include <xxhash.h>

#include "profile/plan.h"

uint64_t source_digest(Bytes contents)
{
    return XXH3_64bits(contents.data, contents.size) | 1;
}

static void write_span(Buffer *out, SourceSpan span, uint32_t first_line)
{
    write_uleb(out, span.file);
    write_sleb(out, (int64_t)span.line - first_line);
    write_uleb(out, span.column);
    write_uleb(out, span.end_line - span.line);
    write_uleb(out, span.end_column);
}

static void write_graph(Buffer *out, const ProfileFunction *graph)
{
    write_uleb(out, graph->blocks.count);
    VEC_EACH (block, &graph->blocks)
        write_byte(out, (block->counter != NO_INDEX ? STORED_HAS_COUNTER : 0) |
                            (block->may_leave ? STORED_MAY_LEAVE : 0) |
                            (block->is_entry ? STORED_IS_ENTRY : 0));
    write_uleb(out, graph->edges.count);
    uint32_t before = 0;
    VEC_EACH (edge, &graph->edges) {
        write_byte(out, edge->counter != NO_INDEX ? STORED_HAS_COUNTER : 0);
        write_sleb(out, (int64_t)edge->from - before);
        write_sleb(out, (int64_t)edge->to - edge->from);
        before = edge->from;
    }
}

static void write_branch(Buffer *out, const SourceBranch *branch, uint32_t first_line)
{
    write_byte(out, (branch->is_switch ? STORED_IS_SWITCH : 0) |
                        (branch->is_in_macro ? STORED_BRANCH_IN_MACRO : 0));
    write_span(out, branch->span, first_line);
    write_unsigned(out, branch->key, sizeof branch->key);
    write_uleb(out, branch->arms.count);
    VEC_EACH (arm, &branch->arms) {
        write_uleb(out, arm->edge);
        if (branch->is_switch)
            write_span(out, arm->span, first_line);
    }
}

static void write_function(Buffer *out, const SourceFunction *function)
{
    write_string(out, function->name);
    write_string(out, function->reason ? function->reason : "");
    write_span(out, function->span, 0);
    write_byte(out, function->is_static);
    write_unsigned(out, function->hash, sizeof function->hash);
    if (function->reason)
        return;
    write_graph(out, &function->graph);
    write_uleb(out, function->regions.count);
    VEC_EACH (region, &function->regions) {
        write_byte(out, (region->is_in_macro ? STORED_REGION_IN_MACRO : 0) |
                            region->kind << STORED_KIND_SHIFT);
        write_span(out, region->span, function->span.line);
        write_unsigned(out, region->key, sizeof region->key);
        write_uleb(out, region->block);
    }
    write_uleb(out, function->branches.count);
    VEC_EACH (branch, &function->branches)
        write_branch(out, branch, function->span.line);
}

Bytes source_unit_encode(const SourceUnit *unit, Arena *arena)
{
    Buffer plain = {0}, chunk = {0};
    write_string(&plain, unit->reason ? unit->reason : "");
    write_uleb(&plain, unit->files.count);
    VEC_EACH (file, &unit->files) {
        write_string(&plain, file->path);
        write_unsigned(&plain, file->digest, sizeof file->digest);
    }
    write_uleb(&plain, unit->functions.count);
    VEC_EACH (function, &unit->functions)
        write_function(&plain, function);
    plan_write_chunk(&chunk, buffer_bytes(&plain));
    buffer_free(&plain);
    return buffer_finish(&chunk, arena);
}
