"""The open episodes of built-in MuJoCo tasks, as format 9 stored them, go on exactly."""

import pytest

import envs
from tests.envs.test_rewind import play
from trainers.checkpoint import state
from trainers.checkpoint.migrations import tasks

LIMIT, TICKS = 12, 16


def in_format_9(env):
    sim, task, now = env.sim, env.task, env.snapshot()
    if env.kind == "walker":
        arrays = {"age": sim.steps, "first_beat": task._initial_phase, "aloft": task._airborne}
        return {"physics": sim.state, **arrays, "random": now["random"]}
    runs = hasattr(task, "position")
    return {
        "physics": sim.state,
        "position": task.position() if runs else sim.qpos[:, 0],
        "ticks_left": (LIMIT - sim.steps).tolist(),
        "sums": now["info"]["sums"] * [[1], [-1]] if runs else sim.qpos.T[:2],
        "ticks_summed": TICKS,
        "randoms": now["generators"],
    }


@pytest.mark.parametrize(
    ("name", "on_ray"),
    [("Humanoid-v5", False), ("Reacher-v5", False), ("walker", False), ("Hopper-v5", True)],
)
def test_open_episodes_of_format_9_continue_exactly(name, on_ray):
    with (
        envs.make(name, 3, 1, max_steps=LIMIT) as one,
        envs.make(name, 3, 2, max_steps=LIMIT) as two,
    ):
        one.reset()
        play(one, TICKS, seed=0)
        steps = {"agent": {"observations": one.snapshot()["observed"]}}
        local = state.capture({"env": in_format_9(one), "steps": steps})
        in_flight = {"collector": {"workers": [local, None], "requests": 1} if on_ray else local}
        data = {"config": {"env": name, "max_steps": LIMIT}, "in_flight": in_flight}
        collector = tasks.from_format_9(data)["in_flight"]["collector"]
        assert two.rewind(state.as_arrays(collector["workers"][0] if on_ray else collector)["env"])
        assert play(one, 20, seed=1) == play(two, 20, seed=1)
        assert one.statistics() == two.statistics()
