"""`load`, which reads a stored policy."""

from pathlib import Path

from .. import plugins
from ..checkpoint import provenance, recovery, trust
from ..checkpoint.store import Store
from ..contract import torch_defaults
from ..errors import unknown
from ..fit import only_policy
from ..inference.finding import find_brains
from ..policies.policy import Policy
from . import arguments
from .arguments import StrPath
from .messages import with_keywords


@with_keywords()
@torch_defaults()
def load(
    run: StrPath,
    behavior: str | None = None,
    *,
    store_dir: StrPath = "save_model",
    encoder: str | type | None = None,
    network: str | type | None = None,
) -> Policy:
    """The policy of a run in `store_dir`, a run folder, a checkpoint, a brain or a pretrained name.

    `encoder` and `network` give your own classes, if troupe cannot or may not import them.
    """
    if not isinstance(behavior, str | None):
        raise arguments.wrong("behavior", "a name", behavior)
    policies = load_all(run, store_dir, encoder=encoder, network=network)
    if behavior is None:
        return only_policy(policies, "Choose one with `behavior=`.")
    if behavior not in policies:
        raise unknown("behavior", behavior, policies)
    return policies[behavior]


def load_all(run: StrPath, store_dir: StrPath, **classes: str | type | None) -> dict[str, Policy]:
    named = {key: value for key, value in arguments.settings(classes).items() if value is not None}
    for key, name in named.items():
        if not plugins.names_code(name):
            raise arguments.wrong(key, "a class, or its name as file.py:Class", name)
    store = Store(Path(arguments.text("store_dir", store_dir)))
    if brains := find_brains(store, name := arguments.run("run", run, store_dir)):
        return brains.policies()
    path = store.checkpoint(name, or_pretrained=True)
    checkpoint = trust.with_named_code(recovery.read(path), path, store, named)
    return provenance.loaded_policies(checkpoint)
