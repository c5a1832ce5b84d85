import re

import numpy as np
import pytest

import envs
from tests.envs.tasks.toys import Ball, seen, step


def test_masses_are_drawn_for_each_copy_and_episode_and_obey_newton():
    settings = {"randomize": {"body_mass": [0.5, 2]}, "time_limit": 1}
    with envs.make(Ball, 100, env_kwargs=settings) as env:
        env.reset()
        # 1 N for 0.01 s. The first rows end the episodes.
        masses = np.array([0.01 / seen(step(env, 1))[:100, 0] for _ in range(6)])
    assert len(np.unique(masses)) > 590
    assert np.quantile(masses[-3:], [0, 0.5, 1]) == pytest.approx([1, 2.5, 4], abs=0.2)


def test_joined_fields_share_their_factors():
    with envs.make(Ball, 5, env_kwargs={"randomize": {"body_mass+body_inertia": [1, 3]}}) as env:
        env.reset()
        masses = env.sim.body_mass[:, 1]
        assert masses.std() > 0.1
        assert env.sim.body_inertia[:, 1, 0] == pytest.approx(0.4 * masses * 0.1**2)


def test_pushes_are_horizontal_and_come_at_their_interval():
    with envs.make(Ball, 50, env_kwargs={"push": 2, "push_interval": 0.1}) as env:
        env.reset()
        changes = np.diff([seen(step(env)) for _ in range(201)], axis=0)
    sizes = np.linalg.norm(changes, axis=2)
    assert (sizes > 0).mean() == pytest.approx(0.01 / 0.1, rel=0.1)
    assert (sizes.max(), sizes[sizes > 0].mean()) == pytest.approx((2, 1), abs=0.06)
    assert not changes[..., 2].any()
    assert changes[sizes > 0].mean(0) == pytest.approx([0, 0, 0], abs=0.1)


def test_pushes_go_to_the_robot_and_not_to_a_loose_body_before_it():
    limb = '<body><joint/><geom size="0.1" pos="0 1 0"/></body>'
    robot = f'<body pos="9 0 0"><freejoint/><geom size="0.1"/>{limb}</body></worldbody>'

    class Scene(Ball):
        model = re.sub("<keyframe>.*", "", Ball.model).replace("</worldbody>", robot)

        def observe(self, sim):
            return sim.qvel[:, [0, 6]]

    with envs.make(Scene, 4, env_kwargs={"push": 1, "push_interval": 0.01}) as env:
        env.reset()
        assert seen(step(env)).any(0).tolist() == [False, True]


def test_noise_has_its_deviation_in_each_column_and_leaves_the_physics_alone():
    settings = {"observation_noise": 0.5, "noise_scales": {"observation": [1, 4, 0]}}
    with envs.make(Ball, 50, env_kwargs=settings) as env:
        env.reset()
        rows = np.concatenate([seen(step(env)) for _ in range(60)])
        assert rows.std(0) == pytest.approx([0.5, 2, 0], rel=0.05)
        assert not env.sim.qvel.any()


def test_an_action_takes_effect_after_its_delay_and_never_in_the_next_episode():
    class Echo(Ball):
        time_limit, action_delay = 5, 2

        def reward(self, sim, actions):
            return 10 * sim.ctrl[:, 0]

    with envs.make(Echo, 1) as env:
        env.reset()
        applied = [step(env, action / 10).rewards[0] for action in range(1, 10)]
    assert applied == pytest.approx([1, 1, 1, 2, 3, 6, 6, 6, 7])


class Sized(Ball):
    time_limit, parameters = 3, {"size": 1.0}

    def observe(self, sim):
        return sim.parameters["size"]


def test_a_parameter_changes_with_the_next_episode_or_at_a_restart():
    with envs.make(Sized, 1) as env:
        env.reset()
        env.set_parameters({"size": 2})
        assert [seen(step(env))[:, 0].tolist() for _ in range(3)] == [[1], [1], [1, 2]]
        env.set_parameters({"size": 3}, restart=True)
        cut = step(env)
        assert (seen(cut)[:, 0].tolist(), cut.terminated.tolist()) == ([2, 3], [False])
        with env.make_eval_env(0) as filmed:
            assert seen(filmed.reset()["agent"]) == [[3]]


def test_a_sampler_gives_each_copy_its_own_value():
    with envs.make(Sized, 400, parameters={"size": ("gaussian", 5, 2)}) as env:
        sizes = seen(env.reset()["agent"])
    assert (sizes.mean(), sizes.std()) == pytest.approx((5, 2), abs=0.25)


def test_a_window_passes_parameters_on(monkeypatch):
    monkeypatch.setattr("envs.window.has_display", lambda: True)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with envs.make(Sized, 1, show=True) as env:
        env.set_parameters({"size": 4})
        env.reset()
        assert seen(step(env)) == [[4]]


def test_frames_are_stacked_newest_last_within_an_episode():
    class Counting(Ball):
        def observe(self, sim):
            return sim.steps + 10 * np.arange(2)

        def terminated(self, sim):
            return sim.steps == [9, 2]

    with envs.make(Counting, 2, frame_stack=3) as env:
        assert env.specs["agent"].observations["observation"].shape == (3, 1)
        steps = [env.reset()["agent"], step(env), step(env), step(env)]
    assert [seen(each)[..., 0].tolist() for each in steps] == [
        [[0, 0, 0], [10, 10, 10]],
        [[0, 0, 1], [10, 10, 11]],
        [[10, 11, 12], [0, 1, 2], [10, 10, 10]],
        [[1, 2, 3], [10, 10, 11]],
    ]


def test_the_video_shows_a_goal_where_the_task_put_it(monkeypatch):
    class Reaching(Ball):
        side = 1

        def reset(self, sim, ids, random):
            sim.mocap_pos[ids, 0] = self.side, 0, 0

    monkeypatch.setenv("MUJOCO_GL", "disable")
    for side in (-1, 1):
        with envs.make(Reaching, 1, env_kwargs={"side": side}) as env:
            env.reset()
            image = env.render().astype(int)
        _, columns = np.nonzero(image[..., 0] - image[..., 1] > 60)
        assert side * (columns.mean() - 320) > 40
