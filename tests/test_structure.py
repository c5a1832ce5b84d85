"""The rules of docs/architecture.md."""

import ast
import collections
import graphlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import gymnasium
import pytest

from trainers import algorithms

ROOT = Path(__file__).parents[1]
SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes())
    for package in ("envs", "trainers")
    for path in sorted((ROOT / package).rglob("*.py"))
}
# Each part of trainers/ imports only those on earlier lines.
LAYERS = [
    "contract state_keys",
    "errors setting_fields batches signals unity",
    "plugins files settings privileged",
    "large_rewards",
    "experience",
    "demonstrations reports presets",
    "networks",
    "optim",
    "policies",
    "critics rewards export",
    "algorithms",
    "config",
    "checkpoint",
    "inference",
    "training",
    "callbacks",
    "cluster",
    "tuning",
    "fit",
    "plan",
    "api",
    "command",
]
DEPTH = {part: depth for depth, line in enumerate(LAYERS) for part in line.split()}


def module_of(path):
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


MODULES = {module_of(path): path for path in SOURCES}


def imports(path):
    """Every module that it imports, by its full name: in functions and only for types too."""
    for node in ast.walk(SOURCES[path]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = path.split("/")[: -node.level] if node.level else []
            base = ".".join([*package, *filter(None, [node.module])])
            for alias in node.names:
                yield name if (name := f"{base}.{alias.name}") in MODULES else base


def classes(folder=""):
    return [
        (node.name, path)
        for path, tree in SOURCES.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and path.startswith(folder)
    ]


def test_imports_only_point_to_earlier_layers():
    edges = {
        (module_of(path).split(".")[1], module.split(".")[1], path)
        for path in SOURCES
        for module in imports(path)
        if path.startswith("trainers/") and module.startswith("trainers.")
        if path != "trainers/__init__.py"
    }
    assert ("algorithms", "optim", "trainers/algorithms/base.py") in edges
    assert [edge for edge in edges if edge[0] != edge[1] and DEPTH[edge[0]] <= DEPTH[edge[1]]] == []


def test_there_is_no_import_cycle():
    graph = {name: MODULES.keys() & {*imports(path)} for name, path in MODULES.items()}
    assert graph["trainers.algorithms.td3"] >= {"trainers.algorithms.ddpg"}
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("envs/", "trainers|troupe|torch"),
        ("trainers/", "envs|troupe|mujoco|gymnasium|grpc"),
        ("trainers/demonstrations/", "pickle$"),
        ("trainers/reports/", "torch"),
    ],
)
def test_a_folder_keeps_clear_of_some_packages(folder, forbidden):
    paths = [path for path in SOURCES if path.startswith(folder) and "contract" not in path]
    found = [(path, module) for path in paths for module in imports(path)]
    assert found
    assert [pair for pair in found if re.match(rf"({forbidden})\b", pair[1])] == []


def test_a_folder_has_at_most_14_files():
    sizes = collections.Counter(path.rpartition("/")[0] for path in SOURCES)
    assert {folder for folder, size in sizes.items() if size > 14} == {"trainers/algorithms"}


def test_every_folder_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    folders = {f"troupe.{path.rpartition('/')[0].replace('/', '.')}" for path in SOURCES}
    assert folders <= {*listed["packages"]}


def test_no_two_public_classes_share_a_name():
    counts = collections.Counter(name for name, _ in classes() if not name.startswith("_"))
    assert counts["Spec"] == counts["UserError"] == 1
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize("folder", ["training", "policies", "optim"])
def test_no_class_of_ours_is_asked_for_by_name(folder):
    ours = {name for name, _ in classes()} - {"Env"}
    asked = [
        (path, ast.unparse(node))
        for path, tree in SOURCES.items()
        if path.startswith(f"trainers/{folder}/")
        if "/compile/cpu/" not in path  # a compiler's instructions are a closed set of cases
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass")
        if ours & {*re.findall(r"\w+", ast.unparse(node.args[1]))}
    ]
    assert asked == []


def test_the_loop_names_no_algorithm_and_no_callback():
    names = {name.lower() for name, _ in classes("trainers/callbacks/")} | {*algorithms.CLASSES}
    for path in (ROOT / "trainers/training").rglob("*.py"):
        source = path.read_text("utf-8")
        words = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
        assert not {*re.findall(r"\w+", source.lower())} & {*algorithms.CLASSES}, path
        assert not {word.lower() for word in words if word[0].isupper()} & names, path


def test_no_algorithm_names_an_environment():
    tasks = {name.partition("-")[0] for name in gymnasium.registry if "/" not in name}
    for path in (ROOT / "trainers/algorithms").rglob("*.py"):
        assert not {*re.findall(r"\w+", path.read_text("utf-8"))} & {*tasks, "MuJoCo"}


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
    heavy = {"torch", "mujoco", "grpc", "ray", "wandb", "matplotlib", "onnx", "onnxscript"}
    heavy |= {"onnxruntime"}
    assert {*loaded} & heavy == needed


def test_system_specific_calls_stay_in_one_file():
    marks = re.compile(r"sys\.platform|os\.name|platform\.system|os\.fork|sched_getaffinity")
    found = [path for path in SOURCES if marks.search((ROOT / path).read_text("utf-8"))]
    assert found == ["envs/runtime/system.py"]
