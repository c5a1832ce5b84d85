"""What the user watches: a bar in a terminal, and plain lines anywhere else."""

import contextlib
import sys
import time

from tqdm import tqdm

from .training import Training


class Progress:
    def __init__(self, training: Training) -> None:
        self._training = training
        self._began = time.monotonic()
        self._first_frames, self._first_share = training.moment(), self._share()
        self._bar = None
        self._due, self._drawn = self._began, -1.0  # frames
        if sys.stderr.isatty():
            shape = "{desc}" if self._share() is None else "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(total=1.0, bar_format=shape, dynamic_ncols=True)

    def show(self, updated: bool) -> None:
        now = time.monotonic()
        if now >= self._due and (self._bar is not None or updated):
            self._due = now + (10.0 if self._bar is None else 0.5)
            self._draw()

    def close(self) -> None:
        if self._drawn != self._training.moment():
            self._draw()
        if self._bar is not None:
            self._bar.close()

    def _share(self) -> float | None:
        share = self._training.share()
        return None if share is None else min(share, 1.0)

    def _draw(self) -> None:
        frames, score, share = self._training.moment(), self._training.score(), self._share()
        self._drawn, unit = frames, self._training.unit
        seconds = max(time.monotonic() - self._began, 1e-9)
        parts = [
            f"{frames:,} {unit}",
            *["return -" if score is None else f"return {score:,.1f}"] * (unit == "frames"),
            f"{(frames - self._first_frames) / seconds:,.0f} {unit}/s",
        ]
        if share is not None and (gained := share - (self._first_share or 0)) > 0:
            parts.append(f"{tqdm.format_interval(seconds * (1 - share) / gained)} left")
        line = ", ".join(parts)
        if self._bar is None:
            line = line if share is None else f"{share:4.0%} {line}"
            with contextlib.suppress(OSError):  # Ctrl-C also ends the `tee` that was reading
                print(line, file=sys.stderr, flush=True)
        else:
            self._bar.n = share or 0
            self._bar.set_description_str(line)
