"""For CarRacing's long run: a training reward that pays for staying on the road."""

import math
from typing import Any, SupportsFloat

import gymnasium

TARGET_SPEED = 70  # a lap at this speed scores about 925, and from 80 the car overshoots corners
OVERSPEED_SLOPE = 5  # how much faster the reward falls above that speed than below it


def on_road() -> gymnasium.Env[Any, Any]:
    """CarRacing, where each wheel on the road earns up to 1/4, and leaving the road terminates.

    The task's own reward for a cut corner is that of one tile less. Its real cost, a lap that never
    finishes, comes hundreds of steps later.
    """
    env = gymnasium.make("CarRacing-v3", disable_env_checker=True)
    race: Any = env.unwrapped
    drive = race.step

    def step(action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        image, _, finished, _, info = drive(action)
        speeds = [_speed_along(race.track, wheel) for wheel in race.car.wheels if wheel.tiles]
        reward = sum(_speed_reward(speed / TARGET_SPEED) for speed in speeds) / 4
        return image, reward, not speeds, finished, info

    race.step = step  # under a wrapper, `action_repeat` would have to render every step
    return env


def _speed_reward(share: float) -> float:
    return min(share, 1 - OVERSPEED_SLOPE * (share - 1))


def _speed_along(track: list[tuple[float, ...]], wheel: Any) -> float:
    heading = track[max(tile.idx for tile in wheel.tiles)][1]
    velocity = wheel.linearVelocity
    return float(velocity.y * math.cos(heading) - velocity.x * math.sin(heading))
