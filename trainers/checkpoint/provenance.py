"""What a policy knows of the run that it came from, so that it can save and export itself."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from .. import plugins
from ..contract import UserError
from ..files import write_atomic
from ..policies.policy import Policy
from . import state
from .format import Checkpoint
from .policies import require_rebuildable

# What has the run's critics and other state, if they are known. In training, it is a function.
Source = Checkpoint | Callable[[], Checkpoint | None] | None


class Provenance:
    """Copies of a policy share it. A pickled policy keeps only the config, which is small."""

    env: object = None  # what `train` was given in place of a name

    def __init__(
        self, behavior: str, config: dict[str, Any], source: Source, foreign: Path | None = None
    ) -> None:
        self.behavior, self.config, self.source, self.foreign = behavior, config, source, foreign

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Provenance, (self.behavior, plugins.as_text(self.config), None, self.foreign)

    def save(self, policy: Policy, path: Path) -> None:
        checkpoint = checkpoint_of({self.behavior: policy})
        if plugins.names_code((settings := checkpoint.settings(self.behavior))["algorithm"]):
            require_rebuildable(policy, settings)
        if name := state.not_finite(policy.state_dict()):
            raise UserError(f"The policy's {name} is NaN or infinite, so it is not worth saving.")
        checkpoint.write(path)

    def export(self, policy: Policy, path: Path, **options: str | None) -> None:
        from ..export.model import to_model  # which loads onnx

        settings = Checkpoint(plugins.as_text(self.config), {}, {}).settings(self.behavior)
        write_atomic(path, to_model(policy, settings, **options))

    def read(self) -> Checkpoint:
        known = self.source() if callable(self.source) else self.source
        return known or Checkpoint(self.config, {}, {"lessons": None}, foreign=self.foreign)


def loaded_policies(checkpoint: Checkpoint) -> dict[str, Policy]:
    policies, kept = checkpoint.policies(), dataclasses.replace(checkpoint, in_flight=None)
    for behavior, policy in policies.items():
        policy.provenance = Provenance(behavior, kept.config, kept, kept.foreign)
    return policies


def of(policy: Policy) -> Provenance | None:
    return policy.provenance if isinstance(policy.provenance, Provenance) else None


def checkpoint_of(policies: Mapping[str, Policy]) -> Checkpoint:
    """Their present weights, with whatever is known of their critics and other state."""
    known = {name: found for name, policy in policies.items() if (found := of(policy))}
    if len(known) < len(policies):
        raise UserError(
            "That policy has no run behind it. Give one from train or load, and not an .onnx brain."
        )
    runs = {name: provenance.read() for name, provenance in known.items()}
    behaviors = {}
    for name, policy in policies.items():
        saved = runs[name].behaviors.get(known[name].behavior, {}).get("state")
        if not saved or any(each not in known for each in saved.get("team", ())):
            saved = {"algorithm": {}, "reward_transforms": {}, "team": []}
        saved = saved | {"algorithm": saved["algorithm"] | {"policy": state.capture(policy)}}
        behaviors[name] = {"spec": dataclasses.asdict(policy.spec), "state": saved}
    first = next(iter(runs.values()))
    config = first.config
    if any(known[name].behavior != name or run.config != config for name, run in runs.items()):
        sections = {name: run.settings(known[name].behavior) for name, run in runs.items()}
        config = config | {"behaviors": sections}
    foreign = next((each.foreign for each in known.values() if each.foreign), None)
    run = {key: value for key, value in first.run.items() if key != "opponent_pool"}
    return Checkpoint(config, behaviors, run, foreign=foreign)
