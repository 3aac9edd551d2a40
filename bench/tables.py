"""Turns the runs into Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from bench.arms import Arm
from bench.loads import TAIL, Figure
from bench.rows import Row, Table


@dataclass(frozen=True)
class Result:
    row: Row
    runs: dict[Arm, list[Sequence[float]]]  # by round, then by figure


@dataclass(frozen=True)
class Line:
    """One figure of one row, for one of its subjects."""

    result: Result
    figure: Figure
    subject: Arm

    def values(self, arm: Arm) -> list[float]:
        index = self.result.row.load.figures.index(self.figure)
        return [run[index] for run in self.result.runs[arm]]

    def ratios(self, against: Arm) -> list[float]:
        """Round by round, so that a slow spell of the machine cancels. Above 1 is better."""
        pairs = zip(self.values(self.subject), self.values(against))
        return [b / a if self.figure.lower_is_better else a / b for a, b in pairs]

    def ratio(self, against: Arm) -> float | None:
        return median(self.ratios(against)) if against in self.result.runs else None

    def shown(self, arm: Arm) -> str:
        value = median(self.values(arm))
        decimals = 0 if value >= 1000 else 1 if value >= 10 else 2 if value >= 0.1 else 3
        return f"{value:,.{decimals}f} {self.figure.unit}"

    @property
    def peers(self) -> list[Arm]:
        return [peer for peer in self.result.row.peers if peer in self.result.runs]

    @property
    def best(self) -> Arm:
        """The rival that the subject does worst against."""
        rivals = [self.result.row.baseline, *self.peers]
        return min(rivals, key=lambda rival: median(self.ratios(rival)))


def lines_of(table: Table, results: Sequence[Result]) -> Iterator[Line]:
    for result in results:
        for figure in result.row.load.figures:
            if table == (Table.TAILS if figure == TAIL else result.row.table):
                yield from (Line(result, figure, subject) for subject in result.row.subjects)


def markdown(records: Sequence[dict[str, str]], columns: Sequence[str]) -> str:
    """Leaves out the columns that no record fills."""
    heading = [column for column in columns if any(record.get(column) for record in records)]
    cells = [[record.get(column, "") for column in heading] for record in records]
    widths = [max(map(len, column)) for column in zip(heading, *cells)]
    rule = ["-" * width for width in widths]
    return "".join(
        "| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in (heading, rule, *cells)
    )


def number(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}"


def record_of(line: Line, others: Sequence[Arm]) -> dict[str, str]:
    row = line.result.row
    ratios = line.ratios(row.baseline)
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    record = {
        "Work": ": ".join(filter(None, [row.title, line.figure.name])),
        "Arm": line.subject.name,
        "Against": row.baseline.name,
        "Without": line.shown(row.baseline),
        "With": line.shown(line.subject),
        "Ratio": number(median(ratios)) + spread,
        "Rounds": str(len(ratios)),
        **{f"To {arm.name}": number(line.ratio(arm)) for arm in others},
    }
    if line.peers:
        record["To the best"] = f"{number(line.ratio(line.best))} {line.best.name}"
    return record


def mean_of(lines: Sequence[Line], others: Sequence[Arm]) -> dict[str, str]:
    """A column's mean is over the rows in which its arm ran."""

    def mean(ratios: Sequence[float | None]) -> str:
        known = [ratio for ratio in ratios if ratio is not None]
        return number(geometric_mean(known)) if known else ""

    return {
        "Work": "**Geometric mean**",
        "Arm": lines[0].subject.name,
        "Ratio": mean([line.ratio(line.result.row.baseline) for line in lines]),
        "To the best": mean([line.ratio(line.best) for line in lines if line.peers]),
        **{f"To {arm.name}": mean([line.ratio(arm) for line in lines]) for arm in others},
    }


def table_of(table: Table, lines: Sequence[Line], builds: Sequence[Arm]) -> str:
    peers = list(dict.fromkeys(peer for line in lines for peer in line.peers))
    subjects = list(dict.fromkeys(line.subject for line in lines))
    records = [record_of(line, [*peers, *builds]) for line in lines]
    if table in (Table.CONTENDED, Table.TAILS) and len(lines) > len(subjects):
        for subject in subjects:
            own = [line for line in lines if line.subject is subject]
            records.append(mean_of(own, [*peers, *builds]))
    columns = [
        "Work",
        *(["Arm"] if len(subjects) > 1 or table == Table.COST else []),
        *(["Against"] if table == Table.COST else []),
        *("Without", "With", "Ratio"),
        *(f"To {arm.name}" for arm in peers),
        "To the best",
        *(f"To {arm.name}" for arm in builds),
        "Rounds",
    ]
    return f"### {table.value}\n\n{markdown(records, columns)}"


def tables(results: Sequence[Result], builds: Sequence[Arm]) -> Iterator[str]:
    for table in Table:
        if lines := list(lines_of(table, results)):
            yield table_of(table, lines, builds)
