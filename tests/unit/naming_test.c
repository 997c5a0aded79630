#include "base/naming.h"
#include "specimen.h"

static void demangles_with_suffixes(void **state)
{
    (void)state;
    static const struct {
        const char *symbol, *whole, *brief;
    } cases[] = {
        {"_ZN1a1fEi", "a::f(int)", "a::f"},
        {"_ZN1a1fEi.isra.0.cold", "a::f(int) [clone .isra.0] [clone .cold]", "a::f"},
        {"_ZL1fi.llvm.123", "f(int) [clone .llvm.123]", "f"},
        {"_ZN1a1fEi@plt", "a::f(int)@plt", "a::f@plt"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write", "core::fmt::write"},
        {"_ZN1a1f17h0123456789abcdefE.llvm.123", "a::f", "a::f"},
        {"_ZN1a13f$LT$b..c$GT$17h0123456789abcdefE.cold", "a::f<b::c> [clone .cold]", "a::f<b::c>"},
        {"_RINvNtC3std3mem8align_ofdE", "std::mem::align_of::<f64>", "std::mem::align_of::<f64>"},
        {"_RNvCs1234_1a1f.llvm.99.cold", "a::f [clone .cold]", "a::f"},
        {"i", "", ""},
        {"main.cold", "", ""},
        {"puts@plt", "", ""},
        {"_Z", "", ""},
    };
    static char text[MAX_DEMANGLED_BYTES];
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_string_equal(demangle(cases[i].symbol, true, text) ? text : "", cases[i].whole);
        assert_string_equal(demangle(cases[i].symbol, false, text) ? text : "", cases[i].brief);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(demangles_with_suffixes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
