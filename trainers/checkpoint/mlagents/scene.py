"""Completing a converted checkpoint from a scene, since its files do not describe their sensors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from ... import unity
from ...config.schema import OTHERS
from ...contract import Env, Sensor, Spec, UserError, warn, without_team
from ...policies.policy import Policy
from ..format import Checkpoint, for_behavior
from ..policies import rebuild
from .conversion import ORIGIN

_FORMS = {"flat": "a vector", "image": "an image", "entities": "a buffer of entities"}


def is_converted(checkpoint: Checkpoint) -> bool:
    return any(ORIGIN in saved for saved in checkpoint.behaviors.values())


def in_scene(checkpoint: Checkpoint, specs: Mapping[str, Spec]) -> Checkpoint:
    """With the specs of the behaviors that have appeared. Any of troupe's own is unchanged.

    A behavior must fit its namesake. A lone one may take any that it fits.
    """
    for name, saved in checkpoint.behaviors.items():
        if ORIGIN not in saved or saved[ORIGIN].get("is_complete"):
            continue
        candidates = [behavior for behavior in specs if without_team(behavior) == name][:1]
        if name == OTHERS or (len(checkpoint.behaviors) == 1 and not checkpoint.by_section):
            others = [each for each in specs if without_team(each) not in checkpoint.behaviors]
            candidates = candidates or others
        if candidates:
            spec = _first_fit(saved, checkpoint.settings(name), {b: specs[b] for b in candidates})
            complete = {"spec": asdict(spec), ORIGIN: saved[ORIGIN] | {"is_complete": True}}
            behaviors = checkpoint.behaviors | {name: saved | complete}
            checkpoint = replace(checkpoint, behaviors=behaviors)
    return checkpoint


def first_frame(saved: Mapping[str, Any]) -> int:
    """Where the count of frames begins, in a new run from a stored behavior."""
    origin = saved.get(ORIGIN, {})
    return int(origin["steps"]) if origin.get("continues") else 0


def warn_of_new_critic(behavior: str, saved: Mapping[str, Any], settings: object) -> None:
    if ORIGIN not in saved or saved[ORIGIN]["has_critic"]:
        return
    effect = "The score may fall for some thousands of updates, until it has caught up."
    if updates := getattr(settings, "critic_warmup", 0):
        effect = f"It learns alone for the first {updates:,} updates, as critic_warmup says."
    warn(f"troupe cannot use ML-Agents' critic of {behavior}, so that starts afresh. {effect}")


class ScenePolicies(Mapping[str, Policy]):
    """A converted checkpoint's policies. Each is built once its sensors are known."""

    def __init__(self, checkpoint: Checkpoint, env: Env, ready: Callable[[str, Policy], Policy]):
        """`ready` prepares a behavior's new policy."""
        self._checkpoint, self._env, self._ready = checkpoint, env, ready
        self._policies: dict[str, Policy] = {}

    def __getitem__(self, behavior: str) -> Policy:
        return self._built()[behavior]

    def __iter__(self) -> Iterator[str]:
        return iter(self._built())

    def __len__(self) -> int:
        return len(self._built())

    def _built(self) -> dict[str, Policy]:
        for behavior in self._env.specs:
            for_behavior(self._checkpoint.behaviors, without_team(behavior))  # or it raises
        self._checkpoint = start = in_scene(self._checkpoint, self._env.specs)
        known = {name: own for name, own in start.behaviors.items() if own["spec"]["observations"]}
        new = {name: saved for name, saved in known.items() if name not in self._policies}
        for name, policy in replace(start, behaviors=new).policies().items():
            self._policies[name] = self._ready(name, policy)
        return self._policies


def _first_fit(
    saved: Mapping[str, Any], settings: Mapping[str, Any], specs: Mapping[str, Spec]
) -> Spec:
    problems = {}
    for behavior, spec in specs.items():
        problems[behavior] = _differences(saved, settings, spec) or _misfit(saved, settings, spec)
        if not problems[behavior]:
            return _as_mlagents_reads(spec)
    behavior, differences = next(iter(problems.items()))
    raise UserError(
        f"{saved[ORIGIN]['file']} does not fit '{behavior}': {'; '.join(differences)}. "
        "Give the agent the sensors and actions that it was trained with, or train a new policy."
    )


def _differences(saved: Mapping[str, Any], settings: Mapping[str, Any], spec: Spec) -> list[str]:
    stored, sensors = saved[ORIGIN], spec.observations
    actions = replace(Spec.from_data(saved["spec"]), observations={})
    pairs: list[tuple[str, object, object]] = [
        ("the number of sensors", len(stored["sensors"]), len(sensors))
    ]
    if len(stored["sensors"]) == len(sensors):
        pairs = [
            (f"the sensor '{name}'", _described(form, size), _described(*_layout(sensor, size)))
            for (form, size), (name, sensor) in zip(stored["sensors"], sensors.items(), strict=True)
        ]
    if all(old == new for _, old, new in pairs):
        pairs.append(("the number of vector observations", stored["vector_width"], spec.width))
    if stored["goal_width"]:
        goals = [sensor for sensor in sensors.values() if sensor.is_goal]
        width = sum(each.width + each.is_picture * settings["visual_features"] for each in goals)
        pairs.append(("the size of its goal signals", stored["goal_width"], width))
    differences = [f"{what} is {new}, not {old}" for what, old, new in pairs if old != new]
    return differences + actions.differences(replace(spec, observations={}))


def _layout(sensor: Sensor, stored_size: int | None) -> tuple[str, int | None]:
    """Its form, and its size if the checkpoint has one to compare with."""
    if sensor.is_picture:
        return "image", None
    form, size = ("flat", sensor.width) if sensor.is_flat else ("entities", sensor.shape[1])
    return form, None if stored_size is None else size


def _described(form: str, size: int | None) -> str:
    return _FORMS[form] if size is None else f"{_FORMS[form]} of size {size}"


def _misfit(saved: Mapping[str, Any], settings: Mapping[str, Any], spec: Spec) -> list[str]:
    """Only the weights' shapes tell whether an image has the right size."""
    built = rebuild(spec, {**settings, "orthogonal": False}).state_dict()
    ours, theirs = (
        {(key, value.shape) for key, value in weights.items()}
        for weights in (built, saved["state"]["algorithm"]["policy"])
    )
    keys = [key for key, _ in ours ^ theirs]
    images = [name for name, sensor in spec.observations.items() if sensor.is_picture]
    return [
        f"the image '{name}' is {list(spec.observations[name].shape)}, not the size that it was"
        for index, name in enumerate(images)
        if any(f"encoders.{index}." in key for key in keys)
    ] or [f"its weights {key} have another shape" for key in sorted(keys)[:1]]


def _as_mlagents_reads(spec: Spec) -> Spec:
    """It takes floats to be in their declared order, and averages the colors of a one-tag grid."""
    is_scrambled = unity.sends_hwc(spec.learned_on or spec.player_version)

    def read(sensor: Sensor) -> Sensor:
        if sensor.form == "grid":
            return replace(sensor, misread="scrambled" if is_scrambled else None)
        unknown = replace(sensor, misread=unity.UNKNOWN if sensor.dtype == "uint8" else None)
        return replace(sensor, misread=unity.misreading(unknown, sensor, None))

    return replace(
        spec, observations={name: read(each) for name, each in spec.observations.items()}
    )
