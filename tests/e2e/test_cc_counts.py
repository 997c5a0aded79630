"""What programs from `hone cc` count."""
import re
import signal
from collections import defaultdict
from pathlib import Path

import pytest

from harness import PROGRAMS, run
from source_counts import COMPILERS, calls, counted_files, counted_functions

CALLS, THREADS, WAVES = 200000, 4, 25  # as in counted_lives.c
each_compiler = pytest.mark.parametrize("compiler", COMPILERS)


def counts_by_line(file):
    regions, arms = defaultdict(list), defaultdict(list)
    for function in file["functions"]:
        for region in function["regions"]:
            if not region["in_macro"]:
                regions[region["line"]].append((region["column"], region["count"]))
        for branch in function["branches"]:
            if not branch["in_macro"]:
                arms[branch["line"]] += [arm["count"] for arm in branch["arms"]]
    return {line: ([count for _, count in sorted(regions[line], key=lambda each: each[0])],
                   arms[line]) for line in regions}


def assert_counts_as_commented(hone, source):
    found = {number: re.search(r"/\* ([\d ]+?)(?: : ([\d ]+))? \*/$", line)
             for number, line in enumerate(Path(source).read_text().splitlines(), 1)}
    want = {number: tuple([int(word) for word in (part or "").split()] for part in match.groups())
            for number, match in found.items() if match}
    assert want and counts_by_line(counted_files(hone)[Path(source).name]) == want


@each_compiler
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_every_construct(hone, compiler, level):
    source = PROGRAMS / "constructs.c"
    assert not hone("cc", compiler, level, "-Wall", "-Wextra", "-Werror", source).stderr
    run(compiler, source, "-o", "plain")
    assert run("./a.out").stdout == run("./plain").stdout
    assert_counts_as_commented(hone, source)
    in_macros = [[arm["count"] for arm in branch["arms"]]
                 for branch in counted_functions(hone)["expand"]["branches"] if branch["in_macro"]]
    assert in_macros == [[7, 5], [2, 10]]


ODD_CODE = {
    "duffs_device": """
        int main(void) {
            volatile int n = 7, sink = 0;                   /* 1 */
            int turns = (n + 2) / 3;                        /* 1 */
            switch (n % 3)                                  /* 1 : 0 0 1 0 */
            case 0:                                         /* 0 */
                do {                                        /* 0 */
                    sink++;                                 /* 2 */
            case 2: sink++;                                 /* 2 2 */
            case 1: sink++;                                 /* 3 3 */
                } while (--turns > 0);                      /* 3 : 2 1 */
            return sink != 7;                               /* 1 */
        }""",
    "dangling_else_and_no_spaces": """
        int f(int a,int b){if(a)if(b)return(a)?1:2;else;else return-1;return 0;}
        int main(void) {
            return f(1,1)+f(1,0)+f(0,0);                    /* 1 */
        }""".replace("return 0;}", "return 0;} /* 3 2 1 1 0 1 1 : 2 1 1 1 1 0 */"),
    "cleanup_that_exits": """
        #include <stdlib.h>
        static void leave(int *n) { if (*n == 2) exit(0); } /* 3 1 : 1 2 */
        int main(void) {
            for (int i = 0; ; i++) {                        /* 1 2 */
                {
                    __attribute__((cleanup(leave))) int n = i; /* 3 */
                }
                i += 0;                                     /* 2 */
            }
        }""",
    "asm_goto_and_local_labels": """
        int main(void) {
            __label__ out;
            for (int i = 0; i < 5; i++) {                   /* 1 4 3 : 4 0 */
                asm goto("cmpl $3, %0; je %l1" : : "r"(i) : "cc" : out); /* 4 */
                i += 0;                                     /* 3 */
            }
            return 1;                                       /* 0 */
        out:                                                /* 1 */
            return 0;                                       /* 1 */
        }""",
    "constants_stay_constant": """
        void nowhere(void);
        int main(void) {
            static const int table[1 ? 2 : 3] = {1 && 2, 0 ? 1 : 2};
            if (sizeof table > 99)                          /* 1 */
                nowhere();                                  /* 0 */
            switch (sizeof(int)) {                          /* 1 */
            case 1 || 0: return 1;                          /* 0 0 */
            case 4: break;                                  /* 1 1 */
            }
            return _Generic(table[0], int: 0, default: 1) + __builtin_choose_expr(1, 0, 1); /* 1 */
        }""",
    "old_style_and_pragmas": """
        static int sum(n) int n; {
            int all = 0;                                    /* 2 */
            if (n)                                          /* 2 : 1 1 */
        #pragma GCC unroll 4
                for (int i = 0; i < n; i++)                 /* 1 4 3 : 3 1 */
                    all += i;                               /* 3 */
            return all;                                     /* 2 */
        }
        int main(void) <% return sum(3) + sum(0) != 3; %>   /* 1 */""",
    "weak_and_aliased": """
        void absent(void);
        #pragma weak absent
        static int hidden(void) { return 0; }               /* 1 */
        int shown(void) __attribute__((alias("hidden")));
        __attribute__((constructor(101))) static void early(void) { shown(); } /* 1 */
        int main(void) {
            if (absent != 0)                                /* 1 : 0 1 */
                absent();                                   /* 0 */
            return 0;                                       /* 1 */
        }""",
    "attributes_and_their_names": """
        struct [[gnu::packed]] { char a; int b; } packed;
        static int pick(int ifunc, int naked) { return ifunc + naked; } /* 1 */
        int main(void) { return pick(0, packed.b); }        /* 1 */""",
    "wide_constants_and_atomics": """
        int main(int argc, char **argv) {
            if ((__int128)1 << 64)                          /* 1 */
                __atomic_store_n(&argc, argv[1] ? 1 : 0, 0); /* 1 0 1 : 0 1 */
            else
                return 1;                                   /* 0 */
            return argc;                                    /* 1 */
        }""",
    "values_of_other_types": """
        #include <stdatomic.h>
        #include <tgmath.h>
        #include <immintrin.h>
        struct { unsigned bit : 1; } flags;
        int main(int argc, char **argv) {
            atomic_int count = 0;                           /* 1 */
            int sizes[argc];                                /* 1 */
            double half = 0.5;                              /* 1 */
            const char *name = argv[1] ?: "none";           /* 1 1 : 0 1 */
            atomic_fetch_add(&count, flags.bit ?: 2);       /* 1 */
            if (half && name)                               /* 1 1 : 1 0 1 0 */
                half = fabs(half);                          /* 1 */
            return _mm_cvtsi128_si32(_mm_setzero_si128()) + count - 2; /* 1 */
        }""".replace("sizes[argc];                                /* 1 */", "sizes[argc];"),
}


@each_compiler
@pytest.mark.parametrize("name", ODD_CODE)
def test_odd_code(hone, compiler, name):
    Path("odd.c").write_text(ODD_CODE[name])
    assert not hone("cc", compiler, "-O1", "-w", "odd.c", "-lm").stderr
    run("./a.out")
    assert_counts_as_commented(hone, "odd.c")


def test_constants_are_as_gcc_has_them(hone):
    Path("a.c").write_text("""
        int main(void) {
            if (__builtin_types_compatible_p(_Float32, float)) /* 1 */
                return 1;                                   /* 0 */
            if ('a' == 97)                                  /* 1 */
                return 2;                                   /* 0 */
            return 0;                                       /* 1 */
        }""")
    hone("cc", "gcc", "-fexec-charset=IBM1047", "a.c")
    run("./a.out")
    assert_counts_as_commented(hone, "a.c")


def test_names_past_ascii_are_alike_for_both_compilers(hone):
    Path("a.c").write_text("int größe(int 数) { if (数) return 0; return 1; }\n"
                           "int main(void) { return größe(1); }\n", "utf-8")
    results = []
    for compiler in COMPILERS:
        hone("cc", compiler, "a.c")
        run("./a.out", env={"HONE_PROFILE": compiler})
        results.append(counted_functions(hone, compiler))
    assert results[0] == results[1] and results[0]["größe"]["calls"] == 1


@pytest.mark.parametrize("saved_as", [
    lambda text: text.replace(b"\n", b"\r\n"), lambda text: b"\xef\xbb\xbf" + text,
    lambda text: text.rstrip(), lambda text: text.replace(b"Each kind", b"\xe9ach kind")],
    ids=["crlf", "bom", "no_last_newline", "latin1"])
@each_compiler
def test_files_as_people_save_them(hone, compiler, saved_as):
    clean, results = (PROGRAMS / "constructs.c").read_bytes(), []
    odd_name = "sa ved 'ü'.c" if compiler == "gcc" else 'sa ved "ü".c'  # gcc cannot take a "
    for name, text in ("clean.c", clean), (odd_name, saved_as(clean)):
        Path(name).write_bytes(text)
        hone("cc", compiler, name)
        run("./a.out")
        results.append(counted_files(hone)[name]["functions"])
    assert results[0] == results[1]


def test_columns_are_those_of_the_source(hone):
    text = "#define TWICE(x) ((x) + (x))\nint main(int n, char **v)\n{\n" \
           "\tint m  =  TWICE(n); /* ü */ return m>9 &&\t!v ? TWICE(1) : 0;\n}\n"
    Path("a.c").write_text(text)
    hone("cc", "gcc", "a.c")
    run("./a.out")
    line = text.encode().splitlines()[3]
    assert [line[region["column"] - 1:region["end_column"] - 1]
            for region in counted_functions(hone)["main"]["regions"]] == [
        b"int m  =  TWICE(n);", b"return m>9 &&\t!v ? TWICE(1) : 0;", b"!v", b"TWICE(1)", b"0"]


def test_an_amalgamation_is_shown_as_it_is(hone):
    Path("all.c").write_text('#line 1 "gone.c"\nint f(void)\n{\n  return 0;\n}\n'
                             '#line 40 "also-gone.c"\nint main(void) { return f(); }\n')
    hone("cc", "gcc", "all.c")
    run("./a.out")
    assert list(counted_files(hone)) == ["all.c"]
    assert [(region["line"], region["column"]) for name in ("f", "main")
            for region in counted_functions(hone)[name]["regions"]] == [(4, 3), (7, 18)]


def test_lines_that_are_only_renumbered_keep_their_places(hone):
    Path("a.c").write_text("int f(void) { return 0; }\n#line 500\nint main(void) { return f(); }\n")
    hone("cc", "gcc", "a.c")
    run("./a.out")
    assert [(region["line"], region["column"]) for name in ("f", "main")
            for region in counted_functions(hone)[name]["regions"]] == [(1, 15), (3, 18)]


@pytest.fixture(scope="module", params=COMPILERS)
def lives(hone, tmp_path_factory, request):
    program = tmp_path_factory.mktemp("lives") / "lives"
    command = ["cc", request.param, "-O2", "-pthread", PROGRAMS / "counted_lives.c", "-o"]
    hone(*command, program)
    hone(*command, program.with_suffix(".so"), "-shared", "-fPIC")
    return program


@pytest.mark.parametrize("how, times, status", [
    ("threads", THREADS * WAVES, 0), ("fork", 1 + 2 * WAVES, 0), ("signal", 1, 0), ("exec", 2, 0),
    ("kill", 1, -signal.SIGKILL), ("reload", WAVES, 0)])
def test_counts_are_exact(hone, lives, how, times, status):
    run(lives, how, *([lives.with_suffix(".so")] if how == "reload" else []), status=status)
    work = counted_functions(hone)["work"]
    assert [arm["count"] for arm in work["branches"][0]["arms"]] == \
        [times * CALLS // 4, times * CALLS * 3 // 4]


def test_counts_survive_a_crash(hone):
    Path("a.c").write_text("""
        static volatile int sink, *nowhere;
        __attribute__((noinline)) static void step(void) { sink++; }
        int main(void) { for (int i = 0; i < 1000; i++) step(); return *nowhere; }""")
    hone("cc", "gcc", "-O2", "a.c")
    run("./a.out", status=-signal.SIGSEGV)
    assert calls(hone) == {"step": 1000, "main": 1}


def test_runs_add_up_in_the_named_profile(hone, lives):
    for _ in range(3):
        run(lives, "once", env={"HONE_PROFILE": "named.prof"})
    assert calls(hone, "named.prof")["work"] == 3 * CALLS and not Path("hone.prof").exists()
