"""The tables of one run, kept in a Markdown file that is up to date after every row."""
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .measure import Comparison


@dataclass
class Table:
    title: str
    heads: list[str]
    changed: Callable[[], None]
    rows: list[list[str]] = field(default_factory=list)
    goals: list[tuple[bool, str]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        self.rows.append([str(cell) for cell in cells] + [""] * (len(self.heads) - len(cells)))
        self.changed()

    def goal(self, met: bool, text: str) -> None:
        self.goals.append((met, text))
        self.changed()

    def goal_none_slower(self, results: dict[str, Comparison], text: str) -> None:
        slower = [name for name, result in results.items() if result.low > 1]
        self.goal(not slower, text + (f" (slower: {', '.join(slower)})" if slower else ""))

    def __str__(self) -> str:
        """Markdown that also reads well on a terminal."""
        widths = [max(map(len, column)) for column in zip(self.heads, *self.rows)]
        grid = [self.heads, ["-" * width for width in widths], *self.rows]
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in grid]
        verdicts = [f"- {'met' if met else 'MISSED'}: {text}" for met, text in self.goals]
        return "\n".join([f"## {self.title}", "", *lines, "", *verdicts, ""])


@dataclass
class Report:
    file: Path
    heading: str
    tables: list[Table] = field(default_factory=list)

    def table(self, title: str, heads: list[str]) -> Table:
        self.tables.append(Table(title, heads, self.save))
        return self.tables[-1]

    def save(self) -> None:
        draft = self.file.with_suffix(".new")
        draft.write_text("\n".join([self.heading, *map(str, self.tables)]))
        draft.replace(self.file)


def share_of_gain(result: Comparison, best: Comparison, whose: str) -> str:
    if best.high >= 1:
        return f"{whose} is within noise"
    return f"{(1 - result.median) / (1 - best.median):.0%}"
