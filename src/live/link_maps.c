#include "live/link_maps.h"

#include <link.h>

enum { MAX_NAMESPACES = 16, MAX_LIBRARIES = 1 << 14 };

/* Reads the state of the namespace at `*address`, and moves that on to the next. */
static bool read_namespace(const Process *process, uint64_t *address, struct r_debug *state)
{
    struct r_debug_extended extended;
    if (!*address || !process_read(process, *address, &extended, sizeof extended))
        return false;
    *state = extended.base;
    *address = state->r_version > 1 ? (uint64_t)extended.r_next : 0;
    return true;
}

bool loader_is_busy(const Process *process)
{
    uint64_t address = process->loader_state;
    struct r_debug state;
    for (int i = 0; i < MAX_NAMESPACES && read_namespace(process, &address, &state); i++)
        if (state.r_state != RT_CONSISTENT)
            return true;
    return false;
}

/* An auditor may load something while the first waits. */
Namespace namespace_being_filled(const Process *process)
{
    uint64_t address = process->loader_state;
    struct r_debug state;
    Namespace found = NAMESPACE_NONE;
    for (int i = 0; i < MAX_NAMESPACES && read_namespace(process, &address, &state); i++)
        if (state.r_state == RT_ADD)
            found = i ? NAMESPACE_OTHER : NAMESPACE_FIRST;
    return found;
}

Namespace namespace_that_lists(const Process *process, uint64_t bias)
{
    uint64_t address = process->loader_state;
    struct r_debug state;
    for (int i = 0; i < MAX_NAMESPACES && read_namespace(process, &address, &state); i++) {
        struct link_map link = {.l_next = state.r_map};
        for (int n = 0; n < MAX_LIBRARIES && link.l_next &&
                        process_read(process, (uint64_t)link.l_next, &link, sizeof link);
             n++)
            if (link.l_addr == bias)
                return i ? NAMESPACE_OTHER : NAMESPACE_FIRST;
    }
    return NAMESPACE_NONE;
}
