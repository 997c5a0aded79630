"""The programs in wins/, each of which shows what one pass gains. README.md has their form."""
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from .measure import BenchError, Command, run

SOURCES = Path(__file__).resolve().with_name("wins")
USUAL_COMPANY = "layout,order-functions"


def list_passes(hone: Path) -> dict[str, bool]:
    """Whether each is on by default."""
    tree = run(Command([hone, "optimize", "--list-passes"])).output.decode()
    on, _, off = tree.partition("\noff\n")
    return {name: part is on for part in (on, off)
            for name in re.findall(r"^    (\S+)", part, re.M)}


def win_sources() -> dict[str, Path]:
    """By pass."""
    return {path.stem: path for path in sorted(SOURCES.iterdir())
            if path.suffix in (".c", ".cc", ".S") and "." not in path.stem}


@dataclass(frozen=True)
class Win:
    source: Path
    folder: Path
    hone: Path

    def setting(self, name: str) -> str | None:
        start = "\n".join(self.source.read_text().splitlines()[:3])
        match = re.search(rf"/\* {name}(?::(.*?))? \*/", start)
        return (match[1] or "").strip() if match else None

    @property
    def is_live(self) -> bool:
        return self.setting("live") is not None

    @property
    def program(self) -> Path:
        return self.folder / self.source.stem

    @property
    def profile(self) -> Path:
        return self.folder / "train.prof"

    def original(self, rounds: int) -> Command:
        return Command([self.program, str(rounds)])

    def under_hone(self, rounds: int, *words: str | Path) -> Command:
        return self.original(rounds).under(self.hone, *words, "--")

    def build_and_train(self, rounds: int) -> None:
        if not (build := self.setting("build")):
            raise BenchError(f"{self.source} does not start with /* build: COMPILER FLAGS */")
        compiler, *flags = shlex.split(build)
        self.folder.mkdir(parents=True, exist_ok=True)
        libraries = []
        if (source := self.source.with_suffix(".lib.c")).exists():
            libraries.append(self.folder / f"lib{self.source.stem}.so")
            run(Command([compiler, source, *flags, "-fPIC", "-shared", "-o", libraries[0]]))
        run(Command([compiler, self.source, *libraries, *flags, "-o", self.program]))
        flags = [] if self.is_live else ["--module", self.program.name, "--paths", "--moves"]
        run(self.under_hone(rounds, "record", *flags, "-o", self.profile))

    def file(self, has_pass: bool) -> Path:
        """Both names are as long, so that the stack lies alike."""
        return self.folder / f"optimized-{has_pass:d}"

    def passes(self, has_pass: bool) -> str:
        company = self.setting("with") or USUAL_COMPANY
        return f"--passes={company},{'+' if has_pass else '-'}{self.source.stem}"

    def optimized(self, has_pass: bool, rounds: int, *options: str) -> Command:
        words: list[str | Path] = [self.passes(has_pass), *options, "-p", self.profile]
        if self.is_live:
            return self.under_hone(rounds, "run", *words)
        run(Command([self.hone, "optimize", self.program, *words, "-o", self.file(has_pass)]))
        return Command([self.file(has_pass), str(rounds)])
