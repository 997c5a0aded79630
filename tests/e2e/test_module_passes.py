"""direct-pointers, merge-functions, outline-cold and merge-cold: programs behave the same, and each
pass acts where it should and nowhere else."""
import collections
import re

import pytest

import oracles
from harness import compile_program, run, stripped

PASSES = ["--passes", "layout,module"]
LONG = pytest.mark.long


def leads_to_copies(result, module):
    """The names of the pointers that lead into new code, of those that pointed.h has shown."""
    new_code = oracles.new_code(module)
    return {name for name, offset in map(str.split, result.stderr.splitlines())
            if int(offset) in new_code}


def optimize(hone, program, *flags):
    hone("optimize", "--verify", *(flags or PASSES), "-o", "optimized", "--", program)
    return program.with_name("optimized")


def moved_pointers(hone, program):
    optimized = optimize(hone, program)
    result = run(optimized, "untrained")
    assert result.stdout == run(program, "untrained").stdout
    assert "nothing" not in result.stdout
    assert run(stripped(optimized, "stripped"), "untrained").stdout == result.stdout
    return leads_to_copies(result, optimized)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ""),
    ("gcc", "-Os -Wl,-z,pack-relative-relocs -s"),
    ("clang", "-fuse-ld=lld -fcf-protection"),
    pytest.param("gcc", "-fuse-ld=mold -rdynamic", marks=LONG),
    pytest.param("gcc", "-O0 -fcf-protection", marks=LONG),
    pytest.param("clang", "-fuse-ld=lld -Wl,--apply-dynamic-relocs", marks=LONG)])
def test_pointers_move_only_if_all_references_are_known(hone, compiler, flags):
    program = compile_program("pointed", "pointed.c", *flags.split(), compiler=compiler)
    moved = moved_pointers(hone, program)
    assert {"plain", "tagged"} <= moved <= {"first", "plain", "tagged", "last"}


@pytest.mark.parametrize("flags", ["-DORDERS", "-DMEASURES", "-DPASSES_ON", "-DPASSES_ON -O0",
                                   "-DBOUNDS", "-DENDS", "-DOFFSETS", "-mcmodel=large", "-no-pie"])
def test_no_pointer_moves_if_the_layout_can_matter(hone, flags):
    program = compile_program("pointed", "pointed.c", *flags.split())
    optimized = optimize(hone, program)
    result, expected = run(optimized), run(program)
    assert (result.stdout, result.stderr) == (expected.stdout, expected.stderr)


def test_no_copy_ends_where_a_pointer_leads(hone):
    optimized = optimize(hone, compile_program("pointed", "pointed.c", "-Os"))
    new_code = oracles.new_code(optimized)
    ends = {int(address, 16) + int(size, 16)
            for address, size in re.findall(r"^(\w+) (\w+) t ", run("nm", "-S", optimized).stdout,
                                            re.M)}
    assert not [offset for _, offset in map(str.split, run(optimized).stderr.splitlines())
                if int(offset) in new_code and int(offset) in ends]


def test_a_copy_that_pointers_lead_to_starts_with_endbr64(hone):
    optimized = optimize(hone, compile_program("pointed", "pointed.c", "-fcf-protection"))
    address = int(dict(map(str.split, run(optimized).stderr.splitlines()))["plain"])
    assert address in oracles.new_code(optimized)
    assert "endbr64" in run("objdump", "-d", f"--start-address={address}",
                            f"--stop-address={address + 4}", optimized).stdout


@pytest.mark.parametrize("compiler, flags, moving, staying", [
    ("g++", "-Os", "by_pointer twice area", ""),
    ("clang++-22", "-fno-rtti -fexperimental-relative-c++-abi-vtables", "by_pointer twice", "area"),
    ("clang++-22", "-fsanitize=kcfi", "", "by_pointer"),
    pytest.param("clang++-22", "-fsanitize=function -fsanitize-trap=all", "", "by_pointer",
                 marks=LONG),
    pytest.param("clang++", "-fuse-ld=mold", "twice area", "", marks=LONG),
    pytest.param("clang++-22", "-flto -fuse-ld=lld -fvisibility=hidden -fsanitize=cfi-icall "
                 "-fno-sanitize-ignorelist", "", "by_pointer", marks=LONG)])
def test_members_vtables_and_checked_calls(hone, compiler, flags, moving, staying):
    program = compile_program("members", "pointed_members.cc", *flags.split(), compiler=compiler)
    moved = moved_pointers(hone, program)
    assert set(moving.split()) <= moved and not set(staying.split()) & moved


@pytest.mark.parametrize("library_flags, user_flags", [
    ("", ""),
    ("-fuse-ld=lld -Wl,-Bsymbolic-functions,--hash-style=sysv", ""),
    pytest.param("-fuse-ld=mold -s", "-fno-plt", marks=LONG),
    pytest.param("-Wl,-z,pack-relative-relocs", "-fno-pie -no-pie", marks=LONG)])
def test_exported_functions_have_one_address(hone, tmp_path, library_flags, user_flags):
    library = compile_program("libpointed.so", "pointed_library.c", "-shared", "-fPIC",
                              *library_flags.split())
    link = ["-DUSER", "-lpointed", *user_flags.split()]
    user = compile_program("user", "pointed_library.c", "-L.", *link)
    expected = hone.record(user, env={"LD_LIBRARY_PATH": tmp_path}).stdout
    (tmp_path / "new").mkdir()
    optimized = hone.optimize(library, "hone.prof", "new/libpointed.so", *PASSES)
    relinked = compile_program("relinked", "pointed_library.c", "-Lnew", *link)
    run("strip", optimized)
    for program in user, relinked:
        result = run(program, env={"LD_LIBRARY_PATH": optimized.parent})
        assert result.stdout == expected
        has_own_address = "-no-pie" in user_flags
        assert leads_to_copies(result, optimized) >= \
            {"internal", *([] if has_own_address else ["exported"])}


@pytest.fixture(scope="module")
def alike(hone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alike")
    program = compile_program(folder / "alike", "alike.c", "-g", "-rdynamic", "-fno-ipa-icf")
    hone.record(program, flags=["-o", folder / "hone.prof"])
    return program


def parts_after(hone, alike, passes):
    """The address and size of each symbol in the new code, by name."""
    optimized = hone.optimize(alike, alike.with_name("hone.prof"), "optimized", "--passes", passes)
    for arguments in [], ["untrained"]:
        assert run(optimized, *arguments).stdout == run(alike, *arguments).stdout
    new_code, parts = oracles.new_code(optimized), collections.defaultdict(list)
    for address, size, name in re.findall(r"^(\w+) (\w+) t (\S+)$",
                                          run("nm", "-nS", optimized).stdout, re.M):
        if int(address, 16) in new_code:
            parts[name].append((int(address, 16), int(size, 16)))
    return parts


def test_equal_functions_share_a_body_unless_they_call(hone, alike):
    parts = parts_after(hone, alike, "layout,merge-functions")
    for name in "equal", "taken", "jumping":
        assert parts[f"{name}_1"] == parts[f"{name}_2"] != []
    for name in "reading", "calling":
        assert parts[f"{name}_1"] != parts[f"{name}_2"]


def test_merged_functions_that_pointers_lead_to_keep_apart(hone, alike):
    parts = parts_after(hone, alike, "layout,merge-functions,direct-pointers")
    assert set(parts["taken_1"]) & set(parts["taken_2"])
    assert leads_to_copies(run("./optimized"), "optimized") == {"taken_1", "taken_2"}


def test_a_breakpoint_on_a_merged_function_is_hit(hone, alike):
    parts_after(hone, alike, "layout,merge-functions")
    for name in "equal_1", "equal_2":
        text = run("gdb", "-batch", "-ex", f"break {name}", "-ex", "run", "./optimized").stdout
        assert re.search(r"Breakpoint 1\S*, ", text), text


def test_rare_code_leaves_the_hot_part(hone, alike):
    before = parts_after(hone, alike, "layout")
    after = parts_after(hone, alike, "layout,outline-cold")
    assert after["with_rare_code"][0][1] + 64 <= before["with_rare_code"][0][1]
    (rare,), (unused,) = after["with_rare_code.cold"], after["with_twins.cold"]
    assert rare < unused
    assert "alike.c:" in run("addr2line", "-e", "optimized", hex(rare[0])).stdout


def test_cold_code_is_kept_once(hone, alike):
    before = parts_after(hone, alike, "layout")
    after = parts_after(hone, alike, "layout,merge-cold")
    assert after["with_twins.cold"][0][1] + 64 <= before["with_twins.cold"][0][1]
    assert len(before["with_tail_1.cold"] + before["with_tail_2.cold"]) == 2
    assert len(after["with_tail_1.cold"] + after["with_tail_2.cold"]) <= 1


def test_the_passes_in_a_process(hone, alike):
    result = hone("run", "--verify", *PASSES, "-p", alike.with_name("hone.prof"), "--", alike, "x")
    assert result.stdout == run(alike, "x").stdout and "left out" not in result.stderr
