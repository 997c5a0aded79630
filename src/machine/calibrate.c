/* A chain of additions gives the length of a cycle. Every kernel runs very briefly, many times and
 * in turn with the others, and only its best time counts: other work on the machine can make a run
 * slower but never faster.
 *
 * Time cannot tell which instructions share a unit. That is taken from the nearest shipped model,
 * whose figures are kept where they agree with the measurement and are scaled where they do not. */
#include "machine/calibrate.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/output.h"
#include "flow/schedule.h"
#include "machine/probes.h"
#include "machine/rules.h"
#include "machine/shipped.h"

enum { PASSES = 1000, RUN_NANOSECONDS = 20000, TRIAL_ROUNDS = 16, TRIALS = 5 };

static const double TOLERANCE = 0.12, MAX_CYCLES = 1000, MIN_CYCLES = 0.02, MAX_WIDTH = 16;

typedef struct {
    Kernel *kernel;
    uint64_t rounds;
    double nanoseconds; /* the least so far */
} Trial;

typedef struct {
    VEC(Trial) trials;
    const Model *base;
    Resources resources;
    FILE *out;
    Arena *arena;
} Calibration;

static double time_kernel(Kernel *kernel, uint64_t rounds)
{
    _Alignas(KERNEL_MEMORY_BYTES) static uint8_t memory[KERNEL_MEMORY_BYTES];
    kernel(1, memory); /* into the caches */
    uint64_t start = monotonic_nanoseconds();
    kernel(rounds, memory);
    return (double)(monotonic_nanoseconds() - start);
}

static void add_trial(Calibration *calibration, Kernel *kernel)
{
    double least = INFINITY;
    if (!kernel)
        return;
    for (int i = 0; i < TRIALS; i++)
        least = fmin(least, time_kernel(kernel, TRIAL_ROUNDS));
    uint64_t rounds = (uint64_t)(TRIAL_ROUNDS * RUN_NANOSECONDS / fmax(least, TRIAL_ROUNDS)) + 1;
    vec_push(calibration->arena, &calibration->trials, (Trial){kernel, rounds, INFINITY});
}

static void run_trials(Calibration *calibration)
{
    add_trial(calibration, SLOT_KERNEL);
    add_trial(calibration, STRADDLING_KERNEL);
    add_trial(calibration, FORWARDING_KERNEL);
    add_trial(calibration, RENAMING_KERNEL);
    add_trial(calibration, has_extension(AVX2) ? VECTOR_FORWARDING_KERNEL : NULL);
    /* AVX-512 may lower the clock for a while, so it has the last passes to itself. */
    for (int is_wide = 0; is_wide < 2; is_wide++) {
        uint32_t first = is_wide ? calibration->trials.count : 0;
        for (const Probe *probe = PROBES; probe < PROBES + PROBE_COUNT; probe++) {
            if (has_extension(probe->extension) && (probe->extension == AVX512) == is_wide) {
                add_trial(calibration, probe->chained);
                add_trial(calibration, probe->independent);
            }
        }
        for (int pass = 0; pass < PASSES; pass++) {
            for (uint32_t i = first; i < calibration->trials.count; i++) {
                Trial *trial = &calibration->trials.items[i];
                trial->nanoseconds =
                    fmin(trial->nanoseconds, time_kernel(trial->kernel, trial->rounds));
            }
        }
    }
}

static double step_nanoseconds(const Calibration *calibration, Kernel *kernel)
{
    double least = INFINITY;
    VEC_EACH (trial, &calibration->trials)
        if (trial->kernel == kernel)
            least = fmin(least, trial->nanoseconds / (double)(trial->rounds * KERNEL_REPEATS));
    return least;
}

static double step_cycles(const Calibration *calibration, Kernel *kernel)
{
    double cycles =
        step_nanoseconds(calibration, kernel) / step_nanoseconds(calibration, CYCLE_KERNEL);
    return fmin(fmax(cycles, MIN_CYCLES), MAX_CYCLES);
}

/* Most are whole numbers. */
static double tidy_latency(double cycles)
{
    cycles = fmax(cycles, 0);
    return fabs(cycles - round(cycles)) < 0.25 ? round(cycles) : round(cycles * 10) / 10;
}

static Cost base_cost(const Calibration *calibration, const char *form)
{
    bool is_known;
    return *model_cost(calibration->base, form, &is_known);
}

static double measured_latency(const Calibration *calibration, const Probe *probe)
{
    if (!probe->chained)
        return base_cost(calibration, probe->form).latency;
    double partner = probe->partner ? base_cost(calibration, probe->partner).latency : 0;
    return tidy_latency(step_cycles(calibration, probe->chained) - partner);
}

/* Writes the cost's units so that one instruction starts every `pace` cycles. */
static void write_uses(const Calibration *calibration, Cost cost, double pace)
{
    double width = calibration->resources.issue_width;
    cost.slots = (uint8_t)fmax(1, fmin(cost.slots, pace * width * (1 + TOLERANCE)));
    LoopSpeed speed = find_loop_speed((Operations){&(Operation){.cost = &cost}, 1, 0},
                                      &calibration->resources, calibration->arena);
    bool agrees = fabs(pace / speed.cycles - 1) < TOLERANCE;
    double factor = agrees ? 1 : pace / speed.bounds[BOUND_BY_UNITS];
    for (const UnitUse *use = cost.uses; use < cost.uses + cost.use_count; use++) {
        bool is_scaled = factor < 1 || !(use->units & ~speed.units);
        double cycles = fmax(is_scaled ? use->cycles * factor : use->cycles, MIN_CYCLES);
        fprintf(calibration->out, " %s",
                model_units_name(calibration->base, use->units, calibration->arena));
        if (cycles != 1)
            fprintf(calibration->out, "*%g", round(cycles * 100) / 100);
    }
    if (cost.slots != 1)
        fprintf(calibration->out, " slots=%u", cost.slots);
}

static void write_rule(const Calibration *calibration, const Probe *probe)
{
    double pace = step_cycles(calibration, probe->independent);
    fprintf(calibration->out, "\n# %s: one every %.2f cycles\n%s : %g", probe->form, pace,
            probe->rule, measured_latency(calibration, probe));
    write_uses(calibration, base_cost(calibration, probe->form), pace);
    fputc('\n', calibration->out);
}

static void write_front_end(Calibration *calibration)
{
    Resources *resources = &calibration->resources;
    double width = round(1 / step_cycles(calibration, SLOT_KERNEL));
    resources->issue_width = (uint32_t)fmin(fmax(width, 1), MAX_WIDTH);
    bool stops_at_lines = step_cycles(calibration, STRADDLING_KERNEL) > 1.5;
    fprintf(calibration->out, "width %u\nfetch %u\n", resources->issue_width,
            stops_at_lines ? MAX(resources->fetch_width, resources->issue_width) : 0);
}

static void write_forwarding(const Calibration *calibration)
{
    fprintf(calibration->out, "forwarding %g",
            tidy_latency(step_cycles(calibration, FORWARDING_KERNEL) - 1));
    if (has_extension(AVX2))
        fprintf(calibration->out, " %g",
                tidy_latency(step_cycles(calibration, VECTOR_FORWARDING_KERNEL)));
    fprintf(calibration->out, "\nrenaming %g\n",
            tidy_latency(step_cycles(calibration, RENAMING_KERNEL) - 1));
}

static void write_model(Calibration *calibration)
{
    Processor processor = this_processor();
    calibration->resources = *model_resources(calibration->base);
    fprintf(calibration->out,
            "# Measured by `hone analyze --calibrate` on %s family %u model %u, at %.2f GHz.\n"
            "extends %s\n",
            processor.vendor, processor.family, processor.model,
            1 / step_nanoseconds(calibration, CYCLE_KERNEL), model_name(calibration->base));
    write_front_end(calibration);
    write_forwarding(calibration);
    for (const Probe *probe = PROBES; probe < PROBES + PROBE_COUNT; probe++)
        if (has_extension(probe->extension))
            write_rule(calibration, probe);
}

const char *calibrate(const char *path, Arena *arena, Error *err)
{
    Output output;
    Calibration calibration = {
        .base = model_read(nearest_shipped_model(this_processor()), arena, err), .arena = arena};
    uint32_t mode = path ? DEFFILEMODE : S_IRUSR | S_IWUSR;
    path = path ? path : calibration_path(true, arena, err);
    if (!calibration.base || !path || !output_open(&output, path, mode, err))
        return NULL;
    calibration.out = output.file;
    run_trials(&calibration);
    write_model(&calibration);
    return output_commit(&output, err) ? path : NULL;
}
