"""Logging to Weights & Biases. A resumed run continues the same W&B run."""

import contextlib
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..contract import UserError
from ..errors import require_extra
from ..files import WriteError, write_atomic
from .mp4 import Video


class WandbLogger:
    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        require_extra("wandb", "--use-wandb")
        import wandb

        id_file = folder / "wandb" / "id"
        if not id_file.exists():
            write_atomic(id_file, uuid.uuid4().hex.encode())
        group = folder.parent.name if folder.name == f"seed-{config['seed']}" else None
        try:
            self._run = wandb.init(
                project=os.environ.get("WANDB_PROJECT", "troupe"),
                name=f"{group}/{folder.name}" if group else folder.name,
                group=group,
                id=id_file.read_text().strip(),
                resume="allow",
                reinit="create_new",
                notes=config["info"],
                dir=folder,
                # Capturing the console would garble the progress bar, and fill the disk.
                settings=wandb.Settings(console="off", quiet=True),
            )
        except wandb.Error as error:
            raise UserError(
                f"Weights & Biases did not start: {' '.join(str(error).split()).rstrip('.')}. "
                "Run `wandb login`, or set WANDB_MODE=offline."
            ) from None
        self._run.config.update(dict(config), allow_val_change=True)
        self._logged: int = self._run.step  # a resumed run repeats the steps before this

    def add(self, scalars: Mapping[str, float], frames: int) -> None:
        if frames >= self._logged:
            with _as_write_error():
                self._run.log(dict(scalars), step=frames)

    def add_video(self, video: Video) -> None:
        """W&B refuses a step that has passed, so the video's own goes in its caption."""
        import wandb

        with _as_write_error():
            media = wandb.Video(str(video.path), f"Step {video.step:,}", format="mp4")
            self._run.log({"video": media}, commit=False)

    def close(self) -> None:
        with _as_write_error():
            self._run.finish()


@contextlib.contextmanager
def _as_write_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # wandb raises many types
        raise WriteError(f"Cannot log to Weights & Biases: {error}") from None
