"""`hone compare` and `hone optimize --check`. A verdict is asserted only where it is sure."""
import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import assert_one_line, compile_program, files_under, finish, run, started

BUSY = "awk 'BEGIN { for (i = 0; i < 1000000; i++); }'"
ONCE = ("--pairs=1", "--warmup=0")
NO_NAMESPACES = ("strace", "-f", "-o", "/dev/null", "-e", "trace=unshare",
                 "-e", "inject=unshare:error=EPERM")


def compare(hone, *arguments, **options):
    return json.loads(hone("compare", "--json", *arguments, **options).stdout)


def lines(name):
    return Path(name).read_text().split() if Path(name).exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


def test_verdicts_and_expectations(hone):
    faster = hone("compare", "--pairs=9", "--warmup=0", "--expect=faster", BUSY, "true").stdout
    assert "B is faster than A" in faster and "9 pairs; output and status agreed" in faster
    slower = hone("compare", "--pairs=9", "--warmup=0", "--together", "--expect=not-slower",
                  "--name=old", "--name=new", "true", BUSY, status=3).stdout
    assert "new is slower than old" in slower and "wall time" not in slower
    assert "too few pairs" in hone("compare", "--pairs=5", "true", "true").stdout


def test_an_interruption_does_not_hide_another_output(hone):
    """The baseline is interrupted when it runs again, to confirm its output."""
    baseline = "mkdir $HONE_ROUND || { kill $(cut -d' ' -f4 /proc/$PPID/stat); sleep 100; }; echo 0"
    result = hone("compare", "--warmup=0", baseline, "echo $HONE_ROUND", status=-signal.SIGTERM)
    assert "the output of B differs" in result.stderr and not result.stdout


def test_rounds_are_shuffled_prepared_and_counted(hone):
    result = compare(hone, "--pairs=40", "--warmup=2", "--prepare=echo p >>log",
                     *(f"echo {name}$HONE_ROUND >>log" for name in "abc"))
    assert (result["pairs"], result["ended_by"], result["output"]) == (40, "pairs", "same")
    assert [len(each["cpu"]["times"]) for each in result["commands"]] == [40] * 3
    assert lines("log")[::2] == ["p"] * 42 * 3
    rounds = [lines("log")[1::2][3 * number:3 * number + 3] for number in range(42)]
    assert all(sorted(each) == [f"{name}{number}" for name in "abc"]
               for number, each in enumerate(rounds))
    assert len({"".join(word[0] for word in each) for each in rounds}) > 1


def test_what_ends_a_run(hone):
    assert compare(hone, "--precision=100", "true", "true")["ended_by"] == "precision"
    result = compare(hone, "--precision=0.0000001", "--max-pairs=7", "true", "true")
    assert (result["pairs"], result["ended_by"]) == (7, "pairs")
    assert_one_line(hone("compare", "--for=0.1", "sleep 1000", "true", status=1), "time limit")


def test_time_and_memory_are_those_of_the_whole_tree(hone):
    orphan = f"({BUSY} &) | cat"
    large = "dd if=/dev/zero of=/dev/null bs=64M count=1"
    _, busy, big, slow = compare(hone, *ONCE, "true", orphan, large, "sleep 0.1")["commands"]
    assert busy["cpu"]["median"] > 0.002
    assert big["peak_bytes"] >= 64 << 20 and slow["wall"]["median"] >= 0.1


def test_together_gives_a_round_one_core(hone):
    show = "echo $HONE_ROUND:$(grep Cpus_allowed_list /proc/self/status | cut -f2) >>log"
    assert compare(hone, "--together", "--pairs=3", "--warmup=0", show, show)["pairs"] == 3
    assert len(lines("log")) == 6 and len(set(lines("log"))) == 3
    assert all(line.split(":")[1].isdigit() for line in lines("log"))


@pytest.mark.parametrize("commands, causes, remedy", [
    (["seq 3", "seq 2"], ["output of B differs", "line 3 is missing, not '3'"], "output"),
    (["seq 9999; echo a", "seq 9999; echo b"], ["output of B differs"], "output"),
    (["echo 0", "echo $HONE_ROUND"], ["line 1 is '1', not '0'"], "output"),
    (["true", "echo oops >&2; exit 4"], ["B exits with status 4 (oops)"], "status"),
    (["exit $HONE_ROUND", "true"], ["in another run"], "status"),
    (["true", "kill -KILL $$"], ["B dies of SIGKILL"], "status"),
    (["no-such-command", "no-such-command"], ["127", "not found"], "status")])
def test_disagreement_is_an_error(hone, commands, causes, remedy):
    result = hone("compare", *commands, status=1)
    assert_one_line(result, *causes)
    assert result.stdout == ""
    hone("compare", "--pairs=2", f"--ignore-{remedy}", *commands)


def test_varying_output_and_a_common_failure_are_noted(hone):
    result = hone("compare", "--json", *ONCE, "echo $$; exit 1", "echo $$; exit 1")
    assert json.loads(result.stdout)["output"] == "varies"
    assert "varies from run to run" in result.stderr and "status 1" in result.stderr


def test_every_run_gets_the_input(hone):
    Path("data").write_text("x\n")
    hone("compare", "--pairs=2", "cat", "true")
    hone("compare", "--pairs=2", "--input=data", "cat", "echo x")
    with open("data") as data:
        hone("compare", "--pairs=2", "cat", "echo x", stdin=data)
    run("sh", "-c", f"echo x | {hone.path} compare --pairs=2 --input=- cat 'echo x'")


def test_much_output_takes_no_memory(hone):
    flood = "head -c 150M /dev/zero; head -c 1M /dev/zero >&2"
    run("prlimit", "--as=120000000", "--fsize=1000000", hone.path, "compare", *ONCE, flood, flood)


def test_processes_that_stay_behind_are_ended(hone):
    assert "leaves processes" in hone("compare", *ONCE, "sleep 1000 & echo $! >pid").stderr
    assert has_ended(lines("pid")[0])


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_commands_and_gives_what_is_known(hone, ending):
    stalling = "[ $HONE_ROUND -lt 4 ] || { echo $$ >pid; exec sleep 1000; }"
    with started("env", "--default-signal", hone.path, "compare", "true", stalling) as process:
        wait_until(lambda: lines("pid"))
        process.send_signal(ending)
        result = finish(process, -ending)
    assert ending == signal.SIGKILL or "3 pairs, until interrupted" in result.stdout
    wait_until(lambda: has_ended(lines("pid")[0]))


def test_progress_is_for_terminals(hone):
    assert hone("compare", "--pairs=2", "true", "true").stderr == ""
    screen, terminal = pty.openpty()
    hone("compare", "--pairs=2", "true", "true", stderr=terminal)
    shown = b""
    while b"2 pairs, ratio" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("arguments, cause", [
    ([], "name two commands"), (["true", " "], "empty"), (["true"] * 65, "at most 64"),
    (["--pairs=0", "true"], "from 1"), (["--precision=nan", "true"], "percentage"),
    (["--pairs=3", "--precision=1", "true"], "neither"), (["--for=-1", "true"], "seconds"),
    (["--wall", "--together", "true"], "--together"), (["--input=missing", "true"], "missing"),
    (["--expect=better", "true", "true"], "not-slower"), (["--shell=nosh", "true"], "nosh"),
    (["--prepare=false", "true"], "prepares A"), (["--prepare=:"] * 2 + ["true"], "once")])
def test_bad_arguments(hone, arguments, cause):
    assert_one_line(hone("compare", *arguments, status=None), cause)


@pytest.fixture(scope="module")
def built(hone, tmp_path_factory):
    """A whole program, and one whose work is in a library, each with its profile."""
    folder = tmp_path_factory.mktemp("checked")
    compile_program(folder / "whole", "checked.c")
    compile_program(folder / "libwork.so", "checked.c", "-DWITHOUT_MAIN", "-shared", "-fPIC")
    compile_program(folder / "user", "checked.c", "-DWITHOUT_WORK", f"-L{folder}", "-lwork",
                    "-Wl,-rpath,$ORIGIN")
    for name in "whole", "user":
        hone.record(folder / name, flags=["--module", f"{folder}/*", "-o", folder / f"{name}.prof"])
    return folder


def check(hone, *arguments, prefix=(), **options):
    return run(*prefix, hone.path, "optimize", "--check", *ONCE, "-o", "out", *arguments, **options)


def test_check_trains_with_the_input_and_writes_the_same_file(hone, built):
    Path("data").write_text("x\n")
    said = check(hone, "--input=data", "--", built / "whole", "input").stderr
    assert "wrote out\n" in said and "the result against the original" in said
    assert "status 1" not in said and set(files_under(".")) == {"data", "out"}
    with open("data") as data:
        plain = hone.train("plain", built / "whole", "input", stdin=data)
    assert plain.read_bytes() == Path("out").read_bytes()


@pytest.mark.parametrize("prefix", [(), NO_NAMESPACES], ids=["mounted", "searched"])
class TestCheck:
    def test_a_program_keeps_its_name(self, hone, built, prefix):
        check(hone, "-p", built / "whole.prof", "--", built / "whole", prefix=prefix)

    @pytest.mark.parametrize("how", ["file", "all"])
    def test_a_library(self, hone, built, prefix, how):
        check(hone, "--all" if how == "all" else built / "libwork.so", "-p", built / "user.prof",
              "--", built / "user", prefix=prefix)
        assert set(files_under(".")) == ({"out", "out/libwork.so"} if how == "all" else {"out"})

    @pytest.mark.parametrize("wish, cause", [("size", "output"), ("same", "status")])
    def test_a_result_that_differs_is_not_written(self, hone, built, prefix, wish, cause):
        Path("out").write_text("as before")
        Path("twin").write_bytes((built / "whole").read_bytes())
        before = files_under(".")
        said = check(hone, "-p", built / "whole.prof", "--", built / "whole", wish, "twin",
                     prefix=prefix, status=1).stderr
        assert f"out was not written: the {cause}" in said and files_under(".") == before

    def test_a_command_that_does_not_use_the_result(self, hone, built, prefix):
        assert_one_line(check(hone, "--all", "-p", built / "whole.prof", "--", "true",
                              prefix=prefix, status=1), "does not use the result")
        assert files_under(".") == {}


def test_check_reaches_a_file_by_any_path_and_leaves_the_original(hone, built):
    if subprocess.run(["unshare", "-rm", "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("there are no mount namespaces here")
    before = files_under(built)
    check(hone, built / "whole", "-p", built / "whole.prof", "--", "sh", "-c",
          f"{built}/whole path")
    assert files_under(built) == before


def test_check_needs_a_command_and_timing_needs_check(hone, built):
    stored = [built / "whole", "-p", built / "whole.prof"]
    assert_one_line(check(hone, *stored, status=2), "needs a command")
    assert_one_line(hone("optimize", *stored, "-o", "out", "--pairs=3", status=2), "--check")
