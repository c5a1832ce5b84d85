"""Showing an environment live in a window."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from .batch import Array, Env, Parameter, Step
from .errors import UserError, warn
from .runtime.system import has_display
from .wrapper_state import WrapperState

_MAX_FPS = 30  # drawing every tick of a faster task would only slow it down


class Window(Env):
    """Shows `env` as it steps, no faster than real time, once `from_episode` episodes ended."""

    def __init__(self, env: Env, from_episode: int = 0) -> None:
        if not has_display():
            env.close()
            raise UserError(
                "There is no display to open a window on. Drop -g, or use --video to get an MP4."
            )
        self.name, self.kind, self.specs, self.fps = env.name, env.kind, env.specs, env.fps
        self.is_builtin = env.is_builtin
        self._env, self._episodes_to_wait = env, from_episode
        self._screen = _Screen(f"troupe: {env.name}")
        self._showing, self._is_checked = True, False
        self._ticks = 0
        self._next_frame_at = 0.0

    def reset(self) -> Mapping[str, Step]:
        return self._after_tick(self._env.reset())

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        steps = self._after_tick(self._env.step(actions))
        if self._showing and self._episodes_to_wait <= 0:
            self._show()
        return steps

    def render(self) -> Array:
        return self._env.render()

    def reseed(self, seed: int) -> None:
        self._env.reseed(seed)

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env] | None:
        return self._env.eval_env_factory(seed, copies)

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool = False) -> None:
        self._env.set_parameters(parameters, restart)

    def relabel_goals(self, goals: int, window: int) -> None:
        self._env.relabel_goals(goals, window)

    def statistics(self) -> Mapping[str, float]:
        return self._env.statistics()

    def wrapper_state(self) -> WrapperState | None:
        return self._env.wrapper_state()

    def load_wrappers(self, state: WrapperState) -> None:
        self._env.load_wrappers(state)

    def share_wrappers(self, state: WrapperState) -> None:
        self._env.share_wrappers(state)

    def freeze_wrappers(self, state: WrapperState | None) -> None:
        self._env.freeze_wrappers(state)

    def snapshot(self) -> Any:
        return self._env.snapshot()

    def rewind(self, snapshot: Any) -> bool:
        return self._env.rewind(snapshot)

    def close(self) -> None:
        self._screen.close()
        self._env.close()

    def _after_tick(self, steps: Mapping[str, Step]) -> Mapping[str, Step]:
        self.specs, self.fps = self._env.specs, self._env.fps  # they may change as it runs
        self._episodes_to_wait -= sum(len(step.terminated) for step in steps.values())
        # Fail at the start of a run. Losing the window later does not stop training.
        if not self._is_checked:
            self._is_checked = True
            try:
                self._env.render()
                self._screen.connect()
            except UserError as error:
                raise UserError(f"No window can be shown. {error} Drop -g to go without.") from None
        return steps

    def _show(self) -> None:
        stride = max(1, int(self.fps / _MAX_FPS))
        self._ticks += 1
        if self._ticks % stride:
            return
        try:
            frame = self._env.render()
            now = time.monotonic()
            time.sleep(max(0.0, self._next_frame_at - now))
            self._next_frame_at = max(self._next_frame_at, now) + stride / self.fps
            self._screen.show(frame)
        except UserError as error:
            warn("Going on without a window. %s", error)
            self._showing = False
            self._screen.close()


class _Screen:
    """A pygame window that opens with its first frame."""

    def __init__(self, title: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or `kill` only closes the window
        self._title = title
        self._open = False

    def connect(self) -> None:
        """Connect to the display without opening the window."""
        import pygame

        self._open = True
        try:
            pygame.display.init()
        except pygame.error as error:
            raise UserError(f"The display does not answer: {error}.") from None
        if pygame.display.get_driver() == "offscreen":  # SDL's silent last resort
            raise UserError("The display does not answer.")

    def show(self, frame: Array) -> None:
        """Raise a UserError if the window was closed, or cannot be opened."""
        import pygame

        height, width, _ = frame.shape
        try:
            # Closing any of Gymnasium's pygame tasks shuts our window too, so look each time.
            surface = pygame.display.get_surface() if self._open else None
            if surface is None:
                self.connect()
                pygame.display.set_caption(self._title)
                surface = pygame.display.set_mode((width, height), pygame.RESIZABLE)
        except pygame.error as error:
            raise UserError(f"It could not be opened: {error}.") from None
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise UserError("It was closed.")
        image = pygame.image.frombytes(frame.tobytes(), (width, height), "RGB")
        area = image.get_rect().fit(surface.get_rect())
        surface.fill("black")
        surface.blit(pygame.transform.smoothscale(image, area.size), area)
        pygame.display.flip()

    def close(self) -> None:
        if self._open:
            import pygame

            pygame.display.quit()
            self._open = False
