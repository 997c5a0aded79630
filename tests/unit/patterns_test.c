#include "base/patterns.h"
#include "specimen.h"

static void functions_match_by_any_of_their_names(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *symbol;
        bool matches;
    } cases[] = {
        {"lua?_*", "luaV_execute", true},
        {"lua", "luaV_execute", false},
        {"_ZN1a1fEi", "_ZN1a1fEi", true},
        {"a::f", "_ZN1a1fEi", true},
        {"a::f(int)", "_ZN1a1fEi", true},
        {"a::f(long)", "_ZN1a1fEi", false},
        {"a::operator[](int)", "_ZN1aixEi", true},
        {"core::fmt::write", "_ZN4core3fmt5write17h0123456789abcdefE", true},
        {"fn_1a2b", NULL, true},
        {"fn_1a2b", "named", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Patterns patterns = {(const char *[]){"unrelated", cases[i].pattern}, 2, 2};
        expect(patterns_match_function(&patterns, cases[i].symbol, 0x1a2b) == cases[i].matches,
               "%s", cases[i].pattern);
    }
    assert_true(patterns_match_function(&(Patterns){0}, NULL, 1));
}

static void files_match_by_path_or_name(void **state)
{
    (void)state;
    Patterns patterns = {(const char *[]){"libc.so*", "/opt/*"}, 2, 2};
    assert_true(patterns_match_file(&patterns, "/usr/lib/libc.so.6"));
    assert_true(patterns_match_file(&patterns, "/opt/app/bin/app"));
    assert_false(patterns_match_file(&patterns, "/usr/libc.so/libm.so.6"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(functions_match_by_any_of_their_names),
                                       cmocka_unit_test(files_match_by_path_or_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
