import re
import textwrap
from functools import partial
from pathlib import Path

import mujoco
import numpy as np
import pytest

import envs
from tests.envs.tasks.toys import BALL, Ball, seen, step

START = """import numpy as np
from tests.envs.tasks.toys import Ball

class Mine(Ball):
"""
OBSERVE, REWARD = "def observe(self, sim):\n ", "def reward(self, sim, actions):\n "
RESET = "def reset(self, sim, ids, random):\n "


def write(body):
    Path("mine.py").write_text(START + textwrap.indent(body, "    "))


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        (OBSERVE + "return sim.qpos[0]", 2, r"has shape \[7\], not \[16 copies, n\]"),
        (OBSERVE + "return [sim.qpos, sim.qvel]", 2, "gives a list, not an array"),
        (OBSERVE + "sim.qpos", 1, "gives a NoneType"),
        (OBSERVE + "return {\n'a': sim.qpos,\n'b': 1}", 4, "'b' of Mine.observe"),
        (OBSERVE + "return sim.qpos + np.inf", 2, "is not finite in column 0"),
        (OBSERVE + "return sim.qpso", 2, "sim has no attribute 'qpso'.*qpos"),
        (OBSERVE + "return sim.body('bal').xpos", 2, "Invalid name 'bal'.*'ball'"),
        (OBSERVE + "return sim.body('ball').xpso", 2, "xpso"),
        (OBSERVE + "return sim.data.qpos", 2, "as in sim.qpos"),
        (OBSERVE + "return sim.contact", 2, "add a <contact> or <touch> sensor"),
        (OBSERVE + "return sim.energy", 2, '<flag energy="enable"/>'),
        (OBSERVE + "return sim.qfrc_inverse", 2, "mj_inverse"),
        (REWARD + "return actions", 2, r"has shape \[16, 1\], not \[16\]"),
        (REWARD + "return sim.qpos.sum()", 2, "Keep the axis of copies"),
        (REWARD + "return {\n'a': actions,\n'b': 1}", 3, "'a' of Mine.reward"),
        (REWARD + "return {'a': 1,\n'b': sim.time * np.nan}", 3, "'b' of .* is not finite"),
        (REWARD + "return sim.time + np.inf", 2, "is not finite"),
        ("def terminated(self, sim):\n return sim.qpos > 9", 2, r"has shape \[16, 7\]"),
        ("def final_info(self, sim):\n return {'a': sim.qpos}", 2, "'a' of Mine.final_info"),
        ("def reset(self, sim):\n pass", 1, r"takes \(self, sim, ids, random\)"),
        (RESET + "sim.xpos[ids] = 0", 2, "A derived field such as xpos cannot be written"),
        (RESET + "sim.body('ball').xpos = 0", 2, "A derived field such as xpos cannot be written"),
        (RESET + "sim.qpso = 0", 2, "no field 'qpso'. Did you mean 'qpos'"),
        ("def metadata(self):\n return {'a': np.nan}", 2, "finite numbers"),
        ("model = 'none.xml'", 1, "There is no file .*none.xml"),
        ("model = '<mujoco><bdy/></mujoco>'", 1, "does not load. XML Error.*bdy"),
        ("model = 3", 1, "is 3. Set model to the path"),
        ("keyframe = 'hihg'", 1, "Did you mean 'high'"),
        ("frame_skip, time_limit = 2, 0.5", 1, "time_limit.* must be a whole number"),
        ("action_size = 3", 1, "must be 1, one for each control"),
        ("action_range = 1, -1", 1, "a lower and a higher bound"),
        ("push = 'hard'", 1, "must be a number"),
        ("action_delay = -1", 1, "must be a number from 0 to 64"),
        ("parameters = {'a': (1, 2)}", 1, "'a' of Mine.parameters.* must be a number"),
        ("randomize = {'body_mas': (1, 2)}", 1, "Did you mean 'body_mass'"),
        ("randomize = {'gravity': (1, 2)}", 1, "Did you mean 'opt.gravity'"),
        ("randomize = {'body_mass': 0.1}", 1, "two factors in order"),
        ("randomize = {'body_mass+dof_damping': (1, 2)}", 1, "fields of different objects"),
        ("noise_scales = {'speed': 2}", 1, "no key of the observation. It has observation"),
        ("noise_scales = {'observation': [1, 2]}", 1, "must be one number or 3"),
    ],
)
def test_a_mistake_gets_one_message_with_its_line(body, line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(body)
    with pytest.raises(envs.UserError, match=message) as raised:
        envs.make("mine.py:Mine")
    assert f"mine.py, line {4 + line}" in str(raised.value)


@pytest.mark.parametrize(
    ("body", "flags", "message"),
    [
        ("pass", "--set env_kwargs.frameskip=2", "no setting 'frameskip'. Did you mean 'frame_s"),
        ("pass", "--set env_kwargs.push=hard", "push must be a number, not 'hard'"),
        ("pass", "--set env_kwargs.time_limit=0", "time_limit must be a whole number"),
        ("pass", "--set action_repeat=2", "Raise env_kwargs.frame_skip instead"),
        ("pass", "--sampler s.yaml", "declares no parameter 'psuh'. Did you mean 'push'"),
        ("pass", "--sampler s.yaml -e CartPole-v1", "CartPole-v1 is neither"),
        ("def __init__(self, size): pass", "", "missing a required argument: 'size'"),
        (RESET + "sim.model.opt.gravity[2] = -1", "", "Write to sim.opt.gravity"),
        (REWARD + "return np.where(sim.steps > 3, np.nan, 1)", "", "line 6, is not finite"),
    ],
)
def test_the_command_exits_with_2_and_leaves_no_run(troupe, body, flags, message):
    write(body)
    Path("s.yaml").write_text("psuh: 1")
    status, _, err = troupe(f"{'' if '-e ' in flags else '-e mine.py:Mine'} {flags}")
    assert (status, message in err, "Traceback" in err) == (2, True, False), err
    assert not [*Path().glob("save_model/*")]


def test_a_missing_method_is_named():
    class Empty(envs.MujocoTask):
        model = BALL

    with pytest.raises(envs.UserError, match=r"line \d+, is missing. Define observe\(self, sim\)"):
        envs.make(Empty)


def test_what_would_silently_do_nothing_is_warned_of(caplog):
    class Careless(Ball):
        timelimit = 5

        def reset(self, sim, ids, random):
            sim.qpos[ids, 0] = np.random.rand(len(ids)) + self.infos()

        def terminate(self, sim):
            return sim.steps > 3

        def infos(self):
            return 0

    envs.make(Careless).close()
    assert sorted(re.sub(", at .*?, line .*?,", "", text)[:70] for text in caplog.messages) == [
        "Careless draws from a global random generator, so its runs cannot be r",
        "Careless.terminate is never used. Did you mean 'terminated'?",
        "Careless.timelimit is never used. Did you mean 'time_limit'?",
    ]


def accelerated(source, **options):
    with envs.make(source, 1, **options) as env:
        env.reset()
        return seen(step(env, 1))[0, 0] / 0.01


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("a.xml", "utf-8-sig"),
        ("a.xml", "utf-16"),
        ("a.xml", "latin-1"),
        ("SCENE.XML", "utf-8"),
        ("a.mjcf", "utf-8"),
        ("größe 模型/a.xml", "utf-8"),
    ],
)
def test_a_model_is_read_however_it_was_saved(name, encoding, tmp_path):
    path = tmp_path / name
    (path.parent / "parts").mkdir(parents=True)
    (path.parent / "parts/ball.xml").write_text(BALL)
    (path.parent / "parts/tip.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n")
    text = '<mujoco><!-- größe -->\n<include file="parts/ball.xml"/>\n'
    text += '<asset><mesh file="parts/tip.obj"/></asset></mujoco>'
    path.write_text(text, encoding, newline="\r\n")
    assert accelerated(Ball, env_kwargs={"model": path}) == pytest.approx(1 / 2)


def test_every_form_of_task_and_model_gives_the_same_physics(tmp_path):
    class Given(Ball):
        def __init__(self, model):
            self.model = model

    model, spec = mujoco.MjModel.from_xml_string(BALL), mujoco.MjSpec.from_string(BALL)
    mujoco.mj_saveModel(model, binary := str(tmp_path / "ball.MJB"))
    sources = [Given(spec), Given(binary), partial(Given, model), lambda: Given(lambda: spec)]
    assert [*map(accelerated, sources)] == pytest.approx([1 / 2] * 4)
    assert accelerated(lambda model: Given(model), env_kwargs={"model": BALL}) == pytest.approx(0.5)


def test_a_keyframe_is_the_rest_pose_and_energy_is_current_once_enabled():
    class Falling(Ball):
        model = BALL.replace(
            'gravity="0 0 0"/>', 'gravity="0 0 -10"><flag energy="enable"/></option>'
        )
        keyframe = "high"

        def observe(self, sim):
            return sim.energy

    with envs.make(Falling, 1) as env:
        assert seen(env.reset()["agent"])[0] == pytest.approx([2 * 10 * 5, 0])
        assert seen(step(env))[0] == pytest.approx([20 * (5 - 0.001), 0.5 * 2 * 0.1**2])
