import json
from pathlib import Path

import mujoco
import numpy as np
import pytest

import envs
from envs.mujoco.mimic import clips
from envs.mujoco.mimic.humanoid import humanoid
from envs.mujoco.mimic.joints import Joints, StablePD
from tests.envs.robots.bodies import BENT, BRIEF, FLOOR, HEIGHT, play, robot
from tests.envs.tasks.toys import stored

ROOT = Path(__file__).parents[3]
CLIPS = ROOT.parent / "shared/data/deepmimic/motions"
SAME = [1, 0, 0, 0]
ARM = """<mujoco><option gravity="0 0 0"/><default><geom size="0.02" type="capsule"/></default>
<worldbody><body><joint name="a"/><geom fromto="0 0 0 0.3 0 0"/>
<body pos="0.3 0 0"><joint name="b"/><geom fromto="0 0 0 0.3 0 0"/></body></body></worldbody>
<actuator><motor joint="a" gear="20"/><position joint="b" kp="30" kv="1"/></actuator></mujoco>"""


def frame(seconds=0.5, position=(0, 0.89, 0), turn=0.0, knee=0.0):
    """In DeepMimic's order and axes: y is up, and z is to the right."""
    root = [np.cos(turn / 2), 0, np.sin(turn / 2), 0]
    side = [*SAME, *SAME, 0]
    return [seconds, *position, *root, *SAME, *SAME, *SAME, knee, *side, *SAME, 0, *side]


def write(folder, frames=None, loop="wrap"):
    frames = frames or [frame(), frame(0, (0.5, 0.89, 0), turn=0.2, knee=-0.3)]
    (path := folder / "clip.txt").write_text(json.dumps({"Loop": loop, "Frames": frames}, indent=1))
    return path


def make(motion, copies=1, training=False, max_steps=None, **settings):
    settings["motion"] = str(motion)
    env = envs.make("mimic", copies, env_kwargs=settings, training=training, max_steps=max_steps)
    env.reset()
    return env


def follow(env):
    """Act with no offset from the clip."""
    actions = np.zeros((env.sim.copies, env.specs["agent"].continuous), np.float32)
    return env.step({"agent": actions})["agent"]


def test_deepmimics_axes_and_order_of_joints_become_mujocos(tmp_path):
    last = frame(0, (1, 0.9, 2), turn=np.pi / 2, knee=-np.pi / 2)
    clip, model = clips.read_clip(write(tmp_path, [frame(), last])), humanoid().compile()
    data = mujoco.MjData(model)
    data.qpos = clip.qpos[-1]
    mujoco.mj_kinematics(model, data)
    # It has turned left to face +y, so its right is +x, and its right heel is lifted toward -y.
    expected = [1 + 0.084887, -2 - 0.40987, 0.9 - 0.421546]
    assert data.body("right_ankle").xpos == pytest.approx(expected)
    assert data.body("left_ankle").xpos[2] == pytest.approx(0.9 - 0.421546 - 0.40987)
    assert (model.body_subtreemass[0], model.nv, clip.times.tolist()) == (45, 34, [0, 0.5])


@pytest.mark.parametrize("name", ["own", "walk", "run", "spinkick", "backflip"])
def test_replaying_the_clip_earns_the_full_reward(tmp_path, name):
    if not (
        path := write(tmp_path) if name == "own" else CLIPS / f"humanoid3d_{name}.txt"
    ).exists():
        pytest.skip("DeepMimic's clips are not here")
    env = make(path, 8)
    env.sim.qpos[:] = env.task._reference.qpos[env.task._rows]
    env.sim.forward()
    terms = env.task.reward(env.sim, None)
    assert [term.min() for term in terms.values()] == pytest.approx([0.65, 0.1, 0.15, 0.1])
    assert not env.task.terminated(env.sim).any()
    assert env.task._reference.depth.max() < 0.07  # the clip's feet meet our ground


def test_the_reward_is_the_papers(tmp_path):
    env = make(write(tmp_path, [frame(), frame()]))
    sim = env.sim
    sim.qpos[0, 1] += 0.1
    sim.joint("neck").qpos = np.cos(0.15), 0, 0, np.sin(0.15)  # which moves no mass
    sim.joint("left_knee").qvel = 2
    sim.forward()
    exponents = np.array([2 * 0.3**2, 0.1 * 2**2, 40 * 4 * 0.1**2, 10 * 0.1**2])
    expected = [0.65, 0.1, 0.15, 0.1] * np.exp(-exponents)
    assert np.ravel([*env.task.reward(sim, None).values()]) == pytest.approx(expected)


def test_episodes_start_anywhere_in_the_clip_at_its_speed(tmp_path):
    sim = make(write(tmp_path), 64).sim
    assert np.histogram(sim.qpos[:, 0], 4, (0, 0.5))[0].min() > 5
    assert sim.qvel[:, [0, 5]] == pytest.approx(np.tile([1, 0.4], (64, 1)))


def test_a_fall_ends_the_episode_and_tracking_counts_the_steps_that_it_missed(tmp_path):
    env, total = make(write(tmp_path)), 0.0
    for _ in range(200):
        total += (step := follow(env)).rewards[0]
        if len(step.terminated):
            break
    assert (*step.terminated, *step.final_info["fell"]) == (True, 1)
    assert step.final_info["tracking"] == pytest.approx([total / 600])


def test_only_training_ends_an_episode_that_strays(tmp_path):
    for training in (True, False):
        env = make(write(tmp_path), training=training)
        env.sim.qpos[0, 1] += 1
        assert len(follow(env).terminated) == training


def test_the_video_has_the_clip_beside_the_learner(tmp_path):
    env = make(write(tmp_path))
    env.sim.joint("left_knee").qpos = -1
    (learner, reference), view = env.task.view(env.sim)
    assert (reference - learner)[:3] @ view.axes[0] > 1
    assert (reference - learner)[3:].tolist().count(0) == len(learner) - 4


def test_a_long_low_robot_is_filmed_clear_of_its_clip(tmp_path):
    qpos = [0, 0, 0.16, *SAME, *[1.2, -2.4] * 4]
    np.savez(clip := tmp_path / "crouch.npz", qpos=[qpos] * 2, fps=1)
    env = make(clip, robot=str(robot(tmp_path)))
    (learner, reference), _ = env.task.view(env.sim)
    assert np.linalg.norm((reference - learner)[:2]) > np.hypot(0.4, 0.2)  # its trunk's diagonal


def test_a_rewound_task_repeats_the_original(tmp_path):
    first, second = (make(write(tmp_path), 2, training=True) for _ in range(2))
    play(first, 7)
    assert second.rewind(stored(first.snapshot()))
    assert play(second, 25, seed=1) == play(first, 25, seed=1)


def test_differences_of_poses_are_mujocos():
    model, random = humanoid().compile(), np.random.default_rng(0)
    poses, expected = random.normal(size=(2, 20, model.nq)), np.zeros((20, model.nv))
    for start, end, row in zip(*poses, expected, strict=True):
        mujoco.mj_normalizeQuat(model, start)
        mujoco.mj_normalizeQuat(model, end)
        mujoco.mj_differentiatePos(model, row, 1, start, end)
    assert Joints(model).difference(*poses) == pytest.approx(expected)


def test_torques_keep_within_each_joints_limit():
    model = humanoid().compile()
    pd, speeds = StablePD(model), np.full((1, 28), 2.0)
    errors = np.random.default_rng(0).normal(0, 5, (1, 28))
    torques = (pd.forces(errors, speeds, speeds) - model.dof_damping[6:] * speeds)[0]
    for name, limit, size in (("chest", 200, 3), ("left_knee", 150, 1), ("right_ankle", 90, 3)):
        first = model.joint(name).dofadr[0] - 6
        assert np.linalg.norm(torques[first : first + size]) == pytest.approx(limit)
    assert pd.forces(np.full((1, 28), 0.01), 0 * speeds, 0 * speeds)[0, 0] == pytest.approx(10)


def test_a_fixed_arm_tracks_a_stored_npz_through_its_loops(tmp_path):
    (arm := tmp_path / "arm.xml").write_text(ARM)
    env = make(ROOT / "tests/formats/motions/v1.npz", robot=str(arm), max_steps=45)
    angles = [(step := follow(env), env.sim.qpos[0].copy())[1] for _ in range(45)]
    assert np.abs(angles).max(0) == pytest.approx([0.5, 0.25], abs=0.06)
    assert (step.terminated.tolist(), step.final_info["tracking"][0] > 0.95) == ([False], True)


def test_a_clip_that_does_not_loop_is_tested_from_its_start_to_its_end(tmp_path):
    qpos = [0, 0, HEIGHT, *SAME, *[BENT, -2 * BENT] * 4]
    np.savez(tmp_path / "stand.npz", QPOS=[qpos] * 11, fps=10)
    env = make(tmp_path / "stand.npz", robot=str(robot(tmp_path)))
    steps = [follow(env) for _ in range(30)]
    assert [len(step.terminated) for step in steps] == [0] * 29 + [1]
    assert (*steps[-1].terminated, 0.8 < steps[-1].final_info["tracking"][0] < 1) == (False, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_clip_reads_the_same_however_it_was_saved(tmp_path, encoding):
    clean = clips.read_clip(path := write(tmp_path))
    text = path.read_text().upper().replace("0.5", "5e-1").replace("\n", "\r\n\r\n")
    path.write_bytes(text.encode(encoding))
    other = clips.read_clip(path)
    assert (other.qpos.tolist(), other.times[1], other.loops) == (clean.qpos.tolist(), 0.5, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not JSON"),
        ("[" * 10**5, "no Frames"),
        ('{"Skeleton": {}}', "no Frames"),
        ('{"Frames": [[1, 2], [3]]}', "all of one length"),
        ('{"Frames": [[1, 2], [3, 4]]}', "44 numbers"),
        (json.dumps({"Frames": [frame()]}), "two frames"),
        (json.dumps({"Frames": [frame(), frame(knee=np.nan)]}), "finite"),
        (json.dumps({"Frames": [frame(0), frame()]}), "lasts no time"),
        (json.dumps({"Frames": [frame(1e9), frame()]}), "over 600 seconds"),
        (json.dumps({"Frames": [frame()] * 2, "Loop": "mirror"}), "wrap or none"),
        ({"qpos": np.zeros((2, 43))}, "no array 'fps'"),
        ({"qpos": np.zeros(43), "fps": 30}, r"not \[frames, nq\]"),
        ({"qpos": np.zeros((2, 43)), "fps": 0}, "frames per second"),
        ({"qpos": np.zeros((2, 43)), "fps": 30}, r"quaternion at qpos\[3\]"),
        ({"qpos": np.zeros((2, 19)), "fps": 30}, "env_kwargs.robot"),
        ({"qpos": np.zeros((2, 43)), "fps": 30, "version": 2}, "Upgrade troupe"),
        ({"qpos": np.array([print]), "fps": 30}, "not an .npz of numbers"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_clip_is_refused_with_the_cause(tmp_path, content, message):
    path = tmp_path / ("clip.txt" if isinstance(content, str) else "clip.npz")
    path.write_text(content) if isinstance(content, str) else np.savez(path, **content)
    with pytest.raises(envs.UserError, match=message):
        make(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-e mimic", "--motion FILE"),
        ("-e mimic --motion none.txt", "Cannot read"),
        ("-e CartPole-v1 --motion none.txt", "-e mimic"),
    ],
)
def test_the_command_says_what_mimic_needs(troupe, line, message):
    status, _, err = troupe(line)
    assert (status, message in err) == (2, True), err


def test_a_run_finds_its_clip_and_its_model_from_another_folder(troupe, tmp_path, monkeypatch):
    Path("arm.xml").write_text(ARM)
    np.savez("wave.npz", qpos=[[0, 0], [0.1, 0.1]], fps=1)
    files, store = "--set env_kwargs.motion=wave.npz --set env_kwargs.robot=arm.xml", tmp_path / "s"
    assert troupe(f"-e mimic {files} -n arm --train-frame 256 {BRIEF} --store-dir", store)[0] == 0
    monkeypatch.chdir(store)
    status, _, err = troupe("--resume -n arm --train-frame 512 --store-dir", store)
    assert (status, "afresh" in err) == (0, False), err
    assert troupe("-i --load arm --iter 1 --store-dir", store)[0] == 0


def test_episodes_of_a_clip_that_has_been_edited_are_not_resumed(tmp_path):
    first = make(write(tmp_path), 8, training=True)
    shorter = make(write(tmp_path, [frame(0.1), frame()]), 8, training=True)
    assert not shorter.rewind(stored(first.snapshot()))


def test_a_robot_of_menagerie_is_named_as_it_is_for_walking(tmp_path, monkeypatch):
    pytest.importorskip("mujoco_menagerie")
    (tmp_path / "unitree_go1").mkdir()
    robot(tmp_path / "unitree_go1")
    monkeypatch.setenv("MENAGERIE_ROOT", str(tmp_path))
    np.savez(clip := tmp_path / "stand.npz", qpos=[[0, 0, HEIGHT, *SAME, *[0] * 8]] * 2, fps=1)
    for name in ("unitree_go1", "Menagerie:Unitree_Go1"):
        assert make(clip, robot=name).sim.model.nu == 8
    with pytest.raises(envs.UserError, match="Did you mean 'unitree_go1'"):
        make(clip, robot="menagerie:go1")


@pytest.mark.parametrize(
    ("scenery", "height", "message"),
    [(f"<body>{FLOOR}</body>", HEIGHT, "<worldbody>"), (FLOOR, 0, "never lifts the base")],
)
def test_a_scene_in_which_no_fall_would_be_seen_is_refused(tmp_path, scenery, height, message):
    np.savez(clip := tmp_path / "stand.npz", qpos=[[0, 0, height, *SAME, *[0] * 8]] * 2, fps=1)
    with pytest.raises(envs.UserError, match=message):
        make(clip, robot=str(robot(tmp_path, scenery=scenery)))


def test_the_library_takes_the_clip_as_a_path(tmp_path):
    settings = {"motion": write(tmp_path)}
    assert envs.make("mimic", 1, env_kwargs=settings).specs["agent"].continuous == 28


@pytest.mark.slow
def test_the_humanoid_learns_to_walk(troupe):
    if not CLIPS.is_dir():
        pytest.skip("DeepMimic's clips are not here")
    line = "-e mimic -n walk --train-frame 6e5 --set video_seconds=0.2 --json --motion"
    status, out, _ = troupe(line, CLIPS / "humanoid3d_walk.txt")
    assert status == 0
    assert json.loads(out.splitlines()[-1])["info"]["tracking"] > 0.5
