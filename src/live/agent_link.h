/* agent_link.h - hone's side of runtime/agent.h. */
#pragma once

#include "live/tracee.h"

#define AGENT_FIELD(process, field)                                                                \
    ((process)->agent + AGENT_TEXT_BYTES + offsetof(AgentData, field))

/* Maps an agent near `neighbour`, which is in the loader, or reads the table of the one that is
 * there. The process has a runner. */
bool agent_install(Thread *thread, const Maps *maps, uint64_t neighbour, Error *err);
bool agent_read_table(Process *process);

/* Learns afresh whether the process has an agent, and what its table holds. */
bool agent_find(Process *process);
bool agent_lists(const Process *process, const Loaded *module);

/* Points the module's symbols at the agent, and the loader's hook if it is the loader. */
void agent_hook_module(Process *process, const Loaded *module);

/* For a module that has been relocated already. */
void agent_hook_slots(const Process *process, const Loaded *module);

/* For the modules of other namespaces, whose unwinder may come upon the first one's copies. */
void agent_hook_outsiders(const Process *process, const LoadedVec *modules);

/* A free entry of the table, or NO_INDEX. */
uint32_t agent_free_entry(const Process *process);

/* An overlay whose `text_size` is 0 frees the entry. */
void agent_set_entry(Process *process, uint32_t entry, const AgentOverlay *overlay);

/* Fills in what the agent needs to show an overlay's code and data to unwinders. */
void agent_describe(AgentOverlay *overlay, AddressRange text, AddressRange data,
                    AddressRange frame_index);

/* For a static program that has not yet run, whose unwinder goes by its program headers. */
bool agent_extend_headers(Thread *thread, const Loaded *program);
