"""What a rewritten file is like, as binutils and pyelftools see it."""
import os
import re
import stat
import struct

import pytest
from elftools.elf.constants import P_FLAGS

import oracles
from bench.samples import sections
from harness import compile_program, copied, files_under, finish, run, started, stripped

CAPABILITY = "security.capability"


@pytest.fixture(params=["instrument", "optimize"])
def how(request):
    return request.param


@pytest.mark.parametrize("name", ["eh-cleanup.gcc-static", "rust-panic.rustc-pie-stripped"])
def test_same_input_gives_same_bytes(hone, hard_case, how, name):
    program = hard_case(name)
    run(hone.instrument(program, "counting"), status=None)
    arguments = [how, program] + ["-p", "hone.prof"] * (how == "optimize")
    hone(*arguments, "-o", "first")
    one_core = str(min(os.sched_getaffinity(0)))
    run("taskset", "--cpu-list", one_core, hone.path, *arguments, "-o", "second",
        env={"MALLOC_PERTURB_": "165"})
    run("cmp", "first", "second")


def test_training_and_a_stored_profile_give_the_same_bytes(hone, scenarios, counting_scenarios):
    run(counting_scenarios, "longjmp")
    run("cmp", hone.optimize(scenarios, "hone.prof", "stored"),
        hone.train("trained", scenarios, "longjmp"))


def test_own_build_id_and_a_record_of_the_original(hone, scenarios, counting_scenarios):
    outputs = [counting_scenarios, hone.train("fast", scenarios, "once"),
               hone.train("other", scenarios, "indirect")]
    assert len({oracles.build_id(path) for path in [scenarios, *outputs]}) == 4
    for path in [*outputs, stripped("fast", "stripped")]:
        (record,) = (contents for owner, _, contents in oracles.notes(path) if owner == "hone")
        assert record[20:].hex() == oracles.build_id(scenarios)


def test_file_without_a_build_id_gains_one(hone, hard_case, how):
    program = hard_case("layout-linkers.gcc-pie-one-segment")
    assert oracles.build_id(hone.rewrite(how, "output", program))


def test_no_set_uid_or_set_gid_bit(hone, scenarios, how):
    program = copied(scenarios, "program")
    program.chmod(stat.S_ISUID | stat.S_ISGID | 0o700)
    assert stat.S_IMODE(hone.rewrite(how, "output", program, "once").stat().st_mode) == 0o700
    assert stat.S_IMODE(hone.rewrite(how, program, program, "once").stat().st_mode) == 0o700


def test_no_capability(hone, scenarios, how):
    program = copied(scenarios, "program")
    program.chmod(0o700)
    revision_2, bind_service = 0x02000000, 1 << 10
    try:
        os.setxattr(program, CAPABILITY, struct.pack("<5I", revision_2, bind_service, 0, 0, 0))
    except OSError as error:
        pytest.skip(f"cannot give a file a capability: {error.strerror}")
    assert CAPABILITY not in os.listxattr(hone.rewrite(how, "output", program, "once"))
    assert CAPABILITY not in os.listxattr(hone.rewrite(how, program, program, "once"))


def test_input_is_replaced_only_when_named(hone, scenarios, how):
    program = copied(scenarios, "home/program")
    os.link(program, "hard-link")
    before = files_under("home")
    hone.rewrite(how, "output", program, "once")
    hone.rewrite(how, "hard-link", program, "once")
    assert files_under("home") == before
    hone.rewrite(how, program, program, "once")
    assert oracles.new_code(program) and os.listdir("home") == ["program"]
    assert run(program, "once").stdout == run(scenarios, "once").stdout


def test_output_replaces_a_running_program(hone, scenarios, how):
    with started(copied(scenarios, "running"), "await-signal") as process:
        assert process.stdout.readline() == "ready\n"
        assert oracles.new_code(hone.rewrite(how, "running", scenarios, "once"))
        process.terminate()
        finish(process, -15)


def marks(path):
    kept = [(each.p_type, each.p_flags, each.p_vaddr, each.p_memsz)
            for each in oracles.segments(path)
            if each.p_type in ("PT_GNU_STACK", "PT_GNU_RELRO", "PT_TLS")]
    return kept, re.findall(r"x86 feature: .*", run("readelf", "--notes", path).stdout)


@pytest.mark.parametrize("flags", [
    "-pie", "-no-pie", "-static", "-static-pie", "-Wl,-z,execstack", "-Wl,-z,now", "-fuse-ld=lld",
    "-fuse-ld=gold", "-Wl,-z,max-page-size=0x200000,-z,noseparate-code",
    "-fcf-protection=full -Wl,-z,ibt,-z,shstk"])
def test_well_formed_with_its_marks_and_no_padding(hone, how, flags):
    program = compile_program("program", "scenarios.c", "-pthread", *flags.split())
    output = hone.rewrite(how, "output", program, "once")
    for path in (output, stripped(output, "stripped")):
        assert run("readelf", "--all", "--wide", "--debug-dump=frames", path).stderr == ""
        assert marks(path) == marks(program)
        assert not [each for each in oracles.segments(path) if each.p_type == "PT_LOAD"
                    and each.p_flags & P_FLAGS.PF_W and each.p_flags & P_FLAGS.PF_X]
    assert run("strip", output, "-o", "stripped").stderr == ""
    if how == "optimize":
        start = oracles.new_code(output).start
        added = sum(each.size for each in sections(output).values() if each.address >= start)
        assert output.stat().st_size - program.stat().st_size < added + 48 * 1024


def test_entries_keep_endbr64(hone, how):
    program = compile_program("program", "scenarios.c", "-pthread", "-fcf-protection=full")
    entry = oracles.Symbols(program).ranges["work"].start
    output = hone.rewrite(how, "output", program, "once")
    assert oracles.bytes_at(output, entry, 5) == b"\xf3\x0f\x1e\xfa\xe9"


def disassembly(path):
    """The instructions of each copy, as (address, length, text)."""
    listing = run("objdump", "-d", "-j", ".hone.text", "--insn-width=15", path).stdout
    return {name: [(int(address, 16), len(code.split()), text)
                   for address, code, text in re.findall(r" *(\w+):\t(.*)\t(.*)", body)]
            for name, body in re.findall(r"<(\S+)>:\n((?:.+\n)+)", listing)}


def test_copies_call_each_other_directly_and_use_short_branches(hone, scenarios):
    fast = hone.train("fast", scenarios, "once", passes="layout,module")
    copies = disassembly(fast)
    calls = [int(text.split()[1], 16) for _, _, text in copies["work"] if text.startswith("call")]
    assert calls and set(calls) == {copies["tick"][0][0]}
    near = [length for address, length, text in copies["work"]
            if text.startswith("j") and abs(int(text.split()[1], 16) - address) < 120]
    assert near and set(near) == {2}


def test_code_that_never_ran_is_split_off(hone):
    copies = disassembly(hone.train("fast", compile_program("chain", "call_chain.c"), "300"))
    assert any("fflush" in text for _, _, text in copies["inner.cold"])
    assert not any("fflush" in text for _, _, text in copies["inner"])
    assert all(copies[name][0] < copies["inner.cold"][0] for name in ("inner", "middle", "outer"))
