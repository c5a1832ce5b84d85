"""For videos: the image that the first agent sees, with its policy's attention drawn over it."""

from collections.abc import Iterable

import numpy as np
import torch
from torch.nn.functional import interpolate

from .. import unity
from ..contract import Step
from ..experience.recurrent_state import RecurrentState
from .policy import Policy

_MIN_SIDE = 256
_COLOR, _OPACITY = torch.tensor([255.0, 64, 0]).view(3, 1, 1), 0.6  # where attention is highest


class AttentionView:
    """It has a panel of its own, since a task's video need not show what its agents see."""

    def __init__(self) -> None:
        self._behavior: str | None = None
        self._image, self._weights = torch.zeros(3, 1, 1), torch.zeros(1, 1, 1)

    @torch.no_grad()
    def watch(self, behavior: str, policy: Policy, step: Step, state: RecurrentState) -> None:
        """Call this for each step, once `state` has observed it."""
        rows = len(step.terminated) + np.flatnonzero(step.slots[len(step.terminated) :] == 0)
        if not (policy.has_attention and len(rows)) or self._behavior not in (None, behavior):
            return
        self._behavior, device = behavior, policy.device
        observed = unity.as_learned(policy.spec, step).observations
        observations = {name: torch.tensor(x[rows]).to(device) for name, x in observed.items()}
        inputs = policy.inputs(observations, torch.tensor(state.get(step.slots[rows])).to(device))
        self._weights = policy.attention(inputs).cpu()
        own = policy.view(inputs) if policy.view else inputs
        sensor, image = policy.own_spec.encoded[0], own.sensors[0][0].cpu().permute(2, 0, 1)
        newest = image[-(len(image) // sensor.frames) :].float()
        colors = newest[-3:] if len(newest) % 3 == 0 else newest.amax(0).expand(3, -1, -1)
        self._image = (255 * colors / sensor.full_scale).clamp(0, 255)

    def beside(self, frame: np.ndarray, policies: Iterable[Policy]) -> np.ndarray:
        """The frame, with a square panel on its right if any of the policies has attention."""
        if not any(policy.has_attention for policy in policies):
            return frame
        zoom = -(-_MIN_SIDE // len(frame))
        frame = frame.repeat(zoom, 0).repeat(zoom, 1)
        image = interpolate(self._image[None], size := (len(frame),) * 2, mode="nearest-exact")
        weights = interpolate(self._weights[None], size, mode="bilinear")
        panel = image.lerp(_COLOR, _OPACITY * weights / weights.max().clamp_min(1e-12))
        return np.hstack([frame, panel[0].permute(1, 2, 0).byte().numpy()])
