"""The docs: their links, and each page's commands with small budgets."""

import importlib.util
import re
import shlex
import shutil
from pathlib import Path

import pytest

import envs
import trainers
from tests.envs.tasks.toys import write_example
from tests.envs.unity.scripted import ScriptedPlayer, decides, ends, free_port
from tests.envs.unity.test_demo import LATE, demo
from tests.trainers.config.test_trainer_file import FILES

ROOT = Path(__file__).parents[1]
DOCS = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in DOCS}
del PAGES["docs/results/algorithms.md"], PAGES["docs/extending.md"]  # which their own tests run
NEEDS = {"mpe2.": "mpe2", "pettingzoo.": "pettingzoo", "--ray": "ray"}
NEEDS |= {"envpool:": "envpool", "Pong": "ale_py", "acro": "optuna"}


def commands(page):
    """Without those that have a placeholder."""
    found = re.findall(r"python run\.py([^#`&\n]*)", page)
    return [line.strip() for line in found if not re.search(r"\b[A-Z]{4,}\b", line)]


def game():
    while True:
        yield from ([decides(1)], [decides(1)], [ends(1, reward=1)])


def small(line, number):
    """The command as the tests can afford it."""
    line = re.sub(r"\S*Roller\.x86_64", "stand_in", line).replace("head:6379", "local")
    line = re.sub(r"(-c|-m|--iter) \d+", r"\1 2", re.sub(r"--train-frame \S+", "", line))
    flags = shlex.split(line)
    if {"--list", "--help", "--plot", "--compare", "--export", "--print-config"} & {*flags}:
        return flags
    flags += ["--set", f"video_seconds={0.1 * ('--video' in flags)}"]
    if {"-i", "-ugi", "--video"} & {*flags}:
        return [*flags, "--max-step", "5"]
    if "bc" in flags:
        return [*flags, "-t", "2"]
    if "--tune" in flags:  # a search keeps its budget, and a resume adds a trial
        flags[flags.index("--tune") + 1] = str(2 + number)
        flags, number = [*flags, "-m", "1"], 0
    return [*flags, "-t", str(1 + number), "--set", "rollout=4", "--max-step", "3"]


@pytest.mark.parametrize(
    "name",
    [
        name if name == "README.md" else pytest.param(name, marks=pytest.mark.slow)
        for name, page in sorted(PAGES.items())
        if commands(page)
    ],
)
def test_a_pages_commands_work(troupe, name):
    page = PAGES[name]
    shutil.copytree(ROOT / "benchmarks", "benchmarks")
    Path("Me.demo").write_bytes(demo(LATE))
    for block in re.findall(r"```python\n(import gymnasium.*?)```", page, re.DOTALL):
        Path("corridor.py").write_text(block)
    if name.endswith("mujoco-tasks.md"):
        write_example()
    for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        Path("mine.yaml").write_text(block)
    if FILES.is_dir():
        shutil.copytree(FILES, "config")
    skipped = []
    for number, line in enumerate(commands(page)):
        lacks = any(word in line and not importlib.util.find_spec(NEEDS[word]) for word in NEEDS)
        if lacks or ("config/" in line and not FILES.is_dir()):
            skipped.append(line)
            continue
        flags = small(line, number)
        if "-n" in flags and not {"--resume", "-i", "-ugi"} & {*flags}:  # a name may come twice
            shutil.rmtree(Path("save_model", flags[flags.index("-n") + 1]), ignore_errors=True)
        if {"-u", "-ugi"} & {*flags} or "--resume -n roller" in line:
            behavior = re.search(r"config/\w+/(\w+)|$", line)[1] or "Ball"
            player = ScriptedPlayer(free_port(), ({f"{behavior}?team=0": tick} for tick in game()))
            player.start()
            flags += ["-p", player.port]
        try:
            status, _, err = troupe("", *flags)
        except SystemExit as ending:  # as after --help
            status, err = ending.code or 0, ""
        assert status == 0, f"{line}\n{err}"
    if skipped:
        pytest.skip(f"The rest passed, but these need what is not here: {skipped}")


def links(text):
    return [link for link in re.findall(r"\]\((\S+?)\)", text) if not link.startswith("http")]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_link_leads_to_a_page_and_a_heading():
    readmes = [*ROOT.glob("*/README.md"), ROOT / "save_model/pretrained/README.md"]
    for page in [*DOCS, *readmes, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        for link in links(page.read_text("utf-8")):
            path, _, heading = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {link}"
            assert not heading or heading in anchors(target), f"{page}: {link}"


@pytest.mark.parametrize("package", [envs, trainers])
def test_the_api_reference_has_every_public_name(package):
    page = PAGES["docs/reference/api.md"]
    for name in package.__all__:
        assert getattr(package, name)
        assert re.search(rf"`(\w+\.)?{name}[`(]", page), name
