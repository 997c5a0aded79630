"""Source counts from hone, from clang's source-based coverage and from gcov."""
import bisect
import json
from collections import Counter
from pathlib import Path

from harness import run

CLANG = "clang-22"
COMPILERS = ["gcc", CLANG]


def counted_files(hone, profile="hone.prof"):
    """The report's source files, by their names."""
    report = json.loads(hone("report", profile, "--json").stdout)
    return {Path(file["path"]).name: file for file in report["source"]["files"]}


def counted_functions(hone, profile="hone.prof"):
    return {function["name"]: function for file in counted_files(hone, profile).values()
            for function in file["functions"]}


def calls(hone, profile="hone.prof"):
    return {name: function["calls"] for name, function in counted_functions(hone, profile).items()}


def statement_counts(hone, profile):
    """By file name, line and column. Of a macro's use, only the statement that it starts."""
    counts = Counter()
    for name, file in counted_files(hone, profile).items():
        for function in file["functions"]:
            assert not function["reason"], (name, function["name"], function["reason"])
            for region in function["regions"]:
                if region["kind"] == "statement" and not region["in_macro"]:
                    place = Path(region.get("file", name)).name, region["line"], region["column"]
                    counts[place] += region["count"]
    return counts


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
        return output, statement_counts(hone, f"{name}/hone.prof")

    def by_clang(self):
        """Gives a function from a place to its count."""
        output = self.output("clang", CLANG, "-O2", "-fprofile-instr-generate",
                             "-fcoverage-mapping")
        run("llvm-profdata-22", "merge", "default.profraw", "-o", "merged", cwd="clang")
        text = run("llvm-cov-22", "export", "--skip-functions", "--skip-expansions", "program",
                   "-instr-profile=merged", cwd="clang").stdout
        files = {Path(file["filename"]).name: file["segments"]
                 for file in json.loads(text)["data"][0]["files"]}

        def count(name, line, column):
            segments = files[name]
            _, _, runs, has_count, *_ = segments[bisect.bisect(segments, [line, column + 1]) - 1]
            return runs if has_count else None
        return output, count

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
