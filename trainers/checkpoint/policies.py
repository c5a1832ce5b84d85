"""Rebuilding a policy from a checkpoint's settings, and checking that stored weights fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from .. import algorithms, plugins
from ..config import schedules
from ..config.schema import BehaviorConfig
from ..contract import Spec, UserError
from ..policies import automatic
from ..policies.policy import Policy
from ..setting_fields import fields
from ..settings import AUTO, CriticLayers, policy_fields

Stored = Mapping[str, Any]  # the settings that a behavior was trained with


def rebuild(spec: Spec, stored: Stored) -> Policy:
    """An untrained policy, whose weights have the shapes of the stored ones."""
    build, group = algorithms.policy_of(stored)
    if missing := policy_fields(group).keys() - stored.keys():
        raise UserError(f"The checkpoint has no {min(missing)}. Use the troupe that wrote it.")
    # Only settings of training can be scheduled, so their defaults will do.
    known = [name for name in policy_fields(group) if stored[name] != schedules.MARKER]
    given = {name: stored[name] for name in known if stored[name] != AUTO}
    settings = group(**given, **automatic.by_actions({*known} - given.keys(), spec))
    policy: Policy = build(spec, settings, torch.Generator())
    return policy


def require_rebuildable(policy: Policy, stored: Stored) -> None:
    """A test or an export builds a user's policy from its settings, without the algorithm."""
    expected = algorithms.policy_of(stored)[0]
    if type(policy) is not expected or policy.is_modified():
        raise UserError(
            f"{stored['algorithm']} has subclassed or changed its {expected.__name__}, and tests "
            f"and exports would differ from it. Use {expected.__name__} as it is, with --set "
            "network=file.py:Class for your layers."
        )


def structural_settings(stored: Stored, *others: str) -> list[str]:
    """The settings that shape its weights, and those of `others` that its policy has."""
    known = fields(algorithms.policy_of(stored)[1]).values()
    names = [each.name for each in known if each.is_structural or each.name in others]
    return [*dict.fromkeys([*names, *fields(CriticLayers).keys() & stored.keys()])]


def require_fit(stored: Spec, behavior: str, spec: Spec) -> None:
    if differences := stored.differences(spec):
        raise UserError(
            f"The policy does not fit '{behavior}': {'; '.join(differences)}. "
            "Choose an environment with the same sizes, after any resize, grayscale and "
            "frame_stack that the policy was trained with, or train a new one."
        )


def require_same(setting: str, value: object, stored: Stored) -> None:
    """A user's file may have moved, so only its name counts."""
    new, old = _comparable(value), _comparable(stored[setting])
    if not plugins.is_same(new, old):
        is_structural = setting in structural_settings(stored)
        fix = "" if is_structural else ", or train a new run from it with --load"
        raise UserError(
            f"The checkpoint has {setting} {old}, not {new}. Leave {setting} unset{fix}."
        )


def require_same_networks(config: BehaviorConfig, stored: Stored, spec: Spec) -> None:
    """On-policy and offline algorithms can take over each other's policies. Others cannot."""
    settings, theirs = config.settings, stored["algorithm"]
    build, group = algorithms.policy_of(stored)
    is_off_policy = "off_policy" in (settings.FAMILY, getattr(group, "FAMILY", None))
    is_other_class = algorithms.policy_of(config.as_data())[0] is not build
    if is_other_class or (is_off_policy and not plugins.is_same(config.algorithm, theirs)):
        raise UserError(
            f"The checkpoint is of {plugins.short(theirs)}, whose networks "
            f"{plugins.short(config.algorithm)} cannot use. Leave the algorithm unset."
        )
    settings = replace(settings, **automatic.by_actions(settings.automatic, spec))
    stored = {
        **stored,
        **automatic.by_actions([key for key in stored if stored[key] == AUTO], spec),
    }
    unused = () if settings.rnn else ("cell", "memory_size", "cell_bypass")
    for setting in structural_settings(stored):
        if setting not in unused and hasattr(settings, setting):
            require_same(setting, getattr(settings, setting), stored)
    if settings.normalize_at == "after":  # where the statistics are part of the network
        require_same("normalize", settings.normalize, stored)


def _comparable(value: object) -> object:
    if isinstance(value, tuple):
        return list(value)
    return plugins.short(value) if isinstance(value, str) else value
