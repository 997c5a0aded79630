#include "online/observe.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "online/cache.h"
#include "online/fit.h"
#include "online/modules.h"
#include "profile/merge.h"
#include "profile/scale.h"

enum {
    SAMPLES_PER_SPAN = 400,     /* a span is the length of a burst */
    SHORTEST_INTERVAL = 100000, /* between samples, in nanoseconds */
    LONGEST_INTERVAL = 2000000,
    SHORTEST_BURST = 10000000, /* unless there is only one */
    PLANNED_BURSTS = 8,
    MAX_EXTENSION = 3,             /* times the planned length */
    LOOP_SHARE = 300,              /* of the samples, for a function's loops to get entries */
    BYTES_PER_CALL_A_SECOND = 400, /* a larger callee is not worth counting */
    SMALL_CALLEE_BYTES = 1024,
    END_BRANCH_BYTES = 4,
    WEIGHT_UNIT = 16,
};

/* A module's share of the samples has to pay for its survey. */
static const double LEAST_SHARE = 0.01, SHARE_PER_BYTE = 2e-9;

/* Of the samples. A function that is found in one of the program's phases can only be counted when
 * that phase comes round again. */
static const double MOST_UNCOUNTED = 0.03;

/* A counting version in one observation. */
typedef struct {
    CachedVersion *version;
    uint64_t nanoseconds, unread; /* in `counts`, and since those were read */
    Profile counts;
} Counted;

typedef struct {
    OnlineModule *module;
    AddressVec samples;
    uint32_t samples_seen;
    uint32_t *function_samples; /* by region number; NULL until the module is hot */
    bool *has_run;              /* the same: some burst has counted it */
    IndexVec newcomers;
    VEC(Counted) counted;
} Watched;

typedef struct {
    VEC(Watched) modules;
    uint64_t sample_count, nanoseconds;
    Arena arena;
} Observer;

static Watched *watched_for(Observer *observer, OnlineModule *module)
{
    VEC_EACH (watched, &observer->modules)
        if (watched->module == module)
            return watched;
    vec_push(&observer->arena, &observer->modules, (Watched){.module = module});
    return &vec_last(&observer->modules);
}

static void gather_samples(Observer *observer)
{
    OnlineSamples samples = take_samples(&observer->arena);
    observer->sample_count += samples.count;
    VEC_EACH (sample, &samples) {
        Watched *watched = sample->module ? watched_for(observer, sample->module) : NULL;
        if (watched)
            vec_push(&observer->arena, &watched->samples, sample->address);
    }
}

static void add_newcomer(Observer *observer, Watched *watched, const Region *entry)
{
    OnlineModule *module = watched->module;
    uint32_t number = region_number(&module->copier.program, entry);
    if (module->is_counted[number] || module->copier.reasons[number] || entry->is_stub)
        return;
    module->is_counted[number] = true;
    vec_push(&observer->arena, &watched->newcomers, number);
}

static bool is_hot(const Observer *observer, const Watched *watched)
{
    const OnlineModule *module = watched->module;
    double cost =
        module->is_surveyed ? 0 : (double)module->sighting.facts.code_bytes * SHARE_PER_BYTE;
    return watched->samples.count >= (LEAST_SHARE + cost) * (double)observer->sample_count;
}

static void begin_counting(Observer *observer, Watched *watched, CachedVersion *version)
{
    steering_clear_counts(&online.steering, &version->version);
    vec_push(&observer->arena, &watched->counted, (Counted){.version = version});
}

static void find_sampled_functions(Observer *observer, Watched *watched)
{
    OnlineModule *module = watched->module;
    const Program *program = &module->copier.program;
    if (!watched->function_samples) {
        if (!is_hot(observer, watched) || !survey_online_module(module))
            return;
        watched->function_samples = arena_array(&observer->arena, uint32_t, program->regions.count);
        watched->has_run = arena_array(&observer->arena, bool, program->regions.count);
        VEC_EACH (version, &module->counting)
            begin_counting(observer, watched, *version);
    }
    for (; watched->samples_seen < watched->samples.count; watched->samples_seen++) {
        const Region *entry =
            program_function_at(program, watched->samples.items[watched->samples_seen]);
        if (!entry)
            continue;
        watched->function_samples[region_number(program, entry)]++;
        add_newcomer(observer, watched, entry);
    }
}

static void consider_callee(Observer *observer, Watched *watched, uint64_t address, double rate)
{
    const Region *entry = program_entry_at(&watched->module->copier.program, address);
    if (entry && rate * BYTES_PER_CALL_A_SECOND >= (double)(entry->end - entry->start))
        add_newcomer(observer, watched, entry);
}

static void study_counts(Observer *observer, Watched *watched, const Counted *counted)
{
    const Program *program = &watched->module->copier.program;
    double per_second = (double)SECOND / (double)MAX(counted->nanoseconds, 1);
    VEC_EACH (module, &counted->counts.modules)
        VEC_EACH (function, &module->functions) {
            const Region *entry = program_entry_at(program, function->address);
            if (entry && function->instructions_run)
                watched->has_run[region_number(program, entry)] = true;
            VEC_EACH (block, &function->blocks)
                if (block->callee && block->count)
                    consider_callee(observer, watched, block->callee,
                                    (double)block->count * per_second);
            VEC_EACH (target, &function->targets)
                consider_callee(observer, watched, target->target,
                                (double)target->count * per_second);
        }
}

/* Otherwise each burst would get only one call deeper. They may double the bytes to be counted. */
static void guess_callees(Observer *observer, Watched *watched)
{
    const Program *program = &watched->module->copier.program;
    uint64_t allowed = 0, guessed = 0;
    for (uint32_t i = 0, known = watched->newcomers.count; i < watched->newcomers.count; i++) {
        const Region *caller = &program->regions.items[watched->newcomers.items[i]];
        *(i < known ? &allowed : &guessed) += caller->end - caller->start;
        if (guessed > allowed)
            return;
        for (const Link *link = caller->links; link < caller->links + caller->link_count; link++) {
            const Region *callee =
                link->kind <= LINK_JUMP ? program_entry_at(program, link->target) : NULL;
            if (callee && callee->may_return && callee->end - callee->start <= SMALL_CALLEE_BYTES)
                add_newcomer(observer, watched, callee);
        }
    }
}

static int compare_indexes(const void *left, const void *right)
{
    return compare_numbers(*(const uint32_t *)left, *(const uint32_t *)right);
}

static void count_newcomers(Observer *observer, Watched *watched)
{
    OnlineModule *module = watched->module;
    if (!watched->newcomers.count || online.is_full)
        return;
    guess_callees(observer, watched);
    vec_sort(&watched->newcomers, compare_indexes);
    LinkInput input =
        version_that_counts(&module->copier, &watched->newcomers, online.counts_paths);
    CachedVersion *version = cache_version(module, &input);
    copier_clear(&module->copier);
    watched->newcomers.count = 0;
    if (!version)
        return;
    vec_push(&online.arena, &module->counting, version);
    begin_counting(observer, watched, version);
}

/* Only a function that a thread may stay in needs entries in its loops. */
static CodePatchVec choose_patches(const Observer *observer, const Watched *watched,
                                   const CachedVersion *version, Arena *arena)
{
    const Program *program = &watched->module->copier.program;
    CodePatchVec chosen = {0};
    VEC_EACH (patch, &version->patches) {
        const Region *entry = program_function_at(program, patch->address);
        uint64_t samples = entry ? watched->function_samples[region_number(program, entry)] : 0;
        if (entry && (patch->address - entry->start <= END_BRANCH_BYTES ||
                      samples * LOOP_SHARE > observer->sample_count))
            vec_push(arena, &chosen, *patch);
    }
    return chosen;
}

static Arrangement *arrange_counting(const Observer *observer)
{
    Arrangement *arrangement = arrangement_create();
    Arena scratch = {0};
    VEC_EACH (watched, &observer->modules)
        VEC_EACH (counted, &watched->counted) {
            CodePatchVec patches = choose_patches(observer, watched, counted->version, &scratch);
            arrangement_add(arrangement, watched->module->file,
                            (VersionUse){&counted->version->version, true, false}, &patches);
        }
    arena_free(&scratch);
    return arrangement;
}

/* The program can write to its counters, so they may be anything, and are checked as a file is. */
static void read_counts(Counted *counted)
{
    Arena scratch = {0};
    Error ignored;
    int memory = memfd_create("hone-counts", MFD_CLOEXEC);
    FILE *file = fdopen(memory, "w");
    counted->nanoseconds += counted->unread;
    counted->unread = 0;
    profile_free(&counted->counts);
    if (!file ||
        !steering_read_counts(&online.steering, &counted->version->version, counted->version->plan,
                              file) ||
        fflush(file) != 0 ||
        !profile_read(&counted->counts, arena_printf(&scratch, "/proc/self/fd/%d", memory),
                      &ignored))
        counted->counts = (Profile){0};
    if (file)
        fclose(file);
    arena_free(&scratch);
}

static bool run_burst(Observer *observer, uint64_t length)
{
    Steering *steering = &online.steering;
    Arrangement *arrangement = arrange_counting(observer);
    bool counts = arrangement->modules.count;
    steering_choose(steering);
    bool goes_on = (!counts || steering_visit(steering, arrangement)) &&
                   steering_sleep(steering, length) && steering_visit(steering, NULL);
    uint32_t count;
    uint64_t nanoseconds = 0;
    const Slice *slices = steering_take_slices(steering, &count, &observer->arena);
    for (const Slice *slice = slices; slice < slices + count; slice++)
        nanoseconds += slice->arrangement == arrangement ? slice->nanoseconds : 0;
    steering_discard(steering, arrangement);
    /* A process that ends in a burst gives no slice. */
    nanoseconds = nanoseconds || !counts ? nanoseconds : length;
    observer->nanoseconds += nanoseconds;
    VEC_EACH (watched, &observer->modules)
        VEC_EACH (counted, &watched->counted) {
            counted->unread += nanoseconds;
            /* Reading is dear, and each burst adds less that is new. */
            if (goes_on && counted->unread >= counted->nanoseconds / 2)
                read_counts(counted);
        }
    return goes_on;
}

static void add_counts(Profile *sum, const ProfileModule *counts)
{
    const ProfileModule *own = profile_find_in_mode(sum, counts->identity, counts->mode);
    if (!own) {
        vec_push(&sum->arena, &sum->modules, (ProfileModule){.mode = counts->mode});
        own = &vec_last(&sum->modules);
        memcpy(vec_last(&sum->modules).identity, counts->identity, sizeof counts->identity);
    }
    ProfileModule *module = (ProfileModule *)own;
    merge_module(module, counts, KEEP_BUSIER_GRAPH, &sum->arena);
    module->runs = 1;
}

static int compare_work(const void *left, const void *right)
{
    const ProfileFunction *a = *(const ProfileFunction *const *)left,
                          *b = *(const ProfileFunction *const *)right;
    return a->instructions_run != b->instructions_run
               ? compare_numbers(b->instructions_run, a->instructions_run)
               : compare_numbers(a->address, b->address);
}

static void learn(OnlineModule *module)
{
    profile_divide(&module->known, 2);
    add_counts(&module->known, module->latest.modules.items);
    module->hottest.count = 0;
    VEC_EACH (function, &module->known.modules.items->functions)
        if (function->instructions_run)
            vec_push(&online.arena, &module->hottest, function);
    vec_sort(&module->hottest, compare_work);
    if (online.options.saves)
        add_counts(&online.learned, module->latest.modules.items);
}

/* A version that came late is weighted as if it had counted throughout. */
static void sum_up(const Observer *observer, Watched *watched)
{
    OnlineModule *module = watched->module;
    VEC_EACH (counted, &watched->counted) {
        if (counted->counts.modules.count && counted->nanoseconds < observer->nanoseconds) {
            profile_multiply(&counted->counts,
                             observer->nanoseconds * WEIGHT_UNIT / MAX(counted->nanoseconds, 1));
            profile_divide(&counted->counts, WEIGHT_UNIT);
        }
        VEC_EACH (counts, &counted->counts.modules)
            add_counts(&module->latest, counts);
        profile_free(&counted->counts);
    }
    module->latest_seconds = (double)observer->nanoseconds / SECOND;
    if (module->latest.modules.count)
        learn(module);
}

static void find_newcomers(Observer *observer)
{
    gather_samples(observer);
    VEC_EACH (watched, &observer->modules) {
        find_sampled_functions(observer, watched);
        VEC_EACH (counted, &watched->counted)
            if (!counted->unread)
                study_counts(observer, watched, counted);
    }
}

static bool has_much_uncounted(const Observer *observer)
{
    uint64_t uncounted = 0;
    VEC_EACH (watched, &observer->modules) {
        const Copier *copier = &watched->module->copier;
        for (uint32_t i = 0; watched->function_samples && i < copier->program.regions.count; i++)
            if (watched->module->is_counted[i] && !watched->has_run[i] && !copier->reasons[i])
                uncounted += watched->function_samples[i];
    }
    return !online.is_full && (double)uncounted > MOST_UNCOUNTED * (double)observer->sample_count;
}

/* Those that were found too late are left for another observation. */
static void forget_newcomers(Watched *watched)
{
    VEC_EACH (number, &watched->newcomers)
        watched->module->is_counted[*number] = false;
}

bool observe_program(double seconds)
{
    Observer observer = {0};
    uint64_t total = (uint64_t)(seconds * SECOND);
    uint64_t bursts = MAX(MIN(total / SHORTEST_BURST, PLANNED_BURSTS), 1), length = total / bursts;
    pthread_mutex_lock(&online.learning);
    VEC_EACH (module, &online.modules) {
        profile_free(&(*module)->latest);
        (*module)->latest = (Profile){0};
    }
    steering_check_every(&online.steering,
                         MAX(MIN(length / SAMPLES_PER_SPAN, LONGEST_INTERVAL), SHORTEST_INTERVAL));
    bool goes_on = steering_sleep(&online.steering, length);
    for (uint64_t i = 0; goes_on && i < bursts * MAX_EXTENSION; i++) {
        find_newcomers(&observer);
        if (i >= bursts && !has_much_uncounted(&observer))
            break;
        VEC_EACH (watched, &observer.modules)
            count_newcomers(&observer, watched);
        goes_on = run_burst(&observer, length);
    }
    VEC_EACH (watched, &observer.modules) {
        VEC_EACH (counted, &watched->counted)
            if (goes_on && counted->unread)
                read_counts(counted);
        forget_newcomers(watched);
        sum_up(&observer, watched);
    }
    pthread_mutex_unlock(&online.learning);
    arena_free(&observer.arena);
    return goes_on;
}
