"""What an unknown name's message suggests: another library's counterpart, a typo, or nothing."""

import re
from pathlib import Path

import numpy as np
import pytest

import run
import trainers
from envs.typos import intended
from trainers import UserError, algorithms
from trainers.config import baselines
from trainers.config.merge import Layer, merge
from trainers.config.run_settings import RunSettings, UnitySettings
from trainers.setting_fields import fields
from trainers.tuning import space

PPO = fields(RunSettings, UnitySettings, algorithms.find("ppo").Settings)


def message(algorithm, **values):
    with pytest.raises(UserError) as error:
        merge("toy", "gymnasium", [Layer({"algorithm": algorithm, **values})])
    return str(error.value)


@pytest.mark.parametrize(
    ("algorithm", "theirs", "own"),
    [
        ("ppo", "learning_rate", "'lr'"),
        ("ppo", "ent_coef", "'entropy'"),
        ("sac", "ent_coef", "'alpha'"),
        ("ppo", "n_steps", "'rollout'"),
        ("dqn", "n_steps", "'n_step'"),
        ("ppo", "target_kl", "'kl_stop'"),
        ("trpo", "target_kl", "'max_kl'"),
        ("dqn", "exploration_fraction", "'epsilon_frames' (in frames, not as a fraction)"),
        ("td3", "N-Timesteps", "'frames'"),
        ("ppo", "policy_kwargs.net_arch", "'hidden'"),
    ],
)
def test_a_setting_of_stable_baselines_gets_its_name_in_that_algorithm(algorithm, theirs, own):
    assert message(algorithm, **{theirs: 1}).endswith(f"troupe calls it {own}.")


def test_a_counterpart_that_the_algorithm_lacks_is_not_suggested():
    assert message("ppo", n_steps=1, learning_starts=1, n_epochs=1).endswith(
        ". Likewise, n_epochs is 'epochs'."
    )
    assert message("sac", clip_range=1).endswith("no counterpart here, so leave it out.")


def test_every_translation_is_a_real_name_and_hides_none():
    known = fields(RunSettings, *(algorithms.find(name).Settings for name in algorithms.CLASSES))
    assert {own for names in baselines.SETTINGS.values() for own in names} <= {*known}
    assert not [name for name in known if baselines.is_theirs(name)]
    flags = {*re.findall(r"--[\w-]+", run.__doc__)}
    assert {re.match(r"[\w-]+", own)[0] for own in baselines.FLAGS.values()} <= flags
    assert not flags & {*baselines.FLAGS}


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("--algo ppo", "Give --algorithm."),
        ("--n-timesteps=1000", "Give --train-frame."),
        ("--total_timesteps 1000", "Give --train-frame."),
        ("-params n_steps:8", "Give --set KEY=VALUE."),
        ("-tb logs", "TensorBoard's logs in its folder."),
        ("--learning-rate 1e-3", "Give --set lr=VALUE."),
        ("--n-eval-episodes 5", "Give --set eval_episodes=N."),
        ("--gamma 0.9", "Give --set gamma=VALUE."),
        ("--set learning_rate=1 --set vf_coef=1", "'lr'. Likewise, vf_coef is 'value_weight'."),
        ("--time 5", "'--time'. See --help."),
        ("-z", "'-z'. See --help."),
    ],
)
def test_the_command_says_what_to_give_in_place_of_a_foreign_name(troupe, line, advice):
    status, _, err = troupe(line)
    assert (status, err.strip()[-len(advice) :]) == (2, advice)


def test_a_file_of_rl_zoo_is_translated_whole(troupe):
    Path("ppo.yml").write_text(
        "CartPole-v1:\n  n_envs: 8\n  n_timesteps: !!float 1e5\n  policy: 'MlpPolicy'\n"
        "  gamma: 0.98\n  learning_rate: lin_0.001\n"
    )
    status, _, err = troupe("--config-file ppo.yml")
    assert status == 2
    assert "n_envs is 'copies', n_timesteps is 'frames', learning_rate is 'lr'." in err


def test_the_library_and_a_search_space_translate_too():
    with pytest.raises(UserError, match="calls it 'frames'"):
        trainers.train("CartPole-v1", total_timesteps=10)
    with pytest.raises(UserError, match="net_arch is 'hidden'"):
        trainers.train("CartPole-v1", policy_kwargs={"net_arch": [8]})
    with pytest.raises(UserError, match="calls it 'episodes'"):
        trainers.evaluate("cartpole", n_eval_episodes=3)
    with pytest.raises(UserError, match=r"calls it 'lr'\. Likewise, n_steps is 'rollout'"):
        space.parse(Layer({"learning_rate": [1], "n_steps": [8]}), "ppo")


@pytest.mark.parametrize(
    "name", ["learning_frames", "min_steps", "icm", "time", "actor_lr", "reward", "lr2", "decoder"]
)
def test_a_setting_that_only_looks_like_another_gets_no_suggestion(name):
    assert message("ppo", **{name: 1}).endswith(
        f"'{name}'. `--print-config -a ppo` lists them all."
    )


@pytest.mark.parametrize(
    "name", ["tqc", "cql", "iql", "mpo", "grpo", "a3c", "d4pg", "bcq", "td5", "sacd"]
)
def test_another_papers_algorithm_is_no_typo(name):
    assert intended(name, algorithms.CLASSES) is None


def test_any_one_slip_in_a_name_leads_to_that_name_or_to_none():
    random, found = np.random.default_rng(0), []
    for name in [name for name in PPO if len(name) > 4] * 3:
        at = int(random.integers(1, len(name) - 1))
        head, (one, two), tail = name[:at], name[at : at + 2], name[at + 2 :]
        for slip in (two + one, two, one + one + two, "x" + two):
            if (typed := head + slip + tail) not in PPO:
                found.append({name: True, None: False}[intended(typed, PPO)])
    assert np.mean(found) > 0.98
