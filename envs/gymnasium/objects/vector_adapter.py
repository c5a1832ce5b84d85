"""One of Gymnasium's vector environments, in any autoreset mode, as an Env."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from ...batch import Array, Env, Step
from ...errors import UserError
from ...preprocessing import Preprocessor
from ...runtime.isolation import CopyState, Isolated
from ...runtime.portable import PortableCall
from ...runtime.watchdog import Watchdog
from ...seeds import copy_seeds
from .. import infos
from ..factory import EnvFactory
from ..failures import explain, location
from ..observations.vector_masks import VectorMasks
from ..render import Renderer
from ..spaces import Spaces
from ..wrappers.layers import attributes, layers
from ..wrappers.statistics import WrappedEnv, Wrappers
from . import pools, vector_infos

Observations = list[Array]  # [rows, *shape] for each sensor
_NEEDS_SINGLE_COPIES = {"action_repeat", "idle_steps"}


class VectorAdapter(WrappedEnv):
    """In next-step mode, a copy has no waiting row on the tick on which its episode ends.

    Its next step only resets it, and so gives the first row of its next episode.
    """

    kind = "gymnasium"
    _seed: int | None  # None once a reset has used it
    _steps: Array  # of each copy's episode
    _is_resetting: Array  # whether each copy's next step only resets it
    _infos: infos.Sums

    def __init__(
        self, factory: EnvFactory, seed: int, env: Any = None, may_copy: bool = False
    ) -> None:
        """`env` is the factory's result, if it has been called already."""
        self.name, self._factory, self._may_copy = factory.name, factory, may_copy
        self._watchdog = Watchdog(self.name, factory.timeout, location)
        self._env: Any = env
        self.state = CopyState(seed)
        self._renderer: Renderer | None = None
        try:
            self._open(seed)
        except BaseException:
            self.close()
            raise

    def reset(self) -> Mapping[str, Step]:
        seed, self._seed = self._seed, None  # later resets continue its generators
        with self._calling("in reset()"):
            self._cancel_autoresets()
            batch, info = self._env.reset(seed=None if self._has_pool else seed)
            observations = self._read(batch)
            self._masks.update(batch, info, range(self.copies))
        self._steps[:], self._is_resetting[:] = 0, False
        self._waiting = np.arange(self.copies)
        rewards, no_endings = np.zeros(self.copies, np.float32), np.zeros(0, bool)
        seen = self._observe(self._waiting, observations, self._steps == 0)
        masks = self._masks.column(0, self._waiting)
        return {"agent": Step(self._waiting, seen, rewards, no_endings, masks)}

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        if len(self._waiting):
            self._actions[self._waiting] = actions["agent"]
        with self._calling("in step()"):
            return {"agent": self._step()}

    def render(self) -> Array:
        assert self._renderer
        if self._has_pool:
            pools.require_safe_rendering(self.name, layers(self._env)[-1])
        with self._watchdog, Isolated(self.state.spare()):
            return self._renderer.render()

    def statistics(self) -> Mapping[str, float]:
        taken, self._infos = self._infos, {name: [0.0, 0] for name in self._infos}
        return infos.means([taken])

    def reseed(self, seed: int) -> None:
        if self._renderer:
            self._renderer.close()
        self._open(seed)

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env] | None:
        if not self._may_copy or self._factory.instance is not None:
            return None
        return PortableCall(VectorAdapter, replace(self._factory, renders=copies is None), seed)

    def close(self) -> None:
        with contextlib.closing(self._watchdog):
            self._release()

    def _open(self, seed: int) -> None:
        with self._calling("to start"):
            if self._env is None:
                self._env = self._factory.build(renderable=True)
            self._has_pool = pools.is_pool(layers(self._env)[-1])
            if self._has_pool:
                pools.require_single_player(self.name, layers(self._env)[-1])
                if self._factory.instance is None:
                    self._env = pools.with_seed(self._env, copy_seeds(seed, 1)[0])
            env, options = self._env, self._factory.options
            self.copies = int(env.num_envs)
            self._mode = _autoreset_mode(env)
            self._spaces = Spaces(self.name, env.single_observation_space, env.single_action_space)
            self._wrappers = Wrappers(env)
            self._masks = VectorMasks(self.name, self._spaces.spec, env)
        self._require_possible()
        spec = self._spaces.spec
        self._preprocessors = [
            Preprocessor(self.name, spec.observations, options)
            for _ in range(self.copies if options.needs_preprocessor else 0)
        ]
        sensors = self._preprocessors[0].sensors if self._preprocessors else spec.observations
        self.specs = {"agent": replace(spec, observations=sensors)}
        self._renderer = Renderer(self.name, _first_copy(env))
        self.fps = self._renderer.fps
        self._seed = copy_seeds(seed, 1)[0] % 2**31
        self.state.seed(self._seed)
        noop = [*np.clip(0, spec.low, spec.high), *(0 for _ in spec.branches)]
        self._actions = np.tile(np.array(noop, np.float32), (self.copies, 1))
        self._steps = np.zeros(self.copies, np.int64)
        self._is_resetting = np.zeros(self.copies, bool)
        self._infos = {}

    def _call_wrappers(self, method: str, *arguments: Any) -> list[Any]:
        with self._calling("in its wrappers"):
            return [getattr(self._wrappers, method)(*arguments)]

    def _release(self) -> None:
        if self._renderer:
            self._renderer.close()
        env, self._env, self._renderer = self._env, None, None
        with self._watchdog, Isolated(self.state):
            self._factory.release(env)

    def _require_possible(self) -> None:
        if getattr(self._env, "closed", False):
            raise UserError(f"The vector environment {self.name} has been closed. Make a new one.")
        inner = layers(self._env)[-1]
        config = inner.config if self._has_pool else attributes(inner)
        if "num_envs" in config and 0 < (config.get("batch_size") or 0) < self.copies:
            raise UserError(
                f"{self.name} steps only {config['batch_size']} of its {self.copies} copies at a "
                "time, and troupe steps them together. Leave out its batch_size."
            )
        settings = [*_NEEDS_SINGLE_COPIES.intersection(self._factory.options.in_use())]
        # Others may ignore `reset_mask`, and silently reset every copy.
        is_bare = type(self._env) in (SyncVectorEnv, AsyncVectorEnv) or pools.is_pool(self._env)
        if self._factory.max_steps and not (is_bare or self._mode is AutoresetMode.DISABLED):
            settings.append("max_steps")
        if settings:
            raise UserError(
                f"{min(settings)} cannot be applied to the vector environment {self.name}. "
                "Leave it out, or give a function that makes a single environment."
            )

    def _step(self) -> Step:
        batch, rewards, terminated, truncated, info = self._env.step(self._env_actions())
        observations, played = self._read(batch), ~self._is_resetting
        rewards = np.where(played, np.asarray(rewards, np.float32).reshape(self.copies), 0)
        terminated = np.asarray(terminated, bool).reshape(self.copies) & played
        done = terminated | (np.asarray(truncated, bool).reshape(self.copies) & played)
        self._steps += played
        at_limit = ~done & (self._steps >= (self._factory.max_steps or np.inf))
        (ended,) = (done | at_limit).nonzero()
        self._steps[ended] = 0

        last = [part[ended] for part in observations]
        is_restarted = done & (self._mode is AutoresetMode.SAME_STEP)  # its `info` is the reset's
        vector_infos.add(self._infos, info, reporting := played & ~is_restarted)
        costs, successes = vector_infos.costs(info, reporting), []
        for row, index in enumerate(ended.tolist()):
            if is_restarted[index]:
                final = self._read_final(vector_infos.of_copy(info, index), last, row)
                infos.add(self._infos, final)
                costs[index] = infos.cost(final)
                successes.append(infos.add_success(self._infos, final))
            else:
                successes.append(vector_infos.success(self._infos, info, index))

        to_reset = at_limit | done if self._mode is AutoresetMode.DISABLED else at_limit
        self._masks.update(batch, info, (~done | is_restarted).nonzero()[0])
        if to_reset.any():
            batch, info = self._env.reset(options={"reset_mask": to_reset.copy()})
            rows = to_reset.nonzero()[0] if self._has_pool else np.arange(self.copies)
            firsts = self._spaces.read(batch, rows=rows.shape)  # a pool gives only those it reset
            self._masks.update(batch, info, to_reset.nonzero()[0])
            for part, first in zip(observations, firsts, strict=True):
                part[to_reset] = first[to_reset[rows]]
        self._is_resetting = done & (self._mode is AutoresetMode.NEXT_STEP)
        (self._waiting,) = (~self._is_resetting).nonzero()

        slots = np.concatenate([ended, self._waiting])
        is_first = np.concatenate([np.zeros(len(ended), bool), self._steps[self._waiting] == 0])
        pairs = zip(last, observations, strict=True)
        rows = [np.concatenate([ending, part[self._waiting]]) for ending, part in pairs]
        return Step(
            slots,
            self._observe(slots, rows, is_first),
            np.where(is_first, 0, rewards[slots]),
            terminated[ended],
            self._masks.column(len(ended), self._waiting),
            costs=np.where(is_first, 0, costs[slots]) if costs.any() else None,
            successes=infos.success_column(successes, len(slots)),
        )

    def _read_final(self, info: Mapping[str, Any], last: Observations, row: int) -> dict[Any, Any]:
        """Put an ending's true last observation in its `row` of `last`, and return its info."""
        if "final_obs" not in info:
            raise UserError(
                f"{self.name} declares same-step autoreset, but ended an episode with no "
                'info["final_obs"]. Add that, or correct its metadata["autoreset_mode"].'
            )
        for part, final in zip(last, self._spaces.read(info["final_obs"]), strict=True):
            part[row] = final
        return dict(info.get("final_info") or {})

    def _read(self, batch: Any) -> Observations:
        return self._spaces.read(batch, rows=(self.copies,))

    def _observe(self, slots: Array, parts: Observations, is_first: Array) -> dict[str, Array]:
        if not self._preprocessors:
            return self._spaces.label(parts)
        rows = zip(slots, zip(*parts, strict=True), is_first, strict=True)
        processed = [self._preprocessors[slot].process([*row], first) for slot, row, first in rows]
        return self._spaces.stack(processed)

    def _env_actions(self) -> Any:
        space, actions = self._env.single_action_space, self._spaces.to_env_actions(self._actions)
        if isinstance(space, spaces.Dict | spaces.Tuple):
            batch: Any = create_empty_array(space, self.copies)
            return concatenate(space, actions, batch)
        return np.asarray(actions, space.dtype)

    def _cancel_autoresets(self) -> None:
        """Without shared memory, AsyncVectorEnv's `reset` leaves an autoreset pending."""
        inner = getattr(self._env, "unwrapped", None)
        if not isinstance(inner, AsyncVectorEnv) or inner.shared_memory:
            return
        if self._mode is AutoresetMode.NEXT_STEP:
            self._env.reset()
            for _ in range(100):
                _, _, terminated, truncated, _ = self._env.step(self._env_actions())
                if not np.any(terminated | truncated):
                    return

    @contextlib.contextmanager
    def _calling(self, activity: str) -> Iterator[None]:
        with self._watchdog, Isolated(self.state):
            try:
                yield
            except UserError:
                raise
            except Exception as error:
                raise explain(self.name, activity, error) from error


def _autoreset_mode(env: Any) -> AutoresetMode:
    mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    if env.metadata is VectorEnv.metadata:  # all of ale-py's write their modes to this one
        mode = attributes(layers(env)[-1]).get("autoreset_mode", mode)
    return AutoresetMode(mode)


def _first_copy(env: Any) -> Any:
    """Return something that renders copy 0. An error in AsyncVectorEnv would end its workers."""
    if isinstance(inner := getattr(env, "unwrapped", env), SyncVectorEnv):
        return inner.envs[0]
    renders = getattr(env, "render_mode", None) == "rgb_array"
    return SimpleNamespace(
        metadata=env.metadata, render=lambda: env.render()[0] if renders else None
    )
