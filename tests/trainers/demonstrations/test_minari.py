"""Datasets that the real Minari wrote, as demonstrations."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import trainers
from envs.gymnasium.spaces import Spaces
from trainers import UserError
from trainers.demonstrations import episodes, reading

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for an author
NAME = "tests/own-v0"
CART = gymnasium.make("CartPole-v1")


@pytest.fixture
def minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    pytest.importorskip("h5py")
    return pytest.importorskip("minari")


def create(minari, observations, actions, env=None, lengths=(3, 1, 4), **options):
    """Random episodes, of which the first terminates. Return the dataset's folder."""
    buffers = []
    for number, length in enumerate(lengths):
        seen, done = batch_space(observations, length + 1), batch_space(actions, length)
        seen.seed(number), done.seed(number)
        last = np.arange(length) == length - 1
        flags = {"terminations": last & (not number), "truncations": last & bool(number)}
        columns = {"observations": seen.sample(), "actions": done.sample(), **flags}
        if "mission" in getattr(observations, "keys", tuple)():  # Minari takes text as a list
            columns["observations"]["mission"] = ["go"] * (length + 1)
        buffers.append(minari.data_collector.EpisodeBuffer(rewards=np.ones(length), **columns))
    options |= {"observation_space": observations, "action_space": actions}
    return Path(minari.create_dataset_from_buffers(NAME, buffers, env, **options).spec.data_path)


def cart(minari, env=CART, **options):
    return create(minari, spaces.Box(-1, 1, (4,)), CART.action_space, env, **options)


def edit(folder, **changes):
    data = json.loads((folder / "metadata.json").read_text()) | changes
    kept = {key: value for key, value in data.items() if value is not None}
    (folder / "metadata.json").write_text(json.dumps(kept))


@pytest.mark.parametrize(
    ("storage", "jpeg"), [("hdf5", True), ("hdf5", False), ("arrow", True), ("parquet", False)]
)
def test_every_number_is_the_one_that_minari_loads(minari, storage, jpeg):
    pytest.importorskip("h5py" if storage == "hdf5" else "pyarrow")
    place = spaces.Tuple([spaces.Box(-1, 1, (2, 3)), spaces.Discrete(5, start=2)])
    seen = spaces.Dict(place=place, camera=spaces.Box(0, 255, (32, 40, 3), np.uint8))
    actions = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-2, 2, (2,))])
    folder = create(minari, seen, actions, data_format=storage, jpeg_encoding=jpeg)
    spec = Spaces("own", seen, actions).spec
    read = reading.read(str(folder.parent)).fitted("agent", spec)
    assert [episode.terminated for episode in read] == [True, False, False]
    for own, theirs in zip(read, minari.load_dataset(NAME), strict=True):
        sensors = dict(zip(spec.observations, own.observations, strict=True))
        for name, values in zip(("place.0", "place.1"), theirs.observations["place"], strict=True):
            np.testing.assert_array_equal(sensors[name], values)
        np.testing.assert_array_equal(sensors["camera"], theirs.observations["camera"])
        choices, torques = theirs.actions
        np.testing.assert_array_equal(own.actions, np.column_stack([torques, choices + 1]))


def test_text_is_left_out_and_an_action_mask_is_a_mask(minari):
    board, actions = spaces.Dict(board=spaces.Box(0, 1, (2,))), spaces.Discrete(3)
    seen = spaces.Dict(**board, action_mask=spaces.MultiBinary(3), mission=spaces.Text(4))
    folder = create(minari, seen, actions, lengths=[9])
    [own] = reading.read(str(folder)).fitted("agent", Spaces("own", board, actions).spec)
    [theirs] = minari.load_dataset(NAME)
    allowed = theirs.observations["action_mask"][:-1] | np.eye(3, dtype=int)[theirs.actions]
    np.testing.assert_array_equal(own.masks[:-1], allowed)


def test_an_id_is_enough_to_train_in_the_task_of_the_dataset(minari, troupe):
    cart(minari, gymnasium.make("CartPole-v1", max_episode_steps=7, sutton_barto_reward=True))
    status, _, err = troupe(f"-a bc --demos {NAME} -n a -t 2 --set video_seconds=0")
    assert status == 0, err
    config = yaml.safe_load(Path("save_model/a/config.yaml").read_text())
    task = config["env"], config["max_steps"], config["env_kwargs"]
    assert task == ("CartPole-v1", 7, {"sutton_barto_reward": True})
    assert "max_steps: 7 " in troupe(f"-a bc --demos {NAME} -e CartPole-v1 --print-config")[1]


def test_the_task_of_a_wrapped_environment_must_be_named(minari):
    cart(minari, gymnasium.wrappers.NormalizeObservation(CART))
    with pytest.raises(UserError, match="does not say where it was recorded"):
        trainers.train(algorithm="bc", demos=NAME)


def test_a_dataset_that_is_not_stored_is_not_downloaded(troupe, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    status, _, err = troupe("-a bc --demos mujoco/hopper/expert-v0")
    assert (status, err.split(": ")[-1]) == (2, "minari download mujoco/hopper/expert-v0\n")


def test_no_code_that_a_dataset_names_is_run(minari, troupe, monkeypatch):
    Path("named.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    folder = cart(minari)
    edit(folder, env_spec=json.dumps({"id": "named:Task-v0", "entry_point": "named:make"}))
    assert "is a program" in troupe(f"-a bc --demos {NAME}")[2]
    edit(folder, action_space=None)  # Minari would now make the environment, to ask it
    assert "has no 'action_space'" in troupe(f"-a bc --demos {NAME} -e CartPole-v1")[2]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "metadata.json").unlink(), "no Minari dataset"),
        (lambda folder: (folder / "metadata.json").write_text("[]"), "not as Minari writes it"),
        (lambda folder: (folder / "main_data.hdf5").write_bytes(b"\x89HDF"), "cut short"),
        (lambda folder: (folder / "main_data.hdf5").unlink(), "has no main_data.hdf5"),
        (lambda folder: edit(folder, total_episodes=4), "has no 'episode_3/observations'"),
        (lambda folder: edit(folder, total_episodes=0), "has no episodes"),
        (lambda folder: edit(folder, data_format="zarr"), "is stored as 'zarr'"),
    ],
)
def test_a_damaged_dataset_is_refused(minari, damage, message):
    damage(folder := cart(minari))
    with pytest.raises(UserError, match=message):
        reading.read(str(folder))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (lambda h5py: np.zeros(2), "has 2 actions for 3 steps in episode 0"),
        (lambda h5py: ["a", "b", "c"], "not plain numbers"),
        (lambda h5py: h5py.ExternalLink("other.hdf5", "/"), "in another place"),
    ],
)
def test_a_wrong_column_is_refused(minari, entry, message):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := cart(minari) / "main_data.hdf5", "a") as file:
        del file["episode_0/actions"]
        file["episode_0/actions"] = entry(h5py)
    with pytest.raises(UserError, match=message):
        reading.read(str(path))


def test_the_size_limit_counts_what_a_dataset_unpacks_to(minari):
    with pytest.importorskip("h5py").File(path := cart(minari) / "main_data.hdf5", "a") as file:
        del file["episode_2/actions"]
        file.create_dataset("episode_2/actions", (episodes.MAX_BYTES,), "i8", chunks=True)
    with pytest.raises(UserError, match=r"holds 32\.0 GB, and the limit is 4 GB"):
        reading.read(str(path))
