"""A run's metrics and videos, in the formats that people and their tools read."""

from typing import Any

Row = dict[str, Any]  # the metrics of one update
Cells = dict[str, str]  # a stored row: its values as text, with the empty ones left out
COUNTERS = ("behavior", "frames", "updates", "episodes", "seconds")


def with_metrics(row: Row, metrics: dict[str, float]) -> Row:
    """The row, and an update's metrics. One that has a name of the row's is renamed."""
    return row | {f"own_{key}" if key in row else key: value for key, value in metrics.items()}
