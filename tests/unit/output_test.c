#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/output.h"
#include "specimen.h"

enum { SIZE_LIMIT = 10000, NOBODY = 65534 };

static int enter_new_folder(void **state)
{
    (void)state;
    umask(S_IWGRP | S_IRWXO);
    char name[] = "test-XXXXXX";
    return !mkdtemp(name) || chdir(name) != 0;
}

static bool write_text(const char *path, const char *text, Error *err)
{
    Output output;
    if (!output_open(&output, path, ACCESSPERMS, err))
        return false;
    fputs(text, output.file);
    return output_commit(&output, err);
}

static void write_new(const char *path)
{
    Error err;
    expect(output_check(path, &err) && write_text(path, "new", &err), "%s", err.message);
}

static void expect_only(const char *path, const char *contents)
{
    specimen_run("test \"$(ls -A)\" = %s && test \"$(cat %s)\" = %s", path, path, contents);
}

/* Returns the wait status of a process that exits with 0 if `action` gives true. */
static int in_a_child(bool (*action)(void))
{
    pid_t child = fork();
    if (child == 0)
        _exit(!action());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void nothing_shows_before_the_commit(void **state)
{
    (void)state;
    specimen_run("echo old >file");
    Output output;
    Error err;
    assert_true(output_open(&output, "file", ACCESSPERMS, &err));
    fputs("new", output.file);
    fflush(output.file);
    expect_only("file", "old");
    assert_true(output_commit(&output, &err));
    expect_only("file", "new");
    assert_int_equal(specimen_number("stat -c 0%%a file"), 0750);
}

static bool get_killed_while_writing(void)
{
    Output output;
    Error err;
    return output_open(&output, "file", ACCESSPERMS, &err) && fputs("new", output.file) >= 0 &&
           fflush(output.file) == 0 && raise(SIGKILL) == 0;
}

static void a_kill_or_a_discard_leaves_nothing(void **state)
{
    (void)state;
    specimen_run("echo old >file");
    assert_int_equal(in_a_child(get_killed_while_writing), SIGKILL);
    Output output;
    Error err;
    assert_true(output_open(&output, "file", ACCESSPERMS, &err));
    fputs("new", output.file);
    output_discard(&output);
    output_discard(&output);
    expect_only("file", "old");
}

static bool run_out_of_room(void)
{
    static const char contents[64 * PAGE_BYTES];
    signal(SIGXFSZ, SIG_IGN);
    Output output;
    Error err;
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){SIZE_LIMIT, SIZE_LIMIT}) != 0 ||
        !output_open(&output, "file", ACCESSPERMS, &err))
        return false;
    fwrite(contents, 1, sizeof contents, output.file);
    errno = 0;
    return !output_commit(&output, &err) &&
           strcmp(err.message, "file: cannot write: File too large") == 0;
}

static void a_failed_write_keeps_the_old_file(void **state)
{
    (void)state;
    specimen_run("echo old >file");
    assert_int_equal(in_a_child(run_out_of_room), 0);
    expect_only("file", "old");
}

/* Makes this process see the answer that NFS and FAT give to O_TMPFILE. */
static bool refuse_unnamed_files(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TMPFILE & ~O_DIRECTORY, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) ==
               0 &&
           open(".", O_TMPFILE | O_RDWR, S_IRWXU) < 0;
}

static bool write_without_unnamed_files(void)
{
    Error err;
    return refuse_unnamed_files() && write_text("file", "new", &err) && get_killed_while_writing();
}

static void unnamed_files_are_not_needed(void **state)
{
    (void)state;
    specimen_run("echo old >file");
    assert_int_equal(in_a_child(write_without_unnamed_files), SIGKILL);
    expect_only("file", "new");
    assert_int_equal(specimen_number("stat -c 0%%a file"), 0750);
}

static void a_running_program_is_replaced(void **state)
{
    (void)state;
    specimen_run("cp /bin/sh shell && mkfifo started");
    FILE *running = popen("./shell -c 'echo >started; read line; exit 7'", "w");
    specimen_run("read line <started && rm started");
    write_new("shell");
    assert_int_equal(WEXITSTATUS(pclose(running)), 7);
    expect_only("shell", "new");
}

static void links_are_followed(void **state)
{
    (void)state;
    specimen_run(
        "mkdir sub && echo old >file && ln -s ../file sub/near && ln -s $PWD/sub/near far");
    specimen_run("ln -s sub/missing dangling");
    write_new("far");
    write_new("dangling");
    specimen_run("test -L far -a -L sub/near -a -L dangling");
    specimen_run("test $(cat file sub/missing) = newnew");
}

static void pipes_and_descriptors_are_written_directly(void **state)
{
    (void)state;
    specimen_run("mkfifo pipe && printf old >log && ln log same");
    int pipe = open("pipe", O_RDONLY | O_NONBLOCK), log = open("log", O_WRONLY);
    char text[sizeof "new"] = "", path[sizeof "/dev/fd/2147483647 "];
    write_new("pipe");
    assert_int_equal(read(pipe, text, sizeof text), strlen("new"));
    assert_string_equal(text, "new");

    snprintf(path, sizeof path, "/dev/fd/%d", log);
    lseek(log, 0, SEEK_END);
    write_new(path);
    assert_int_equal(write(log, "er", strlen("er")), strlen("er"));
    specimen_run("test -p pipe -a log -ef same -a $(cat log) = oldnewer");
    close(pipe);
    close(log);
}

static void refusals_name_the_cause(void **state)
{
    (void)state;
    specimen_run("mkdir folder && touch file && ln -s loop loop");
    static const struct {
        const char *path, *message;
    } cases[] = {
        {"", "the name of the output file is empty"},
        {"folder", "folder: is a directory"},
        {"missing/", "missing/: cannot write: No such file or directory"},
        {"missing/out", "missing/out: cannot write: No such file or directory"},
        {"file/out", "file/out: cannot write: Not a directory"},
        {"loop", "loop: cannot write: Too many levels of symbolic links"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Error checked, opened;
        assert_false(output_check(cases[i].path, &checked));
        assert_string_equal(checked.message, cases[i].message);
        assert_false(write_text(cases[i].path, "new", &opened));
        assert_string_equal(opened.message, cases[i].message);
    }
}

static bool check_as_a_plain_user(void)
{
    Error err;
    return chdir("locked") == 0 && (geteuid() != 0 || seteuid(NOBODY) == 0) &&
           !output_check("out", &err) &&
           strcmp(err.message, "out: cannot write: Permission denied") == 0;
}

static void an_unwritable_folder_is_refused_early(void **state)
{
    (void)state;
    specimen_run("mkdir -m 555 locked");
    assert_int_equal(in_a_child(check_as_a_plain_user), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(nothing_shows_before_the_commit, enter_new_folder),
        cmocka_unit_test_setup(a_kill_or_a_discard_leaves_nothing, enter_new_folder),
        cmocka_unit_test_setup(a_failed_write_keeps_the_old_file, enter_new_folder),
        cmocka_unit_test_setup(unnamed_files_are_not_needed, enter_new_folder),
        cmocka_unit_test_setup(a_running_program_is_replaced, enter_new_folder),
        cmocka_unit_test_setup(links_are_followed, enter_new_folder),
        cmocka_unit_test_setup(pipes_and_descriptors_are_written_directly, enter_new_folder),
        cmocka_unit_test_setup(refusals_name_the_cause, enter_new_folder),
        cmocka_unit_test_setup(an_unwritable_folder_is_refused_early, enter_new_folder),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
