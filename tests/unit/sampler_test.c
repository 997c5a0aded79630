#include "live/sampler.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profile/profile.h"
#include "specimen.h"

enum { FREQUENCY = 1000 };

static Error notice;

static void keep_notice(const char *line)
{
    error_set(&notice, "%s", line);
}

/* The program goes on when the returned descriptor is closed: to exec, or with its threads. */
static int start_program(bool at_exec, pid_t *pid)
{
    int input[2], output[2];
    char byte;
    specimen_run("test -e program || (cc -O2 -pthread $SOURCES/sampled.c -o program && "
                 "cc -O2 -shared -fPIC -DLIBRARY $SOURCES/sampled.c -o library.so)");
    expect(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0, "pipes");
    if ((*pid = fork()) == 0) {
        close(input[1]);
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        dup(output[0]); /* so the program can write when nobody listens */
        if (!at_exec || read(STDIN_FILENO, &byte, 1) == 0)
            execl("./program", "./program", NULL);
        _exit(1);
    }
    close(input[0]);
    close(output[1]);
    expect(at_exec || read(output[0], &byte, 1) == 1, "the program starts");
    close(output[0]);
    return input[1];
}

static void record(SamplerOptions options, bool at_exec, bool keeps_up, Profile *profile)
{
    Error err;
    pid_t pid;
    int go = start_program(at_exec, &pid), status;
    options.frequency = FREQUENCY;
    options.notify = keep_notice;
    Sampler *sampler = sampler_create(&options);
    bool is_followed = sampler_follow(sampler, pid, at_exec, &err);
    close(go);
    while (is_followed && keeps_up && sampler_drain(sampler))
        poll(&(struct pollfd){sampler_descriptor(sampler), POLLIN, 0}, 1, -1);
    expect(waitpid(pid, &status, 0) == pid && status == 0, "the program ends well");
    if (!is_followed && strstr(err.message, "perf events")) {
        sampler_free(sampler);
        skip();
    }
    expect(is_followed, "%s", err.message);
    FILE *out = fopen("profile", "w");
    expect(out && sampler_finish(sampler, out, &err) && fclose(out) == 0, "the profile is written");
    sampler_free(sampler);
    expect(profile_read(profile, "profile", &err), "%s", err.message);
}

static bool frame_is_in(const Profile *profile, const ProfileFrame *frame, const char *name)
{
    if (frame->module == NO_INDEX)
        return false;
    VEC_EACH (function, &profile->modules.items[frame->module].functions)
        if (frame->address - function->address < function->size && function->name &&
            strcmp(function->name, name) == 0)
            return true;
    return false;
}

static bool has_samples(const Profile *profile, const char *name, const char *ancestor)
{
    const ProfileFrame *frames = profile->frames.items;
    VEC_EACH (frame, &profile->frames)
        if (frame->count && frame_is_in(profile, frame, name))
            for (uint32_t up = frame->caller; up != NO_INDEX; up = frames[up].caller)
                if (frame_is_in(profile, &frames[up], ancestor))
                    return true;
    return false;
}

static void expect_everything(bool at_exec)
{
    static const char *const stacks[][2] = {{"in_thread", "run_thread"},
                                            {"in_child", "main"},
                                            {"in_handler", "main"},
                                            {"in_library", "main"},
                                            {"after_exec", "main"}};
    Profile profile;
    record((SamplerOptions){0}, at_exec, true, &profile);
    for (size_t i = 0; i < COUNT(stacks); i++)
        expect(has_samples(&profile, stacks[i][0], stacks[i][1]), "%s", stacks[i][0]);
    profile_free(&profile);
}

static void follows_from_exec(void **state)
{
    (void)state;
    expect_everything(true);
}

static void follows_a_running_process(void **state)
{
    (void)state;
    expect_everything(false);
}

static void a_pattern_narrows_the_samples(void **state)
{
    (void)state;
    Profile profile;
    const char *pattern = "in_ch*";
    record((SamplerOptions){.functions = {&pattern, 1, 1}}, true, true, &profile);
    assert_true(has_samples(&profile, "in_child", "main"));
    assert_false(has_samples(&profile, "in_library", "main"));
    profile_free(&profile);
}

static void reports_lost_samples(void **state)
{
    (void)state;
    Profile profile;
    notice = (Error){0};
    record((SamplerOptions){0}, true, false, &profile);
    if (sysconf(_SC_NPROCESSORS_ONLN) <= 2) /* more rings may hold them all */
        assert_non_null(strstr(notice.message, "lost"));
    assert_true(profile.frames.count > 0);
    profile_free(&profile);
}

static void names_a_missing_process(void **state)
{
    (void)state;
    Error err;
    Sampler *sampler = sampler_create(&(SamplerOptions){0});
    assert_false(sampler_follow(sampler, INT32_MAX, false, &err));
    assert_non_null(strstr(err.message, "no process has the id 2147483647"));
    sampler_free(sampler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_from_exec),
        cmocka_unit_test(follows_a_running_process),
        cmocka_unit_test(a_pattern_narrows_the_samples),
        cmocka_unit_test(reports_lost_samples),
        cmocka_unit_test(names_a_missing_process),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
