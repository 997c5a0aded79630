#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "live/cache.h"
#include "specimen.h"

enum { ENTRY_BYTES = 100000 };

static int notice_count;

static void note(const char *line)
{
    assert_null(strchr(line, '\n'));
    notice_count++;
}

static Cache *open_cache(const char *folder, const char *limit)
{
    setenv("HONE_CACHE", folder, 1);
    setenv("HONE_CACHE_LIMIT", limit, 1);
    notice_count = 0;
    return cache_open(note);
}

static void fill(void *context, FILE *out)
{
    for (int i = 0; i < ENTRY_BYTES; i++)
        fputc(*(const char *)context, out);
}

/* An entry is filled with its key's letter. Closes the file. */
static bool holds(int file, char letter)
{
    if (file < 0)
        return false;
    const char *contents = mmap(NULL, ENTRY_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    bool ok = contents != MAP_FAILED && contents[0] == letter &&
              memcmp(contents, contents + 1, ENTRY_BYTES - 1) == 0 && write(file, "", 1) < 0;
    munmap((void *)contents, ENTRY_BYTES);
    close(file);
    return ok;
}

static bool store(Cache *cache, char letter)
{
    Error err;
    return holds(cache_store(cache, (Digest){{letter}}, fill, &letter, &err), letter);
}

static bool find(Cache *cache, char letter)
{
    return holds(cache_find(cache, (Digest){{letter}}), letter);
}

static void entries_outlast_their_maker(void **state)
{
    (void)state;
    Cache *cache = open_cache("deep/kept", "");
    assert_true(!find(cache, 'a') && store(cache, 'a'));
    cache_close(cache);
    cache = open_cache("deep/kept", "");
    assert_true(find(cache, 'a') && !find(cache, 'b') && notice_count == 0);
    cache_close(cache);
    assert_int_equal(specimen_number("stat -c %%a deep/kept"), 700);
}

static void damage_makes_a_miss(void **state)
{
    (void)state;
    static const char *const harms[] = {
        "printf b | dd of=$1 bs=1 seek=5000 conv=notrunc status=none",
        "cp -p $1 old; printf b | dd of=$1 seek=9 conv=notrunc status=none; touch -r old $1",
        "truncate -s -1 $1",
        "truncate -s 0 $1",
        "rm $1; mkfifo $1",
    };
    Cache *cache = open_cache("damaged", "");
    for (size_t i = 0; i < COUNT(harms); i++) {
        assert_true(store(cache, 'a') && find(cache, 'a'));
        specimen_run("set -- damaged/*entry; chmod u+w $1; %s", harms[i]);
        expect(cache_find(cache, (Digest){{'a'}}) < 0, "%s", harms[i]);
    }
    assert_true(store(cache, 'a'));
    specimen_run("yes | head -c 400000 >damaged/hone-digests");
    assert_true(find(cache, 'a'));
    cache_close(cache);
}

static void the_least_recently_used_goes_and_strangers_stay(void **state)
{
    (void)state;
    specimen_run("mkdir -m 700 small && cd small && head -c 500000 /dev/zero >notes.hone-entry && "
                 "touch 0123456789abcdef0123456789abcdef.hone-part");
    Cache *cache = open_cache("small", "350K");
    assert_true(store(cache, 'a') && store(cache, 'b') && store(cache, 'c') && find(cache, 'a'));
    int evicted = cache_find(cache, (Digest){{'b'}});
    assert_true(find(cache, 'c') && find(cache, 'a') && store(cache, 'd'));
    assert_true(!find(cache, 'b') && find(cache, 'a') && find(cache, 'c') && find(cache, 'd'));
    assert_true(holds(evicted, 'b'));
    cache_close(cache);
    specimen_run("test -s small/notes.hone-entry && ! ls small | grep part");
}

static void without_a_folder_entries_live_in_memory(void **state)
{
    (void)state;
    static const struct {
        const char *folder, *limit;
        int notices;
    } cases[] = {{"open", "", 1}, {"file/below", "", 1}, {"tiny", "1K", 0}};
    specimen_run("mkdir -m 750 open && touch file");
    for (size_t i = 0; i < COUNT(cases); i++) {
        Cache *cache = open_cache(cases[i].folder, cases[i].limit);
        expect(store(cache, 'a') && find(cache, 'a') && notice_count == cases[i].notices, "%s",
               cases[i].folder);
        cache_close(cache);
    }
    specimen_run("test -z \"$(ls open)\" && ! ls tiny | grep -e entry -e part");
    cache_close(open_cache("tiny", "5 apples"));
    assert_int_equal(notice_count, 1);
}

/* The first attempt finds the disk full. */
static void fill_on_second_attempt(void *context, FILE *out)
{
    if ((*(int *)context)++ == 0) {
        int full = open("/dev/full", O_WRONLY);
        dup2(full, fileno(out));
        close(full);
    }
    fill(&(char){'a'}, out);
}

static void a_full_disk_falls_back_to_memory(void **state)
{
    (void)state;
    Error err;
    Cache *cache = open_cache("full", "");
    assert_true(
        holds(cache_store(cache, (Digest){{'a'}}, fill_on_second_attempt, &(int){0}, &err), 'a'));
    assert_true(find(cache, 'a') && notice_count == 1);
    cache_close(cache);
    specimen_run("! ls full | grep -e entry -e part");
}

static void a_digest_follows_changes_within_one_tick(void **state)
{
    (void)state;
    Cache *cache = open_cache("digests", "");
    int file = open("changing", O_RDWR | O_CREAT, 0600);
    for (uint32_t i = 0; i < 200; i++) {
        Digest digest, expected = digest_of_bytes((Bytes){(const uint8_t *)&i, sizeof i});
        Error err;
        assert_int_equal(pwrite(file, &i, sizeof i, 0), sizeof i);
        if (i == 100) /* once, long enough for the digest to be remembered */
            usleep(30000);
        assert_true(cache_digest_file(cache, file, &digest, &err));
        assert_memory_equal(&digest, &expected, sizeof digest);
    }
    close(file);
    cache_close(cache);
}

static bool use_at_random(uint64_t seed)
{
    Cache *cache = open_cache("shared", "250K");
    bool ok = true;
    for (int round = 0; round < 40; round++) {
        char letter = (char)('a' + specimen_random(&seed, 4));
        int file = cache_find(cache, (Digest){{letter}});
        ok &= file < 0 ? store(cache, letter) : holds(file, letter);
    }
    cache_close(cache);
    return ok && notice_count == 0;
}

static void processes_share_a_folder(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++)
        if (fork() == 0)
            _exit(!use_at_random(seed));
    for (int i = 0, status = 0; i < 4; i++)
        assert_true(wait(&status) > 0 && status == 0);
    assert_true(specimen_number("ls shared | grep -c -e entry -e part") <= 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_outlast_their_maker),
        cmocka_unit_test(damage_makes_a_miss),
        cmocka_unit_test(the_least_recently_used_goes_and_strangers_stay),
        cmocka_unit_test(without_a_folder_entries_live_in_memory),
        cmocka_unit_test(a_full_disk_falls_back_to_memory),
        cmocka_unit_test(a_digest_follows_changes_within_one_tick),
        cmocka_unit_test(processes_share_a_folder),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
