"""The ONNX model that a policy is exported as: Unity's if it learned there, or else a plain one."""

import copy
from collections.abc import Mapping
from typing import Any

from ..policies.policy import Policy, on_cpu
from . import plain_model, target_version, unity_model


def to_model(
    policy: Policy,
    settings: Mapping[str, Any] | None = None,
    *,
    package_version: str | None = None,
    learned_on: str | None = None,
    one_tag_grids: str | None = None,
) -> bytes:
    """The file's contents. `settings` are those of the policy's run, as a checkpoint holds them.

    The other arguments are the settings of those names. With a `package_version`, any policy is
    exported for Unity.
    """
    policy = copy.copy(on_cpu(policy))
    if not is_for_unity(policy, settings, package_version):
        return plain_model.to_plain_onnx(policy.without_critic_only(), settings or {})
    policy.spec = target_version.for_export(policy.spec, package_version, learned_on, one_tag_grids)
    return unity_model.to_onnx(policy)


def is_for_unity(
    policy: Policy, settings: Mapping[str, Any] | None, package_version: str | None
) -> bool:
    """A spec's own package version does not tell: many stored Unity policies have none."""
    if package_version:
        return True
    if settings and "env" in settings:
        return "time_scale" in settings  # which every Unity run has, in every format, and no other
    spec = policy.spec
    return [*spec.observations] == [f"obs_{index}" for index in range(len(spec.observations))]
