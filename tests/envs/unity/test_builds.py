from pathlib import Path

import pytest

from envs.errors import UserError
from envs.unity import build_names, find_build

STAND_IN = Path(__file__).resolve().parents[3] / "unity_builds" / "stand_in.py"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [
        "unity_builds/Roller.x86_64",
        "unity_builds/Maze/Maze.exe",
        "unity_builds/Pond.app/Contents/MacOS/Pond",
        "unity_builds/README.md",
        "games/my.app.v2/Ball.x86_64",
        "games/server",
        "my_env.py",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    Path("games/server").chmod(0o755)
    Path("my_env.py").chmod(0o755)
    Path("player.py").write_text("# takes --mlagents-port")


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("Roller", "unity_builds/Roller.x86_64"),
        ("Roller.x86_64", "unity_builds/Roller.x86_64"),
        ("unity_builds/Roller", "unity_builds/Roller.x86_64"),
        ("Maze", "unity_builds/Maze/Maze.exe"),
        ("Pond", "unity_builds/Pond.app"),
        ("games/my.app.v2/Ball.x86_64", "games/my.app.v2/Ball.x86_64"),
        ("games/my.app.v2/Ball", "games/my.app.v2/Ball.x86_64"),
        ("games/server", "games/server"),
        ("player.py", "player.py"),
        ("stand_in", STAND_IN),
        ("unity_builds/stand_in.py", STAND_IN),
    ],
)
def test_a_build_is_found_by_name_or_path(name, path):
    assert find_build(name) == Path.cwd() / path


@pytest.mark.parametrize(
    "name",
    [
        *["", "walker", "games", "Hopper-v5", "ALE/Pong-v5", "package.module:make", "x" * 300],
        *["my_env.py", "./my_env.py", "absent.py", "player.py:Class", "C:/work/my_env.py:Class"],
    ],
    ids=lambda name: name[:30],
)
def test_the_name_of_another_kind_of_environment_is_no_build(name):
    assert find_build(name) is None


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("Roler.x86_64", "Did you mean Roller?"),
        ("C:/games/Mazes", "Did you mean Maze?"),
        ("unity_builds/standin.py", "Did you mean stand_in?"),
        ("games/my.app.v2/Bal.x86_64", "Did you mean games/my.app.v2/Ball.x86_64?"),
        ("./games/my.app.v2", "Did you mean games/my.app.v2/Ball.x86_64?"),
        ("./xyz", "a name under unity_builds/: Maze, Pond, Roller"),
    ],
)
def test_a_missing_build_is_an_error_with_the_nearest_name(name, advice):
    with pytest.raises(UserError, match="There is no Unity build at") as error:
        find_build(name)
    assert advice in str(error.value)


def test_the_listed_names_are_those_of_builds():
    names = set(build_names())
    assert names >= {"Maze", "Pond", "Roller", "stand_in"}
    assert "README" not in names
