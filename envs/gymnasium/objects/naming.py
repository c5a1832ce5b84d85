"""Naming an object. A run stores the name, and the command must never mistake it for another."""

import ast
import re
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium import wrappers

_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("purelib", "platlib"))
_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")
# Neither these wrappers nor these arguments of `make` and `make_vec` change the task.
_PASSIVE_WRAPPERS = (
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
    *(wrappers.RecordEpisodeStatistics, wrappers.vector.RecordEpisodeStatistics),
)
_PASSIVE_ARGUMENTS = ("render_mode", "num_envs", "vectorization_mode", "vector_kwargs")


def import_name(maker: Callable[..., Any]) -> str | None:
    """Return the `file.py:name` or `module:name` that gives this maker in any process, if any."""
    module = sys.modules.get(getattr(maker, "__module__", ""))
    name, file = getattr(maker, "__name__", ""), getattr(module, "__file__", None)
    if not (module and file and vars(module).get(name) is maker):
        return _installed_alias(maker)
    path, is_script = Path(file).resolve(), module.__name__ == "__main__"
    if file.startswith(_INSTALLED) and not is_script:
        return f"{module.__name__}:{name}"
    if path.suffix != ".py" or not path.is_file() or (is_script and not _is_guarded(path, name)):
        return None
    return f"{path}:{name}"


def maker_label(maker: Callable[..., Any]) -> str:
    if isinstance(maker, partial):
        is_id = maker.func in (gymnasium.make, gymnasium.make_vec) and maker.args
        return (
            _clean(getattr(maker.args[0], "id", maker.args[0]))
            if is_id
            else maker_label(maker.func)
        )
    return _clean(getattr(maker, "__name__", type(maker).__name__))


def instance_label(env: Any) -> str:
    env = getattr(env, "unwrapped", env)
    if isinstance(env, gymnasium.vector.SyncVectorEnv):
        return instance_label(env.envs[0])
    metadata = getattr(env, "metadata", None)
    name = metadata.get("name") if isinstance(metadata, dict) else None  # as in PettingZoo
    return _clean(getattr(getattr(env, "spec", None), "id", name or type(env).__name__))


def plain_id(env: Any) -> str | None:
    """Return an instance's id, unless a wrapper or an argument makes it another task."""
    limit = None
    while type(env) in _PASSIVE_WRAPPERS:
        limit = limit or vars(env).get("_max_episode_steps")
        env = env.env
    if isinstance(env, gymnasium.vector.SyncVectorEnv):
        ids = {plain_id(copy) for copy in env.envs}
        return ids.pop() if len(ids) == 1 else None
    if getattr(env, "unwrapped", None) is not env or not (spec := getattr(env, "spec", None)):
        return None
    if not (registered := gymnasium.registry.get(getattr(spec, "id", ""))):
        return None
    if isinstance(env, gymnasium.Env) and limit != registered.max_episode_steps:
        return None
    return registered.id if _arguments(spec) == _arguments(registered) else None


def _installed_alias(maker: object) -> str | None:
    """Find it in any installed module. PettingZoo's `parallel_env` is a closure of another."""
    names = [
        f"{module_name}:{name}"
        for module_name, module in [*sys.modules.items()]
        if type(module) is ModuleType and module_name != "__main__"
        if str(vars(module).get("__file__")).startswith(_INSTALLED)
        for name, value in [*vars(module).items()]
        if value is maker and name[0] != "_"
    ]
    return min(sorted(names), key=len, default=None)


def _arguments(spec: Any) -> dict[str, str]:
    arguments = spec.kwargs
    if "max_episode_steps" not in arguments:  # `make_vec` adds it for natively batched tasks
        arguments = {**arguments, "max_episode_steps": gymnasium.spec(spec.id).max_episode_steps}
    return {key: repr(value) for key, value in arguments.items() if key not in _PASSIVE_ARGUMENTS}


def _is_guarded(script: Path, name: str) -> bool:
    """Whether importing the script defines `name`, and leaves out the script's own work."""
    try:
        body = ast.parse(script.read_bytes()).body
    except (OSError, SyntaxError):  # it has been edited since it started
        return False
    defined = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    tests = [ast.unparse(node.test) for node in body if isinstance(node, ast.If)]
    return name in defined and any(test in _GUARDS for test in tests)


def _clean(label: object) -> str:
    return re.sub(r"[^\w./-]+", "-", str(label)).strip("-")
