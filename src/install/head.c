/* head.c - finds room for the longer program header table. The notes stay in the head, because a
 * core dump keeps only a module's first page and debuggers look for the build id there. */
#include <string.h>

#include "install/draft.h"

enum {
    NOTE_ALIGNMENT = 8,
    LOWEST_MAPPED_ADDRESS = 0x10000, /* the usual vm.mmap_min_addr */
};

/* A part of the module that moves up within the head. */
typedef struct {
    AddressRange from;
    uint64_t distance;
} Slide;

typedef struct {
    uint64_t address; /* of the section, for sorting */
    Section *section;
} Obstacle;

typedef VEC(Obstacle) ObstacleVec;

typedef struct {
    uint64_t end; /* address of the end of the head */
    VEC(Slide) slides;
    ObstacleVec evicted;
} Room;

static ObstacleVec find_obstacles(Draft *draft)
{
    ObstacleVec obstacles = {0};
    VEC_EACH (section, &draft->sections)
        if (is_loaded(section) && !section->is_fresh && section->bytes.size > 0)
            vec_push(&draft->arena, &obstacles, (Obstacle){section->old_address, section});
    vec_sort_by_address(&obstacles);
    return obstacles;
}

/* The interpreter's name or the notes that start at `address`; only program headers name them. */
static AddressRange slidable_at(const Module *module, uint64_t address)
{
    VEC_EACH (segment, &module->segments)
        if ((segment->p_type == PT_INTERP || segment->p_type == PT_NOTE) &&
            segment->p_vaddr == address && segment->p_align <= NOTE_ALIGNMENT &&
            segment->p_filesz <= module_bytes_at(module, address).size)
            return (AddressRange){address, address + segment->p_filesz};
    return (AddressRange){0};
}

static bool clear_obstacle(Draft *draft, Room *room, Obstacle obstacle)
{
    AddressRange range = slidable_at(draft->module, obstacle.address);
    if (range.end > range.start) {
        Slide slide = {range, align_up(room->end - range.start, NOTE_ALIGNMENT)};
        vec_push(&draft->arena, &room->slides, slide);
        room->end = range.end + slide.distance;
        return true;
    }
    vec_push(&draft->arena, &room->evicted, obstacle);
    return is_loader_table(draft, obstacle.section);
}

static bool find_room(Draft *draft, Room *room)
{
    const Elf64_Phdr *first = &draft->module->loads.items[0];
    room->end = first->p_vaddr + draft->head.size;
    ObstacleVec obstacles = find_obstacles(draft);
    VEC_EACH (obstacle, &obstacles) {
        if (obstacle->address >= room->end)
            break;
        bool has_slid = room->slides.count && obstacle->address < vec_last(&room->slides).from.end;
        if (!has_slid && !clear_obstacle(draft, room, *obstacle))
            return false;
    }
    return first->p_offset == 0 && room->end - first->p_vaddr <= first->p_filesz;
}

static void pad_head(Draft *draft, size_t size)
{
    size_t missing = size - draft->head.size;
    memset(buffer_extend(&draft->head, missing), 0, missing);
}

static void apply_slide(Draft *draft, Slide slide)
{
    const Module *module = draft->module;
    size_t size = slide.from.end - slide.from.start;
    pad_head(draft, slide.from.start + slide.distance - draft->head_address);
    write_bytes(&draft->head, module_bytes_at(module, slide.from.start).data, size);
    retarget_site_notes(draft->head.data + draft->head.size - size, size, slide.distance);

    VEC_EACH (section, &draft->sections) {
        if (is_loaded(section) && range_contains(slide.from, section->old_address)) {
            section->header.sh_addr += slide.distance;
            section->header.sh_offset += slide.distance;
        }
    }
    for (uint32_t i = 0; i < module->segments.count; i++) {
        Elf64_Phdr *segment = &draft->segments.items[i];
        if (segment->p_type != PT_LOAD &&
            range_contains(slide.from, module->segments.items[i].p_vaddr)) {
            segment->p_vaddr += slide.distance;
            segment->p_paddr += slide.distance;
            segment->p_offset += slide.distance;
        }
    }
}

static void occupy(Draft *draft, const Room *room)
{
    draft->head_address = draft->module->image.start;
    VEC_EACH (slide, &room->slides)
        apply_slide(draft, *slide);
    VEC_EACH (obstacle, &room->evicted)
        obstacle->section->is_fresh = true;

    /* strip objects to a section inside the headers, even an empty one. */
    VEC_EACH (section, &draft->sections) {
        if (is_loaded(section) && section->header.sh_size == 0 &&
            range_contains((AddressRange){draft->head_address, room->end}, section->old_address)) {
            section->header.sh_addr = room->end;
            section->header.sh_offset = draft->head.size;
        }
    }
}

/* The program can still look at its old headers, so a section protects them from strip. */
static void keep_old_headers(Draft *draft)
{
    const Module *module = draft->module;
    size_t size = sizeof(Elf64_Ehdr) + module->segments.count * sizeof(Elf64_Phdr);
    if (module->loads.items[0].p_offset != 0 || module->header->e_phoff != sizeof(Elf64_Ehdr) ||
        module->loads.items[0].p_filesz < size)
        return;
    Elf64_Shdr header = {.sh_type = SHT_PROGBITS,
                         .sh_flags = SHF_ALLOC,
                         .sh_addr = module->image.start,
                         .sh_addralign = 1};
    add_placed_section(draft, ".hone.old.headers", header, size);
}

/* Addresses and offsets have to agree modulo each segment's alignment. That alignment only tells
 * the loader where it may put the module, so at a fixed address it can be lowered instead. */
static void shift_module(Draft *draft)
{
    uint64_t alignment = PAGE_BYTES;
    VEC_EACH (segment, &draft->segments) {
        if (segment->p_type != PT_LOAD || segment->p_memsz == 0)
            continue;
        if (!draft->module->position_independent)
            segment->p_align = MIN(segment->p_align, PAGE_BYTES);
        alignment = MAX(alignment, segment->p_align);
    }
    draft->shift = align_up(draft->head.size, alignment);
}

/* With no space below the module the address stays 0, until the new segments are laid out. */
static void give_head_a_segment(Draft *draft)
{
    draft->head_has_segment = true;
    keep_old_headers(draft);
    shift_module(draft);
    uint64_t start = draft->module->image.start / PAGE_BYTES * PAGE_BYTES;
    if (start >= LOWEST_MAPPED_ADDRESS + draft->shift)
        draft->head_address = start - draft->shift;
}

static void start_head(Draft *draft, uint32_t segment_count)
{
    draft->head.size = 0;
    pad_head(draft, sizeof(Elf64_Ehdr) + segment_count * sizeof(Elf64_Phdr));
    draft->new_notes_offset = draft->head.size;
    write_bytes(&draft->head, draft->new_notes.data, draft->new_notes.size);
}

void make_room_for_head(Draft *draft)
{
    VEC_EACH (segment, &draft->module->segments)
        vec_push(&draft->arena, &draft->segments, *segment);
    uint32_t segment_count = draft->segments.count + count_new_segments(draft);
    start_head(draft, segment_count);
    Room room = {0};
    if (find_room(draft, &room)) {
        occupy(draft, &room);
        return;
    }
    start_head(draft, segment_count + 1);
    give_head_a_segment(draft);
}

void write_head(Draft *draft, Elf64_Ehdr header)
{
    header.e_phoff = sizeof header;
    header.e_phnum = (Elf64_Half)draft->segments.count;
    memcpy(draft->head.data, &header, sizeof header);
    memcpy(draft->head.data + sizeof header, draft->segments.items,
           draft->segments.count * sizeof(Elf64_Phdr));
    put_bytes(draft, 0, buffer_bytes(&draft->head));
}
