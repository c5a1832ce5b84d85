"""What the user watches: a bar in a terminal, and plain lines anywhere else."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable

from tqdm import tqdm

from ..training.trainer import Trainer

_LATELY = 120.0  # seconds that the pace is taken over, since a prefill or a window changes it


class Progress:
    def __init__(self, trainer: Trainer, clock: Callable[[], float] = time.monotonic) -> None:
        self._trainer, self._clock = trainer, clock
        self._marks = deque([(clock(), trainer.step(), self._share() or 0)])
        self._bar = None
        self._due, self._drawn = clock(), -1.0  # frames
        if sys.stderr.isatty():
            shape = "{desc}" if self._share() is None else "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(total=1.0, bar_format=shape, dynamic_ncols=True)

    def show(self, updated: bool) -> None:
        now = self._clock()
        if now >= self._due and (self._bar is not None or updated):
            self._due = now + (10.0 if self._bar is None else 0.5)
            self._draw()

    def close(self) -> None:
        if self._drawn != self._trainer.step():
            self._draw()
        if self._bar is not None:
            self._bar.close()

    def _share(self) -> float | None:
        share = self._trainer.share()
        return None if share is None else min(share, 1.0)

    def _lately(self, frames: int, share: float) -> tuple[float, int, float]:
        """The seconds, frames and share of the run since a recent moment."""
        now, marks = self._clock(), self._marks
        if frames > marks[-1][1]:  # so that a long update is measured whole
            marks.append((now, frames, share))
        while len(marks) > 2 and now - marks[1][0] >= _LATELY:
            marks.popleft()
        then, frames_then, share_then = marks[0]
        return max(now - then, 1e-9), frames - frames_then, share - share_then

    def _draw(self) -> None:
        frames, score, share = self._trainer.step(), self._trainer.score(), self._share()
        self._drawn, unit = frames, self._trainer.unit
        seconds, played, gained = self._lately(frames, share or 0)
        parts = [
            f"{frames:,} {unit}",
            *["return -" if score is None else f"return {score:,.1f}"] * (unit == "frames"),
            f"{played / seconds:,.0f} {unit}/s",
        ]
        if share is not None and gained > 0:
            parts.append(f"{tqdm.format_interval(seconds * (1 - share) / gained)} left")
        line = ", ".join(parts)
        if self._bar is None:
            line = line if share is None else f"{share:4.0%} {line}"
            with contextlib.suppress(OSError):  # Ctrl-C also ends the `tee` that was reading
                print(line, file=sys.stderr, flush=True)
        else:
            self._bar.n = share or 0
            self._bar.set_description_str(line)
