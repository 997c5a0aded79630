"""Source counts from hone, from clang's source-based coverage and from gcov."""
import json
import re
from collections import Counter, defaultdict, namedtuple
from pathlib import Path

from harness import run

CLANG = "clang-22"
COMPILERS = ["gcc", CLANG]
CODE, EXPANSION = 0, 1  # clang's kinds of region

ClangRegion = namedtuple("ClangRegion",
                         "line column end_line end_column count expansion expands_to kind")
# Alone: on one line, which has no other code, not even a loop's jump or the function's exit.
Statement = namedtuple("Statement", "count function is_alone")


def counted_files(hone, profile="hone.prof"):
    """The report's source files, by their names."""
    report = json.loads(hone("report", profile, "--json").stdout)
    return {Path(file["path"]).name: file for file in report["source"]["files"]}


def counted_functions(hone, profile="hone.prof"):
    return {function["name"]: function for file in counted_files(hone, profile).values()
            for function in file["functions"]}


def calls(hone, profile="hone.prof"):
    return {name: function["calls"] for name, function in counted_functions(hone, profile).items()}


def statements(hone, profile):
    """By file name, line and column. Of a macro's use, only the statement that it starts."""
    found = {}
    for name, file in counted_files(hone, profile).items():
        lines = Path(file["path"]).read_bytes().splitlines()
        for function in file["functions"]:
            assert not function["reason"], (name, function["name"], function["reason"])
            on_line = Counter(region["line"] for region in function["regions"])
            for region in function["regions"]:
                if region["kind"] == "statement" and not region["in_macro"]:
                    line = region["line"]
                    is_alone = on_line[line] == 1 and region["end_line"] == line and \
                        not re.match(rb"\s*(for\b|do\b|while\b|return;)", lines[line - 1])
                    found[name, line, region["column"]] = Statement(region["count"],
                                                                    function["name"], is_alone)
    return found


class Build:
    """One program, with the arguments for its run."""

    def __init__(self, sources, flags, arguments=(), **patience):
        self.sources = [Path(source).absolute() for source in sources]
        self.flags, self.arguments, self.patience = flags, arguments, patience

    def output(self, name, *compiler, env=None):
        Path(name).mkdir()
        run(*compiler, "-w", *self.sources, *self.flags, "-o", "program", cwd=name)
        return run("./program", *self.arguments, cwd=name, env=env, **self.patience).stdout

    def by_hone(self, hone, compiler):
        name = f"hone-{compiler}"
        output = self.output(name, hone.path, "cc", compiler, "-O2")
        return output, statements(hone, f"{name}/hone.prof")

    def by_clang(self):
        """Gives a function from a place to the counts of the innermost region, and of those that
        start a macro that is used there: a statement's own region may lie inside its macro."""
        output = self.output("clang", CLANG, "-O2", "-fprofile-instr-generate",
                             "-fcoverage-mapping")
        run("llvm-profdata-22", "merge", "default.profraw", "-o", "merged", cwd="clang")
        text = run("llvm-cov-22", "export", "--skip-expansions", "--skip-branches", "program",
                   "-instr-profile=merged", cwd="clang").stdout
        regions = defaultdict(list)  # by file, function and expansion
        for function in json.loads(text)["data"][0]["functions"]:
            name = Path(function["filenames"][0]).name, function["name"].rpartition(":")[2]
            for each in map(ClangRegion._make, function["regions"]):
                regions[(*name, each.expansion)].append(each)

        def counts(function, name, *place, expansion=0):
            around = sorted((each for each in regions[name, function, expansion]
                             if each[:2] <= place < each[2:4]),
                            key=lambda each: (-each.line, -each.column, *each[2:4]))
            found = [each.count for each in around if each.kind == CODE][:1]
            for use in (each for each in around if each.kind == EXPANSION):
                for start in sorted(regions[name, function, use.expands_to])[:1]:
                    found += counts(function, name, *start[:2], expansion=use.expands_to)
            return found
        return output, counts

    def by_gcov(self):
        """Gives the counts by file name and line."""
        output = self.output("gcov", "gcc", "-O0", "--coverage")
        counts = Counter()
        for data in Path("gcov").glob("*.gcda"):
            text = run("gcov", "--json-format", "--stdout", data.name, cwd="gcov").stdout
            for file in json.loads(text)["files"]:
                for line in file["lines"]:
                    counts[Path(file["file"]).name, line["line_number"]] += line["count"]
        return output, counts
