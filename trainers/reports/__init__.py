"""A run's metrics and videos, in the formats that people and their tools read."""

from typing import Any

Row = dict[str, Any]  # the metrics of one update
Cells = dict[str, str]  # a stored row: its values as text, with the empty ones left out
COUNTERS = ("behavior", "frames", "updates", "episodes", "seconds")
