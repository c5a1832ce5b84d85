"""What each com.unity.ml-agents sends a trainer and feeds a model, indexed as its C# does.

A sensor's values are an image [H, W, C] or a table [rows, columns].
"""

import itertools

import numpy as np
import onnxruntime

from tests.envs.unity.scripted import decides, ends, png, vector

BARRACUDA = ("2.0.1", "2.3.0-exp.3")
MISORDERED = ("3.0.0-exp.1", "3.0.0", "4.0.0")
ORDERED = ("4.0.1", "4.1.0", "10.0.0")


def declared(package, image):
    height, width, channels = image.shape
    if package in BARRACUDA:
        return {"shape": [height, width, channels], "dimension_properties": [2, 2, 1]}
    return {"shape": [channels, height, width], "dimension_properties": [1, 2, 2]}


def floats(package, image):
    height, width, channels = image.shape
    wire = [None] * image.size
    for (h, w, c), value in np.ndenumerate(image):
        is_chw = package in ORDERED
        wire[(c * height + h) * width + w if is_chw else (h * width + w) * channels + c] = value
    return vector(*wire, name="GridSensor-OneHot", **declared(package, image))


def one_tag_png(package, image, name="Eyes-OneHot"):
    """Each channel is a frame of a stack."""
    frames = [np.dstack([255 * plane, 0 * plane, 0 * plane]) for plane in np.moveaxis(image, -1, 0)]
    mapping = np.arange(len(frames)).repeat(3).tolist() if frames[1:] else []
    return png(*frames, name=name, compressed_channel_mapping=mapping, **declared(package, image))


def grey_png(package, image, name="CameraSensor"):
    """Encode colors whose mean is the image."""
    colors = np.dstack([510 * image, 255 * image, 0 * image]).round()
    return png(colors, name=name, **declared(package, image))


def table(package, rows):
    return vector(*rows.ravel(), shape=rows.shape)


def buffer(package, rows):
    return {**table(package, rows), "dimension_properties": [4, 1]}


def fed(package, values):
    """A batch of one, as the graph's input holds it."""
    if values.ndim == 3:
        return np.moveaxis(values, -1, 0)[None].astype("f")
    if package in BARRACUDA:  # whose memory has the graph's last axis before the one ahead of it
        return values.reshape(values.shape[::-1]).T[None].astype("f")
    return values[None].astype("f")


SHAPES = {floats: (3, 4, 2), one_tag_png: (3, 3, 1), grey_png: (3, 3, 1), table: (3, 2)}
SHAPES[buffer] = SHAPES[table]


def sights(sensors, count=4, shapes=SHAPES):
    """Draw the values of each sensor for `count` ticks."""
    random = np.random.default_rng(0)
    levels = {one_tag_png: [0, 1], grey_png: [0, 0.2, 0.4]}
    return [
        [random.choice(levels.get(sensor, np.arange(9) / 8), shapes[sensor]) for sensor in sensors]
        for _ in range(count)
    ]


def sent(package, sensors, sight):
    return [send(package, values) for send, values in zip(sensors, sight, strict=True)]


def scene(package, sensors, shapes=SHAPES):
    """One agent, whose episodes take one step, and which meets the `sights` in turn."""
    for tick, sight in enumerate(itertools.cycle(sights(sensors, shapes=shapes))):
        seen = {"observations": sent(package, sensors, sight)}
        yield [{**ends(1, reward=tick % 3), **seen}] * bool(tick) + [decides(1, **seen)]


def in_the_game(brain, package, sensors, shapes=SHAPES):
    """Return an exported model's action for each of the `sights`."""
    session = onnxruntime.InferenceSession(brain)
    feeds = [
        {f"obs_{index}": fed(package, values) for index, values in enumerate(sight)}
        for sight in sights(sensors, shapes=shapes)
    ]
    return [session.run(["deterministic_continuous_actions"], feed)[0].item() for feed in feeds]
