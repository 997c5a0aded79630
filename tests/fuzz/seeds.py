"""The first inputs of each target, from the programs and helpers of the end-to-end tests. Each
function yields the contents of files, and may leave in the current folder what its target needs."""
import functools
import struct
from pathlib import Path

from elftools.elf.elffile import ELFFile

import hostile
import marking
import perf_files
import test_analyze_ir
import test_hostile_profiles
import test_import
import tooling
from harness import PROGRAMS, TESTS, compile_library, compile_program, run, stripped

ELF_CHOICE, PROFILE_CHOICE = 15, 24  # The bytes by which a target chooses its job.
CASES = TESTS / "hard-cases" / "cases"
SPECIMENS = TESTS / "unit" / "specimens"
SMALL = ["-Wl,-z,noseparate-code"]


def with_choices(path, offset, choices):
    data = Path(path).read_bytes()
    return [data[:offset] + bytes([choice]) + data[offset + 1:] for choice in choices]


def modules(paths, jobs):
    return [data for path in paths for data in with_choices(path, ELF_CHOICE, range(jobs))]


def small(name, source, *flags, compiler="gcc"):
    return compile_program(name, source, *SMALL, *flags, compiler=compiler)


def marked(name, *flags):
    return small(name, "marks.c", marking.INCLUDE, "-shared", "-fPIC", *flags)


def tiny(name, source, *flags, compiler="g++"):
    return small(name, source, "-Os", "-shared", "-fPIC", "-nostdlib", "-s", "-Wl,-z,norelro",
                 *flags, compiler=compiler)


@functools.cache
def whole_modules():
    throws = small("throws", "misled.cc", "-rdynamic", "-Wl,-z,pack-relative-relocs",
                   compiler="g++")
    bare = bytearray(throws.read_bytes())
    struct.pack_into("<Q", bare, 40, 0)  # No section headers.
    Path("bare").write_bytes(bare)
    return [throws, "bare", stripped(small("fixed", "call_chain.c", "-no-pie"), "fixed"),
            compile_library("library.so", "-Wl,--hash-style=both", "-fuse-ld=lld"),
            small("probes", "probes.c"), marked("sites"), marked("portable", marking.PORTABLE)]


def elf(hone):
    return modules([*whole_modules(), tiny("tiny", "misled.cc")], 1)


def handlers(hone):
    old = [SPECIMENS / "throws.cc", "-std=c++14"]
    return modules([tiny("tiny-gcc", *old), tiny("tiny-clang", *old, compiler="clang++-22"),
                    tiny("tiny-pieces", "misled.cc", "-fbasic-block-sections=all",
                         compiler="clang++-22"),
                    small("fixed-old", *old, "-no-pie", "-fno-pie", "-s", compiler="g++")], 1)


def frames(hone):
    return [*handlers(hone),
            *modules([tiny("tiny-frames", CASES / "stack-frames.c", compiler="gcc")], 1)]


def module(hone):
    return modules(whole_modules(), 4)


def unwind(hone):
    return modules([small("throws", "misled.cc", compiler="g++"),
                    small("old", SPECIMENS / "throws.cc", "-std=c++14", "-no-pie", "-fno-pie",
                          "-Wl,--no-eh-frame-hdr", compiler="g++"),
                    small("pieces", "misled.cc", "-fbasic-block-sections=all",
                          compiler="clang++-22"),
                    small("frames", CASES / "stack-frames.c")], 3)


def code(hone):
    return modules([small("throws", "misled.cc", compiler="g++"),
                    small("threaded", CASES / "goto-threaded.c"),
                    stripped(small("switch", CASES / "switch-basic.c", "-no-pie", "-fno-pie",
                                   "-fno-asynchronous-unwind-tables", compiler="clang-22"),
                             "switch"),
                    marked("portable", marking.PORTABLE)], 4)


def dwarf(hone):
    builds = [("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-2"),
              ("gcc", "-g", "-gz"),
              ("clang-22", "-g", "-ffunction-sections", "-fpseudo-probe-for-profiling")]
    return modules([small(f"lines{number}", SPECIMENS / "inlined_main.c",
                          SPECIMENS / "inlined_other.c", *flags, compiler=compiler)
                    for number, (compiler, *flags) in enumerate(builds)], 3)


def tool(hone):
    built = tooling.compile_tool("tool.so", "wrappers.c", "-g", "-Wl,-z,pack-relative-relocs")
    return with_choices(built, ELF_CHOICE, range(0, 80, 3))


@functools.cache
def recorded(hone):
    program = small("program", "misled.cc", "-g", compiler="g++")
    for name, *flags in [("exact", "--moves"), ("paths", "--paths"), ("cover", "--mode", "cover")]:
        hone.record(program, flags=["--module", "program", "-o", f"{name}.prof", *flags])
    for name in "counters.prof", "source.prof":
        Path(name).unlink(missing_ok=True)
    run(hone.instrument(program, "counting"), env={"HONE_PROFILE": "counters.prof"})
    hone("cc", "gcc", "-O2", PROGRAMS / "annotated.c", "-o", "counted")
    run("./counted", env={"HONE_PROFILE": "source.prof"})
    hone("merge", "paths.prof", "--weights", "0.5", "-o", "listing.prof")
    for mode in "burst", "sample":
        honest = test_hostile_profiles.honest_listing(hone, program, mode)
        hostile.spoil(honest, f"{mode}.prof", mode, 0, [])
    return [f"{name}.prof" for name in
            ("exact", "paths", "cover", "counters", "source", "listing", "burst", "sample")]


def profile(hone):
    return [data for path in [*recorded(hone), *SPECIMENS.glob("*.profile")]
            for data in with_choices(path, PROFILE_CHOICE, range(2))]


def study(hone):
    return [data for path in recorded(hone)
            for data in with_choices(path, PROFILE_CHOICE, range(40))]


@functools.cache
def execution():
    return perf_files.Execution(test_import.build("traced", "pie"))


def heads(*texts):
    """Short inputs run faster. One of each has an odd size, and one an even."""
    starts = [text[:text.rfind("\n", 0, 3000) + 1] for text in texts]
    return [(start + end).encode() for start in starts for end in ("", "\n")]


def perf(hone):
    traced, events = execution(), test_import.EVENTS
    chains = test_import.perf_text(traced, *events, chains=True)
    return heads(chains, test_import.perf_text(traced), test_import.bare_chains(traced),
                 test_import.perf_text(traced, "-F", "period,ip,sym,symoff,dso", "--header"),
                 *(test_import.perf_text(traced, "-F", f"pid,ip,dso,{field}", *events,
                                         branches=True)
                   for field in ("brstack", "brstacksym", "brstackoff")))


def fdata(hone):
    return heads(test_import.fdata_text(execution()), "no_lbr cycles:u:\n1 _start 4 10\n")


def preagg(hone):
    return heads(test_import.preaggregated_text(execution()),
                 f"E cycles\nS {execution().start:x} 5\nT 1000 1010 1020 3\nR 1000 X:0 1020 1\n")


def plain(hone):
    return heads(test_import.plain_text(execution(), True, True),
                 "module ./traced\nsample 7 traced!_start+0x4 _start ?\n")


def model(hone):
    return [b"#alu=2,mem=1\n" + path.read_bytes() for path in TESTS.parent.glob("models/*.model")]


def selector(hone):
    return [b"loops:libz:Stack::push*\n_ZN5StackIiE4pushB5cxx11Ei.isra.0", b"site:a:b\na:b",
            b"lib.so:./src/a.c:12-20\n/lib.so.1/src/a.c", b"mal[a-z]oc@plt\nmalloc",
            b"fn_1f0\n_RNvCs1234_4core3foo.llvm.1", b"*<(\n_ZN4core3fmt17h0123456789abcdefE",
            b"empty\n_RNvC0"]


def words(hone):
    Path("unit.c").write_text("")
    return [b"ccache gcc -O2 -MD -MF a.d -c unit.c -o a.o", b"g++ -x c - -xnone a.s --output=a -lm",
            b"default,-layout,+merge-cold all,none +inline-calls"]


def c_text(hone):
    for name in "annotated.c", "duplicated.c":
        lines = (PROGRAMS / name).read_text().splitlines(keepends=True)
        source = "".join(line for line in lines if not line.startswith("#include"))
        source += ('#define TWICE(x) ((x) + (x))\n#line 7 "other.c"\n#pragma weak a\n'
                   'int a<:TWICE(__LINE__):> = {R"x(")x"[0], \'\\\'\' && .1e+3};\n')
        Path("unit.c").write_text(source)
        text = run("clang-22", "-E", "-dD", "-undef", "unit.c").stdout
        yield f"{source}\f{text}".encode()


def old_ir(hone):
    assembly = 'call void asm "", "=*m,r"(i32* %p, i32 zext (i1 icmp ne (i8* @w, i8* null) to i32))'
    return [text.encode() for text in [*test_analyze_ir.OLD_FILES.values(), assembly]]


def origins(hone):
    hone.optimize(small("program", "misled.cc", "-g", compiler="g++"), recorded(hone)[0], "fast")
    with open("fast", "rb") as file:
        return [ELFFile(file).get_section_by_name(".hone.origins").data(), b"\x05\x10\0\x03\x7f"]


def sample(hone):
    stack = perf_files.words(*range(0x1010, 0x1110, 8))
    fields = perf_files.words(1, 16 | 2 << 32, 0, 2, 0x1000, 0x1000, 1, len(stack))
    return [perf_files.record(perf_files.SAMPLE, 0, fields + stack + perf_files.words(len(stack))),
            perf_files.record(perf_files.MMAP2, 0, bytes(64), b"/lib")]


def cargo(hone):
    return [bytes(8) + b"tool\0out\0\1a=b\0\1add\0\4" + bytes(48)]


def notes(hone):
    heap_end = 0x10001000
    heap_start = heap_end - 256
    functions = struct.pack("<QIIi", 0x1000, 16, 1, 0) + struct.pack("<QIIi", 0x1010, 8, 0, -16)
    parts = [b"/lib\0", b"\0", b"\0_Z1fv\0", functions, perf_files.words(0x2000),
             perf_files.words(heap_start, 8, 7)]
    header = perf_files.words(0, 0, 3, 1, 0, 0x1000, 0x2000, heap_start + 8, heap_end, 0, 0)
    return [bytes(16) + header + perf_files.words(*map(len, parts)) + b"".join(parts)]


def merge_list(hone):
    Path("listed/a/b").mkdir(parents=True, exist_ok=True)
    Path("listed/a/c").touch()
    return [b"one\n0.5, a\n# two\n\n1e3,three\r\n", b"1,2.5\na\n.", b"7\n"]


def procfs(hone):
    return [b"a) R 1 (b", b"\nTracerPid:\t1", b"a\\012b\n c (deleted)"]


def cache(hone):
    return [b"\0\0A", b"\x30\x50B"]


TARGETS = {make.__name__: make for make in (
    elf, frames, handlers, module, unwind, code, dwarf, tool, profile, study, perf, fdata, preagg,
    plain, merge_list, model, selector, words, c_text, old_ir, origins, sample, procfs, cargo,
    notes, cache)}

# What a quick target has found goes through the slow one that rewrites.
FEEDERS = {"module": ["elf"], "unwind": ["frames", "handlers"]}
