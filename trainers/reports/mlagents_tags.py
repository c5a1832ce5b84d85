"""ML-Agents' TensorBoard tags, and which column of a row has the meaning of each."""

from collections.abc import Mapping

from ..settings import SIGNALS
from . import Row

REWARD, LENGTH = "Environment/Cumulative Reward", "Environment/Episode Length"
GROUP_REWARD, LESSON = "Environment/Group Cumulative Reward", "Environment/Lesson Number/{}"
EXTRINSIC_REWARD, ELO = "Policy/Extrinsic Reward", "Self-play/ELO"
ENTROPY, POLICY_LOSS = "Policy/Entropy", "Losses/Policy Loss"
TEMPERATURE = "Policy/{} Entropy Coeff"  # Continuous or Discrete
_SIGNALS = {"": "Extrinsic", **{f"{name}_": name.title() for name in SIGNALS}}  # by column prefix

# By column. To chart another one under ML-Agents' name, add it to one of these tables.
COLUMNS = {
    "lr": "Policy/Learning Rate",
    "policy_loss": POLICY_LOSS,
    "value_error": "Losses/Value Loss",
    "baseline_error": "Losses/Baseline Loss",
    **{
        f"{prefix}{kind}_mean": f"Policy/{signal} {kind.title()} Estimate"
        for prefix, signal in _SIGNALS.items()
        for kind in ("value", "baseline")
    },
    "gail_loss": "Losses/GAIL Loss",
    "gail_kl": "Losses/GAIL KL Loss",
    "gail_beta": "Policy/GAIL Beta",
    "rnd_loss": "Losses/RND Loss",
    "cloning_loss": "Losses/Pretraining Loss",
}
# A column here is a mean over steps, and its tag is a sum over an episode.
PER_EPISODE = {"curiosity": "Policy/Curiosity Reward", "rnd": "Policy/Rnd Reward"}
SETTINGS = {"clip": "Policy/Epsilon", "entropy": "Policy/Beta"}  # by setting


def tagged(row: Row, tags: Mapping[str, str]) -> dict[str, float]:
    return {tag: row[column] for column, tag in tags.items() if row.get(column) is not None}
