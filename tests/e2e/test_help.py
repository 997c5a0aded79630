"""--help, --version, the man pages, and completion in each shell."""
import contextlib
import os
import pty
import re
from pathlib import Path

import pytest

from harness import TESTS, finish, run, started
from usage import (COMMANDS, help_text, options_in, run_examples, section,
                   skip_if_examples_cannot_run)

SHELLS = TESTS.parent / "src" / "cli" / "shells"
SLOW_EXAMPLES = {"", "optimize", "record", "run", "compare", "import"}


def test_the_version_is_the_projects(hone):
    project = (TESTS.parent / "CMakeLists.txt").read_text()
    assert hone("--version").stdout == "hone " + re.search(r"hone VERSION (\S+)", project)[1] + "\n"


def test_the_overview_lists_the_commands(hone):
    text = hone("--help").stdout
    assert re.findall(r"^\w+", section(text, "Commands"), re.M) == COMMANDS
    assert hone("help").stdout == hone("-h").stdout == hone(status=2).stderr == text


def manual_text(hone, page):
    result = run("groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=1000n",
                 hone.path.parent / "man1" / page)
    assert result.stderr == ""
    return " ".join(result.stdout.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_the_man_page_and_completion_agree(hone, command):
    text, page = help_text(hone, command), manual_text(hone, f"hone-{command}.1")
    assert hone("help", command).stdout == text
    assert max(map(len, text.splitlines())) <= 80
    options = options_in(text)
    assert len(options) == len(set(options)) > 2
    offered = [line.split("\t")[0] for line in hone("__complete", command, "--").stdout.split("\n")]
    assert {word for word in offered if word.startswith("--")} - {"--"} == set(options)
    for block in text.split("\n\n")[1:]:
        assert " ".join(re.sub(r"\A.*:\n", "", block).split()) in page
    assert (TESTS.parent / re.search(r"share/doc/hone/(\S+\.md)", page)[1]).is_file()


def test_the_man_page_has_the_manuals_exit_statuses(hone):
    manual = (TESTS.parent / "docs" / "commands.md").read_text()
    table = re.search(r"\| Status \|.*\n.*\n((?:\|.*\n)+)", manual)[1]
    rows = " ".join(table.replace("|", " ").replace("`", "").split())
    assert f"EXIT STATUS {rows} ENVIRONMENT" in manual_text(hone, "hone.1")


@pytest.mark.parametrize("command", [
    pytest.param(command, marks=[pytest.mark.long] * (command in SLOW_EXAMPLES))
    for command in ["", *COMMANDS]])
def test_the_examples_work(hone, request, command):
    skip_if_examples_cannot_run(request, command)
    run_examples(hone, command)


@pytest.mark.parametrize("command, option", [
    ("record", "--mode"), ("run", "--placement"), ("optimize", "--passes"), ("export", "-f"),
    ("import", "-f"), ("report", "--by"), ("probe", "--metric"), ("analyze", "--model")])
def test_each_value_that_is_offered_is_taken(hone, command, option):
    rest = {"optimize": "--list-passes", "export": "-o out", "import": "absent -o out",
            "report": "", "analyze": "/bin/true --function absent"}.get(command, "-- ./absent")
    values = [line.split("\t")[0]
              for line in hone("__complete", command, option, "").stdout.splitlines()[1:]]
    assert len(values) > 2
    for value in values:
        result = hone(command, option, value, *rest.split(), status=None)
        assert result.returncode != 2 and "no such model" not in result.stderr, result.stderr
    assert "nonsense" in hone(command, option, "nonsense", *rest.split(), status=None).stderr


# What is typed before the tab key, and what its last word becomes.
COMPLETIONS = [
    ("opt", "optimize"), ("help ana", "analyze"), ("--ver", "--version"),
    ("optimize --list", "--list-passes"), ("record --mode bu", "burst"),
    ("record --mode=bu", "--mode=burst"), ("export -f call", "callgrind"),
    ("report --by line,mod", "line,module"), ("run --tool cach", "cachesim"),
    ("run --tool my", "mytool.c"), ("run --tool=my", "--tool=mytool.c"),
    ("optimize --passes +bind-i", "+bind-imports"), ("optimize -qo my", "mytool.c"),
    ("report --top my", "my"), ("report -n 3 my", "mytool.c"), ("report two", "two words"),
    ("report --debug-dir s", "symbols/"), ("analyze --mod sky", "skylake"),
    ("record -- only-prog", "only-program"), ("record -o x -- only-program my", "mytool.c"),
    ("probe --at=libc:free -- only-prog", "only-program"), ("cc -q only-prog", "only-program"),
    ("cc only-program my", "mytool.c"), ("compare only-prog", "only-program"),
    ("record -- hone rep", "report"), ("nonsense my", "my")]


def type_into(shell, setup, env):
    """Each completed line then goes to a command that keeps its last word."""
    keys = "".join(f"hone {typed}\t\x01keep \n" for typed, _ in COMPLETIONS)
    master, terminal = pty.openpty()
    with started(*shell, stdin=terminal, stdout=terminal, stderr=terminal, env=env) as process:
        os.close(terminal)
        os.write(master, f'{setup}; keep() {{ echo "${{@: -1}}" >>kept; }}\n{keys}exit\n'.encode())
        with contextlib.suppress(OSError):
            while os.read(master, 4096):
                pass
        finish(process)
    os.close(master)
    return Path("kept").read_text().splitlines()


def complete_in_bash(env):
    return type_into(["bash", "--norc", "-i"],
                     f". /usr/share/bash-completion/bash_completion; . '{SHELLS}/hone.bash'", env)


def complete_in_zsh(env):
    return type_into(["zsh", "-f", "-i"], f"bindkey -e; unsetopt auto_remove_slash; "
                     f"fpath+=('{SHELLS}'); autoload compinit; compinit -uD", env)


def complete_in_fish(env):
    script = """source $argv[1]
        for line in $argv[2..]
            set found (complete --do-complete="hone $line" | string replace --regex '\t.*' '')
            echo "$(string join '|' -- $found)"
        end"""
    found = run("fish", "--no-config", "-c", script, "--", SHELLS / "hone.fish",
                *(typed for typed, _ in COMPLETIONS), env=env).stdout.splitlines()
    return [words or typed.split()[-1] for words, (typed, _) in zip(found, COMPLETIONS)]


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_zsh, complete_in_fish])
def test_completion(hone, complete):
    os.mkdir("symbols"), os.mkdir("bin")
    os.symlink("/bin/true", "bin/only-program")
    for name in "mytool.c", "two words", "source.c":
        Path(name).touch()
    env = {"PATH": f"{hone.path.parent}:{os.getcwd()}/bin:{os.defpath}", "HOME": os.getcwd(),
           "TERM": "xterm"}
    assert list(zip((typed for typed, _ in COMPLETIONS), complete(env))) == COMPLETIONS
