"""The `network_settings` of an ML-Agents trainer file."""

from pathlib import Path

import pytest
import yaml

FORMATS = Path(__file__).parents[2] / "formats"
NAMES = "visual_encoder", "visual_features", "goal_conditioning", "greedy"


def read(troupe, network, trainer="ppo", flags="-u"):
    section = f"{{trainer_type: {trainer}, network_settings: {{{network}}}}}"
    Path("c.yaml").write_text(f"behaviors: {{A: {section}}}")
    _, out, err = troupe(f"--print-config --config-file c.yaml {flags}")
    return out and [yaml.safe_load(out)["behaviors"]["A"][name] for name in NAMES], err


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca"])
def test_every_key_is_honoured_and_has_the_default_of_mlagents(troupe, trainer):
    assert read(troupe, "", trainer) == (["simple", 128, "hyper", False], "")
    keys = "vis_encode_type: ResNet, hidden_units: 32, goal_conditioning_type: none"
    expected = ["resnet", 32, "none", True]
    assert read(troupe, f"{keys}, deterministic: True", trainer) == (expected, "")


def test_an_unknown_encoder_is_refused_with_the_choices(troupe):
    assert "one of simple, nature_cnn, resnet," in read(troupe, "vis_encode_type: vgg")[1]


def test_a_stored_policy_keeps_its_own_encoders(troupe):
    stored = yaml.safe_load((FORMATS / "v7/pole/config.yaml").read_text())["hidden"]
    keys = f"vis_encode_type: resnet, hidden_units: {stored[0]}, num_layers: {len(stored)}"
    values, _ = read(troupe, keys, flags=f"--load {FORMATS / 'v7/pole'}")
    assert values == [None, 128, "none", False]
