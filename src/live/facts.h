/* facts.h - what hone needs to know of any module in a followed process, whether or not it rewrites
 * it. The record is plain data, so it can be cached, and a warm start parses no ELF. */
#pragma once

#include "elf/module.h"
#include "runtime/agent.h"

enum { MAX_HOOK_SITES = 64 };

/* A word that says where a hooked function is. */
typedef struct {
    uint64_t address;
    uint64_t function; /* of a symbol: its value */
    uint32_t hook;
    bool is_symbol; /* else a slot that the loader fills */
} HookSite;

typedef struct {
    Error obstacle; /* why it cannot be rewritten in a process; "" if it can */
    AddressRange image;
    AddressRange text; /* the largest executable segment */
    uint64_t text_offset, code_bytes;
    Elf64_Phdr converted;  /* the segment where `--marks` has put its sites; else zero */
    uint64_t loader_hook;  /* the function that a loader calls for debuggers, if there is room */
    uint64_t loader_state; /* glibc's _r_debug, or 0 */
    uint64_t site_guard;   /* see SiteState */
    char soname[64];       /* its start; "" if it has none */
    uint32_t site_count;
    bool is_module; /* if not, the rest is zero */
    bool position_independent, is_library, is_static;
    bool has_go_code, sets_gs;
    bool checks_for_leaks; /* which it does by tracing itself */
    uint32_t hook_site_count;
    HookSite hook_sites[MAX_HOOK_SITES];
} ModuleFacts;

void module_facts(const Module *module, ModuleFacts *facts);

/* For `hone probe`, which can do with a part of the code: the converted segment becomes the text.
 */
void facts_turn_to_converted(ModuleFacts *facts);
