"""Passes of one's own, under `hone optimize --tool`."""
import re
import shutil
from pathlib import Path

import pytest

import interpreters
from hard_cases import Case, long_unless, representatives
from harness import TESTS, VARIANTS, assert_one_line, compile_helped, compile_program, run
from tooling import compile_tool, tool_flags, write_tool
from trials import changes_by_pass

EXAMPLE = TESTS.parent / "examples" / "optimizers" / "peephole.c"
STATUS = 10  # of edited.S

PRELUDE = r"""
#include <string.h>
#define R32(name) hone_operand_register(HONE_##name, 4)
#define R64(name) hone_operand_register(HONE_##name, 8)
#define XMM(number) hone_operand_register(HONE_XMM0 + number, 16)
#define N hone_operand_immediate
#define M(base, offset, ...) (hone_operand){.kind = HONE_OPERAND_MEMORY, .reg = HONE_##base, \
                                            .size = 8, .value = offset, __VA_ARGS__}
#define ADDRESS(name) hone_module_find_symbol(hone_function_module(f), #name).address
#define E(name, ...) hone_encode(name, sizeof((hone_operand[]){__VA_ARGS__}) / \
                                 sizeof(hone_operand), (hone_operand[]){__VA_ARGS__})
#define BYTES(text) (hone_encoding){sizeof text - 1, text, 0}
#define AT(name) find(f, ADDRESS(at_##name))
#define insert hone_insert_before
#define replace hone_replace_instruction
#define delete hone_delete_instruction

static hone_instruction *find(hone_function *f, uint64_t address)
{
    hone_block *block;
    hone_instruction *instruction;
    for (size_t i = 0; (block = hone_function_block(f, i)); i++)
        for (size_t j = 0; (instruction = hone_block_instruction(block, j)); j++)
            if (hone_instruction_address(instruction) == address)
                return instruction;
    return NULL;
}

static void routine(void) {}
"""

# Where, the edit of the instruction `i` there, and a part of the reason.
REFUSALS = [
    ("dead", 'replace(i, E("frobnicate", R32(RCX)))', "the encoding is empty"),
    ("dead", r'replace(i, BYTES("\x89"))', "not exactly one instruction"),
    ("dead", r'replace(i, BYTES("\x89\xc1\x90"))', "not exactly one instruction"),
    ("dead", "insert(i, (hone_encoding){.size = 200})", "not exactly one instruction"),
    ("dead", r'replace(i, BYTES("\xc3"))', "new instruction transfers control"),
    ("dead", r'insert(i, BYTES("\xeb\x00"))', "new instruction transfers control"),
    ("dead", 'insert(i, E("call", R64(RAX)))', "new instruction transfers control"),
    ("dead", 'insert(i, hone_encode("syscall", 0, NULL))', "is a system call or a trap"),
    ("dead", 'insert(i, hone_encode("ud2", 0, NULL))', "is a system call or a trap"),
    ("dead", 'insert(i, hone_encode("wbinvd", 0, NULL))', "is privileged"),
    ("dead", 'insert(i, hone_encode("endbr64", 0, NULL))', "new instruction is an endbr64"),
    ("dead", 'insert(i, hone_encode("nop", 0, NULL))', "leaves no-ops out"),
    ("branch", "delete(i)", "it transfers control"),
    ("call", 'replace(i, E("mov", R32(RAX), N(3)))', "it transfers control"),
    ("return", "delete(i)", "it transfers control"),
    ("syscall", "delete(i)", "it is a system call"),
    ("probe", "delete(i)", "it is a probe"),
    ("endbr", "delete(i)", "it is an endbr64"),
    ("endbr", 'insert(i, E("test", R32(RAX), R32(RAX)))', "has to come first"),
    ("table", "delete(i)", "from a table's load to its jump"),
    ("table", 'insert(i, E("test", R32(RAX), R32(RAX)))', "from a table's load to its jump"),
    ("push", "delete(i)", "it changes rsp"),
    ("frame", 'replace(i, E("sub", R64(RSP), N(48)))', "it changes rsp"),
    ("dead", 'insert(i, E("push", R64(RAX)))', "new instruction changes rsp"),
    ("pointer", "delete(i)", "changes rbp, which the unwind rules read"),
    ("body", 'replace(i, E("mov", R32(RBP), N(1)))', "changes rbp, which the unwind rules read"),
    ("save", "delete(i)", "it uses a slot"),
    ("restore", "delete(i)", "it uses a slot"),
    ("dead", 'insert(i, E("mov", M(RSP, 40), R64(RAX)))', "new instruction uses a slot"),
    ("body", 'insert(i, E("mov", M(RBP, 4), R64(RAX)))', "new instruction uses a slot"),
    ("dead", 'replace(i, E("mov", R32(R13), N(1)))', "r13, which is callee-saved and not saved"),
    ("dead", 'insert(i, E("mov", M(RSP, -136), R64(RAX)))', "below the red zone"),
    ("dead", 'replace(i, E("mov", R32(RBX), N(1)))', "writes rbx, which is live"),
    ("compare", 'insert(i, E("mov", R32(RCX), N(1)))', "writes rcx, which is live"),
    ("between", 'replace(i, E("xor", R32(RDX), R32(RDX)))', "writes a flag, which is live"),
    ("vector", 'replace(i, E("addsd", XMM(2), XMM(1)))', "writes xmm2"),
    ("dead", 'insert(i, hone_encode("vzeroupper", 0, NULL))', "every vector register"),
    ("dead", 'insert(i, hone_encode("std", 0, NULL))', "a control flag"),
    ("dead", 'insert(i, hone_encode("fld1", 0, NULL))', "hone takes to be live everywhere"),
    ("load", 'replace(i, E("mov", R64(RCX), M(RIP, 1L << 32)))', "out of reach"),
    ("load", 'replace(i, E("lea", R64(RCX), M(RIP, ADDRESS(at_sum) + 1)))', "in code whose"),
    ("load", 'replace(i, E("mov", R64(RCX), M(NO_REGISTER, 64)))', "an absolute address"),
    ("load", 'replace(i, E("mov", R64(RCX), M(RAX, 0, .segment = HONE_GS)))', "uses gs"),
    ("lock", 'replace(i, E("add", M(RIP, ADDRESS(number)), N(0)))', "a part of 'lock add'"),
    ("dead", 'E("frobnicate", R32(RCX)).size', "'frobnicate' is no mnemonic"),
    ("dead", 'E("mov", R32(RCX), R64(RAX)).size', "no mov with these operands"),
    ("dead", 'E("add", R64(RCX), N(0x80000000)).size', "no add with these operands"),
    ("dead", 'E("inc", hone_operand_register(HONE_RAX, 3)).size', "no such operand"),
    ("dead", 'E("jmp", N(5)).size', "direct jumps"),
    ("dead", 'hone_run_passes(f, "frobnicate")', "there is no pass 'frobnicate'"),
    ("dead", 'hone_run_passes(f, "values,mine")', "mine cannot run inside a pass"),
    ("dead", 'hone_run_passes(f, "+order-functions")', "works on a whole module"),
]


def pass_tool(body, start=""):
    return write_tool("mine", f"""{PRELUDE}
        static void pass(hone_function *f) {{ hone_instruction *i; {body} }}
        HONE_TOOL("mine", "tests") {{ hone_add_pass("mine", "does a test", pass); {start} }}""")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("own-passes")


@pytest.fixture(scope="module")
def example(folder):
    return compile_tool(folder / "peephole.so", EXAMPLE)


@pytest.fixture(scope="module")
def churn(folder):
    return compile_tool(folder / "churn.so", "churn.c")


@pytest.fixture(scope="module")
def optimize(hone, folder):
    """Optimizes edited.S into `out`."""
    program = compile_program(folder / "edited", "edited.S", "-pie")
    hone.record(program, flags=["--module", "edited", "-o", folder / "edited.prof"], status=STATUS)
    return lambda *flags, **options: hone("optimize", "-q", "--verify", program, "-p",
                                          folder / "edited.prof", "-o", "out", *flags, **options)


def edit(optimize, body, *flags):
    return optimize("--tool", pass_tool(body), "--passes", "mine", *flags)


def test_refusals_name_their_reason_and_change_nothing(optimize):
    tries = "".join(f'if ((i = AT({place}))) printf("{number} %s\\n", ({attempt}) ? "done" : '
                    "hone_last_error());\n" for number, (place, attempt, _) in enumerate(REFUSALS))
    reasons = dict(line.split(" ", 1) for line in edit(optimize, tries).stderr.splitlines())
    assert [(row, reasons[str(number)]) for number, row in enumerate(REFUSALS)
            if row[2] not in reasons[str(number)]] == []
    assert re.fullmatch(r"cannot replace 'mov ecx, 0x5' at 0x\w+: .*", reasons["0"])
    refused = Path("out").read_bytes()
    edit(optimize, "")
    assert Path("out").read_bytes() == refused


def test_edits_take_effect(optimize):
    result = edit(optimize, """
        if (!(i = AT(seven)))
            return;
        bool ok = replace(i, E("mov", R32(RBX), N(20))) && !delete(i);
        puts(hone_last_error());
        ok &= delete(AT(dead)) && insert(AT(load), E("mov", R32(RCX), N(9)));
        ok &= !insert(AT(sum), E("inc", R32(RBX))) &&
              replace(AT(sum), E("lea", R32(RBX), M(RBX, 0, .index = HONE_RAX, .scale = 2))) &&
              insert(AT(sum), E("add", R32(RBX), R32(RBX))) && insert(AT(sum), E("inc", R32(RBX)));
        printf("%s, %d\\n", hone_instruction_text(i), ok);
        hone_run_passes(f, "none");
        puts(hone_instruction_text(AT(seven)));""", "--dump-after", "mine", "--function", "main")
    assert re.search("already been replaced.*\nmov ebx, 0x7, 1\nmov ebx, 0x14\n", result.stderr)
    assert "main, after mine" in result.stdout and "mov ecx, 0x5" not in result.stdout
    assert re.search(r"new +48 +mov ecx, 0x9", result.stdout)
    run("./out", status=2 * 20 + 1 + 2 * 3)


def test_new_addresses_are_linked(optimize):
    edit(optimize, 'if ((i = AT(load))) replace(i, E("mov", R64(RCX), M(RIP, ADDRESS(other))));')
    run("./out", status=7)


def test_liveness_and_counts(optimize):
    result = edit(optimize, """
        if ((i = AT(branch))) {
            hone_block *block = hone_instruction_block(i);
            printf("%d %d %d %d %d\\n", hone_is_live_after(AT(dead), HONE_RCX),
                   hone_is_live_after(AT(load), HONE_RCX), hone_is_live_after(AT(load), HONE_FLAGS),
                   hone_is_live_after(AT(between), HONE_FLAGS), hone_is_live_after(i, HONE_XMM0));
            printf("%lu %lu %lu\\n", hone_block_runs(block),
                   hone_edge_runs(hone_block_edge_out(block, 0)),
                   hone_edge_runs(hone_block_edge_out(block, 1)));
        }
        hone_edge *edge;
        for (size_t way = 0; (i = AT(table)) &&
                             (edge = hone_block_edge_out(hone_instruction_block(i), way)); way++)
            printf("way %lu\\n", hone_edge_runs(edge));""")
    assert result.stderr == "way 0\nway 1\n0 1 0 1 1\n1 0 1\n"


@pytest.mark.parametrize("body, start, cause", [
    ("*(volatile int *)8 = 1;", "", "crashed in its pass mine, in pass: SIGSEGV"),
    ('hone_fail("no luck");', "", "tool mine"),
    ("hone_call(hone_at_function_entry(f), routine);", "", "a pass cannot instrument code"),
    ("hone_count(hone_at_function_entry(f), hone_counter_new(), 1);", "", "cannot make counters"),
    ('i = hone_block_last(hone_function_block(f, 0)); hone_run_passes(f, "none"); delete(i);', "",
     "stale"),
    ('hone_add_pass("late", "", pass);', "", "it belongs in the tool's start"),
    ("", 'hone_add_pass("values", "", pass);', "the name 'values' is taken"),
    ("", 'hone_add_pass("a,b", "", pass);', "not 'a,b'"),
    ("", "hone_on_exit(abort);", "crashed in its exit callback"),
])
def test_a_failed_tool_leaves_no_output(optimize, body, start, cause):
    assert_one_line(optimize("--tool", pass_tool(body, start), status=1), cause)
    assert not Path("out").exists()


def test_a_tool_needs_a_pass_and_a_pass_needs_an_optimizer(hone, optimize, example, folder):
    assert_one_line(optimize("--tool", "inscount", status=1), "adds no pass")
    assert_one_line(optimize("--tool-option", "a=1", status=2), "only with --tool")
    assert_one_line(hone("instrument", folder / "edited", "--tool", example, "-o", "out", status=1),
                    "a baked tool runs no passes")
    assert not Path("out").exists()


def test_it_goes_by_its_name(hone, optimize, example):
    def listed(*flags):
        text = hone("optimize", "--list-passes", "--tool", example, *flags).stdout
        return re.findall(r"^(?: {4})?(\S+)", text, re.M)

    names = listed()
    assert names[names.index("shorten-sums") - 1:][:3] == \
        ["remove-dead-code", "shorten-sums", "shrink-wrap"]
    assert listed("--passes", "layout,own")[:3] == ["pipeline", "shorten-sums", "skip-jumps"]
    names = listed("--passes", "-shorten-sums")
    assert names.index("shorten-sums") > names.index("off")
    result = optimize("--tool", example, "--passes", "own", "--limit", "1", "--stats")
    assert "the last was shorten-sums on" in result.stderr
    assert "shorten-sums" in changes_by_pass(result.stderr)


def test_training_and_all(hone, churn):
    program = compile_helped(Path("built").absolute())
    result = hone("optimize", "-q", "--verify", "--all", *tool_flags(churn), "-o", "fast", "--",
                  program)
    assert re.fullmatch(r"functions [1-9].*\n", Path("tool.out").read_text())
    assert result.stdout == run("fast/helped", env={"LD_LIBRARY_PATH": "fast"}).stdout != ""
    once = pass_tool("static hone_module *seen; hone_module *module = hone_function_module(f);"
                     'if (seen && seen != module) hone_fail("no luck"); seen = module;')
    assert_one_line(hone("optimize", "-q", "--all", "--tool", once, "-o", "failed", "--", program,
                         status=1), "no luck")
    assert not Path("failed").exists()


@pytest.fixture(scope="module")
def lua(hone, folder):
    """Optimizes Lua, checks its output, and gives what hone and the tool have said."""
    program = interpreters.build_lua(folder / "lua")
    script = interpreters.lua_script(folder / "mixed.lua", 100)
    hone.record(program, script, "11", flags=["--module", "lua", "-o", folder / "lua.prof"])
    expected = run(program, script, "7919").stdout

    def check(output, *flags):
        result = hone("optimize", "-q", "--verify", program, "-p", folder / "lua.prof", "-o",
                      output, *flags)
        assert run(f"./{output}", script, "7919").stdout == expected != ""
        return result.stderr
    return check


def test_the_example_on_lua(lua, example):
    assert changes_by_pass(lua("fast", "--tool", example, "--stats"))["shorten-sums"] > 100


def test_every_edit_on_lua(lua, churn):
    """The pass keeps state from one function to the next."""
    reports = [lua(name, *tool_flags(churn, ["after=values"], None)) for name in ("one", "two")]
    assert reports[0] == reports[1] and Path("one").read_bytes() == Path("two").read_bytes()
    assert all(int(count) > 100 for count in reports[0].split()[1::2])


def test_passes_inside_a_pass_are_the_same(lua, churn):
    lua("outside", "--passes", "calls,paths,values,frames,layout")
    lua("inside", "--passes", "churn,frames,layout",
        *tool_flags(churn, ["look", "before=calls,paths", "after=values"]))
    assert Path("inside").read_bytes() == Path("outside").read_bytes()


QUICK = {min(name for name in VARIANTS if name.startswith(f"{case}."))
         for case in ("switch-basic", "eh-cleanup")}


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[pytest.mark.xdist_group(VARIANTS[name].name),
                              *long_unless(name in QUICK)])
    for name in sorted(representatives(VARIANTS) | QUICK) if not name.startswith("go-runtime.")])
def test_hard_case(hone, hard_case, example, churn, name):
    case = Case(hone, hard_case(name), Path("case").absolute())
    assert case.training_output == case.expected
    for flags in (["--tool", example], tool_flags(churn),
                  tool_flags(churn, ["before=all", "after=default"])):
        home = case.derive("trial", case.home,
                           lambda file, to: hone.optimize(file, case.profile, to, *flags))
        assert case.output_of(home) == case.expected
    shutil.rmtree("case")


def disassembled(codes):
    """By objdump, without what the choice of an encoding decides."""
    Path("code").write_bytes(b"".join(bytes.fromhex(code) for code in codes))
    text = run("objdump", "-D", "-b", "binary", "-m", "i386:x86-64", "-M", "intel",
               "--no-show-raw-insn", "--no-addresses", "code").stdout
    lines = re.findall(r"^\t([^#\n]*)", text, re.M)
    return [re.sub(r"\+0x0(?=])|(?<=rip)\+0x\w+|^((addr32|data16|ds|rex\S*|{evex}) )+| ", "", line)
            for line in lines]


@pytest.mark.parametrize("library", [
    pytest.param(name, marks=long_unless(name == "libmvec.so.1"))
    for name in ("libmvec.so.1", "libm.so.6", "libc.so.6", "libcrypto.so.3")])
def test_operands_encode_to_the_same_instruction(hone, library):
    flags = run("pkg-config", "--cflags", "--libs", "hone",
                env={"PKG_CONFIG_PATH": hone.path.parent}).stdout.split()
    *lines, same = run(compile_program("reencoder", "reencoder.c", *flags),
                       f"/lib/x86_64-linux-gnu/{library}").stdout.splitlines()
    rows = [row for row in {tuple(line.split("\t")[1:]) for line in lines
                            if not line.startswith("nop")}]
    assert int(same) > 10000 and [old for old, new in rows if not new] == []
    olds, news = (disassembled(codes) for codes in zip(*rows))
    assert [pair for pair in zip(olds, news, strict=True) if pair[0] != pair[1]] == []
