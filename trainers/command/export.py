"""--export: writing each policy of a checkpoint as an ONNX model."""

from collections.abc import Collection, Mapping
from pathlib import Path

from .. import plugins
from ..checkpoint import recovery, trust
from ..checkpoint.format import Checkpoint
from ..checkpoint.mlagents import scene
from ..checkpoint.run_folder import file_name
from ..checkpoint.store import Store
from ..config.values import spelling
from ..export import target_version
from ..files import print_result, write_atomic
from ..policies.policy import Policy
from .flags import Flags
from .plan import checkpoint_path
from .report import Output


def export(flags: Flags) -> None:
    """Export the policies, unless they need the Unity player of the test that follows."""
    source, store = checkpoint_path(flags), Store(Path(flags.store_dir))
    named = plugins.named_in(flags.assignments)
    checkpoint = trust.with_named_code(recovery.read(source), source, store, named)
    if flags.tests and scene.is_converted(checkpoint):
        return
    policies = checkpoint.policies()
    if not (flags.tests and need_player(policies)):
        write_onnx(flags, policies, print_result, checkpoint)


def need_player(policies: Mapping[str, Policy]) -> bool:
    return any(target_version.needs_player(policy.spec) for policy in policies.values())


def write_onnx(
    flags: Flags,
    policies: Mapping[str, Policy],
    output: Output,
    checkpoint: Checkpoint | None = None,
) -> None:
    """It writes no file unless every policy can be exported."""
    from ..export.model import is_for_unity, to_model

    assert flags.export
    given = {spelling(key): value for key, value in flags.assignments.items()}
    options = {key: given.get(key) for key in ("package_version", "learned_on", "one_tag_grids")}
    models = {}
    for behavior, path in behavior_paths(Path(flags.export), policies).items():
        policy, settings = policies[behavior], checkpoint.settings(behavior) if checkpoint else None
        label = "Brain" if is_for_unity(policy, settings, options["package_version"]) else "Model"
        models[path] = label, to_model(policy, settings, **options)
    for path, (label, model) in models.items():
        write_atomic(path, model)
        output(f"{label}: {path}")


def behavior_paths(path: Path, behaviors: Collection[str]) -> dict[str, Path]:
    """With several behaviors, each file's name ends in its behavior."""
    if len(behaviors) == 1:
        return dict.fromkeys(behaviors, path)
    return {name: path.with_stem(f"{path.stem}-{file_name(name)}") for name in behaviors}
