#include "live/sites.h"

#include <string.h>
#include <unistd.h>

#include "live/link_maps.h"

/* The library's bytes of the first site that has any at or after `address`, as far as they lie in
 * the range. Empty, at its end, if there are none. */
static AddressRange next_site_bytes(const Loaded *module, uint64_t address, uint64_t end)
{
    const AddressVec *sites = &module->file->sites;
    uint64_t offset = address - module->bias;
    uint32_t index = vec_count_below(sites, offset - MIN(offset, SITE_BYTES - 1));
    if (index == sites->count)
        return (AddressRange){end, end};
    uint64_t site = module->bias + sites->items[index];
    return (AddressRange){MIN(MAX(site + SITE_SWITCH, address), end), MIN(site + SITE_BYTES, end)};
}

/* Both hold a version of the page at `address`. Returns whether `to` has changed. */
static bool copy_site_bytes(const Loaded *module, uint64_t address, uint8_t *to,
                            const uint8_t *from)
{
    bool changed = false;
    for (AddressRange bytes = {.end = address}; bytes.end < address + PAGE_BYTES;) {
        bytes = next_site_bytes(module, bytes.end, address + PAGE_BYTES);
        for (uint64_t i = bytes.start - address; i < bytes.end - address; i++) {
            changed |= to[i] != from[i];
            to[i] = from[i];
        }
    }
    return changed;
}

/* Each system call orders the accesses around it. */
bool sites_claim(Process *process, const Loaded *module)
{
    if (!has_sites(module))
        return true;
    uint64_t guard = module->bias + module->file->facts.site_guard;
    uint8_t ticket = 0, changers = 0;
    process_read(process, guard + offsetof(SiteState, ticket), &ticket, sizeof ticket);
    ticket = ticket % UINT8_MAX + 1;
    process_write(process, guard + offsetof(SiteState, ticket), &ticket, sizeof ticket);
    if (!addresses_contain(&process->claims, guard)) {
        vec_push(&process->arena, &process->claims, guard);
        addresses_sort_unique(&process->claims);
    }
    process_read(process, guard + offsetof(SiteState, changers), &changers, sizeof changers);
    return changers == 0;
}

bool sites_claim_all(Process *process)
{
    bool are_still = true;
    VEC_EACH (module, &process->modules)
        if (module->package && package_measures(module->package))
            are_still &= sites_claim(process, module);
    if (!are_still && loader_is_busy(process)) /* The modules may not stay. */
        sites_release(process);
    return are_still;
}

void sites_release(Process *process)
{
    const uint8_t none = 0;
    while (process->claims.count)
        process_write(process, vec_pop(&process->claims) + offsetof(SiteState, ticket), &none,
                      sizeof none);
}

bool sites_carry(const Process *process, const Loaded *module, uint64_t to)
{
    AddressRange text = module->overlay.module.in_use;
    uint8_t in_use[PAGE_BYTES], parked[PAGE_BYTES];
    for (uint64_t page = text.start;
         (page = next_site_bytes(module, page, text.end).start) < text.end; page += PAGE_BYTES) {
        page -= page % PAGE_BYTES;
        uint64_t twin = to + (page - text.start);
        if (!process_read(process, page, in_use, PAGE_BYTES) ||
            !process_read(process, twin, parked, PAGE_BYTES) ||
            (copy_site_bytes(module, page, parked, in_use) &&
             !process_write(process, twin, parked, PAGE_BYTES)))
            return false;
    }
    return true;
}

bool write_around_sites(const Process *process, const Loaded *module, uint64_t address, Bytes bytes)
{
    for (uint64_t at = address, end = address + bytes.size; at < end;) {
        AddressRange spared = next_site_bytes(module, at, end);
        if (!process_write(process, at, bytes.data + (at - address), spared.start - at))
            return false;
        at = spared.end;
    }
    return true;
}

bool read_both_pages(const Process *process, const Loaded *module, uint64_t address,
                     uint8_t in_use[PAGE_BYTES], uint8_t original[PAGE_BYTES])
{
    const ModuleFacts *facts = &module->file->facts;
    uint64_t offset = facts->text_offset + (address - module->bias - facts->text.start);
    memset(original, 0, PAGE_BYTES);
    if (!process_read(process, address, in_use, PAGE_BYTES) ||
        pread(module->file->file, original, PAGE_BYTES, (off_t)offset) <= 0)
        return false;
    AddressRange patched = module->overlay.module.in_use;
    if (module->package && module->package->handle && range_contains(patched, address)) {
        const uint8_t *pages = package_piece(module->package->header, PIECE_PATCHED);
        memcpy(original, pages + (address - patched.start), PAGE_BYTES);
    }
    copy_site_bytes(module, address, original, in_use);
    return true;
}

static bool page_is_changed(const Process *process, const Loaded *module, uint64_t address)
{
    uint8_t in_use[PAGE_BYTES], original[PAGE_BYTES];
    return !read_both_pages(process, module, address, in_use, original) ||
           memcmp(original, in_use, PAGE_BYTES) != 0;
}

bool text_is_changed(const Process *process, pid_t tid, const Loaded *module, AddressRange range)
{
    Arena scratch = {0};
    AddressVec pages = modified_pages(tid, range, &scratch);
    bool is_changed = false;
    VEC_EACH (page, &pages)
        is_changed = is_changed || page_is_changed(process, module, *page);
    arena_free(&scratch);
    return is_changed;
}
