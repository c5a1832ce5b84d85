"""Gymnasium and PettingZoo environments, and users' environments that follow their APIs."""

import os
import warnings

from ..runtime import system

# Many environments draw with pygame. By default it prints a banner, complains where there is no
# sound card or display, and swallows SIGTERM.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
# SDL_VIDEODRIVER is left alone, since highway-env draws nothing if it is "dummy". SDL finds its
# offscreen driver by itself, and this only makes its attempt at Wayland fail without a message.
if not system.has_display() and "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("WAYLAND_SOCKET", "none")
# dm_control tries GLFW as it is imported, even if nothing is to be drawn.
warnings.filterwarnings("ignore", ".*DISPLAY environment variable is missing", module="glfw")
