import mujoco
import numpy as np
import pytest

import envs
from envs.mujoco.walker.course import Course
from envs.mujoco.walker.ragdoll import HIP_HEIGHT
from envs.mujoco.walker.task import HEAD


def stand(env, actions=None):
    actions = np.zeros((env.sim.nsim, 39), np.float32) if actions is None else actions
    return env.step({"Walker": actions})["Walker"]


@pytest.mark.parametrize("name", ["walker", "walker-curved"])
def test_sixteen_ragdolls_have_212_observations_and_39_actions(name):
    with envs.make(name) as env:
        assert env.reset()["Walker"].observations["observation"].shape == (16, 212)
        assert len(env.specs["Walker"].low) == 39
        model = env.sim.model
        assert (model.nbody - 1, model.nu, model.body_mass.sum()) == (16, 26, pytest.approx(62))


def test_every_joint_starts_near_the_angle_that_a_zero_action_asks_for():
    with envs.make("walker", copies=1) as env:
        env.reset()
        env.task.act(env.sim, np.zeros((1, 39), np.float32))
        data = mujoco.MjData(env.sim.model)
        data.qpos = env.sim.qpos[0]
        mujoco.mj_forward(env.sim.model, data)
        assert data.actuator_length == pytest.approx(env.sim.ctrl[0], abs=0.12)


def test_the_reward_of_a_ragdoll_in_flight_is_the_sum_of_its_terms():
    with envs.make("walker", copies=1) as env:
        env.reset()
        env.sim.qpos[0, 2], env.sim.qvel[0, 0] = HIP_HEIGHT + 1, 2
        head = 1 + 1.56 - 9.81 * 0.05**2 / 2
        assert stand(env).rewards[0] == pytest.approx(0.03 * 2 + 0.01 * head + 0.01, abs=0.003)


def test_a_fall_is_terminal_and_carries_its_last_observation():
    with envs.make("walker", copies=1) as env:
        env.reset()
        step = next(step for step in (stand(env) for _ in range(200)) if len(step.terminated))
    last, first = step.observations["observation"]
    touching = last[:160].reshape(16, 10)[:, 0]
    assert (step.terminated.tolist(), step.successes.tolist()) == ([True], [False, False])
    assert touching.sum() > touching[[6, 12]].sum()  # something besides the feet
    assert first[208] == pytest.approx(HIP_HEIGHT) and last[208] < 0.7
    assert step.rewards[1] == step.shaping[1] == 0


def test_the_finish_line_rewards_1000_and_ends_the_episode():
    with envs.make("walker", copies=2) as env:
        env.reset()
        env.sim.qpos[1, 0] = 100.5
        step = stand(env)
    assert (step.slots.tolist(), step.terminated.tolist()) == ([1, 0, 1], [True])
    assert step.rewards == pytest.approx([1000, 0, 0], abs=0.1)
    assert step.successes.tolist() == [True, False, False]


def test_the_time_limit_only_truncates_an_episode():
    with envs.make("walker", copies=1, max_steps=3) as env:
        env.reset()
        assert [stand(env).terminated.tolist() for _ in range(4)] == [[], [], [False], []]


def test_strength_gives_a_tenth_to_all_of_a_joints_torque():
    with envs.make("walker", copies=2) as env:
        env.task.act(env.sim, np.array([[-1] * 39, [1] * 39], np.float32))
        limits = [model.actuator_forcerange[0, 1] for model in env.sim.models]
        assert limits == pytest.approx([20, 200])


def test_a_tick_is_three_plain_mujoco_steps_under_its_own_torque_limits():
    random = np.random.default_rng(0)
    with envs.make("walker", copies=2) as env:
        env.reset()
        model = env.sim.models[1]
        data = mujoco.MjData(model)
        mujoco.mj_setState(model, data, env.sim.state[1], mujoco.mjtState.mjSTATE_INTEGRATION)
        for _ in range(6):
            stand(env, random.uniform(-1, 1, (2, 39)).astype(np.float32))
            data.ctrl = env.sim.ctrl[1]
            mujoco.mj_step(model, data, 3)
            assert data.qpos.tolist() == env.sim.qpos[1].tolist()


@pytest.mark.parametrize("name", ["walker", "walker-curved"])
def test_random_flailing_never_makes_the_simulation_diverge(name):
    random = np.random.default_rng(0)
    with envs.make(name) as env:
        env.reset()
        for _ in range(150):
            step = stand(env, random.choice([-1, 1], (16, 39)).astype(np.float32))
            assert np.abs(step.observations["observation"]).max() < 100
        assert env.task.parts[:, HEAD].any()


def test_the_hills_span_a_metre_and_their_heights_are_mujocos_own():
    course, random = Course(hills=True), np.random.default_rng(0)
    data = mujoco.MjData(course.model)
    mujoco.mj_forward(course.model, data)
    points = random.uniform((5, -35, 5), (120, 35, 5), (300, 3))
    drops = [
        mujoco.mj_rayHfield(course.model, data, 0, point, np.array([0, 0, -1.0]))
        for point in points
    ]
    assert course.height(points) == pytest.approx(5 - np.array(drops), abs=0.01)
    assert 0.8 < np.ptp(course.height(points)) <= 1
    assert course.height(np.array([[-5.0, 2, 0], [1, -2, 0]])) == pytest.approx(0)
