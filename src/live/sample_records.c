#include "live/sample_records.h"

#include <asm/perf_regs.h>

enum { ID_BYTES = 4, FIELD_BYTES = 8 };

void event_request_fields(struct perf_event_attr *attributes, bool has_branches)
{
    attributes->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                              PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
                              (has_branches ? PERF_SAMPLE_BRANCH_STACK : 0);
    attributes->branch_sample_type =
        has_branches ? PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY : 0;
    attributes->sample_regs_user =
        1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;
    attributes->sample_stack_user = SAMPLED_STACK_BYTES;
    attributes->sample_id_all = 1;
    attributes->mmap = attributes->mmap2 = 1;
    attributes->comm = attributes->comm_exec = 1;
    attributes->task = 1;
}

uint64_t event_time_offset(struct perf_event_header header)
{
    return header.type == PERF_RECORD_SAMPLE ? sizeof header + FIELD_BYTES + 2 * ID_BYTES
                                             : (uint64_t)header.size - FIELD_BYTES;
}

static uint64_t read_field(Reader *reader)
{
    return read_unsigned(reader, FIELD_BYTES);
}

static uint32_t read_id(Reader *reader)
{
    return (uint32_t)read_unsigned(reader, ID_BYTES);
}

/* A counter can overflow just before the kernel is entered. The registers then still hold the place
 * in the program, so their address wins. */
static void read_sample(Reader *reader, bool has_branches, Event *event)
{
    Sample *sample = &event->sample;
    event->kind = EVENT_SAMPLE;
    sample->registers.address = read_field(reader);
    event->process = read_id(reader);
    event->thread = read_id(reader);
    read_field(reader); /* the time */
    uint64_t branch_count = has_branches ? read_field(reader) : 0;
    sample->branches =
        read_bytes(reader, MIN(branch_count, UINT16_MAX) * sizeof(struct perf_branch_entry));
    uint64_t abi = read_field(reader);
    if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
        sample->registers.frame_pointer = read_field(reader);
        sample->registers.stack_pointer = read_field(reader);
        sample->registers.address = read_field(reader);
    }
    sample->stack = read_bytes(reader, read_field(reader));
    uint64_t filled = sample->stack.size ? read_field(reader) : 0;
    sample->stack.size = abi == PERF_SAMPLE_REGS_ABI_64 ? MIN(sample->stack.size, filled) : 0;
}

static void read_mapping(Reader *reader, Event *event)
{
    CodeMapping *mapping = &event->mapping;
    event->kind = EVENT_MAPPING;
    event->process = read_id(reader);
    event->thread = read_id(reader);
    mapping->range.start = read_field(reader);
    mapping->range.end = mapping->range.start + read_field(reader);
    mapping->offset = read_field(reader);
    read_field(reader); /* the device, which layered file systems report in another way than stat */
    mapping->inode = read_field(reader);
    read_bytes(reader, 2 * FIELD_BYTES); /* the inode's generation, protection and flags */
    mapping->path = read_string(reader);
}

Event event_parse(Bytes record, bool has_branches)
{
    Reader reader = reader_over(record);
    uint32_t type = read_id(&reader), flags = (uint16_t)read_id(&reader);
    Event event = {0};
    if (type == PERF_RECORD_SAMPLE) {
        read_sample(&reader, has_branches, &event);
    } else if (type == PERF_RECORD_MMAP2) {
        read_mapping(&reader, &event);
    } else if (type == PERF_RECORD_FORK) {
        event.kind = EVENT_NEW_THREAD;
        event.process = read_id(&reader);
        event.parent_process = read_id(&reader);
        event.thread = read_id(&reader);
    } else if (type == PERF_RECORD_COMM && (flags & PERF_RECORD_MISC_COMM_EXEC)) {
        event.kind = EVENT_EXEC;
        event.process = read_id(&reader);
    } else if (type == PERF_RECORD_LOST) {
        event.kind = EVENT_LOSS;
        read_field(&reader); /* the event's id */
        event.lost = read_field(&reader);
    }
    return reader.failed ? (Event){0} : event;
}
