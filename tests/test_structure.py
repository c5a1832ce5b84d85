"""The rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

from trainers import algorithms

ROOT = Path(__file__).parents[1]


def imports(node):
    """Modules imported at run time, with leading dots kept."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield "." * node.level + (node.module or "")
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("envs", "envs|trainers|troupe|torch"),
        ("trainers", "envs|trainers|troupe|mujoco|gymnasium|grpc"),
        ("trainers/algorithms", r"\.+(session|command)"),
        ("trainers/networks", r"\.+(session|command|algorithms)"),
        ("trainers/experience", r"\.+(session|command|algorithms|networks)"),
        ("trainers/demonstrations", r"\.+(session|command|algorithms|networks)|torch|pickle$"),
        ("trainers/session", r"\.+(command|cluster)"),
        ("trainers/cluster", r"\.+command"),
        ("trainers/reports", r"\.+(command|cluster|session|algorithms|networks|experience)|torch"),
    ],
)
def test_imports_only_point_down(folder, forbidden):
    files = (ROOT / folder).rglob("*.py")
    found = [(path.name, it) for path in files for it in imports(ast.parse(path.read_bytes()))]
    assert found
    assert [pair for pair in found if re.match(rf"({forbidden})\b", pair[1])] == []


@pytest.mark.parametrize(
    "name", ["training", "learner", "cast", "stage", "sides", "rivals", "archive", "evaluation"]
)
def test_the_loop_names_no_algorithm(name):
    source = (ROOT / f"trainers/session/{name}.py").read_text().lower()
    assert not set(re.findall(r"\w+", source)) & set(algorithms.CLASSES)


def test_no_algorithm_names_an_environment():
    tasks = {name.partition("-")[0] for name in gymnasium.registry if "/" not in name}
    for path in (ROOT / "trainers/algorithms").glob("*.py"):
        assert not {*re.findall(r"\w+", path.read_text("utf-8"))} & {*tasks, "Unity", "MuJoCo"}


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("import run", set()),
        ("import envs; envs.make('CartPole-v1', 1).close()", set()),
        ("import envs, trainers; trainers.train(envs.make('CartPole-v1', 1), frames=1)", {"torch"}),
    ],
    ids=["help", "make", "train"],
)
def test_heavy_packages_load_only_where_they_are_needed(code, needed):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert {*loaded} & {"torch", "mujoco", "grpc", "ray", "wandb", "matplotlib"} == needed


def test_system_specific_calls_stay_in_one_file():
    files = [path for folder in ("envs", "trainers") for path in (ROOT / folder).rglob("*.py")]
    marks = re.compile(r"sys\.platform|os\.name|platform\.system|os\.fork|sched_getaffinity")
    assert [path.name for path in files if marks.search(path.read_text("utf-8"))] == ["system.py"]
