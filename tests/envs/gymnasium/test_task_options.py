"""env_kwargs, stacking, resizing, action repeat, infos, and the tasks of other packages."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import envs
from envs import Sensor, UserError
from envs.gymnasium.factory import EnvFactory
from envs.gymnasium.vector import VectorEnv
from envs.seeds import copy_seeds
from tests.envs.gymnasium.test_vector import TOYS, act

SCREEN = f"{__file__}:Screen"


class Screen(gymnasium.Env):
    """Red on the left and white on the right, over a count of its steps, which end at five."""

    observation_space = Dict(count=Discrete(9), picture=Box(0, 255, (4, 6, 3), np.uint8))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return self.look(), {}

    def step(self, action):
        self.count += 1
        info = {
            "count": self.count,
            "deep": {"action": np.array([action])},
            "word": "x",
            "bad": np.nan,
        }
        return self.look(), self.count, self.count == 5, False, info

    def look(self):
        image = np.full((4, 6, 3), 255, np.uint8)
        image[:, :3, 1:], image[2:] = 0, self.count
        return {"count": self.count, "picture": image}


def test_a_stack_starts_full_of_the_first_frame_and_never_spans_episodes():
    with envs.make(SCREEN, 1, frame_stack=3) as env:
        steps = [env.reset()["agent"], *(act(env, 0) for _ in range(5))]
    counts = np.concatenate([step.observations["count"] for step in steps]).tolist()
    assert counts == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 5], [0, 0, 0]]
    assert steps[2].observations["picture"][0, -1, 0].tolist() == [0] * 3 + [1] * 3 + [2] * 3
    sensors = {"count": Sensor((3,), "int64", (0, 9)), "picture": Sensor((4, 6, 9), "uint8")}
    assert env.specs["agent"].observations == sensors


@pytest.mark.parametrize(
    ("options", "image"),
    [
        ({"resize": 2}, [[[255, 0, 0], [255] * 3], [[0] * 3] * 2]),
        ({"resize": (1, 2), "grayscale": True}, [[[38], [128]]]),  # red's luma is 76
    ],
)
def test_images_are_resized_and_grayed_and_stay_bytes(options, image):
    with envs.make(SCREEN, 1, **options) as env:
        (seen,) = env.reset()["agent"].observations["picture"]
    assert (seen.tolist(), seen.dtype) == (image, np.uint8)
    assert env.specs["agent"].observations["picture"].shape == seen.shape


def test_a_repeated_action_sums_its_rewards_and_stops_at_the_episodes_end():
    with envs.make(SCREEN, 1, action_repeat=3) as env:
        env.reset()
        assert [act(env, 0).rewards.tolist() for _ in range(2)] == [[1 + 2 + 3], [4 + 5, 0]]
        assert env.fps == 10


@pytest.mark.parametrize("processes", [1, 2])
def test_numbers_in_info_are_averaged_between_reports(processes):
    with VectorEnv(EnvFactory(SCREEN), 2, processes=processes) as env:
        env.reset()
        for wanted in (1.5, 3.5):
            act(env, 0, 1), act(env, 1, 1)
            assert env.statistics() == {"info/count": wanted, "info/deep/action": 0.75}
        assert env.statistics() == {}


@pytest.mark.parametrize("name", ["Hopper-v5", "Ant-v5", "Humanoid-v5", "Swimmer-v5"])
def test_a_batched_tasks_metrics_are_gymnasiums(name):
    metrics = []
    for spelling in (name, f"gymnasium:{name}"):
        with envs.make(spelling, 1) as env:
            env.reset()
            for _ in range(5):
                act(env, [0.3] * len(env.specs["agent"].low))
            metrics.append(env.statistics())
    assert metrics[0] == pytest.approx(
        {key: metrics[1][key] for key in ("info/x_velocity", "info/reward_ctrl")}
    )


@pytest.mark.parametrize("unbatched", [{}, {"width": 64}])
def test_env_kwargs_reach_a_task_and_only_gymnasiums_rendering_ones_slow_it(caplog, unbatched):
    options = {"healthy_reward": 7.0, "healthy_z_range": [0.1, 9], **unbatched}
    plain = gymnasium.make("Hopper-v5", **options)
    plain.reset(seed=copy_seeds(0, 1)[0])
    with envs.make("Hopper-v5", 1, env_kwargs=options) as env, env.make_eval_env(0) as eval_env:
        for each in (env, eval_env):
            each.reset()
        rewards = [act(instance, [0, 0, 0]).rewards.item() for instance in (env, eval_env)]
    assert rewards == pytest.approx([plain.step(np.zeros(3))[1]] * 2)
    assert caplog.text.count("slower, since the batched one has no width") == len(unbatched)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("CartPole-v1", {"env_kwargs": {"colour": 1}}, "takes no 'colour'. Check env_kwargs"),
        ("CartPole-v1", {"resize": 8}, "observes no picture"),
        ("walker", {"grayscale": True}, "grayscale is for Gymnasium tasks"),
        ("unity", {"action_repeat": 2}, "Set up sensors and decisions in the scene"),
        (SCREEN, {"resize": (1, 2, 3)}, "one side, or a height and a width"),
        (SCREEN, {"resize": 4096}, "would have over"),
        (f"{TOYS}:Counter", {"frame_stack": 0}, "frame_stack must be a whole number"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(name, options, message):
    with pytest.raises(UserError, match=message):
        envs.make(name, 1, **options)


FAMILIES = {
    "MiniGrid-Empty-5x5-v0": ("minigrid", "pip install minigrid"),
    "HopperBulletEnv-v0": ("pybullet_envs_gymnasium", "pip install pybullet-envs-gymnasium"),
    "LunarLander-v3": ("Box2D", 'pip install "gymnasium[box2d]"'),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_another_packages_task_trains_by_its_id(troupe, name):
    if not importlib.util.find_spec(FAMILIES[name][0]):
        pytest.skip("needs its extra")
    assert troupe(f"-e {name.lower()} -c 2 -t 2 -n a --set rollout=8 --set video_seconds=0")[0] == 0
    assert name in Path("save_model/a/config.yaml").read_text()


@pytest.mark.parametrize("name", FAMILIES)
def test_without_its_package_it_gives_the_install_command(name):
    module, command = FAMILIES[name]
    script = f"import sys, envs; sys.modules[{module!r}] = None; envs.make({name!r})"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=TOYS.parents[3], capture_output=True, text=True
    )
    assert done.stderr.strip().endswith(command)


def test_car_racing_draws_only_what_is_seen_and_that_is_as_plain_gymnasium_draws_it(monkeypatch):
    pytest.importorskip("Box2D")
    options, action = {"max_episode_steps": 10}, np.array([0.2, 1, 0], np.float32)
    plain = gymnasium.make("CarRacing-v3", **options)
    images = [plain.reset(seed=copy_seeds(0, 1)[0])[0]]
    images += [plain.step(action)[0] for _ in range(10)]
    kind, drawn = type(plain.unwrapped), []
    draw = kind._render
    monkeypatch.setattr(kind, "_render", lambda *args: drawn.append(args) or draw(*args))
    with envs.make("CarRacing-v3", 1, action_repeat=4, env_kwargs=options) as env:
        drawn.clear()
        steps = [env.reset()["agent"], *(act(env, action) for _ in range(3))]
    seen = [step.observations["observation"][0] for step in steps]
    assert np.array_equal(seen, [images[tick] for tick in (0, 4, 8, 10)])
    assert len(drawn) == 5  # with the next episode's first


class SparseReward(gymnasium.Env):
    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return 0, {}

    def step(self, action):
        self.day += 1
        return 0, {2: 1, 5: 1, 6: -1}.get(self.day, 0), self.day == 20, False, {}


def test_an_episode_without_reward_is_truncated_in_training_and_not_in_a_test(troupe):
    with envs.make(f"{__file__}:SparseReward", 1, idle_steps=3) as env:
        env.reset()
        endings = [act(env, [0]).terminated.tolist() for _ in range(16)]
    assert endings == ([[]] * 7 + [[False]]) * 2
    with envs.make(f"{__file__}:SparseReward", 1, idle_steps=4, action_repeat=2) as env:
        env.reset()  # only the first of these three decisions has a positive reward
        assert [len(act(env, [0]).terminated) for _ in range(3)] == [0, 0, 1]
    small = "-n a -c 1 -t 1 --set rollout=32 --set video_seconds=0 --set idle_steps=3 --json"
    assert '"length_mean": 8.0' in troupe(small, "-e", f"{__file__}:SparseReward")[1]
    assert '"length_mean": 20.0' in troupe("-i -n a --json")[1]
