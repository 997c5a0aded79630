"""`hone cc` in the compiler's place."""
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import TESTS, assert_one_line, files_under, run
from source_counts import CLANG, COMPILERS, calls, counted_files, counted_functions

each_compiler = pytest.mark.parametrize("compiler", COMPILERS)
PROJECT = {
    "twice.h": "static inline int twice(int n) { return 2 * n; }\nint part(int n);\n",
    "part.c": '#include "twice.h"\nint part(int n)\n{\n    return n > 1 ? twice(n) : n;\n}\n',
    "main.c": '#include "twice.h"\nint main(void)\n{\n    return part(1) + part(2) - twice(2) - 1;'
              "\n}\n",
}
CALLS = {"main": 1, "part": 2, "twice": 2}


def write(files):
    for name, text in files.items():
        Path(name).write_text(text)


@pytest.fixture(autouse=True)
def project(work_in_own_folder):
    write(PROJECT)


def assert_counts(hone, program="./app", **options):
    run(program, **options)
    assert calls(hone) == CALLS


@each_compiler
def test_make_with_a_library_and_dependency_files(hone, compiler):
    Path("Makefile").write_text("""CFLAGS = -O2 -fPIC -MMD -MP -Wall -Werror
app: main.o libpart.so ; $(CC) -o $@ main.o -L. -lpart -Wl,-rpath,'$$ORIGIN'
libpart.so: part.o ; $(CC) -shared -Wl,-z,defs -o $@ $^
""")
    run("make", f"CC={compiler}")
    plain = files_under(".")
    for name in plain.keys() - PROJECT.keys() - {"Makefile"}:
        Path(name).unlink()
    assert not run("make", f"CC={hone.path} cc {compiler}").stderr
    built = files_under(".")
    assert built.keys() == plain.keys()
    assert all(built[name] == plain[name] for name in ("main.d", "part.d"))
    assert_counts(hone)
    assert not re.search("DEFAULT.*hone", run("readelf", "-W", "--dyn-syms", "libpart.so").stdout)


@each_compiler
def test_cmake(hone, compiler):
    Path("CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.20)
        project(app C)
        add_library(part STATIC part.c)
        add_executable(app main.c)
        target_precompile_headers(app PRIVATE pair.h)
        target_link_libraries(app part)""")
    Path("pair.h").write_text("struct pair { int a, b; };\n")
    run("cmake", "-GNinja", "-B", "build", "-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON",
        env={"CC": f"{hone.path} cc {compiler}"})
    run("ninja", "-C", "build")
    assert_counts(hone, "build/app")
    assert "twice.h" in run("ninja", "-C", "build", "-t", "deps").stdout


@pytest.mark.long
@each_compiler
def test_autoconf_and_libtool(hone, compiler):
    write({"configure.ac": """AC_INIT([app], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT
AC_CHECK_FUNCS([strlen no_such_function])
AC_CHECK_HEADERS([no_such_header.h])
AC_CHECK_SIZEOF([long])
AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
""", "Makefile.am": """lib_LTLIBRARIES = libpart.la
libpart_la_SOURCES = part.c
bin_PROGRAMS = app
app_SOURCES = main.c
app_LDADD = libpart.la
"""})
    run("autoreconf", "--install")
    run("./configure", f"CC={compiler}")
    plain = Path("config.h").read_text()
    run("./configure", f"CC={hone.path} cc {compiler}")
    assert Path("config.h").read_text() == plain
    run("make")
    Path("hone.prof").unlink()  # configure has run programs
    assert_counts(hone)


@each_compiler
@pytest.mark.parametrize("flags", [
    "-static -fPIC -std=c99 -pedantic-errors", "-flto -O2 -fcf-protection -fvisibility=hidden",
    "-fuse-ld=lld -Wl,--gc-sections -g3 -pipe", "-fuse-ld=gold -Dinline= -ansi -Wall",
    "-fuse-ld=mold -Wl,--gc-sections -mcmodel=large",
    "-Werror -Wa,--noexecstack --std c11",
    "-no-pie -fno-pie -Wl,--gc-sections -ffunction-sections -s -save-temps"])
def test_options(hone, compiler, flags):
    lto_linker = ["-fuse-ld=lld"] if "-flto" in flags and compiler == CLANG else []
    assert not hone("cc", compiler, *flags.split(), *lto_linker, "main.c", "part.c", "-oapp").stderr
    assert_counts(hone)


@each_compiler
@pytest.mark.parametrize("flag", ["-Wp,-MMD,objects/part.d", "--write-user-dependencies"])
def test_other_ways_to_ask_for_dependencies(hone, compiler, flag):
    Path("objects").mkdir()
    words = [compiler, flag, "-c", "part.c", "-o", "objects/part.o"]
    hone("cc", *words)
    ours = Path("objects/part.d").read_text()
    run(*words)
    assert ours == Path("objects/part.d").read_text()


@each_compiler
def test_split_debug_information_is_kept(hone, compiler):
    flags = [compiler, "-g", "-gsplit-dwarf", "-Wall"]
    Path("part.c").write_text(PROJECT["part.c"] + "static int unused;\n")
    assert "unused" in hone("cc", *flags, "-c", "part.c").stderr
    hone("cc", *flags, "main.c", "part.o", "-o", "app")
    assert set(os.listdir()) == {*PROJECT, "part.o", "part.dwo", "app"}
    session = run("gdb", "-batch", "-ex", "break part", "-ex", "run", "-ex", "bt", "app").stdout
    assert re.search(r"#0 +part \(n=1\) at .*\n#1 .* main \(\) at main.c:4", session)


def test_text_is_converted_only_once(hone):
    Path("a.c").write_bytes(b'int main(void) { return sizeof "\xe9"; }\n')
    hone("cc", "gcc", "-finput-charset=latin1", "a.c")
    run("./a.out", status=3)


def test_sanitizers_do_not_report_counters(hone):
    """The second thread gets the counters of the first, with which it has never synchronized."""
    Path("a.c").write_text("""#include <pthread.h>
        #include <unistd.h>
        static void *work(void *nothing) { return nothing; }
        int main(void) {
            pthread_t threads[2];
            for (int i = 0; i < 2; i++) { pthread_create(threads + i, 0, work, 0); usleep(50000); }
            return pthread_join(threads[0], 0) + pthread_join(threads[1], 0);
        }""")
    hone("cc", CLANG, "-fsanitize=thread,integer", "a.c")
    assert not run("./a.out").stderr and calls(hone)["work"] == 2


@pytest.mark.parametrize("linker", ["ld", "gcc -nostartfiles"])
def test_a_library_without_start_files_can_be_unloaded(hone, linker):
    Path("host.c").write_text("""#include <dlfcn.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int status = dlclose(dlopen("./part.so", RTLD_NOW));
            if (fork()) wait(&status);
            return status != 0;
        }""")
    run("gcc", "host.c")
    hone("cc", "gcc", "-fPIC", "-c", "part.c")
    run(*linker.split(), "-shared", "part.o", "-o", "part.so")
    run("./a.out")
    assert calls(hone) == {"part": 0, "twice": 0}


def test_a_static_program_may_have_its_own_memcpy(hone):
    Path("copy.c").write_text("""void *memcpy(void *to, const void *from, unsigned long size) {
        extern char byte_at(const char *, unsigned long);
        while (size--) ((char *)to)[size] = byte_at(from, size);
        return to;
    }""")
    Path("byte.c").write_text("char byte_at(const char *from, long at) { return from[at]; }")
    assert "copy.c is not measured" in \
        hone("cc", "gcc", "-static", "main.c", "part.c", "copy.c", "byte.c", "-o", "app").stderr
    run("./app")
    counted = calls(hone)
    assert counted.pop("byte_at") > 0 and counted == CALLS


RESOLVING = {
    "probe.c": """static int level(void) { return 2; }
        __attribute__((visibility("hidden"))) int probe(void) { return level(); }""",
    "pick.c": """__attribute__((visibility("hidden"))) int probe(void);
        static __thread int own[2000] = {1};
        static int quick(void) { return probe() + own[0]++; }
        static void *pick(void) { return probe() == 2 ? quick : 0; }
        static int inner(void) __attribute__((ifunc("pi" "ck")));
        int outer(void) __attribute__((ifunc("pick")));
        int work(void) { return inner() + inner(); }""",
    "use.c": "int work(void);\nint main(void) { return work() != 7; }\n",
}


def assert_resolver_counts(hone, picks):
    counted = calls(hone)
    counted.pop("main", None)
    assert counted == {"pick": picks, "probe": picks + 2, "level": picks + 2, "quick": 2, "work": 1}


@pytest.mark.parametrize("command", [
    "gcc -static -O2", f"{CLANG} -static-pie -fPIC -O2"])
def test_a_programs_resolver_may_call_counted_code(hone, command):
    write(RESOLVING)
    assert not hone("cc", *command.split(), *RESOLVING).stderr
    run("./a.out")
    assert_resolver_counts(hone, 1)


@pytest.mark.parametrize("command", ["gcc -O2", f"{CLANG} -O2 -fuse-ld=lld"])
def test_a_librarys_resolver_may_call_counted_code(hone, command):
    write(RESOLVING)
    assert not hone("cc", *command.split(), "-fPIC", "-shared", "probe.c", "pick.c", "-o",
                    "pick.so").stderr
    run("gcc", "use.c", "./pick.so")
    run("./a.out")
    assert_resolver_counts(hone, 1)

    # The loader binds this library first, so one call comes before pick.so is relocated.
    os.unlink("hone.prof")
    Path("first.c").write_text("int outer(void);\nint (*first)(void) = outer;\n")
    run("gcc", "-fPIC", "-shared", "first.c", "-o", "first.so")
    run("gcc", "use.c", "-Wl,--no-as-needed", "./pick.so", "./first.so")
    run("./a.out")
    assert_resolver_counts(hone, 2)


def test_musl(hone):
    hone("cc", "musl-gcc", "main.c", "part.c", "-o", "app")
    assert_counts(hone)


def test_objects_from_both_compilers_link_without_hone(hone):
    hone("cc", "gcc", "-S", "main.c")
    hone("cc", CLANG, "-c", "part.c")
    run("gcc", "main.s", "part.o", "-o", "app")
    assert_counts(hone)


@each_compiler
def test_response_files_and_languages(hone, compiler):
    Path("part.c").rename("my part.txt")
    write({"outer": "-o app @inner -x none main.c", "inner": '-x c "my part.txt"\n' +
           "".join(f"-Wl,--defsym=symbol_{i}=1\n" for i in range(2000))})
    assert not hone("cc", compiler, "@outer", env={"TMPDIR": Path.cwd()}).stderr
    assert_counts(hone)
    assert not list(Path().glob("hone-cc-*"))


@each_compiler
def test_debug_lines_name_the_source(hone, compiler):
    hone("cc", compiler, "-g", "main.c", "part.c", "-o", "app")
    session = run("gdb", "-batch", "-ex", "break part.c:4", "-ex", "run", "-ex", "bt", "app").stdout
    assert re.search(r"#0 +part \(n=1\) at part.c:4\n#1 .* main \(\) at main.c:4", session)
    units = run("readelf", "--debug-dump=info", "--dwarf-depth=1", "app").stdout
    assert re.findall(r"DW_AT_name.*: (.*)", units) == ["main.c", "part.c"]


FAULTY = {
    "syntax": ("#define AT(p) (p)->x\nint f(int n) { return AT(n); }\n", []),
    "header": ('#include "absent.h"\n', []),
    "warning": ("int f(int n) { int unused; return n; }\n", ["-Wall"]),
    "warning_as_error": ("int f(int n) { int unused; return n; }\n", ["-Wall", "-Werror"]),
    "late_warning": ("int f(int n) { if (n) return 1; }\n", ["-Wall"]),
    "late_error": ("int f(int n) { if (n) return 1; }\n", ["-Werror=return-type"]),
    "layout": ("int f(int n) {\n    switch (n) { case 0: n++; case 1: n++; }\n    return n;\n}\n",
               ["-Wimplicit-fallthrough", "-Werror"]),
    "no_effect": ("int f(int n) { n + 1; return n; }\n", ["-Werror=unused-value"]),
    "frame": ("int g(char *);\nint f(void) { char a[999]; int unused; return g(a); }\n",
              ["-Wall", "-Wframe-larger-than=100"]),
    "assembler": ('void f(void) { __asm__("bogus"); }\n', ["-pipe"]),
    "pedantic": ("int f(void) { return 0; };\n", ["-pedantic-errors"]),
    "preprocessor": ("#warning mind\nint f(void) { return 0; }\n", []),
    "option": ("int f(void) { return 0; }\n", ["-fno-such-option"]),
}


@each_compiler
@pytest.mark.parametrize("name", FAULTY)
def test_diagnostics_are_the_compilers_own(hone, compiler, name):
    text, flags = FAULTY[name]
    Path("a.c").write_text(text)
    ours = hone("cc", compiler, "-O2", *flags, "-c", "a.c", status=None)
    assert Path("a.o").exists() == (ours.returncode == 0)
    theirs = run(compiler, "-O2", *flags, "-c", "a.c", status=None)
    assert theirs.stderr and (ours.returncode, ours.stderr) == (theirs.returncode, theirs.stderr)


@each_compiler
@pytest.mark.parametrize("words", ["-E part.c", "-MM part.c", "--version", "-c absent.c",
                                   "-c main.c part.c -o both.o", "part.c -o"])
def test_what_makes_no_code_is_left_to_the_compiler(hone, compiler, words):
    ours, theirs = (run(*start, compiler, *words.split(), status=None)
                    for start in ([hone.path, "cc"], []))
    assert (ours.returncode, ours.stdout, ours.stderr) == \
        (theirs.returncode, theirs.stdout, theirs.stderr)


def test_other_languages_pass_through(hone):
    Path("other.cc").write_text("template <int N> int f() { return N; } int g() { return f<1>(); }")
    result = hone("cc", "gcc", "main.c", "other.cc", "part.c", "-o", "app")
    assert result.stderr == "hone: other.cc passes through: hone cc reads only C, from files\n"
    assert_counts(hone)
    assert not hone("cc", "-q", "g++", "-c", "part.c").stderr
    assert "hone" not in run("nm", "part.o").stdout


@pytest.mark.parametrize("flag, cause", [("-m32", "x86-64"), ("-ffreestanding", "freestanding"),
                                         ("-masm=intel", "-masm=intel")])
def test_other_targets_pass_through(hone, flag, cause):
    assert cause in hone("cc", "gcc", flag, "-c", "part.c").stderr
    run("gcc", flag, "-c", "part.c", "-o", "plain.o")
    assert Path("part.o").read_bytes() == Path("plain.o").read_bytes()


def test_a_function_that_libclang_cannot_parse_is_not_measured(hone):
    Path("main.c").write_text("""#include "twice.h"
        int main(void) { int nested(int n) { return part(n) + twice(0); } return nested(2) - 4; }
        """)
    result = hone("cc", "gcc", "main.c", "part.c", "-o", "app")
    assert "main.c: main is not measured: libclang cannot parse line 2" in result.stderr
    run("./app")
    assert calls(hone) == {"main": None, "part": 1, "twice": 2}
    assert not counted_functions(hone)["main"]["regions"]


def test_a_file_that_libclang_cannot_parse_is_not_measured(hone):
    Path("part.c").write_text("_Decimal32 only_gcc_has;\n" + PROJECT["part.c"])
    assert "part.c is not measured" in hone("cc", "gcc", "main.c", "part.c", "-oapp").stderr
    run("./app")
    file = counted_files(hone)["part.c"]
    assert "libclang" in file["reason"] and not file["lines"] and not file["functions"]
    assert re.search(r"ot measured.*\n +part\.c: libclang", hone("report").stdout)
    assert "part.c" not in hone("export", "--format", "lcov", "-o", "/dev/stdout").stdout


def test_calls_from_a_system_header_are_counted(hone):
    write({"runner.h": "int main(void) { return check(); }\n",
           "a.c": "static int check(void) { return 0; }\n#include <runner.h>\n"})
    hone("cc", "gcc", "-isystem.", "a.c")
    run("./a.out")
    assert calls(hone) == {"check": 1}


def test_a_compound_literal_lives_as_long_as_in_c89(hone):
    Path("a.c").write_text("""int main(int argc, char **argv) {
        int *values;
        if (argc) values = (int[]){1, 2, 3}; else values = (int[]){4, 5, 6};
        return values[0] - 1;
    }""")
    assert "main is not measured" in hone("cc", "gcc", "-std=gnu89", "-O2", "a.c").stderr
    run("./a.out")


def test_openmp_regions_are_not_measured_but_their_callees_are(hone):
    Path("main.c").write_text("""static int work(int n) { return n; }
        int main(void) {
            int sum = 0;
        #pragma omp parallel for reduction(+:sum) num_threads(3)
            for (int i = 0; i < 300; i++) sum += work(i) < 0;
            return sum;
        }""")
    assert "OpenMP" in hone("cc", "gcc", "-fopenmp", "main.c").stderr
    run("./a.out")
    assert calls(hone) == {"work": 300, "main": None}


def test_bad_commands(hone):
    assert_one_line(hone("cc", status=None), "name the compiler")
    assert_one_line(hone("cc", "no-such-cc", "-c", "part.c", status=None), "no-such-cc")
    assert_one_line(hone("cc", "no-such-cc", "part.o", status=None), "no-such-cc")
    assert_one_line(hone("cc", "--use", "absent", "gcc", "-c", "part.c", status=None), "absent")
    assert_one_line(hone("cc", "gcc", "-c", "part.c", env={"HONE_LIBCLANG": "absent.so"},
                         status=None), "libclang", "HONE_LIBCLANG")
    assert set(os.listdir()) == set(PROJECT)


@pytest.mark.parametrize("launcher", ["nice", "nice -n 5", "env LC_ALL=C"])
def test_an_unknown_launcher_has_to_come_first(hone, launcher):
    words = launcher.split()
    for compiler in "gcc", shutil.which("gcc"):
        assert_one_line(hone("cc", *words, compiler, "-c", "part.c", status=1),
                        f"{words[0]} hone cc {compiler}")
    assert set(os.listdir()) == set(PROJECT)
    run(*words, hone.path, "cc", "gcc", "-c", "part.c")
    assert Path("part.o").is_file()


def test_an_interrupted_build_leaves_nothing(hone):
    Path("interrupter").write_text('#!/bin/sh\nkill -TERM $PPID\nexec gcc "$@"\n')
    Path("interrupter").chmod(0o755)
    hone("cc", "./interrupter", "main.c", "part.c", env={"TMPDIR": Path.cwd()},
         status=-signal.SIGTERM)
    assert set(os.listdir()) == {*PROJECT, "interrupter"}


def test_only_this_command_loads_libclang(hone):
    assert "clang" not in run("ldd", hone.path).stdout


def test_the_table_agrees_with_libclangs_headers():
    Path("check.c").write_text("""#include <clang-c/Index.h>
        #include "source/library.h"
        #define SAME_NUMBER(name, ...) _Static_assert((int)CLANG_##name == (int)CX##name, #name);
        #define SAME_TYPE(result, name, ...) _Static_assert( \\
            __builtin_types_compatible_p(__typeof__(clang.name), __typeof__(&clang_##name)), #name);
        CLANG_CONSTANTS(SAME_NUMBER) CLANG_FUNCTIONS(SAME_TYPE)""")
    run("gcc", "-fsyntax-only", f"-I{TESTS.parent / 'src'}", "-I/usr/lib/llvm-22/include",
        "check.c")
