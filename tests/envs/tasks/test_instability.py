import mujoco
import numpy as np
import pytest

import envs
from tests.envs.tasks.toys import Ball, seen, step

# Copy 1 has too little memory for its contacts, once its boxes are put together.
BOXES = '<body pos="{} 0 0"><freejoint/><geom type="box" size=".1 .1 .1"/></body>'
CROWD = (
    '<mujoco><size memory="40K"/><option timestep="0.01" gravity="0 0 0"/><worldbody>'
    + "".join(map(BOXES.format, range(8)))
    + '<site name="at"/></worldbody><actuator><motor site="at"/></actuator></mujoco>'
)


class Fragile(Ball):
    """It writes `value` into copy 1's `field`, before the first of its two physics steps."""

    field, value, when = "qvel", np.nan, (3,)

    def reset(self, sim, ids, random):
        sim.qvel[ids, 1] = 1

    def simulate(self, sim):
        if sim.ticks in self.when:
            getattr(sim, self.field)[1] = self.value
        start = sim.qpos[:, 1].copy()
        sim.advance()
        sim.advance()
        self.speed = (sim.qpos[:, 1] - start) / 0.02

    def observe(self, sim):
        return sim.qpos[:, 1]

    def reward(self, sim, actions):
        return {"speed": self.speed}

    def shaping(self, sim, actions):
        return self.speed

    def info(self, sim):
        return {"speed": self.speed}

    def succeeded(self, sim):
        return np.ones(sim.copies, bool)

    def final_info(self, sim):
        return {"end": self.speed}


@pytest.fixture(autouse=True)
def leaves_no_log(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert ([*tmp_path.iterdir()], capfd.readouterr().out) == ([], "")


@pytest.mark.parametrize(
    "settings",
    [
        {"field": "qvel"},
        {"field": "qpos"},
        {"field": "ctrl"},
        {"field": "qvel", "value": 1e6},
        {"field": "qvel", "value": np.inf},
        {"field": "qfrc_applied", "value": 1e30},
        {"field": "qpos", "value": 0.01, "model": CROWD},  # a warning
        {"field": "qpos", "value": 0.01, "model": CROWD.replace("40K", "12K")},  # an error
        {"model": Ball.model.replace('0 0 0"/>', '0 0 0"><flag autoreset="disable"/></option>', 1)},
    ],
)
def test_an_unstable_simulation_ends_only_its_own_episode(settings, caplog):
    with envs.make(Fragile, 3, env_kwargs=settings) as env:
        env.reset(), step(env), step(env)
        cut, after = step(env), step(env)
        assert (cut.slots.tolist(), cut.terminated.tolist()) == ([1, 0, 1, 2], [False])
        assert seen(cut)[:, 0] == pytest.approx([0.04, 0.06, 0, 0.06])
        assert [*cut.rewards, *cut.shaping] == pytest.approx([0, 1, 0, 1] * 2)
        assert not cut.successes.any()
        assert seen(after)[:, 0] == pytest.approx([0.08, 0.02, 0.08])
        expected = {"reward/speed": 1, "info/speed": 1, "info/unstable": 1}
        assert env.statistics() == pytest.approx(expected)
    [message] = caplog.messages
    assert "went unstable" in message


def test_each_repeated_instability_is_counted_and_one_is_warned_of(caplog):
    with envs.make(Fragile, 2, env_kwargs={"when": range(100)}) as env:
        env.reset()
        assert [step(env).slots.tolist() for _ in range(5)] == [[1, 0, 1]] * 5
        assert env.statistics()["info/unstable"] == 5
    assert len(caplog.messages) == 1


class Unlucky(Ball):
    time_limit, chance = 1, 0.2

    def reset(self, sim, ids, random):
        sim.qpos[ids, 0] = np.where(random.random(len(ids)) < self.chance, np.nan, 1)

    def observe(self, sim):
        return sim.xpos[:, 1, 0]


def test_a_start_that_is_not_finite_is_counted_and_drawn_again():
    with envs.make(Unlucky, 20) as env:
        env.reset()
        assert all((seen(step(env)) == 1).all() for _ in range(19))
        assert env.statistics()["info/unstable"] == pytest.approx(400 * 0.2 / 0.8, rel=0.3)
    with pytest.raises(envs.UserError, match=r"Unlucky.reset, at .*, line \d+, left a state"):
        envs.make(Unlucky, env_kwargs={"chance": 1})


def test_mujocos_log_comes_back_when_the_last_task_closes():
    with envs.make(Ball, 1):
        envs.make(Ball, 1).close()
        assert not mujoco.MjLogConfig.get().logto_console
    assert mujoco.MjLogConfig.get().logto_console
