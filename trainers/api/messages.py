"""Messages name the command's flags. For the library, they name its arguments instead."""

import contextlib
import logging
import re
import threading
from collections.abc import Iterator

from ..contract import UserError

_KEYWORDS = {
    "-a": "algorithm",
    "-e": "env",
    "-n": "name",
    "-r": "rnn",
    "--resume": "resume=True",
    "--sample": "sample=True",
    "--max-step": "max_steps",
    "--train-frame": "frames",
    "--train-step": "updates",
    "--train-episode": "episodes",
    "--train-time": "seconds",
    "--use-wandb": "wandb",
}
_KEYWORDS |= {
    f"--{name.replace('_', '-')}": name
    for name in (
        *("load", "store_dir", "config_file", "sampler", "demos", "device", "seed", "ray"),
        *("prefill_steps", "target_score", "eval_frequency", "player_args"),
    )
}
_FLAG = re.compile(r"(?<![^\s`])(--set |--[a-z][a-z-]*[a-z]|-[a-z])(?:(?<= )|(?![\w=-]))")


@contextlib.contextmanager
def with_keywords() -> Iterator[None]:
    """Reword this thread's warnings and its `UserError`."""
    logger, thread = logging.getLogger("troupe"), threading.get_ident()

    def reword(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            record.msg, record.args = reworded(record.getMessage()), None
        return True

    logger.addFilter(reword)
    try:
        yield
    except UserError as error:
        if len(error.args) == 1:
            error.args = (reworded(str(error)),)
        raise
    finally:
        logger.removeFilter(reword)


def reworded(message: str) -> str:
    return "".join(map(_sentence, re.split(r"(?<=\. )", message)))


def _sentence(text: str) -> str:
    """One with a flag that the library lacks is about the command, and stays as it is."""
    if {*_FLAG.findall(text)} - {*_KEYWORDS, "--set "}:
        return text
    return _FLAG.sub(lambda flag: "" if flag[0] == "--set " else f"`{_KEYWORDS[flag[0]]}`", text)
