"""A run's figures, in the forms that people and their tools read."""

from typing import Any

Row = dict[str, Any]  # what one update has to report
