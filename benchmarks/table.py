"""What a benchmark gives."""

from dataclasses import dataclass, field


@dataclass
class Table:
    headings: tuple[str, ...]
    rows: list[tuple[object, ...]] = field(default_factory=list)
    met: bool = True  # every target

    def add(self, *cells: object, met: bool = True) -> None:
        self.rows.append(cells if met else (*cells[:-1], f"**{cells[-1]}**"))
        self.met &= met

    def at_most(self, what: str, target: float, figure: float, unit: str = "×") -> None:  # noqa: RUF001
        self.add(what, f"≤ {target:g}{unit}", _shown(figure) + unit, met=figure <= target)

    def at_least(self, what: str, target: float, figure: float, unit: str = "×") -> None:  # noqa: RUF001
        self.add(what, f"≥ {target:g}{unit}", _shown(figure) + unit, met=figure >= target)

    def __str__(self) -> str:
        lines = [f"| {' | '.join(map(str, row))} |" for row in (self.headings, *self.rows)]
        return "\n".join([lines[0], "|---" * len(self.headings) + "|", *lines[1:]])


def figures() -> Table:
    return Table(("What", "Target", "Measured"))


def _shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 20 else f"{figure:.2f}"
