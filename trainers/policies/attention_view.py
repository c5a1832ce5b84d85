"""For videos: the image that the first agent sees, with its policy's attention drawn over it."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import interpolate

from .. import unity
from ..contract import Step
from ..experience.recurrent_state import RecurrentState
from ..reports.mp4 import enlarged
from .policy import Policy

_COLOR, _OPACITY = torch.tensor([255.0, 64, 0]).view(3, 1, 1), 0.6  # where attention is highest


class Panel(NamedTuple):
    """It has its own part of a frame, since a task's video need not show what its agents see."""

    image: np.ndarray = np.zeros((3, 1, 1), np.uint8)
    weights: np.ndarray = np.zeros((1, 1), np.float32)

    def beside(self, frame: np.ndarray) -> np.ndarray:
        size = (len(frame := enlarged(frame)),) * 2
        image = interpolate(torch.tensor(self.image)[None].float(), size, mode="nearest-exact")
        weights = interpolate(torch.tensor(self.weights)[None, None], size, mode="bilinear")
        drawn = image.lerp(_COLOR, _OPACITY * weights / weights.max().clamp_min(1e-12))
        return np.hstack([frame, drawn[0].permute(1, 2, 0).byte().numpy()])


class AttentionView:
    """It follows the first behavior whose policy has attention."""

    def __init__(self) -> None:
        self.panel: Panel | None = None
        self._behavior: str | None = None

    @torch.no_grad()
    def watch(self, behavior: str, policy: Policy, step: Step, state: RecurrentState) -> None:
        """Call this for each step, once `state` has observed it."""
        if not policy.has_attention or self._behavior not in (None, behavior):
            return
        first, device = len(step.terminated), policy.device
        if not len(rows := first + np.flatnonzero(step.slots[first:] == 0)):
            return
        observed = unity.as_learned(policy.spec, step).observations
        observations = {name: torch.tensor(x[rows]).to(device) for name, x in observed.items()}
        inputs = policy.inputs(observations, torch.tensor(state.get(step.slots[rows])).to(device))
        own = policy.view(inputs) if policy.view else inputs
        sensor, image = policy.own_spec.encoded[0], own.sensors[0][0].cpu().permute(2, 0, 1)
        newest = image[-(len(image) // sensor.frames) :].float()
        colors = newest[-3:] if len(newest) % 3 == 0 else newest.amax(0).expand(3, -1, -1)
        pixels = (255 * colors / sensor.full_scale).clamp(0, 255).byte().numpy()
        self._behavior, self.panel = (
            behavior,
            Panel(pixels, policy.attention(inputs)[0].cpu().numpy()),
        )
