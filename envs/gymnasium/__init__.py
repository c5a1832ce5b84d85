"""Gymnasium and PettingZoo environments, and users' environments that follow their APIs."""

import os

from ..runtime import system

# Many environments draw with pygame. By default it prints a banner, complains where there is no
# sound card or display, and swallows SIGTERM.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
if not system.has_display():
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
