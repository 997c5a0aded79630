"""hone analyze on LLVM IR."""
import json
import random
import re
from pathlib import Path

import pytest
from harness import PROGRAMS, TESTS, assert_one_line, compile_program, run

MADD = """define i32 @madd(i32 %a, i32 %b, i32 %c) {
entry:
  %product = mul i32 %a, %b
  %sum = add i32 %product, %c
  ret i32 %sum
}
"""
BRANCHES = PROGRAMS / "odds_by_line.c"


def functions_in(hone, path, *flags):
    report = json.loads(hone("analyze", path, "--json", *flags).stdout)
    return {function["name"]: function for function in report["functions"]}


def analyzed(hone, text, *flags):
    Path("input.ll").write_text(text)
    return functions_in(hone, "input.ll", *flags)


def emit(*flags, source=BRANCHES, output="input.ll"):
    run("clang-22", "-c" if output.endswith(".bc") else "-S", "-emit-llvm", *flags, source,
        "-o", output)
    return output


def column(block, key):
    return [instruction[key] for instruction in block["instructions"]]


def test_multiply_add_return(hone):
    (block,) = analyzed(hone, MADD)["madd"]["blocks"]
    assert (block["name"], block["wcet"], block["length"], block["frequency"]) == ("entry", 4, 4, 1)
    assert column(block, "asap") == column(block, "alap") == [0, 2, 3]


def test_encodings_change_nothing(hone):
    want = analyzed(hone, MADD)
    run("llvm-as-22", "input.ll", "-o", "input.bc")
    Path("windows.ll").write_bytes(b"\xef\xbb\xbf" + MADD.replace("\n", "\r\n").encode())
    assert functions_in(hone, "input.bc") == functions_in(hone, "windows.ll") == want


def test_a_phi_waits_for_nothing_within_an_iteration(hone):
    function = analyzed(hone, """define i32 @f(i32 %n) {
        entry: br label %loop
        loop:
          %x = phi i32 [1, %entry], [%y, %loop]
          %y = mul i32 %x, %x
          %again = icmp ult i32 %y, %n
          br i1 %again, label %loop, label %done
        done: ret i32 %y }""")["f"]
    assert column(function["blocks"][1], "asap") == [0, 1, 3, 4]
    assert function["blocks"][1]["frequency"] == pytest.approx(32)
    assert [loop["header"] for loop in function["loops"]] == ["loop"]


def test_an_irreducible_loop_is_solved_exactly(hone):
    blocks = analyzed(hone, """define void @f(i1 %c) {
        entry: br i1 %c, label %a, label %b, !prof !0
        a: br i1 %c, label %b, label %done, !prof !0
        b: br i1 %c, label %a, label %done, !prof !0
        done: ret void }
        !0 = !{!"branch_weights", i32 3, i32 1}""")["f"]["blocks"]
    assert [block["frequency"] for block in blocks] == pytest.approx([1, 15 / 7, 13 / 7, 1])


def test_declarations_are_no_functions(hone):
    assert analyzed(hone, "declare void @f()") == {}


def test_names_and_texts_are_those_that_llvm_prints(hone):
    functions = analyzed(hone, r"""@0 = global i32 0
        declare void @llvm.lifetime.start.p0(ptr)
        define void @1(i32) {
          %2 = alloca i32
          call void @llvm.lifetime.start.p0(ptr %2)
          switch i32 %0, label %3 [i32 1, label %"a b"]
          %4 = load i32, ptr %2, !range !0
          br label %5
        "a b": br label %5
          ret void }
        define void @"\01odd name"() { ret void }
        !0 = !{i32 0, i32 2}""")
    assert list(functions) == ["1", "\x01odd name"]
    blocks = functions["1"]["blocks"]
    assert [block["name"] for block in blocks] == ["1", "3", "a b", "5"]
    assert column(blocks[0], "text") == ["%2 = alloca i32, align 4",
                                         'switch i32 %0, label %3 [ i32 1, label %"a b" ]']
    assert column(blocks[1], "text")[0] == "%4 = load i32, ptr %2, align 4"


# Each is what comes before a load of %q, and whether the load has to wait for it.
ALIASES = {
    "arguments": ("store i32 0, ptr %a", "%b", True),
    "noalias": ("store i32 0, ptr %own", "%b", False),
    "globals": ("store i32 0, ptr @g", "@h", False),
    "global and argument": ("store i32 0, ptr @g", "%a", True),
    "constant": ("store i32 0, ptr %a", "@fixed", False),
    "alloca": ("store i32 0, ptr %a", "%local", False),
    "stored alloca": ("store ptr %local, ptr %a", "%local", True),
    "next element": ("%p = getelementptr i32, ptr %a, i64 1\nstore i32 0, ptr %p", "%a", False),
    "overlap": ("%p = getelementptr i8, ptr %a, i64 3\nstore i32 0, ptr %p", "%a", True),
    "field": ("store i32 0, ptr getelementptr ({i8, i32}, ptr @g, i64 0, i32 1)", "@g", False),
    "next index": ("%j = add i64 %i, 1\n%p = getelementptr i32, ptr %a, i64 %j\n"
                   "%r = getelementptr i32, ptr %a, i64 %i\nstore i32 0, ptr %p", "%r", False),
    "wrapped index": ("%x = trunc i64 %i to i8\n%y = add i8 %x, 128\n%z = add i8 %y, 128\n"
                      "%p = getelementptr i8, ptr %a, i8 %x\n"
                      "%r = getelementptr i8, ptr %a, i8 %z\nstore i32 0, ptr %p", "%r", True),
    "either object": ("%p = select i1 %c, ptr %local, ptr %own\nstore i32 0, ptr %p", "%local",
                      True),
    "call": ("call void @any()", "%a", True),
    "call and alloca": ("call void @any()", "%local", False),
    "call with alloca": ("call void @takes(ptr %local)", "%local", True),
    "pure call": ("call void @any() memory(none)", "%a", False),
    "reading call": ("call void @any() memory(read)", "%a", False),
    "call on arguments": ("call void @takes(ptr @g) memory(argmem: readwrite)", "@h", False),
    "memset": ("call void @llvm.memset.p0.i64(ptr %local, i8 0, i64 4, i1 0)", "%local", True),
    "memcpy source": ("call void @llvm.memcpy.p0.p0.i64(ptr @g, ptr @h, i64 4, i1 0)", "@h", False),
    "fence": ("fence seq_cst", "%a", True),
    "scalable": ("store <vscale x 4 x i32> zeroinitializer, ptr %a", "%a", True),
}


def test_alias_rules(hone):
    text = """@g = global [4 x i32] zeroinitializer
        @h = global i32 0
        @fixed = constant i32 1
        declare void @any()
        declare void @takes(ptr)
        """
    for name, (before, pointer, _) in ALIASES.items():
        text += f"""define i32 @"{name}"(ptr %a, ptr %b, ptr noalias %own, i64 %i, i1 %c) {{
            %local = alloca i32
            {before}
            %value = load i32, ptr {pointer}
            ret i32 %value }}\n"""
    waits = {name: any(each["kind"] == "memory" for each in function["blocks"][0]["dependences"])
             for name, function in analyzed(hone, text).items()}
    assert waits == {name: case[2] for name, case in ALIASES.items()}


# Each defines %c, and gives the probability that it is true.
CONDITIONS = {
    "%c = icmp eq ptr %p, null": 3 / 8,
    "%c = icmp ult ptr %p, null": 1 / 2,
    "%c = icmp slt i32 %x, 1": 3 / 8,
    "%c = icmp sgt i32 %x, -1": 5 / 8,
    "%c = icmp sge i32 %x, 0": 1 / 2,
    "%b = and i32 %x, 4\n%c = icmp eq i32 %b, 0": 1 / 2,
    "%s = call i32 @strcmp(ptr %p, ptr %p)\n%c = icmp ne i32 %s, 7": 5 / 8,
    "%s = call i32 @strcmp(ptr %p, ptr %p)\n%c = icmp slt i32 %s, 0": 1 / 2,
    "%c = fcmp oeq float %f, 1.0": 5 / 8,
    "%c = fcmp ueq float %f, 1.0": 3 / 8,
    "%c = fcmp uno float %f, 0.0": 2 ** -20,
    "%e = call i32 @llvm.expect.i32(i32 %x, i32 0)\n%c = icmp ne i32 %e, 0": 1 / 2001,
    "%e = call i32 @llvm.expect.with.probability.i32(i32 %x, i32 3, double 0.75)\n"
    "%c = icmp eq i32 %e, 3": 3 / 4,
}


def test_hints_about_conditions(hone):
    text = "declare i32 @strcmp(ptr, ptr)\n" + "".join(
        f"""define void @f{number}(ptr %p, i32 %x, float %f) {{
            {condition}
            br i1 %c, label %yes, label %no
            yes: ret void
            no: ret void }}\n""" for number, condition in enumerate(CONDITIONS))
    found = [each["blocks"][0]["edges"][0]["probability"] for each in analyzed(hone, text).values()]
    assert dict(zip(CONDITIONS, found)) == pytest.approx(CONDITIONS, rel=1e-3)


@pytest.mark.parametrize("mark", ["", '!"expected", '])
def test_weights(hone, mark):
    function = analyzed(hone, f"""define void @f(i32 %x) !prof !1 {{
        switch i32 %x, label %a [i32 1, label %b
                                 i32 2, label %c], !prof !0
        a: ret void
        b: ret void
        c: ret void }}
        !0 = !{{!"branch_weights", {mark}i32 0, i32 3000000000, i32 1000000000}}
        !1 = !{{!"function_entry_count", i64 77}}""")["f"]
    edges = function["blocks"][0]["edges"]
    assert [edge["probability"] for edge in edges] == pytest.approx([0, 0.75, 0.25], abs=1e-6)
    assert [edge.get("expected", False) for edge in edges] == [False, bool(mark), False]
    assert function["calls"] == 77


def share_that_calls(function, callee):
    (block,) = (block for block in function["blocks"]
                if any(f"@{callee}(" in text for text in column(block, "text")))
    return block["frequency"]


def profile_branches(hone, compiler, level):
    hone.record(compile_program("program", BRANCHES, "-g", level, compiler=compiler))


@pytest.mark.parametrize("compiler, binary_level, level", [
    ("clang-22", "-O0", "-O0"), ("clang-22", "-O2", "-O2"), ("clang-22", "-O0", "-O2"),
    ("clang-22", "-O2", "-O0"), ("gcc", "-O0", "-O0"), ("gcc", "-O2", "-O2")])
def test_a_profile_maps_through_debug_locations(hone, compiler, binary_level, level):
    profile_branches(hone, compiler, binary_level)
    result = hone("analyze", emit("-g", level), "-p", "hone.prof", "--json")
    report = json.loads(result.stdout)
    functions = {function["name"]: function for function in report["functions"]}
    assert re.search(r"\d+ of \d+ functions ran", result.stderr)
    assert [functions[name]["calls"] for name in ("main", "tenth", "idle")] == [1, 1000, 0]
    assert share_that_calls(functions["main"], "tenth") == pytest.approx(1000, rel=0.01)

    want = {"misjudged": 0.8}
    if level == "-O0" or binary_level == "-O0":
        want.update(dict.fromkeys(["choose"] if level == "-O0" else ["tenth", "quarter"], 0.175))
    else:
        want.update(tenth=0.1, quarter=0.25)
    if compiler != "gcc":
        want.update(one_line=0.125)
    assert {name: share_that_calls(functions[name], "note") for name in want} == \
        pytest.approx(want, rel=0.01)
    assert [each["function"] for each in report["contradictions"]] == \
        ([] if level == "-O0" else ["misjudged"])


@pytest.mark.parametrize("compiler", ["clang-22", "gcc"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_static_odds_do_not_dilute_the_counts_of_a_hot_loop(hone, compiler, level):
    hone.record(compile_program("program", BRANCHES, "-g", level, compiler=compiler), "1000000")
    functions = functions_in(hone, emit("-g", level), "-p", "hone.prof")
    assert share_that_calls(functions["main"], "tenth") == pytest.approx(1e6, rel=1e-4)
    assert share_that_calls(functions["misjudged"], "note") == pytest.approx(0.8, rel=1e-5)


def test_a_line_with_two_calls_does_not_count_twice(hone):
    source = Path("calls.c").absolute()
    source.write_text("""volatile int sink;
        __attribute__((noinline)) void up(int i) { sink += i; }
        __attribute__((noinline)) void down(int i) { sink -= i; }
        int main(void) {
            for (int i = 0; i < 1000; i++) {
                up(i); down(i);
            }
        }""")
    hone.record(compile_program("program", source, "-g"))
    main = functions_in(hone, emit("-g", "-O2", source=source), "-p", "hone.prof")["main"]
    assert share_that_calls(main, "up") == pytest.approx(1000, rel=0.01)


def test_a_profile_that_cannot_apply_is_refused(hone):
    profile_branches(hone, "gcc", "-O0")
    assert_one_line(hone("analyze", emit(), "-p", "hone.prof", status=None), "input.ll", "-g")
    Path("other.c").write_text("int unrelated(void) { return 1; }")
    assert_one_line(hone("analyze", emit("-g", source="other.c"), "-p", "hone.prof", status=None),
                    "no function of input.ll")


def test_passes_do_what_opt_does(hone):
    emit("-O2", "-Xclang", "-disable-llvm-passes")
    run("opt-22", "-passes=default<O2>", "input.ll", "-o", "optimized.bc")
    report = json.loads(hone("analyze", "input.ll", "--passes", "default<O2>", "--json").stdout)
    assert report["functions"] == list(functions_in(hone, "optimized.bc").values())
    changes = {change["name"]: change for change in report["changes"]}
    assert changes["choose"]["after"] == {"blocks": 0, "instructions": 0}
    assert changes["main"]["after"]["instructions"] < changes["main"]["before"]["instructions"]


def test_optnone_is_pointed_out(hone):
    assert "optnone" in hone("analyze", emit("-O0"), "--passes", "default<O2>").stderr


@pytest.mark.parametrize("passes", ["nonsense", "default<O9>", "function(", "loop(licm)"])
def test_a_bad_pipeline_is_one_message(hone, passes):
    result = hone("analyze", emit("-O1"), "--passes", passes, status=None)
    assert_one_line(result, passes)
    assert not result.stdout


def test_llvm_prints_nothing(hone):
    Path("input.ll").write_text(MADD)
    result = hone("analyze", "input.ll", "--passes", "print,print<block-freq>", "--json")
    assert json.loads(result.stdout) and "madd" not in result.stderr


DEBUG_VERSION = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'
INVALID = {
    "expected instruction opcode": "define void @g() {\n  frob i32 1 ; here\n}",
    "undefined value": "define i32 @g() {\n  ret i32 %nothing ; here\n}",
    "does not dominate": """define i32 @g(i1 %c) {
        br i1 %c, label %a, label %b
        a:
        %x = add i32 1, 2
        ret i32 0
        b:
        ret i32 %x ; here
        }""",
    "their own value": "define void @g() {\n%x = add i32 %x, 1 ; here\nret void\n}\n"
                       + DEBUG_VERSION,
    "each predecessor": """define void @g(i32* %p) {
        entry: br label %next
        next:
        %x = phi i32 [0, %entry], [1, %next] ; here
        ret void
        }""",
    "must not have predecessors": "define void @g() { ; here\nentry:\nbr label %entry\n}",
    "zero initializer": "@fine = global i32 0\n@g = common global i32 1 ; here",
}


@pytest.mark.parametrize("cause", INVALID)
def test_invalid_ir_is_reported_with_its_line(hone, cause):
    text = MADD + INVALID[cause]
    Path("bad.ll").write_text(text, newline="\r\n")
    line = text[:text.index("; here")].count("\n") + 1
    result = hone("analyze", "bad.ll", "--json", status=None)
    assert_one_line(result, f"bad.ll:{line}:", cause)
    assert not result.stdout


def test_c_is_refused_as_no_ir(hone):
    Path("app.c").write_text("int main(void) { return 0; }\n")
    assert_one_line(hone("analyze", "app.c", status=1), "app.c:1:1: invalid LLVM IR")


def test_truncated_bitcode_is_one_message(hone):
    Path("input.ll").write_text(MADD)
    run("llvm-as-22", "input.ll", "-o", "input.bc")
    whole = Path("input.bc").read_bytes()
    Path("bad.bc").write_bytes(whole[:len(whole) // 8 * 4])
    assert_one_line(hone("analyze", "bad.bc", status=None), "bad.bc", "bitcode")


# What LLVM does with these is undefined, and the bytes vary with the directory.
@pytest.mark.long
def test_damaged_bitcode_is_one_message(hone):
    whole = Path(emit("-O1", "-g", output="input.bc")).read_bytes()
    numbers = random.Random(1)
    for _ in range(12):
        damaged = bytearray(whole)
        damaged[numbers.randrange(4, len(whole))] ^= 0xff
        Path("bad.bc").write_bytes(damaged)
        result = hone("analyze", "bad.bc", status=None)
        if result.returncode:
            assert_one_line(result, "bad.bc")


OLD_CODE = """target datalayout = "e-p:16:8:8-i8:8:8-i16:8:8-i32:8:8-i64:8:8-n8"
target triple = "avr-atmel-none"
%struct.pair = type { i16, i16 }
@count = common global i16 0, align 1
@other = alias void (%struct.pair*, %struct.pair*)* @copy
declare extern_weak i16 @optional()

define void @copy(%struct.pair* noalias sret %to, %struct.pair* byval align 1 %from) #0 ATTACHED {
  %1 = bitcast %struct.pair* %to to i8*
  %2 = bitcast %struct.pair* %from to i8*
  call void @llvm.dbg.value(metadata i8* %1, i64 0, metadata !5, metadata !6), !dbg !7
  call void @llvm.lifetime.start(i64 4, i8* %1)
  call void @llvm.memcpy.p0i8.p0i8.i16(i8* %1, i8* %2, i16 4, i32 1, i1 false)
  br i1 icmp ne (i16 ()* @optional, i16 ()* null), label %3, label %5, !dbg !7

; <label>:3                                       ; preds = %0
  %4 = load volatile i8, i8* inttoptr (i16 37 to i8*), align 1
  fence singlethread seq_cst
  br label %5

; <label>:5                                       ; preds = %3, %0
  ret void
}
declare void @llvm.dbg.value(metadata, i64, metadata, metadata)
declare void @llvm.lifetime.start(i64, i8* nocapture)
declare void @llvm.memcpy.p0i8.p0i8.i16(i8* nocapture, i8* nocapture readonly, i16, i32, i1)
attributes #0 = { nounwind "no-frame-pointer-elim"="true" }
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!8}
!1 = !DIFile(filename: "led.c", directory: "/tmp")
!2 = !{}
!3 = !{!4}
!6 = !DIExpression(DW_OP_bit_piece, 0, 8)
!7 = !DILocation(line: 12, column: 3, scope: !4)
!8 = !{i32 2, !"Debug Info Version", i32 3}
!9 = !DISubroutineType(types: !2)
"""
OLD_UNIT = "!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, enums: !2, {})\n"
OLD_FUNCTION = ('!4 = {}!DISubprogram(name: "copy", scope: !1, file: !1, line: 10, type: !9, '
                "isLocal: false, isDefinition: true, {}variables: !2)\n")
OLD_VARIABLE = '!5 = !DILocalVariable({}name: "to", arg: 1, scope: !4, file: !1, line: 10)\n'
OLD_FILES = {
    "3.7": OLD_CODE.replace("ATTACHED ", "") + OLD_UNIT.format("emissionKind: 1, subprograms: !3")
    + OLD_FUNCTION.format("", "function: void (%struct.pair*, %struct.pair*)* @copy, ")
    + OLD_VARIABLE.format("tag: DW_TAG_arg_variable, "),
    "3.8": OLD_CODE + OLD_UNIT.format("emissionKind: 1, subprograms: !3")
    + OLD_FUNCTION.format("distinct ", "") + OLD_VARIABLE.format(""),
    "3.9": OLD_CODE + OLD_UNIT.format("emissionKind: FullDebug")
    + OLD_FUNCTION.format("distinct ", "unit: !0, ") + OLD_VARIABLE.format(""),
}


@pytest.mark.parametrize("version", OLD_FILES)
def test_ir_of_2016_loads(hone, version):
    text = OLD_FILES[version].replace("ATTACHED", "!dbg !4")
    blocks = analyzed(hone, text)["copy"]["blocks"]
    assert [(block["name"], block["wcet"]) for block in blocks] == [("0", 4), ("3", 4), ("5", 1)]
    assert (blocks[0]["file"], blocks[0]["line"]) == ("led.c", 12)
    assert "copy" in analyzed(hone, text, "--passes", "default<O2>")
    Path("bad.ll").write_text(text.replace("  ret void", "  frob"))
    assert_one_line(hone("analyze", "bad.ll", status=None), "bad.ll:22:")


def test_old_assembly_operands_get_their_types(hone):
    assert analyzed(hone, """define void @f(i32* %p, { i8*, i8 }** %q) {
        %r = call i32 asm "a, b", "=r,=*m,r,*m,~{cc}"(i32* %p, i32 1, { i8*, i8 }** %q)
        ret void }""")["f"]["blocks"][0]["wcet"] == 2


def test_typed_pointers_of_clang_14_load(hone):
    Path("input.cc").write_text("struct S { virtual int f(); }; S *make() { return new S; }")
    run("clang-14", "-S", "-emit-llvm", "-g", "input.cc")
    assert "_Z4makev" in functions_in(hone, "input.ll")


def test_only_ir_needs_llvm(hone):
    Path("input.ll").write_text(MADD)
    assert "LLVM" not in run("readelf", "-d", hone.path).stdout
    for library in ("absent.so", "libm.so.6"):
        assert_one_line(hone("analyze", "input.ll", env={"HONE_LLVM": library}, status=None),
                        "needs LLVM 22", library)
    hone("analyze", "/bin/true", env={"HONE_LLVM": "absent.so"})


def test_the_table_agrees_with_llvms_headers():
    headers = ["Analysis", "Core", "DebugInfo", "Error", "ErrorHandling", "IRReader", "Support",
               "Target", "TargetMachine", "Transforms/PassBuilder"]
    Path("check.c").write_text("".join(f"#include <llvm-c/{name}.h>\n" for name in headers) + """
        #include "llvm/library.h"
        #define SAME_NUMBER(name, ...) _Static_assert((int)IR_##name == (int)LLVM##name, #name);
        #define SAME_TYPE(result, name, ...) _Static_assert( \\
            __builtin_types_compatible_p(__typeof__(llvm.name), __typeof__(&LLVM##name)), #name);
        IR_OPCODES(SAME_NUMBER) IR_CONSTANTS(SAME_NUMBER) IR_FUNCTIONS(SAME_TYPE)""")
    run("gcc", "-fsyntax-only", f"-I{TESTS.parent / 'src'}", "-I/usr/lib/llvm-22/include",
        "check.c")
