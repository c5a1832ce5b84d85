"""The values of one statistic over a period, aggregated as Unity's StatsRecorder asks."""

from array import array
from dataclasses import dataclass, field
from typing import Self

AVERAGE, MOST_RECENT, SUM, HISTOGRAM = range(4)  # Unity's StatAggregationMethod
MAX_SAMPLES = 10_000


@dataclass(slots=True)
class Statistic:
    """Its size is bounded, however many values it is given."""

    method: int = AVERAGE
    total: float = 0.0
    count: int = 0
    samples: "array[float]" = field(default_factory=lambda: array("d"))  # a histogram's latest

    @property
    def value(self) -> float:
        return self.total if self.method == SUM else self.total / self.count

    def add(self, value: float, method: int = AVERAGE) -> None:
        self._count(value, 1, method)
        if method == HISTOGRAM:
            self.samples.append(value)
            if len(self.samples) > 2 * MAX_SAMPLES:
                del self.samples[:-MAX_SAMPLES]

    def merge(self, later: Self) -> None:
        self._count(later.total, later.count, later.method)
        self.samples = (self.samples + later.samples)[-2 * MAX_SAMPLES :]

    def _count(self, total: float, count: int, method: int) -> None:
        if method == MOST_RECENT:
            self.total, self.count = 0.0, 0
        self.method, self.total, self.count = method, self.total + total, self.count + count
