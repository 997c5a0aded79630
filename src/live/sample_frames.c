#include "live/sample_frames.h"

#include <string.h>
#include <sys/ucontext.h>

#include "elf/records.h"

const FrameStep STEP_ALONG_FRAME_POINTERS = {STEP_BY_FRAME_POINTER, 2 * FRAME_SLOT_BYTES,
                                             -2 * FRAME_SLOT_BYTES};

/* Both are distances from the start of .eh_frame_hdr. */
typedef struct {
    int32_t code, entry;
} SearchRow;

FrameFinder frame_finder(const Module *module, Arena *arena)
{
    static const uint8_t usual_header[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                           DW_EH_PE_datarel | DW_EH_PE_sdata4};
    FrameFinder finder = {.module = module};
    const Elf64_Phdr *segment = module_segment(module, PT_GNU_EH_FRAME);
    if (segment) {
        Reader reader = reader_over(module_bytes_at(module, segment->p_vaddr));
        Bytes header = read_bytes(&reader, sizeof usual_header + sizeof(int32_t));
        Bytes rows =
            read_bytes(&reader, read_unsigned(&reader, sizeof(uint32_t)) * sizeof(SearchRow));
        if (!reader.failed && memcmp(header.data, usual_header, sizeof usual_header) == 0)
            return (FrameFinder){module, rows, .search_base = segment->p_vaddr};
    }
    Error ignored; /* with corrupt tables, samples go by symbols alone */
    unwind_read(module, arena, &finder.whole, &ignored);
    return finder;
}

static SearchRow search_row(const FrameFinder *finder, size_t index)
{
    SearchRow row;
    memcpy(&row, finder->search_table.data + index * sizeof row, sizeof row);
    return row;
}

/* The last entry that starts at or before the address. It may point to `common`. */
static bool find_entry(const FrameFinder *finder, uint64_t address, CommonEntry *common,
                       UnwindEntry *entry)
{
    uint32_t begun = vec_count_below(&finder->whole.entries, address + 1);
    if (begun) {
        *entry = finder->whole.entries.items[begun - 1];
        return true;
    }
    size_t low = 0, high = finder->search_table.size / sizeof(SearchRow);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (finder->search_base + (uint64_t)search_row(finder, middle).code <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const Module *module = finder->module;
    Record record, common_record;
    if (!low ||
        !record_read(module, finder->search_base + (uint64_t)search_row(finder, low - 1).entry,
                     &record) ||
        !record_read(module, record.common_address, &common_record) ||
        !record_read_common(module, &common_record, common))
        return false;
    common_run_instructions(module, common);
    return record_read_entry(module, &record, common, entry);
}

static FrameStep step_for(const FrameRow *row)
{
    bool is_plain = !row->cfa_expression && row->kinds[DWARF_RETURN_ADDRESS] == RULE_OFFSET &&
                    row->values[DWARF_RETURN_ADDRESS] == -FRAME_SLOT_BYTES;
    if (!is_plain || (row->cfa_register != DWARF_RSP && row->cfa_register != DWARF_RBP))
        return (FrameStep){STEP_NONE, 0, 0};
    return (FrameStep){
        row->cfa_register == DWARF_RSP ? STEP_BY_STACK_POINTER : STEP_BY_FRAME_POINTER,
        row->cfa_offset, row->kinds[DWARF_RBP] == RULE_OFFSET ? row->values[DWARF_RBP] : 0};
}

FrameFacts frame_facts_at(const FrameFinder *finder, uint64_t address, Arena *scratch)
{
    CommonEntry common;
    UnwindEntry entry;
    if (!find_entry(finder, address, &common, &entry) || !range_contains(entry.range, address))
        return (FrameFacts){.step = STEP_ALONG_FRAME_POINTERS};
    AddressRange function = entry.range;
    if (entry.is_signal_frame)
        return (FrameFacts){function, {STEP_OUT_OF_SIGNAL, 0, 0}};

    /* Rules that read the program counter are refused. They are a PLT's, which has no frame. */
    FrameRowVec rows = {0};
    entry.range.end = address + 1;
    bool has_rows = unwind_rows(finder->module, &entry, scratch, &rows);
    return (FrameFacts){function, step_for(has_rows ? &vec_last(&rows) : &FRAME_AT_ENTRY)};
}

static bool load(const Sample *sample, uint64_t address, uint64_t *value)
{
    Bytes word;
    if (!bytes_slice(sample->stack, address - sample->registers.stack_pointer, sizeof *value,
                     &word))
        return false;
    memcpy(value, word.data, sizeof *value);
    return true;
}

static bool step_out_of_signal(const Sample *sample, FrameRegisters *registers)
{
    uint64_t saved = registers->stack_pointer + offsetof(ucontext_t, uc_mcontext.gregs);
    return load(sample, saved + REG_RBP * sizeof(greg_t), &registers->frame_pointer) &&
           load(sample, saved + REG_RSP * sizeof(greg_t), &registers->stack_pointer) &&
           load(sample, saved + REG_RIP * sizeof(greg_t), &registers->address);
}

bool frame_step(const Sample *sample, FrameStep step, FrameRegisters *registers)
{
    if (step.kind == STEP_OUT_OF_SIGNAL)
        return step_out_of_signal(sample, registers);
    uint64_t frame =
        (step.kind == STEP_BY_STACK_POINTER ? registers->stack_pointer : registers->frame_pointer) +
        (uint64_t)step.frame_offset;
    if (step.kind == STEP_NONE || frame <= registers->stack_pointer)
        return false;
    /* In an epilogue the slot lies below the copy, and the register is already restored. */
    if (step.saved_frame_offset)
        load(sample, frame + (uint64_t)step.saved_frame_offset, &registers->frame_pointer);
    registers->stack_pointer = frame;
    return load(sample, frame - FRAME_SLOT_BYTES, &registers->address);
}
