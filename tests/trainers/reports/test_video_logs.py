"""Videos in TensorBoard, as its own reader sees them."""

import contextlib
import io

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from trainers.reports import mp4
from trainers.reports.tensorboard import TensorBoardLogger


def read(logs):
    return EventAccumulator(str(logs), {"images": 0, "scalars": 0}).Reload()


def animations(logs):
    """Each video's step and image."""
    events = read(logs).Images("video")
    return [(event.step, Image.open(io.BytesIO(event.encoded_image_string))) for event in events]


def video(path, step=0, count=3, fps=10, size=(256, 512)):
    """It fades from black to red."""
    images = np.zeros((count, *size, 3), np.uint8)
    images[..., 0] = np.linspace(0, 255, count)[:, None, None]
    mp4.encode(images, path, fps)
    return mp4.Video(step, path, mp4.as_gif(path))


@pytest.mark.parametrize(
    ("count", "fps", "frames"), [(1, 60, 1), (5, 10, 5), (9, 30, 3), (12, 1, 8)]
)
def test_a_gif_is_small_and_short_and_plays_at_the_videos_speed(tmp_path, count, fps, frames):
    gif = Image.open(io.BytesIO(video(tmp_path / "a%d.mp4", count=count, fps=fps).gif))
    reds, milliseconds = [], 0
    for index in range(gif.n_frames):
        gif.seek(index)
        reds.append(gif.convert("RGB").getpixel((9, 9))[0])
        milliseconds += gif.info["duration"]
    assert (gif.size, len({*reds}), reds) == ((200, 100), frames, sorted(reds))
    assert milliseconds == pytest.approx(1000 * min(count / fps, 8), abs=100)


@pytest.mark.parametrize("checkpoint", [10, 20, 30, 40])
def test_late_videos_cost_no_scalar_and_a_resume_keeps_those_up_to_its_checkpoint(
    tmp_path, checkpoint
):
    clip, logs = video(tmp_path / "a.mp4"), tmp_path / "logs"
    for start in (0, checkpoint, checkpoint):
        with contextlib.closing(TensorBoardLogger(logs, start)) as logger:
            for step in range(start + 10, 50, 10):
                logger.add({"score": step}, step)
            for step in range(start + 10, 50, 10):
                logger.add_video(clip._replace(step=step))
        scalars = [(event.step, event.value) for event in read(logs).Scalars("score")]
        assert scalars == [(step, step) for step in (10, 20, 30, 40)]
        assert [step for step, _ in animations(logs)] == [10, 20, 30, 40]
    [image, *_] = read(logs).Images("video")
    assert (image.width, image.height, image.encoded_image_string) == (200, 100, clip.gif)
