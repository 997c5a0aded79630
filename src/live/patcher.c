#include "live/patcher.h"

#include <ucontext.h>
#include <unistd.h>

#include "live/mapper.h"
#include "live/modules.h"
#include "live/sites.h"
#include "x86/encode.h"

enum { BYTES_PER_PAUSE = 4 << 20, STACK_BYTES_SEARCHED = 32 << 10 };

static uint64_t bytes_to_patch(const Loaded *module)
{
    if (!module->package || module->package->way != INTO_RUNNING_MODULE || module->is_new)
        return 0;
    return module->package->header->pieces[PIECE_PATCHED].size - module->patched;
}

bool prepare_patching(Process *process)
{
    uint8_t *pages = NULL;
    VEC_EACH (module, &process->modules)
        for (uint64_t done = 0, size; (size = MIN(bytes_to_patch(module) - done, BYTES_PER_PAUSE));
             done += size) {
            uint64_t address = module->overlay.module.in_use.start + module->patched + done;
            pages = heap_resize(pages, BYTES_PER_PAUSE, 1);
            if (process_read(process, address, pages, size))
                write_around_sites(process, module, address, (Bytes){pages, size});
        }
    bool has_work = pages;
    free(pages);
    return has_work;
}

static int compare_with_interior(const void *key, const void *patch)
{
    uint32_t offset = *(const uint32_t *)key, start = *(const uint32_t *)patch;
    return offset <= start ? -1 : offset >= start + JUMP_BYTES;
}

static bool is_inside_patch(const Process *process, uint64_t address)
{
    VEC_EACH (module, &process->modules) {
        if (!bytes_to_patch(module) || !range_contains(module->overlay.module.in_use, address))
            continue;
        const PackageHeader *header = module->package->header;
        uint32_t offset = (uint32_t)(address - module->overlay.module.in_use.start);
        return bsearch(&offset, package_piece(header, PIECE_PATCHES),
                       header->pieces[PIECE_PATCHES].size / sizeof offset, sizeof offset,
                       compare_with_interior);
    }
    return false;
}

/* A signal handler returns to the place in its frame, where the code segment follows soon after. */
void note_resumptions(const Thread *thread, AddressVec *addresses, Arena *arena)
{
    enum { DISTANCE = REG_CSGSFS - REG_RIP };
    Registers registers;
    uint64_t stack[STACK_BYTES_SEARCHED / sizeof(uint64_t)];
    if (!thread->is_held || !thread_registers(thread, &registers))
        return;
    ssize_t size = pread(thread->process->memory, stack, sizeof stack,
                         (off_t)align_up(registers.rsp, sizeof *stack));
    for (ssize_t i = 0; i + DISTANCE < size / (ssize_t)sizeof *stack; i++)
        if ((uint16_t)stack[i + DISTANCE] == USER_CODE_SEGMENT)
            vec_push(arena, addresses, stack[i]);
    vec_push(arena, addresses, registers.rip);
}

static bool is_in_the_way(const Thread *thread)
{
    Arena scratch = {0};
    AddressVec addresses = {0};
    bool is_inside = false;
    note_resumptions(thread, &addresses, &scratch);
    VEC_EACH (address, &addresses)
        is_inside |= is_inside_patch(thread->process, *address);
    arena_free(&scratch);
    return is_inside;
}

PatchProgress patch_some(Thread *held, Error *err)
{
    Process *process = held->process;
    const Thread *thread;
    if (!process->has_busy_copies) {
        modules_forget_unmapped(held);
        if (!overlays_switch(held, SWITCH_COPIES_ON, err))
            return PATCH_FAILED;
        process->has_busy_copies = true;
    }
    LIST_FOREACH (thread, &process->threads, siblings)
        if (is_in_the_way(thread))
            return PATCH_LATER;

    uint64_t budget = BYTES_PER_PAUSE;
    VEC_EACH (module, &process->modules) {
        uint64_t size = MIN(bytes_to_patch(module), budget);
        if (size && !overlay_write_patches(process, module, module->patched, size, err))
            return PATCH_FAILED;
        module->patched += size;
        budget -= size;
        if (bytes_to_patch(module))
            return PATCH_LATER;
    }
    LIST_FOREACH (thread, &process->threads, siblings)
        if (thread->is_held)
            move_into_loop(thread);
    return PATCH_DONE;
}

void leave_islands(const Process *process)
{
    const Thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings) {
        Registers registers;
        uint8_t jump[JUMP_BYTES];
        if (!thread->is_held || !thread_registers(thread, &registers) ||
            !process_read(process, registers.rip, jump, sizeof jump) || jump[0] != JUMP_BYTE)
            continue;
        uint64_t target =
            registers.rip + JUMP_BYTES + (uint64_t)signed_field(jump + 1, sizeof(int32_t));
        VEC_EACH (module, &process->modules)
            if (module->package && range_contains(module->overlay.module.in_use, registers.rip) &&
                range_contains(module->overlay.copies.in_use, target)) {
                registers.rip = target;
                thread_set_registers(thread, &registers);
            }
    }
}
