#include "online/fit.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "online/modules.h"

enum {
    WINDOW = 128, /* samples */
    GRAIN_BYTES = 16,
    PLACE_BYTES = 1024,
    HEAVY_PLACE = WINDOW / 16, /* fewer samples than this are mostly chance */
    MOVED_SAMPLES = WINDOW / 3,
};

static const double FALL_IN_FIT = 0.2;

static struct {
    OnlineSample latest[WINDOW], reference[WINDOW];
    uint64_t count, compared_at; /* of all samples so far */
    bool has_reference;
} window;

OnlineSamples take_samples(Arena *arena)
{
    SpotCheckVec checks = steering_take_checks(&online.steering, arena);
    OnlineSamples samples = {0};
    VEC_EACH (check, &checks) {
        OnlineModule *module = check->file ? online_module_for(check->file) : NULL;
        uint64_t address =
            module && module->is_eligible ? original_address(module, check->address) : 0;
        vec_push(arena, &samples, (OnlineSample){address ? module : NULL, address});
        window.latest[window.count++ % WINDOW] = vec_last(&samples);
    }
    return samples;
}

static uint64_t grain_of(const OnlineModule *module, uint64_t address)
{
    return (address - module->sighting.facts.text.start) / GRAIN_BYTES;
}

static void mark_trained(const OnlineModule *module, const ProfileBlock *block, uint8_t *map)
{
    uint64_t end = profile_block_end(block);
    AddressRange text = module->sighting.facts.text;
    if (block->count && end > block->address && block->address >= text.start && end <= text.end)
        for (uint64_t i = grain_of(module, block->address); i <= grain_of(module, end - 1); i++)
            map[i / CHAR_BIT] |= 1 << i % CHAR_BIT;
}

const uint8_t *map_trained_code(const OnlineModule *module, Arena *arena)
{
    const Program *program = &module->copier.program;
    uint8_t *map = arena_array(arena, uint8_t,
                               grain_of(module, module->sighting.facts.text.end) / CHAR_BIT + 1);
    VEC_EACH (function, &module->hottest) {
        const Region *entry = program_entry_at(program, (*function)->address);
        if (entry && module->copier.copies[region_number(program, entry)])
            VEC_EACH (block, &(*function)->blocks)
                mark_trained(module, block, map);
    }
    return map;
}

static bool fits(const hone_code *code, OnlineSample sample)
{
    if (!sample.module)
        return true;
    uint64_t grain = grain_of(sample.module, sample.address);
    VEC_EACH (part, &code->parts)
        if (part->module == sample.module &&
            range_contains(sample.module->sighting.facts.text, sample.address))
            return part->trained[grain / CHAR_BIT] >> grain % CHAR_BIT & 1;
    return false;
}

static double share_that_fits(const hone_code *code, const OnlineSample *samples, uint64_t count)
{
    uint64_t fitting = 0;
    for (uint64_t i = 0; i < count; i++)
        fitting += fits(code, samples[i]);
    return count ? (double)fitting / (double)count : 1;
}

double fit_of(const hone_code *code)
{
    return share_that_fits(code, window.latest, MIN(window.count, WINDOW));
}

static uint32_t count_near(const OnlineSample *samples, OnlineSample sample)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < WINDOW; i++)
        count += samples[i].module == sample.module &&
                 samples[i].address / PLACE_BYTES == sample.address / PLACE_BYTES;
    return count;
}

/* How many of the samples lie in heavy places, beyond what the others have there. */
static double count_excess(const OnlineSample *samples, const OnlineSample *others)
{
    double excess = 0;
    for (uint32_t i = 0; i < WINDOW; i++) {
        uint32_t own = count_near(samples, samples[i]), theirs = count_near(others, samples[i]);
        if (samples[i].module && own >= HEAVY_PLACE && own > theirs)
            excess += (double)(own - theirs) / own;
    }
    return excess;
}

/* A flat profile has no heavy places. There, only the fit can tell. */
static bool differs_from_reference(void)
{
    return fmax(count_excess(window.latest, window.reference),
                count_excess(window.reference, window.latest)) >= MOVED_SAMPLES ||
           (online.patched && share_that_fits(online.patched, window.reference, WINDOW) >=
                                  fit_of(online.patched) + FALL_IN_FIT);
}

PhaseNews phase_news(void)
{
    if (window.count < window.compared_at + WINDOW)
        return NO_PHASE_NEWS;
    bool has_changed = window.has_reference && differs_from_reference();
    if (has_changed || !window.has_reference)
        memcpy(window.reference, window.latest, sizeof window.latest);
    window.has_reference = true;
    window.compared_at = window.count;
    return has_changed ? PHASE_HAS_CHANGED : PHASE_LASTS;
}

void reset_phase(void)
{
    window.has_reference = window.count >= WINDOW;
    memcpy(window.reference, window.latest, sizeof window.latest);
    window.compared_at = window.count;
}
