/* plan_sites.c - the sites of in-source marks. Their no-ops stay, for the program's own metrics. */

#include "base/hash.h"
#include "probe/plan.h"

typedef struct {
    const hone_instruction *instruction;
    hone_site site;
    SelectorSet selectors;
    uint64_t name_hash;
} FoundSite;

typedef struct {
    VEC(FoundSite) sites;
    IndexMap ended; /* the hashes of names that have an end */
    bool has_keyed_end;
} FunctionSites;

static void add_site(Choice *choice, const hone_instruction *instruction, FunctionSites *found)
{
    hone_site site = hone_instruction_site(instruction);
    if (!site.name)
        return;
    const MarkSite *listed = module_site_at(choice->module, site.address);
    FoundSite each = {instruction, site, choice->of_sites[listed - choice->module->sites.items],
                      hash_text(site.name)};
    bool is_keyed = site.kind == HONE_SITE_END && site.reg != HONE_NO_REGISTER;
    found->has_keyed_end |= is_keyed;
    if (each.selectors || is_keyed)
        vec_push(&choice->arena, &found->sites, each);
    if (site.kind == HONE_SITE_END)
        map_put(&choice->arena, &found->ended, each.name_hash, 0);
}

static Probe *probe_of_site(Plan *plan, const FoundSite *found, ProbeKind kind)
{
    uint32_t known = map_get(&plan->site_probes, found->name_hash + kind);
    if (known != NO_INDEX) {
        plan_use_probe(plan, plan->uses.items[known].probe);
        return plan->uses.items[known].probe;
    }
    SelectorSet selectors =
        found->selectors & (kind == PROBE_POINT ? plan->choice.selectors->measured : UINT64_MAX);
    map_put(&plan->choice.arena, &plan->site_probes, found->name_hash + kind, plan->uses.count);
    return plan_add_probe(plan,
                          (Probe){.kind = kind, .name = found->site.name, .selectors = selectors});
}

static Cue cue_of_site(Plan *plan, const FunctionSites *all, const FoundSite *found)
{
    static const CueRole roles[] = {[HONE_SITE_POINT] = CUE_POINT,
                                    [HONE_SITE_INTEGER] = CUE_INTEGER,
                                    [HONE_SITE_REAL] = CUE_REAL,
                                    [HONE_SITE_BEGIN] = CUE_BEGIN,
                                    [HONE_SITE_END] = CUE_END};
    Cue cue = {.role = roles[found->site.kind], .name_hash = found->name_hash};
    if (cue.role == CUE_END && found->site.reg != HONE_NO_REGISTER)
        return (Cue){
            .role = CUE_KEYED_END, .key_count = plan->keys.count, .keys = plan->keys.items};
    if (cue.role != CUE_END)
        cue.probe =
            probe_of_site(plan, found, cue.role == CUE_BEGIN ? PROBE_INTERVAL : PROBE_POINT);
    if (cue.role == CUE_BEGIN)
        cue.ends_here = map_get(&all->ended, found->name_hash) != NO_INDEX ||
                        (found->site.key && all->has_keyed_end);
    return cue;
}

/* Of the whole module, since a compiler that does not inline ends them all in one function. */
static void list_keys(Plan *plan)
{
    const Module *module = plan->choice.module;
    VEC_EACH (site, &module->sites)
        if (plan->choice.of_sites[site - module->sites.items] && site->kind == SITE_BEGIN &&
            site->key)
            vec_push(&plan->choice.arena, &plan->keys, (SiteKey){site->key, hash_text(site->name)});
    vec_sort_by_address(&plan->keys);
    if (plan->keys.count)
        plan->keys.items = plan_keep(plan, plan->keys.items, plan->keys.count * sizeof(SiteKey));
    plan->has_keys = true;
}

void plan_sites(Plan *plan, hone_function *function)
{
    FunctionSites all = {0};
    const hone_block *block;
    const hone_instruction *instruction;
    for (size_t i = 0; (block = hone_function_block(function, i)); i++)
        for (size_t j = 0; (instruction = hone_block_instruction(block, j)); j++)
            add_site(&plan->choice, instruction, &all);
    if (all.has_keyed_end && !plan->has_keys)
        list_keys(plan);
    VEC_EACH (found, &all.sites) {
        bool has_value = found->site.reg != HONE_NO_REGISTER;
        hone_arg value = has_value ? hone_arg_register(found->site.reg) : (hone_arg){0};
        if (found->selectors || plan->keys.count)
            plan_record(plan, hone_before(found->instruction),
                        plan_add_cue(plan, cue_of_site(plan, &all, found)),
                        has_value ? &value : NULL);
    }
}
