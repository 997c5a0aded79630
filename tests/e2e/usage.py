"""Reading hone's help, and running its examples."""
import os
import re
import textwrap

import pytest

from harness import run

COMMANDS = ["optimize", "instrument", "record", "run", "probe", "report", "export", "import",
            "merge", "diff", "analyze", "compare", "cc"]


def section(text, title):
    return textwrap.dedent(re.search(rf"^{title}:\n((?: .*\n)+)", text, re.M).group(1))


def help_text(hone, command):
    """`command` is "" for hone itself."""
    return hone(*command.split(), "--help").stdout


def options_in(text):
    return re.findall(r"^  (?:-\w, |    )(--[\w-]+)", text.split("Examples:")[0], re.M)


def run_examples(hone, command):
    """In a new folder, with nothing but this hone on the path before the system's programs."""
    script = section(help_text(hone, command), "Examples")
    assert f"hone {command}" in script
    os.mkdir(folder := f"examples-{command}")
    run("sh", "-ex", "-c", script, cwd=folder, env={"PATH": f"{hone.path.parent}:{os.defpath}"})


def may_attach_to_siblings():
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as scope:
            return os.geteuid() == 0 or int(scope.read()) == 0
    except FileNotFoundError:
        return True


def skip_if_examples_cannot_run(request, command):
    if command == "import":
        request.getfixturevalue("perf")
    if command == "record" and not may_attach_to_siblings():
        pytest.skip("Yama allows no attaching")
