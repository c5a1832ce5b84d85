"""The limits on restarting builds that fail."""

from collections import defaultdict

from ..options import UnityOptions


class Restarts:
    def __init__(self, options: UnityOptions) -> None:
        self._options = options
        self._times: dict[int, list[float]] = defaultdict(list)  # by copy, in seconds

    @property
    def total(self) -> int:
        return sum(map(len, self._times.values()))

    def count(self, copy: int) -> int:
        """The restarts so far that count against the limit of this copy."""
        return len(self._times[copy]) if self._options.restarts_per_copy else self.total

    def refusal(self, copy: int, now: float) -> str | None:
        """Say why the copy may not be restarted, if it may not."""
        rate, period = self._options.restart_rate, self._options.restart_period
        if self.count(copy) >= self._options.restarts:
            return f"All {self.count(copy)} restarts are used up."
        if rate is not None and sum(now - time < period for time in self._times[copy]) >= rate:
            return (
                f"It may be restarted only {rate} time(s) in {period:g} s. For more, raise "
                "restart_rate, which is also --restarts-rate-limit-n."
            )
        return None

    def add(self, copy: int, now: float) -> None:
        self._times[copy].append(now)
