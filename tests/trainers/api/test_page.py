"""The examples of docs/library.md, in order, with small budgets."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import trainers

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/library.md").read_text("utf-8")
CODE = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
CODE = CODE.replace("from troupe import", "import")
CODE = re.sub(r"frames=(\d)e5", r"frames=\g<1>28, rollout=4, eval_episodes=2, progress=False", CODE)


def test_the_examples_run_in_a_notebook():
    exec(CODE.replace(", progress=False", ", progress=False, video_seconds=0"), {})
    assert Path("pole.onnx").exists()
    assert trainers.load("pole.pt").act([0, 0, 0, 0]) in (0, 1)


@pytest.mark.slow
def test_the_examples_run_once_in_a_script_with_no_main_guard():
    start = f"import sys; sys.path.append({str(ROOT)!r}); print('The script starts.')\n"
    Path("script.py").write_text(start + CODE)
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count("The script starts.") == 1
    assert "No video" not in done.stderr
