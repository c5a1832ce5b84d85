"""One part of an observation: the array that the environment gives, and how a policy reads it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class Sensor:
    """One observation: float32 numbers, a uint8 image [H, W, C], or an int64 category."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    categories: tuple[int, int] | None = None  # for int64: values lie in range(*categories)
    # Numbers are "flat", a "grid" [H, W, C], or "entities" [rows, features] padded with zero rows.
    # Bytes are an image, unless they are "tiles", which are read as numbers.
    form: str = "flat"
    channels_first: bool = False  # a model exported for Unity takes it as [C, H, W]
    one_tag_grid: bool | None = False  # a Unity PNG that fills only red; None if it may be one
    # Set only in a stored policy that has no Unity package version: how its images were decoded in
    # training, and so must be decoded. "scrambled", "in order", "dimmed" or "unknown".
    misread: str | None = None
    # An image's last axes, "CHW" or "HWC", if any axes before those hold stacked frames.
    axes: str | None = None
    high: float | None = None  # an image's largest value, unless that is 255 for bytes, or else 1
    ranges: tuple[tuple[int, int], ...] = ()  # the `categories` of each entry, if those differ
    brightest: float | None = None  # in a policy: the largest value so far, while an image is dark
    is_goal: bool = False  # whether it says what the agent should do, as Unity's goal signals do
    frames: int = field(default=1, compare=False)  # that `frame_stack` has put in its channels
    label: str = field(default="", compare=False)  # what a Unity scene calls it

    @property
    def is_flat(self) -> bool:
        """Whether it joins the input vector. Any other sensor has an encoder of its own."""
        return self.form == "tiles" or (self.form == "flat" and self.dtype != "uint8")

    @property
    def is_picture(self) -> bool:
        """Whether it is an image, or a grid, which is encoded the same way."""
        return not self.is_flat and self.form != "entities"

    @property
    def is_table(self) -> bool:
        """Whether it has rows and columns, as a buffer sensor has."""
        return self.axes is None and len(self.shape) == 2 and min(self.shape) > 1

    @property
    def width(self) -> int:
        """The number of columns that it adds to the input vector. Categories are one-hot."""
        if self.ranges:
            stacked = math.prod(self.shape) // len(self.ranges)
            return stacked * sum(stop - first for first, stop in self.ranges)
        columns = len(range(*self.categories)) if self.categories else 1
        return math.prod(self.shape) * columns if self.is_flat else 0

    @property
    def entry_ranges(self) -> tuple[tuple[int, int], ...]:
        """The categories of each entry in turn, through all stacked observations."""
        ranges = self.ranges or ((self.categories,) if self.categories else ())
        return ranges and ranges * (math.prod(self.shape) // len(ranges))

    @property
    def full_scale(self) -> float:
        """What an image is divided by."""
        return self.high or (255.0 if self.dtype == "uint8" else 1.0)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """An image's height, width and channels. Stacked frames count as more channels."""
        height, width = self.shape[-2:] if self.axes == "CHW" else self.shape[-3:-1]
        return height, width, math.prod(self.shape) // max(height * width, 1)

    def as_images(self, rows: Any) -> Any:
        """An array or a tensor [B, *shape] as [B, *image_shape]."""
        if self.axes is None:
            return rows
        height, width, channels = self.image_shape
        depth = 1 if self.axes == "CHW" else self.shape[-1]
        frames = rows.reshape(-1, channels // depth, height * width, depth)
        return frames.swapaxes(1, 2).reshape(-1, height, width, channels)

    def as_read_by(self, stored: "Sensor") -> Self:
        """This array, as a policy that was built for `stored` reads it.

        That policy may have learned on the basic reading: bytes [H, W, C] as pixels, the same
        categories for every entry, and any other array as numbers.
        """
        if str(stored) == str(self):
            return replace(self, brightest=stored.brightest, is_goal=stored.is_goal)
        form = "flat" if self.axes or self.form == "tiles" else self.form
        dtype = "float32" if self.axes else self.dtype
        basic = replace(self, dtype=dtype, form=form, axes=None, high=None, ranges=())
        return basic if str(stored) == str(basic) else self

    def reading(self) -> str:
        """Say in words how a policy reads it."""
        given = f"{list(self.shape)}{' bytes' if self.dtype == 'uint8' else ''}"
        if self.form == "entities":
            return f"{given}, read as up to {self.shape[0]} entities, by attention"
        if self.categories:
            return f"{given}, read as categories: {self.width:,} one-hot inputs"
        if self.is_flat:
            return f"{given}, read as {self.width:,} number{'' if self.width == 1 else 's'}"
        height, width, channels = self.image_shape
        depth = "1 channel" if channels == 1 else f"{channels} channels"
        if len(self.shape) > 3:
            depth = f"{math.prod(self.shape[:-3])} frames, {depth} in all"
        order = "" if len(self.shape) < 3 else " (first)" if self.axes == "CHW" else " (last)"
        scale = "" if self.full_scale == 1 else f", from 0 to {self.full_scale:g}"
        return f"{given}, read as an image of {height} x {width} with {depth}{order}{scale}"

    def __str__(self) -> str:
        """Describe everything that decides whether a network can read this sensor."""
        image = " uint8" if self.dtype == "uint8" else ""
        form = "" if self.form == "flat" else f" {self.form}"
        axes = " with channels first" if self.axes == "CHW" else ""
        spans = self.ranges or ((self.categories,) if self.categories else ())
        span = ",".join(f" from {first} to {stop - 1}" for first, stop in spans)
        high = f" up to {self.high:g}" if self.high else ""
        return f"{list(self.shape)}{image}{form}{axes}{span}{high}"
