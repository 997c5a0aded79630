"""What a source profile outlives, and what `hone cc --use` makes of it."""
import re
from pathlib import Path

import pytest

from harness import PROGRAMS, assert_one_line, run
from source_counts import CLANG, COMPILERS, counted_functions

SOURCE = """#include <assert.h>
#include <ctype.h>
#include <stdio.h>
volatile int sink;
void rare(int n) { printf("%d\\n", n); }
void never(int n) { if (n) sink = n; }
void step(int n)
{
    assert(n >= 0);
    if (n % 100 != 7)
        sink += tolower(n & 1 ? 'A' : 'b');
    else
        rare(n);
    switch (n % 50 ? 3 : n % 3) {
    case 0: sink++; break;
    case 1: rare(1); break;
    case 3: sink--;
    }
}
int main(void)
{
    for (int i = 0; i < 1000; i++)
        step(i);
}
"""


def train(hone, compiler, text=SOURCE, folder="trained", *flags):
    Path(folder).mkdir()
    Path(folder, "app.c").write_text(text)
    hone("cc", compiler, *flags, "app.c", cwd=folder)
    run("./a.out", cwd=folder)
    return Path(folder, "hone.prof").absolute()


def hashes(hone, profile):
    return {name: each["hash"] for name, each in counted_functions(hone, profile).items()}


def test_hashes_belong_to_no_compiler_and_no_level(hone):
    for text in SOURCE, (PROGRAMS / "constructs.c").read_text():
        builds = [hashes(hone, train(hone, compiler, text, f"{len(text)}{compiler}{i}", *flags))
                  for compiler in COMPILERS
                  for i, flags in enumerate([["-O0"], ["-O2", "-DNDEBUG", "-D_FORTIFY_SOURCE=2"]])]
        assert all(build == builds[0] for build in builds)


HARMLESS = {
    "moved": lambda text: "\n\n/* news */\n" + text.replace("\n    ", "\n\n\t"),
    "renamed": lambda text: re.sub(r"\bn\b(?!\")", "number", text),
    "statement": lambda text: text.replace("rare(n);", "{ sink = 0; rare(n); }"),
    "constant": lambda text: text.replace("100 != 7", "200 != 9"),
}
STRUCTURAL = {
    "condition": lambda text: text.replace("!= 7", "!= 7 && sink"),
    "no_else": lambda text: text.replace("    else\n", ""),
    "fall_through": lambda text: text.replace("sink++; break;", "sink++;"),
    "loop": lambda text: text.replace("sink--;", "while (sink > 9) sink--;"),
}


@pytest.mark.parametrize("edit", [*HARMLESS, *STRUCTURAL])
def test_only_a_change_of_structure_loses_a_profile(hone, edit):
    profile = train(hone, CLANG, SOURCE, "trained", "-O2")
    Path("app.c").write_text({**HARMLESS, **STRUCTURAL}[edit](SOURCE))
    said = hone("cc", "--use", profile, "gcc", "-O2", "-c", "app.c").stderr
    assert said.startswith("hone: app.c: the profile fits 4 of 4 functions, and 100.0% "
                           if edit in HARMLESS else
                           "hone: app.c: the profile fits 3 of 4 functions (1 changed), and ")


@pytest.mark.parametrize("collector", COMPILERS)
def test_clang_takes_the_hints(hone, collector):
    profile = train(hone, collector)
    hone("cc", "--use", profile, CLANG, "-O1", "-fno-inline", "-S", "-emit-llvm", "trained/app.c")
    code = Path("app.ll").read_text()
    shares = [int(a) / (int(a) + int(b)) for a, b in
              re.findall(r'"branch_weights", !"expected", i32 (\d+), i32 (\d+)}', code)]
    assert any(abs(min(share, 1 - share) - 0.01) < 0.001 for share in shares)
    attributes = {name: words
                  for words, name in re.findall(r"; Function Attrs: (.*)\n.*@(\w+)", code)}
    assert "cold" in attributes["never"] and "hot" in attributes["step"]
    assert not re.search("cold|hot", attributes["rare"])


@pytest.mark.parametrize("collector", COMPILERS)
def test_gcc_takes_the_hints(hone, collector):
    profile = train(hone, collector)
    hone("cc", "--use", profile, "gcc", "-O2", "-c", "-fdump-tree-profile_estimate=dump",
         "trained/app.c")
    assert re.search(r"goto <bb \d+>; \[98.9\d%\]", Path("dump").read_text())
    symbols = run("objdump", "-t", "app.o").stdout
    assert re.search(r"\.text\.unlikely\s.* never", symbols)
    assert re.search(r"\.text\.hot\s.* step", symbols) and "hone" not in symbols


@pytest.mark.parametrize("compiler", COMPILERS)
def test_hinted_programs_behave_the_same(hone, compiler):
    profile = train(hone, "gcc", (PROGRAMS / "constructs.c").read_text())
    hone("cc", "--use", profile, compiler, "-O2", "-Wall", "-Werror", "trained/app.c")
    assert run("./a.out").stdout == run("trained/a.out", cwd=".", env={"HONE_PROFILE": "p"}).stdout
    assert not Path("hone.prof").exists()


def test_a_profile_of_machine_code_is_refused(hone):
    hone.record("true")
    assert_one_line(hone("cc", "--use", "hone.prof", "gcc", "-c", "a.c", status=None),
                    "no source counts")
