/* exception_tables.c - writes exception tables in the layout that elf/exceptions.c describes. */
#include "emit/frame_writer.h"

/* Pads are counted from the fragment's start by default, and an offset of 0 means "no pad". So a
 * pad at that start or below it needs a base of its own. */
static uint64_t choose_pad_base(const FrameDescription *fragment)
{
    uint64_t base = fragment->range.start;
    for (uint32_t i = 0; i < fragment->site_count; i++)
        if (fragment->sites[i].landing_pad)
            base = MIN(base, fragment->sites[i].landing_pad - 1);
    return base;
}

static bool has_actions(const FrameDescription *fragment)
{
    for (uint32_t i = 0; i < fragment->site_count; i++)
        if (fragment->sites[i].action)
            return true;
    return false;
}

/* Sites are joined only where they touch: an exception in a gap ends the program. */
static bool continues(const CallSite *site, const CallSite *next)
{
    return site->range.end == next->range.start && site->landing_pad == next->landing_pad &&
           site->action == next->action;
}

static void write_sites(Buffer *out, const FrameDescription *fragment, uint64_t pad_base)
{
    for (uint32_t i = 0; i < fragment->site_count; i++) {
        CallSite site = fragment->sites[i];
        while (i + 1 < fragment->site_count && continues(&site, &fragment->sites[i + 1]))
            site.range.end = fragment->sites[++i].range.end;
        if (site.range.start == site.range.end)
            continue;
        write_uleb(out, site.range.start - fragment->range.start);
        write_uleb(out, site.range.end - site.range.start);
        write_uleb(out, site.landing_pad ? site.landing_pad - pad_base : 0);
        write_uleb(out, site.action);
    }
}

static size_t uleb_size(uint64_t value)
{
    enum { BITS_PER_BYTE = 7 };
    size_t size = 1;
    while (value >>= BITS_PER_BYTE)
        size++;
    return size;
}

/* `sites_size` covers everything from the end of these fields to the actions. */
static void write_type_fields(Buffer *out, const Handlers *handlers, size_t sites_size)
{
    if (handlers->types.count == 0 && handlers->specifications.count == 0) {
        write_byte(out, DW_EH_PE_omit);
        return;
    }
    bool indirect = false;
    for (uint32_t i = 0; i < handlers->types.count; i++)
        indirect |= handlers->types.items[i].indirect;
    write_byte(out, relative_pointer_encoding(indirect));
    write_uleb(out, sites_size + handlers->actions.count +
                        (size_t)handlers->types.count * RELATIVE_POINTER_BYTES);
}

void write_exception_table(TableWriter *table, const FrameDescription *fragment, Buffer *scratch)
{
    static const Handlers none;
    const Handlers *handlers = has_actions(fragment) ? fragment->handlers : &none;
    uint64_t pad_base = choose_pad_base(fragment);
    Buffer *out = &table->buffer, *sites = scratch;
    sites->size = 0;
    write_sites(sites, fragment, pad_base);

    if (pad_base == fragment->range.start) {
        write_byte(out, DW_EH_PE_omit);
    } else {
        write_byte(out, RELATIVE_POINTER);
        write_relative_pointer(table, pad_base);
    }
    write_type_fields(out, handlers, 1 + uleb_size(sites->size) + sites->size);
    write_byte(out, DW_EH_PE_uleb128);
    write_uleb(out, sites->size);
    write_bytes(out, sites->data, sites->size);

    write_bytes(out, handlers->actions.items, handlers->actions.count);
    for (uint32_t i = handlers->types.count; i-- > 0;)
        write_relative_pointer(table, handlers->types.items[i].address);
    write_bytes(out, handlers->specifications.items, handlers->specifications.count);
}
