import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np
import onnx
import pytest

import envs
from benchmarks import footfalls
from tests.envs.robots.bodies import BENT, BRIEF, FLOOR, HEIGHT, make, play, robot
from tests.envs.tasks.toys import stored


def metadata(env):
    return json.loads(env.specs["agent"].metadata)


def hold(env):
    actions = np.tile(np.float32(metadata(env)["rest_action"]), (env.sim.copies, 1))
    return env.step({"agent": actions})["agent"]


@pytest.mark.parametrize(
    ("pairs", "together"), [(1, {"L0"}), (2, {"L0", "R1"}), (3, {"L0", "R1", "L2"})]
)
def test_the_feet_are_found_and_alternate_as_a_walk_a_trot_or_a_tripod(tmp_path, pairs, together):
    task = make(robot(tmp_path, pairs)).task
    phases = dict(zip([foot.name for foot in task._body.feet], task._gait.phases, strict=True))
    assert len(phases) == 2 * pairs
    assert {name for name in phases if phases[name] == phases["L0"]} == together
    assert abs(phases["L0"] - phases["R0"]) == 0.5


def test_it_prints_what_it_found(tmp_path, caplog):
    make(robot(tmp_path, actuator="motor"))
    for found in ("trunk", f"{HEIGHT:.2f} m", "L0, R0, L1, R1", "'home'", "8 motors under PD"):
        assert found in caplog.text


@pytest.mark.parametrize(
    ("scenery", "start", "ground"),
    [
        ("", "0 0 1 1 0 0 0", 0),
        ('<geom type="plane" size="1 1 1" pos="0 0 -2"/>', "5 0 1 1 0 0 0", -2),
        ('<geom type="box" size="2 2 0.25"/>', "0 0 0.1 1 0 0 0", 0.25),
        ('<body><freejoint/><geom size="0.1 0.1"/></body>', "3 0 1 1 0 0 0 0 0 1 1 0 0 0", 0),
    ],
    ids=["no floor", "low floor", "table", "loose ball"],
)
def test_the_robot_stands_on_its_scenes_ground(tmp_path, scenery, start, ground):
    env = make(robot(tmp_path, scenery=scenery, start=start))
    assert metadata(env)["qpos"][-13] == pytest.approx(ground + HEIGHT)
    assert not any(len(hold(env).terminated) for _ in range(25))
    assert env.sim.body("trunk").xpos[0, 2] == pytest.approx(ground + HEIGHT, abs=0.05)


@pytest.mark.parametrize("option", ["fusestatic", "discardvisual"])
def test_a_model_that_its_compiler_simplifies_keeps_its_own_numbering(tmp_path, option):
    post = '<body pos="3 0 0"><geom size="0.1 0.1"/><geom size="1 1" contype="0" conaffinity="0"/>'
    path = robot(tmp_path, scenery=f"{FLOOR}{post}</body>")
    path.write_text(path.read_text().replace("<compiler ", f'<compiler {option}="true" '))
    env, own = make(path), mujoco.MjModel.from_xml_path(str(path))
    assert (metadata(env)["base"], env.sim.model.ngeom) == (own.body("trunk").id, own.ngeom)
    assert metadata(env)["qpos"][2] == pytest.approx(HEIGHT)


def test_straight_knees_are_bent_their_own_way_unless_a_pose_is_given(tmp_path):
    path = robot(tmp_path, key=None)
    qpos = np.array(metadata(make(path))["qpos"])
    assert qpos[2] == pytest.approx(0.96 * 0.42, abs=0.005)
    assert (qpos[8::2] < -0.2).all()
    assert metadata(make(path, rest_pose={"L0 hip": 0.01}))["qpos"][7:10] == [0.01, 0, 0]


def test_settings_correct_what_was_found(tmp_path):
    path = robot(tmp_path, actuator="motor", key="crouch")
    settings = {"feet": ["L0 foot", "R0 thigh"], "keyframe": "crouch", "base": "trunk"}
    env = make(path, **settings, kp=50, kd=2, stride_seconds=0.3)
    assert [foot.name for foot in env.task._body.feet] == ["L0", "R0"]
    # The gear of 10 multiplies both the length and the force.
    assert (metadata(env)["kp"], metadata(env)["kd"]) == ([0.5] * 8, [0.02] * 8)
    assert metadata(env)["rest_action"][:2] == [10 * BENT, -20 * BENT]
    assert metadata(env)["stride_seconds"] == 0.3


def test_only_training_takes_longer_physics_steps(tmp_path):
    env = envs.make(robot(tmp_path), 1, training=True)
    other = env.make_eval_env(0)
    assert (env.sim.model.opt.timestep, other.sim.model.opt.timestep) == (0.01, 0.004)
    assert env.fps == other.fps == 50
    assert env.specs == other.specs


@pytest.mark.parametrize("heading", [0, 2.0])
def test_speed_and_slip_are_measured_along_the_robots_heading(tmp_path, heading):
    env = make(robot(tmp_path), command=[1, 0, 0])
    sim, ahead = env.sim, np.array([np.cos(heading), np.sin(heading)])
    sim.qpos[0] = metadata(env)["qpos"]
    sim.qpos[0, 2:7] = HEIGHT - 1e-3, np.cos(heading / 2), 0, 0, np.sin(heading / 2)
    sim.qvel[0, :2] = 0.6 * ahead + 0.3 * ahead[::-1] * (-1, 1)
    env.task.simulate(SimpleNamespace(advance=lambda steps: sim.forward()))
    info = env.task.info(sim)
    assert info["velocity_error"] == pytest.approx([0.5])
    assert info["slip"] == pytest.approx([np.hypot(0.6, 0.3)])
    assert env.task.observe(sim)["privileged"][0, :2] == pytest.approx([0.6, 0.3])


def test_a_knee_on_the_ground_costs_and_a_robot_on_its_back_has_fallen(tmp_path):
    env = make(robot(tmp_path), 3, weights={"collision": -7})
    env.sim.qpos[1, 2], env.sim.qpos[1, 7::2], env.sim.qpos[1, 8::2] = 0.205, 0, -2
    env.sim.qpos[2, 3:7] = 0, 1, 0, 0
    step = hold(env)
    assert (step.slots[0], *step.terminated, *step.final_info["fell"]) == (2, True, 1)
    assert env.statistics()["reward/collision"] == pytest.approx(-7 / 3)


def test_commands_cover_their_ranges_and_follow_the_parameters(tmp_path):
    env = make(robot(tmp_path), 200, turning=0.25)
    commands = env.reset()["agent"].observations["observation"][:, -11:-8]
    assert commands.max(0) == pytest.approx([1, 0.5, 0.25], rel=0.1)
    assert commands.min(0) == pytest.approx([-1, -0.5, -0.25], rel=0.1)
    assert 5 < (~commands.any(1)).sum() < 40


def test_a_rewound_robot_repeats_the_original(tmp_path):
    first, second = (envs.make(robot(tmp_path), 3, training=True, max_steps=25) for _ in range(2))
    first.reset()
    play(first, 15)
    assert second.rewind(stored(first.snapshot()))
    assert play(second, 30, seed=1) == play(first, 30, seed=1)


@pytest.mark.parametrize("actuator", ["position", "motor"])
def test_the_manuals_program_moves_the_robot_as_the_task_does(tmp_path, actuator):
    path, command = robot(tmp_path, actuator=actuator), (0.5, -0.2, 0.3)
    env = make(path, command=command)
    spec, names = env.specs["agent"], {"__name__": "walk"}
    [size] = spec.observations["observation"].shape
    weights = np.random.default_rng(0).normal(0, 0.02, (size, 8))

    def policy(observations):
        shares = (1 + 0.3 * np.tanh(observations @ weights)) / 2
        return np.float32(spec.low + shares * np.subtract(spec.high, spec.low))

    env.sim.qpos[0] = metadata(env)["qpos"]
    env.sim.forward()
    observations = np.float32(env.task.observe(env.sim)["observation"])
    for _ in range(15):
        observations = env.step({"agent": policy(observations)})["agent"].observations[
            "observation"
        ]
    session = SimpleNamespace(
        get_modelmeta=lambda: SimpleNamespace(custom_metadata_map={"task": spec.metadata}),
        run=lambda _, inputs: [policy(inputs["observation"])],
    )
    exec(footfalls.program(), names)
    *_, end = names["walk"](mujoco.MjModel.from_xml_path(str(path)), session, command, 0.299)
    assert np.abs(end.qpos[7:] - metadata(env)["qpos"][7:]).max() > 0.02
    assert end.qpos == pytest.approx(env.sim.qpos[0], abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "settings", "message"),
    [
        ("<freejoint/>", "", {}, "no free base"),
        ("</mujoco>", "", {}, "MuJoCo cannot read"),
        ("<position ", "<ignored ", {}, "MuJoCo cannot read"),
        ('axis="0 1 0"', 'axis="0 1 0" ref="0"', {"rest_pose": {"L0 hips": 1}}, "mean 'L0 hip'"),
        ("", "", {"rest_pose": {"L0 hip": "far"}}, "an angle in radians"),
        ("", "", {"feet": ["L0", "tail"]}, "feet names 'tail'"),
        ("", "", {"feet": "L0"}, "a list of bodies or geoms"),
        ("", "", {"feet": ["L0"]}, "two feet or more"),
        ("", "", {"base": "L0"}, "Choose from: trunk"),
        ("", "", {"keyframe": "home"}, "keyframe names 'home'"),
        ("", "", {"kp": -1}, "kp must be a number above 0"),
        ("", "", {"command": [1, 0]}, "forward, sideways, turning"),
        ("", "", {"weights": {"slipp": 1}}, "mean 'slip'"),
        ("", "", {"frame_skip": 4}, "action_seconds"),
        ("", "", {"action_range": [-1, 1]}, "action_scale"),
        ("", "", {"noise_scales": {"observation": 0}}, "observation_noise"),
        ("", "", {"training_timestep": 1e9}, "from 0 to 1 second"),
        ('kp="40"', 'gear="0"', {}, "gear of 0"),
        ("<default>", '<option><flag sensor="disable"/></option><default>', {}, "by sensors"),
    ],
)
def test_a_wrong_model_or_setting_is_refused_with_the_cause(tmp_path, old, new, settings, message):
    path = robot(tmp_path, key=None)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(envs.UserError, match=message):
        make(path, **settings)


def test_a_robots_folder_or_its_urdf_is_answered_with_what_to_give(tmp_path):
    with pytest.raises(envs.UserError, match=r"is a folder.*scene\.xml"):
        make(robot(tmp_path).parent)
    with pytest.raises(envs.UserError, match="Convert it to MJCF"):
        make(tmp_path / "robot.urdf")


def test_a_robot_of_menagerie_is_made_by_its_name(tmp_path, monkeypatch):
    pytest.importorskip("mujoco_menagerie")
    (tmp_path / "unitree_go1").mkdir()
    robot(tmp_path / "unitree_go1")
    monkeypatch.setenv("MENAGERIE_ROOT", str(tmp_path))
    assert make("Unitree_Go1").name == make("menagerie:unitree_go1").name == "menagerie:unitree_go1"
    with pytest.raises(envs.UserError, match="Did you mean 'unitree_go1'"):
        make("go1")
    with pytest.raises(envs.UserError, match="Cannot get menagerie:unitree_h1"):
        make("unitree_h1")


def test_another_robot_with_the_same_file_name_is_not_taken_for_the_first(troupe):
    Path("other").mkdir()
    first, _ = robot("."), robot("other", actuator="motor")
    brief = f"--train-frame 256 {BRIEF}"
    assert troupe(f"-e scene.xml -n dog --set env_kwargs.kp=7 {brief}")[0] == 0
    status, _, err = troupe("--resume -n dog -e other/scene.xml --train-frame 512")
    assert (status, "another model" in err) == (2, True), err

    status, _, err = troupe(f"--load dog -e other/scene.xml -n cat {brief}")
    assert (status, "Leaving out the env_kwargs" in err) == (0, True), err
    assert troupe("--load cat --export cat.onnx")[0] == 0
    exported = {each.key: each.value for each in onnx.load("cat.onnx").metadata_props}
    assert json.loads(exported["task"]) == metadata(make("other/scene.xml"))
    assert json.loads(exported["action_space"])["action"]["high"][0] == 10 * (BENT + 1)

    first.replace("other/scene.xml")
    assert troupe("--resume -n dog -e other/scene.xml --train-frame 512")[0] == 0


@pytest.mark.slow
def test_a_robot_learns_and_its_export_walks_without_troupe(troupe):
    scene = robot(".", actuator="motor")
    line = "-n dog --train-frame 6e5 --set video_seconds=0.2 --json"
    status, out, _ = troupe(
        f"-e scene.xml {line} --set env_kwargs.sideways=0 --set env_kwargs.turning=0"
    )
    info = json.loads(out.splitlines()[-1])["info"]
    assert status == 0
    assert info["velocity_error"] < 0.5 * info["command_speed"]
    assert troupe("--load dog --export dog.onnx")[0] == 0
    Path("walk.py").write_text(footfalls.program())
    said = subprocess.check_output([sys.executable, "-I", "walk.py", scene, "dog.onnx"], text=True)
    assert 4 < float(said.split()[1]) < 10
