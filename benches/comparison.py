"""One line of the table of speeds."""

import time
from collections.abc import Callable
from dataclasses import dataclass

HEADER = (
    "| Work | Peer | Theirs | Ours | Ratio | Their result | Ours |\n|---|---|--:|--:|--:|--:|--:|"
)


@dataclass
class Comparison:
    work: str
    peer: str
    # In seconds.
    theirs: float
    ours: float
    their_result: str = ""
    our_result: str = ""

    def __str__(self) -> str:
        times = [
            f"{t:.3g} s" if t >= 0.01 else f"{t * 1e6:,.{int(t < 1e-4)}f} µs"
            for t in (self.theirs, self.ours)
        ]
        ratio = self.theirs / self.ours
        shown = f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"
        cells = [self.work, self.peer, *times, shown, self.their_result, self.our_result]
        return f"| {' | '.join(cells)} |"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
