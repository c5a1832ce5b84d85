"""Watching an environment live."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from .batch import Array, Env, Step
from .errors import UserError
from .runtime.system import has_display

_log = logging.getLogger("troupe")
_SMOOTH = 30  # pictures a second; drawing every tick of a faster task would only slow it down


class Window(Env):
    """Shows `env` as it steps, no faster than real time, once `from_episode` episodes ended."""

    def __init__(self, env: Env, from_episode: int = 0) -> None:
        if not has_display():
            raise UserError(
                "There is no display to open a window on. Drop -g, or use --video to get an MP4."
            )
        self.name, self.kind, self.specs, self.fps = env.name, env.kind, env.specs, env.fps
        self._env = env
        self._episodes_to_wait = from_episode
        self._screen = _Screen(f"troupe: {env.name}")
        self._showing, self._is_checked = True, False
        self._ticks = 0
        self._due = 0.0

    def reset(self) -> Mapping[str, Step]:
        return self._note(self._env.reset())

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        steps = self._note(self._env.step(actions))
        if self._showing and self._episodes_to_wait <= 0:
            self._show()
        return steps

    def render(self) -> Array:
        return self._env.render()

    def twin(self, seed: int) -> Env | None:
        return self._env.twin(seed)

    def twin_recipe(self, seed: int) -> Callable[[], Env] | None:
        return self._env.twin_recipe(seed)

    def statistics(self) -> Mapping[str, float]:
        return self._env.statistics()

    def snapshot(self) -> Any:
        return self._env.snapshot()

    def rewind(self, snapshot: Any) -> bool:
        return self._env.rewind(snapshot)

    def close(self) -> None:
        self._screen.close()
        self._env.close()

    def _note(self, steps: Mapping[str, Step]) -> Mapping[str, Step]:
        self.specs, self.fps = self._env.specs, self._env.fps  # Unity reveals these as it runs
        self._episodes_to_wait -= sum(len(step.terminated) for step in steps.values())
        if not self._is_checked:
            self._check()
        return steps

    def _check(self) -> None:
        """Refuse at the start. Later, losing the window is no reason to lose the training."""
        self._is_checked = True
        try:
            self._env.render()
            self._screen.connect()
        except UserError as reason:
            raise UserError(f"No window can be shown. {reason} Drop -g to go without.") from None

    def _show(self) -> None:
        stride = max(1, int(self.fps / _SMOOTH))
        self._ticks += 1
        if self._ticks % stride:
            return
        try:
            picture = self._env.render()
            now = time.monotonic()
            time.sleep(max(0.0, self._due - now))
            self._due = max(self._due, now) + stride / self.fps
            self._screen.show(picture)
        except UserError as reason:
            _log.warning("Going on without a window. %s", reason)
            self._showing = False
            self._screen.close()


class _Screen:
    """A pygame window that opens for its first picture."""

    def __init__(self, title: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or `kill` only closes the window
        self._title = title
        self._open = False

    def connect(self) -> None:
        """To the display, without opening the window."""
        import pygame

        self._open = True
        try:
            pygame.display.init()
        except pygame.error as problem:
            raise UserError(f"The display does not answer: {problem}.") from None
        if pygame.display.get_driver() == "offscreen":  # SDL's silent last resort
            raise UserError("The display does not answer.")

    def show(self, picture: Array) -> None:
        """Raises a UserError if the window was closed, or cannot be opened."""
        import pygame

        height, width, _ = picture.shape
        try:
            # Closing any of Gymnasium's pygame tasks shuts our window too, so look each time.
            surface = pygame.display.get_surface() if self._open else None
            if surface is None:
                self.connect()
                pygame.display.set_caption(self._title)
                surface = pygame.display.set_mode((width, height), pygame.RESIZABLE)
        except pygame.error as problem:
            raise UserError(f"It could not be opened: {problem}.") from None
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise UserError("It was closed.")
        image = pygame.image.frombytes(picture.tobytes(), (width, height), "RGB")
        frame = image.get_rect().fit(surface.get_rect())
        surface.fill("black")
        surface.blit(pygame.transform.smoothscale(image, frame.size), frame)
        pygame.display.flip()

    def close(self) -> None:
        if self._open:
            import pygame

            pygame.display.quit()
            self._open = False
