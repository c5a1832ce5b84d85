"""The lessons and Elo ratings that `mlagents-learn` keeps beside a run's checkpoints."""

import json
import math
from pathlib import Path
from typing import Any

from ...contract import warn
from ...files import is_regular_file

MAX_BYTES = 4_000_000


def read(run: Path) -> dict[str, Any]:
    """Return them as entries of a checkpoint's `run`. A run that was killed has no such file."""
    if not is_regular_file(path := run / "run_logs" / "training_status.json"):
        return {}
    try:
        with path.open("rb") as file:
            entries = json.loads(file.read(MAX_BYTES)).items()
        lessons = {name: int(own["lesson_num"]) for name, own in entries if "lesson_num" in own}
        ratings = {name: float(own["elo"]) for name, own in entries if "elo" in own}
        if min(lessons.values(), default=0) < 0 or not all(map(math.isfinite, ratings.values())):
            raise ValueError
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        warn(f"{path} is damaged, so lessons and Elo ratings start from the beginning.")
        return {}
    places = {name: {"lesson": lesson} for name, lesson in lessons.items()}
    return {"lessons": {"drawn_at": 0, "places": places}, "ratings": ratings}
