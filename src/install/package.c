#include "install/package.h"

#include <string.h>

#include "runtime/agent.h"

typedef struct {
    PackageHeader header;
    Bytes contents[PIECE_COUNT];
    Arena arena;
} Packer;

static void set_piece(Packer *packer, PieceKind kind, uint64_t address, Bytes contents)
{
    packer->header.pieces[kind] = (Piece){0, contents.size, address};
    packer->contents[kind] = contents;
}

/* Whole pages of the file, as the loader maps them. */
static void patch_text(Packer *packer, const Module *module, const Overlay *overlay)
{
    uint64_t first = overlay->patches.items[0].address, start = first - first % PAGE_BYTES;
    uint64_t size = align_up(vec_last(&overlay->patches).address + vec_last(&overlay->patches).size,
                             PAGE_BYTES) -
                    start;
    size_t offset =
        (size_t)(module_bytes_at(module, first).data - module->file.data) - first % PAGE_BYTES;
    uint8_t *text = arena_array(&packer->arena, uint8_t, size);
    uint32_t *offsets = arena_array(&packer->arena, uint32_t, overlay->patches.count);
    memcpy(text, module->file.data + offset, MIN(size, module->file.size - offset));
    for (uint32_t i = 0; i < overlay->patches.count; i++) {
        const Patch *patch = &overlay->patches.items[i];
        offsets[i] = (uint32_t)(patch->address - start);
        memcpy(text + offsets[i], patch->bytes, patch->size);
    }
    set_piece(packer, PIECE_PATCHED, start, (Bytes){text, size});
    set_piece(packer, PIECE_PATCHES, 0,
              (Bytes){(uint8_t *)offsets, overlay->patches.count * sizeof *offsets});
}

static void gather_data(Packer *packer, const Overlay *overlay)
{
    const FrameTables *frames = &overlay->frames;
    const PlacedBytes *parts[] = {&overlay->data, &frames->exceptions, &frames->frames,
                                  &frames->index};
    PackageHeader *header = &packer->header;
    uint64_t start = overlay->data.address;
    header->frame_index = frames->index.address;
    header->frame_index_size = frames->index.bytes.size;
    header->fragments = align_up(header->frame_index + header->frame_index_size, sizeof(uint64_t));

    uint8_t *data =
        arena_zeroed(&packer->arena,
                     header->fragments - start + overlay->symbols.count * sizeof(AgentFragment), 1);
    for (size_t i = 0; i < COUNT(parts); i++)
        if (parts[i]->bytes.size)
            memcpy(data + (parts[i]->address - start), parts[i]->bytes.data, parts[i]->bytes.size);
    AgentFragment *fragments = (AgentFragment *)(data + (header->fragments - start));
    VEC_EACH (symbol, &overlay->symbols)
        if (symbol->origin)
            fragments[header->fragment_count++] =
                (AgentFragment){symbol->address - overlay->text.address, symbol->origin};
    set_piece(packer, PIECE_DATA, start,
              (Bytes){data, (size_t)((uint8_t *)(fragments + header->fragment_count) - data)});
    header->span = (AddressRange){overlay->state.start,
                                  align_up(start + header->pieces[PIECE_DATA].size, PAGE_BYTES)};
}

#define VEC_BYTES(vec) ((Bytes){(const uint8_t *)(vec)->items, (vec)->count * sizeof *(vec)->items})

static void gather_routines(Packer *packer, const Overlay *overlay)
{
    VEC(PackedRoutine) routines = {0};
    Buffer names = {0};
    VEC_EACH (symbol, &overlay->symbols)
        if (range_contains(overlay->live.routines, symbol->address)) {
            vec_push(
                &packer->arena, &routines,
                (PackedRoutine){symbol->address, (uint32_t)symbol->size, (uint32_t)names.size});
            write_string(&names, symbol->name);
        }
    set_piece(packer, PIECE_INLINED, 0, VEC_BYTES(&overlay->live.inlined));
    set_piece(packer, PIECE_ROUTINES, 0, VEC_BYTES(&routines));
    set_piece(packer, PIECE_ROUTINE_NAMES, 0, buffer_finish(&names, &packer->arena));
}

static void gather(Packer *packer, const Module *module, const Overlay *overlay)
{
    const LiveParts *live = &overlay->live;
    packer->header = (PackageHeader){.state = overlay->state,
                                     .lone_return = live->lone_return,
                                     .config = live->config,
                                     .routines = live->routines,
                                     .counter_offset = live->counter_offset};
    if (!live->is_version)
        patch_text(packer, module, overlay);
    gather_data(packer, overlay);
    gather_routines(packer, overlay);
    set_piece(packer, PIECE_TEXT, overlay->text.address, overlay->text.bytes);
    set_piece(packer, PIECE_IDLE_TEXT, overlay->text.address, live->idle_text);
    set_piece(packer, PIECE_PLAN, 0, live->plan);
    set_piece(packer, PIECE_COUNTER_FIELDS, 0, VEC_BYTES(&live->counter_fields));
    set_piece(packer, PIECE_RETIREMENTS, 0, VEC_BYTES(&live->retirements));
    set_piece(packer, PIECE_LOOPS, 0, VEC_BYTES(&live->loops));
    set_piece(packer, PIECE_BINDINGS, 0, VEC_BYTES(&live->bindings));
    set_piece(packer, PIECE_CELL_USES, 0, VEC_BYTES(&live->cell_uses));
    set_piece(packer, PIECE_ENTRIES, 0, VEC_BYTES(&live->entries));
}

static void write_pages(FILE *out, Bytes bytes)
{
    static const uint8_t zeros[PAGE_BYTES];
    if (bytes.size)
        fwrite(bytes.data, 1, bytes.size, out);
    fwrite(zeros, 1, align_up(bytes.size, PAGE_BYTES) - bytes.size, out);
}

void package_write(FILE *out, const Module *module, const Overlay *overlay, bool is_tools)
{
    Packer packer = {0};
    if (overlay->patches.count || overlay->live.is_version) {
        gather(&packer, module, overlay);
    } else if (is_tools) {
        set_piece(&packer, PIECE_PLAN, 0, overlay->live.plan);
    }
    memcpy(packer.header.identity, overlay->live.identity, sizeof packer.header.identity);
    uint64_t offset = PAGE_BYTES;
    for (Piece *piece = packer.header.pieces; piece < packer.header.pieces + PIECE_COUNT; piece++) {
        piece->offset = offset;
        offset += align_up(piece->size, PAGE_BYTES);
    }
    write_pages(out, (Bytes){(const uint8_t *)&packer.header, sizeof packer.header});
    for (size_t i = 0; i < PIECE_COUNT; i++)
        write_pages(out, packer.contents[i]);
    arena_free(&packer.arena);
}

uint64_t package_size(const PackageHeader *header)
{
    const Piece *last = &header->pieces[PIECE_COUNT - 1];
    return last->offset + align_up(last->size, PAGE_BYTES);
}

const char *package_routine_at(const PackageHeader *header, uint64_t address)
{
    const InlinedPlace *inlined = package_piece(header, PIECE_INLINED);
    for (size_t i = 0; i < header->pieces[PIECE_INLINED].size / sizeof *inlined; i++)
        if (inlined[i].address == address)
            address = inlined[i].routine;
    const PackedRoutine *routines = package_piece(header, PIECE_ROUTINES);
    uint32_t begun =
        count_below(routines, (uint32_t)(header->pieces[PIECE_ROUTINES].size / sizeof *routines),
                    sizeof *routines, address + 1);
    if (!begun || address - routines[begun - 1].address >= routines[begun - 1].size)
        return NULL;
    return (const char *)package_piece(header, PIECE_ROUTINE_NAMES) + routines[begun - 1].name;
}

static void move_fields(uint8_t *text, const uint32_t *fields, size_t count, uint64_t distance)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t displacement;
        memcpy(&displacement, text + fields[i], sizeof displacement);
        displacement += (uint32_t)distance;
        memcpy(text + fields[i], &displacement, sizeof displacement);
    }
}

void package_place_counters(Overlay *overlay, uint64_t counter_offset)
{
    LiveParts *live = &overlay->live;
    move_fields((uint8_t *)overlay->text.bytes.data, live->counter_fields.items,
                live->counter_fields.count, counter_offset - live->counter_offset);
    live->counter_offset = counter_offset;
}

void package_write_moved(FILE *out, uint8_t *package, uint64_t counter_offset)
{
    PackageHeader *header = (PackageHeader *)package;
    move_fields(package + header->pieces[PIECE_TEXT].offset,
                package_piece(header, PIECE_COUNTER_FIELDS),
                header->pieces[PIECE_COUNTER_FIELDS].size / sizeof(uint32_t),
                counter_offset - header->counter_offset);
    header->counter_offset = counter_offset;
    fwrite(package, 1, package_size(header), out);
}
