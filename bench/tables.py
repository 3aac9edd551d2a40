"""Turns the runs into Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from bench.arms import STOCK, Arm
from bench.rows import Row


@dataclass(frozen=True)
class Result:
    row: Row
    runs: dict[Arm, list[float]]  # by round

    def ratios(self, arm: Arm, against: Arm = STOCK) -> list[float]:
        """Round by round, so that a slow spell of the machine cancels. Above 1 is better."""
        pairs = zip(self.runs[arm], self.runs[against])
        return [b / a if self.row.load.lower_is_better else a / b for a, b in pairs]

    def figure(self, arm: Arm) -> str:
        value = median(self.runs[arm])
        return f"{value:.{0 if value >= 100 else 2 if value >= 1 else 3}f} {self.row.load.unit}"

    @property
    def peers(self) -> list[Arm]:
        return [peer for peer in self.row.peers if peer in self.runs]


def markdown(heading: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *lines)]
    rule = ["-" * width for width in widths]
    return "".join(
        "| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in (heading, rule, *lines)
    )


def target_lines(result: Result) -> Iterator[list[str]]:
    row = result.row
    peers = sorted(result.peers, key=lambda peer: median(result.runs[peer]))
    best = peers[0 if row.load.lower_is_better else -1] if peers else None
    for arm, target in row.targets.items():
        ratios = result.ratios(arm)
        wanted = verdict = ""
        if target is not None:
            wanted = f"{target:.2f}x"
            verdict = "met" if median(ratios) >= target else "MISSED"
        if row.most_added is not None:
            added = median(a - b for a, b in zip(result.runs[arm], result.runs[STOCK]))
            wanted = f"+{row.most_added:.0f} {row.load.unit}"
            verdict = "met" if added <= row.most_added else "MISSED"
        to_peer = f"{median(result.ratios(arm, best)):.2f}x {best.name}" if best else ""
        if row.peer_target is not None:
            wanted += f", {row.peer_target:.2f}x peer"
            if not best:
                verdict += " (peers not run)"
            elif median(result.ratios(arm, best)) < row.peer_target:
                verdict = "MISSED"
        ratio = f"{median(ratios):.3f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        figures = [result.figure(STOCK), result.figure(arm)]
        yield [row.title, arm.name, *figures, ratio, to_peer, wanted, verdict]


def target_table(results: Sequence[Result]) -> str:
    heading = ["Work", "Arm", "Stock", "Arm's", "Ratio (range)", "To best peer", "Target", "Result"]
    return markdown(heading, [line for result in results for line in target_lines(result)])


def peer_table(results: Sequence[Result]) -> str:
    """Each peer's ratio to glibc's default mutex; empty if no peer ran."""
    peers = list(dict.fromkeys(peer for result in results for peer in result.peers))
    lines = [
        [result.row.title]
        + [f"{median(result.ratios(peer)):.2f}x" if peer in result.runs else "" for peer in peers]
        for result in results
        if result.peers
    ]
    return markdown(["Work", *(peer.name for peer in peers)], lines) if lines else ""
