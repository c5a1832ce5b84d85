"""The standard preprocessing of Atari games (Mnih et al. 2015; Machado et al. 2018)."""

import importlib.util
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from ...errors import UserError

_FRAME_SKIP, _MAX_NOOPS, _CONSOLE_FPS = 4, 30, 60
_TURN_OFF = "set atari_preprocessing to false"


def is_game(entry_point: object) -> bool:
    return getattr(entry_point, "__module__", "").startswith("ale_py.")


def silence() -> None:
    """Stop the emulator's banner, which each process would print."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def make(name: str, create: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Make a game that shows every frame. A `frameskip` or an `obs_type` goes to the wrapper."""
    skip, screen = arguments.get("frameskip", _FRAME_SKIP), arguments.get("obs_type", "grayscale")
    if not isinstance(skip, int):
        raise UserError(f"atari_preprocessing needs one frameskip. Give a number, or {_TURN_OFF}.")
    env = create(**{**arguments, "frameskip": 1, "obs_type": screen})
    return preprocess(name, env, skip, grayscale=screen != "rgb")


def preprocess(name: str, env: Any, frame_skip: int = _FRAME_SKIP, grayscale: bool = True) -> Any:
    """Add no-op starts, frame skipping, the maximum of two frames, and resizing to 84 x 84."""
    game = getattr(env, "unwrapped", None)
    if not (isinstance(game, gymnasium.Env) and hasattr(game, "ale")):
        raise UserError(
            f"atari_preprocessing is for single games of ale-py, and {name} is not one. "
            "Set it to false."
        )
    if getattr(env.observation_space, "shape", None) not in _screen_shapes(game):
        raise UserError(
            f"atari_preprocessing needs the console's screen, and {name} observes something else. "
            f"To train on that, {_TURN_OFF}."
        )
    if getattr(game, "_frameskip", None) != 1:
        raise UserError(f"{name} skips frames itself. Make it with frameskip=1, or {_TURN_OFF}.")
    if not importlib.util.find_spec("cv2"):
        raise UserError(
            "atari_preprocessing needs a package that is missing. "
            "Run: pip install opencv-python-headless"
        )
    noops = 0 if getattr(game, "continuous", False) else _MAX_NOOPS  # it sends them as the index 0
    env = gymnasium.wrappers.AtariPreprocessing(env, noops, frame_skip, grayscale_obs=grayscale)
    env.metadata = {**env.metadata, "render_fps": _CONSOLE_FPS / frame_skip}
    return env


def _screen_shapes(game: Any) -> list[tuple[int, ...]]:
    size = tuple(game.ale.getScreenDims())
    return [size, (*size, 3)]
