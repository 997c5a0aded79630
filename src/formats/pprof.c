/* pprof.c - the protocol buffer of pprof's profile.proto, in gzip. Each mode in the profile is a
 * sample type of its own. Ids are indexes plus one, and addresses are link-time addresses. */
#define ZLIB_CONST
#include <zlib.h>

#include "base/naming.h"
#include "formats/export.h"
#include "formats/stack_tree.h"
#include "report/facts.h"
#include "report/names.h"

/* The numbers of each message's fields. */
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING_TABLE };
enum { PERIOD_TYPE = 11, PERIOD, COMMENT, DEFAULT_SAMPLE_TYPE };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES };
enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_OFFSET,
    MAPPING_PATH,
    MAPPING_BUILD_ID
};
enum { HAS_FUNCTIONS = 7, HAS_FILES, HAS_LINES, HAS_INLINE_FRAMES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYMBOL, FUNCTION_FILE, FUNCTION_LINE };

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2, CHUNK_BYTES = 1 << 16, GZIP_WINDOW = MAX_WBITS + 16 };

static const struct {
    ProfileMode mode;
    const char *name;
} TYPES[] = {{PROFILE_EXACT, "instructions"},
             {PROFILE_BURST, "burst_instructions"},
             {PROFILE_SAMPLE, "samples"},
             {PROFILE_COVER, "covered_instructions"}};

typedef struct {
    Study *study;
    StackTree tree;
    FILE *out;
    z_stream stream;
    Buffer profile, message, inner; /* by depth; what is left to be compressed of the first */
    uint32_t columns[PROFILE_SAMPLE + 1], column_count; /* by mode; counted from 1 */
    uint32_t *mappings, mapping_count;                  /* by module: its id */
} Writer;

static void put_number(Buffer *message, uint32_t field, uint64_t number)
{
    if (number == 0)
        return;
    write_uleb(message, field << 3 | WIRE_NUMBER);
    write_uleb(message, number);
}

/* Empties `inner`. */
static void put_message(Buffer *message, uint32_t field, Buffer *inner)
{
    write_uleb(message, field << 3 | WIRE_BYTES);
    write_uleb(message, inner->size);
    write_bytes(message, inner->data, inner->size);
    inner->size = 0;
}

static void compress_profile(Writer *writer, int flush)
{
    uint8_t chunk[CHUNK_BYTES];
    writer->stream.next_in = writer->profile.data;
    writer->stream.avail_in = (uInt)writer->profile.size;
    do {
        writer->stream.next_out = chunk;
        writer->stream.avail_out = sizeof chunk;
        deflate(&writer->stream, flush);
        fwrite(chunk, 1, sizeof chunk - writer->stream.avail_out, writer->out);
    } while (writer->stream.avail_out == 0);
    writer->profile.size = 0;
}

static void end_message(Writer *writer, uint32_t field)
{
    put_message(&writer->profile, field, &writer->message);
    if (writer->profile.size >= CHUNK_BYTES)
        compress_profile(writer, Z_NO_FLUSH);
}

static void put_text(Writer *writer, Buffer *message, uint32_t field, const char *text)
{
    Arena *arena = &writer->tree.arena;
    put_number(message, field,
               string_number(&writer->tree.strings, display_text(arena, text), arena));
}

static void write_type(Writer *writer, uint32_t field, const char *name)
{
    put_text(writer, &writer->message, TYPE_NAME, name);
    put_text(writer, &writer->message, TYPE_UNIT, "count");
    end_message(writer, field);
}

static ProfileMode mode_of(const Writer *writer, const StackNode *node)
{
    uint32_t module = writer->tree.places.items[node->place].module;
    return module == NO_INDEX ? PROFILE_SAMPLE : writer->study->profile.modules.items[module].mode;
}

static void write_types(Writer *writer)
{
    VEC_EACH (node, &writer->tree.nodes)
        writer->columns[mode_of(writer, node)] = 1;
    for (size_t i = 0; i < COUNT(TYPES); i++) {
        if (!writer->columns[TYPES[i].mode])
            continue;
        writer->columns[TYPES[i].mode] = ++writer->column_count;
        write_type(writer, SAMPLE_TYPE, TYPES[i].name);
        if (writer->column_count > 1)
            continue;
        write_type(writer, PERIOD_TYPE, TYPES[i].name);
        put_number(&writer->profile, PERIOD, 1);
        put_text(writer, &writer->profile, DEFAULT_SAMPLE_TYPE, TYPES[i].name);
    }
}

static void write_sample(Writer *writer, const StackNode *innermost)
{
    const StackNode *node = innermost;
    for (uint32_t depth = 0; node && depth < MAX_STACK_DEPTH; depth++) {
        write_uleb(&writer->inner, node->place + 1);
        node = node->caller == NO_INDEX ? NULL : &writer->tree.nodes.items[node->caller];
    }
    put_message(&writer->message, SAMPLE_LOCATIONS, &writer->inner);
    uint32_t own_column = writer->columns[mode_of(writer, innermost)];
    for (uint32_t column = 1; column <= writer->column_count; column++)
        write_uleb(&writer->inner, column == own_column ? MIN(innermost->weight, INT64_MAX) : 0);
    put_message(&writer->message, SAMPLE_VALUES, &writer->inner);
    end_message(writer, SAMPLE);
}

/* The code's segment, by which servers and disassemblers turn addresses into file offsets. */
static void put_extent(Writer *writer, uint32_t module)
{
    const Module *binary = study_binary(writer->study, module);
    uint64_t start = 0, limit = 0, offset = 0;
    if (binary)
        VEC_EACH (segment, &binary->loads) {
            if (!(segment->p_flags & PF_X))
                continue;
            start = limit ? start : segment->p_vaddr & -(uint64_t)PAGE_BYTES;
            offset = limit ? offset : segment->p_offset & -(uint64_t)PAGE_BYTES;
            limit = segment->p_vaddr + segment->p_memsz;
        }
    VEC_EACH (function, &writer->study->profile.modules.items[module].functions)
        limit = MAX(limit, function->address + function->size);
    put_number(&writer->message, MAPPING_START, start);
    put_number(&writer->message, MAPPING_LIMIT, align_up(limit, PAGE_BYTES));
    put_number(&writer->message, MAPPING_OFFSET, offset);
}

static void write_caveats(Writer *writer, const ProfileModule *module)
{
    Caveat caveats[MAX_CAVEATS];
    uint32_t count = module_caveats(module, caveats);
    for (uint32_t i = 0; i < count; i++)
        put_text(writer, &writer->profile, COMMENT,
                 arena_printf(&writer->tree.arena, "In %s, %s", module->path, caveats[i].text));
}

static void write_mapping(Writer *writer, uint32_t index)
{
    const ProfileModule *module = &writer->study->profile.modules.items[index];
    writer->mappings[index] = ++writer->mapping_count;
    put_number(&writer->message, MAPPING_ID, writer->mapping_count);
    put_extent(writer, index);
    put_text(writer, &writer->message, MAPPING_PATH, module->path);
    put_text(writer, &writer->message, MAPPING_BUILD_ID,
             hex_text(&writer->tree.arena, module->build_id));
    put_number(&writer->message, HAS_FUNCTIONS, true);
    for (uint32_t field = HAS_FILES; field <= HAS_INLINE_FRAMES; field++)
        put_number(&writer->message, field, writer->tree.sources[index] != NULL);
    end_message(writer, MAPPING);
    write_caveats(writer, module);
}

/* pprof takes the first mapping for the program's. */
static void write_mappings(Writer *writer, uint32_t program)
{
    writer->mappings =
        arena_array(&writer->tree.arena, uint32_t, writer->study->profile.modules.count);
    write_mapping(writer, program);
    VEC_EACH (place, &writer->tree.places)
        if (place->module != NO_INDEX && !writer->mappings[place->module])
            write_mapping(writer, place->module);
}

static void write_location(Writer *writer, uint32_t index)
{
    const Place *place = &writer->tree.places.items[index];
    put_number(&writer->message, LOCATION_ID, index + 1);
    put_number(&writer->message, LOCATION_MAPPING,
               place->module == NO_INDEX ? 0 : writer->mappings[place->module]);
    put_number(&writer->message, LOCATION_ADDRESS, place->address);
    for (uint32_t i = 0; i < place->line_count; i++) {
        const PlaceLine *line = &writer->tree.lines.items[place->first_line + i];
        put_number(&writer->inner, LINE_FUNCTION, line->routine + 1);
        put_number(&writer->inner, LINE_NUMBER, line->line);
        put_message(&writer->message, LOCATION_LINE, &writer->inner);
    }
    end_message(writer, LOCATION);
}

static void write_function(Writer *writer, uint32_t index)
{
    const Routine *routine = &writer->tree.routines.items[index];
    put_number(&writer->message, FUNCTION_ID, index + 1);
    put_number(&writer->message, FUNCTION_NAME, routine->name);
    put_number(&writer->message, FUNCTION_SYMBOL, routine->symbol);
    put_number(&writer->message, FUNCTION_FILE, routine->file);
    put_number(&writer->message, FUNCTION_LINE, routine->line);
    end_message(writer, FUNCTION);
}

static void write_profile(Writer *writer, uint32_t program)
{
    write_types(writer);
    VEC_EACH (node, &writer->tree.nodes)
        if (node->weight > 0)
            write_sample(writer, node);
    write_mappings(writer, program);
    for (uint32_t i = 0; i < writer->tree.places.count; i++)
        write_location(writer, i);
    for (uint32_t i = 0; i < writer->tree.routines.count; i++)
        write_function(writer, i);
    VEC_EACH (text, &writer->tree.strings.texts) {
        write_string(&writer->message, *text);
        writer->message.size--; /* no NUL */
        end_message(writer, STRING_TABLE);
    }
    compress_profile(writer, Z_FINISH);
}

static bool write_tree(Writer *writer, uint32_t program, Error *err)
{
    if (writer->tree.nodes.count == 0)
        return error_set(err, "nothing to export: the profile has only branch records");
    if (deflateInit2(&writer->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return error_set(err, "no memory to compress the export");
    write_profile(writer, program);
    deflateEnd(&writer->stream);
    return true;
}

bool pprof_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    IndexVec modules;
    if (!export_modules(study, options, &modules, err))
        return false;
    bool *is_wanted = arena_array(&study->arena, bool, study->profile.modules.count);
    for (uint32_t i = 0; i < study->profile.modules.count; i++)
        is_wanted[i] = export_selects(study, options, i);
    Writer writer = {.study = study,
                     .tree = stack_tree_build(study, is_wanted, options->modules.count == 0),
                     .out = out};
    bool ok = write_tree(&writer, modules.items[0], err);
    buffer_free(&writer.profile);
    buffer_free(&writer.message);
    buffer_free(&writer.inner);
    arena_free(&writer.tree.arena);
    return ok;
}
