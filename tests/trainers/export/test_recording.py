"""Users' modules become ONNX nodes that compute what torch computes, on any number of rows."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional

from envs import Sensor
from tests.trainers.export import importer
from tests.trainers.export.test_export import spec
from tests.trainers.toys import stir
from trainers import UserError
from trainers.export.graph import UnsupportedError
from trainers.export.model import to_model
from trainers.export.recording import record
from trainers.export.simplify import simplify
from trainers.export.tracing import make_model
from trainers.export.unity_model import to_onnx
from trainers.policies.policy import Policy
from trainers.settings import PolicySettings

SHAPE = 4, 8, 6
TOKEN = torch.linspace(-1, 1, 6).reshape(1, 1, 6)


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def accumulated(x):
    total = torch.zeros(len(x), 8, 6)
    total += x[:, 0]
    return total.add_(x[:, 1], alpha=2).relu_().unsqueeze_(-2)


def on_sequences(*layers):
    return nn.Sequential(Applied(lambda x: x[:, 0]), *layers)


def weights_and_statistics(layer):
    layer(3 + 2 * torch.randn(5, *SHAPE))
    return layer


def cases():
    activations = "ReLU6 ELU SELU CELU GELU SiLU Mish Hardswish LeakyReLU PReLU LogSigmoid GLU"
    return {
        "activations": [
            *(getattr(nn, name)() for name in activations.split()),
            *(
                nn.Softplus(2),
                nn.Softmax(1),
                nn.LogSoftmax(-1),
                nn.Dropout().eval(),
                nn.GELU("tanh"),
            ),
        ],
        "convolutions": [
            nn.Conv2d(4, 4, 3, padding="same", groups=2, dilation=2, bias=False),
            nn.Conv2d(4, 2, (3, 2), (2, 1), (1, 2), padding_mode="reflect"),
            nn.Conv2d(4, 2, 3, padding=(1, 2), padding_mode="circular"),
            nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
            on_sequences(nn.Conv1d(8, 2, 3)),
            *(nn.ConstantPad2d((1, 2, 0, 3), 2.0), nn.ReplicationPad2d(1), nn.PixelUnshuffle(2)),
        ],
        "pooling": [
            *(nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2), nn.AvgPool2d(3, 2, 1)),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            *(nn.AdaptiveAvgPool2d((4, 2)), nn.AdaptiveMaxPool2d(1)),
            on_sequences(nn.AvgPool1d(2), nn.AdaptiveMaxPool1d(1)),
        ],
        "normalization": [
            weights_and_statistics(nn.BatchNorm2d(4)),
            *(nn.GroupNorm(2, 4), nn.InstanceNorm2d(4), nn.LayerNorm([8, 6]), nn.RMSNorm(6)),
            nn.utils.parametrizations.spectral_norm(nn.Linear(6, 3)),
        ],
        "sequences": [
            on_sequences(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)),
            nn.Sequential(Applied(lambda x: x.argmax(1)), nn.Embedding(4, 3)),
            lambda x: functional.scaled_dot_product_attention(x, x, x, is_causal=True),
            lambda x: torch.einsum("bchw,bdhw->bcd", x, x),
        ],
        "reductions": [
            lambda x: x.std(1) + x.var(1, False) + x.norm(dim=1) + x.logsumexp(1) + x.prod(1),
            lambda x: x.max(1).values + x.min(1).indices + x.amax(1) + x.topk(2, 1).indices[:, 1],
            lambda x: x.mean((2, 3), keepdim=True),
        ],
        "arithmetic": [
            lambda x: (1 - x) * 2**x / (x**2 + 1).rsqrt() + x.abs().log1p() + x.abs().log2(),
            lambda x: x.clamp(min=0) + x.clamp(-x.abs() / 2, None) + torch.max(x, -x) + x % 0.3,
            lambda x: torch.where((x > 0) & ~(x >= 1), x, 3).masked_fill(x <= -1, 2),
            lambda x: functional.logsigmoid(200 * x),
            lambda x: functional.one_hot(x.argmin(1), 4) * torch.arange(4),
        ],
        "shapes": [
            lambda x: x.view(x.size(0), -1),
            lambda x: x.flatten(0, 1).mT.reshape(len(x), -1),
            lambda x: torch.stack([x.chunk(2, 1)[1], x[:, [0, -1]], x[:, -2:].flip(3)], -1),
            lambda x: x[:, -1].repeat(1, 2, 1).roll(1, 2),
            lambda x: torch.cat([TOKEN.expand(len(x), -1, -1), x[:, 0]], 1),
            accumulated,
            lambda x: None if x.isnan().any() else -x,
        ],
    }


def session_of(function, opset):
    module = nn.Sequential(Applied(function), Applied(lambda result: [result])).eval()
    recorded = record(module, {"x": torch.ones(2, *SHAPE)}, ["y"], opset)
    nodes, weights = simplify(recorded)
    constants = [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()]
    ends = recorded.graph.input, recorded.graph.output
    model = make_model(onnx.helper.make_graph(nodes, "test", *ends, constants), opset)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same_results(function, opset):
    session = session_of(function, opset)
    for rows in (1, 5):
        x = torch.randn(rows, *SHAPE, generator=torch.Generator().manual_seed(rows))
        [result] = session.run(None, {"x": x.numpy()})
        torch.testing.assert_close(torch.from_numpy(result), function(x), atol=1e-4, rtol=1e-4)


with torch.random.fork_rng():
    torch.manual_seed(0)
    CASES = cases()


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("kind", CASES)
def test_a_model_computes_what_torch_does(kind, opset):
    for case in CASES[kind]:
        with torch.no_grad():
            assert_same_results(stir(case, 0.1).eval() if has_weights(case) else case, opset)


def has_weights(case):
    return isinstance(case, nn.Module) and any(True for _ in case.parameters())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, ::2].cumsum(-1).round(),
        lambda x: x.gather(1, x.argmax(1, keepdim=True)),
        nn.MaxPool2d(3, ceil_mode=True),
    ],
)
def test_a_later_operator_is_written_only_in_an_opset_that_has_it(function):
    assert_same_results(function, 17)
    with pytest.raises(UnsupportedError, match="in ONNX opset 9"):
        session_of(function, 9)


def read_after_a_write_to_its_view(x):
    x = x + 1
    x[:, 0].zero_()
    return x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (read_after_a_write_to_its_view, "a write to a slice"),
        (lambda x: x / len(x), "depends on the number of rows"),
        (lambda x: x * torch.tensor(len(x)), "depends on the number of rows"),
        (lambda x: torch.full((len(x), 1), len(x)), "depends on the number of rows"),
        (lambda x: torch.full_like(x, len(x)), "depends on the number of rows"),
        (lambda x: x.new_full((len(x), 1), len(x)), "depends on the number of rows"),
        (lambda x: x.clone().fill_(len(x)), "depends on the number of rows"),
        (lambda x: torch.stack([row.exp() for row in x]), "rows"),
        (lambda x: x * x.sum().item(), "aten._local_scalar_dense"),
    ],
)
def test_what_would_be_right_only_for_the_example_is_refused(function, cause):
    with pytest.raises(UnsupportedError, match=cause):
        session_of(function, 17)


USERS = """
import torch
from torch import nn

class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.inner = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, inputs), nn.SiLU())
        self.last = nn.Linear(inputs, outputs)

    def forward(self, x):
        return self.last(x + self.inner(x))

class Rare(nn.Linear):
    def forward(self, x):
        return super().forward(torch.atan2(x, x + 1))

class Counting(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.full_like(x, len(x)))

class Dividing(nn.Linear):
    def forward(self, x):
        return super().forward(x / x.shape[0])
"""
SEEN = np.random.default_rng(0).normal(3, 1, (5, 3)).astype(np.float32)


def with_network(folder, name):
    (folder / "users.py").write_text(USERS)
    settings = PolicySettings(network=f"{folder / 'users.py'}:{name}")
    return Policy(spec(Sensor((3,)), continuous=2), settings, torch.Generator().manual_seed(0))


def assert_both_models_act_as(policy):
    ports = [(to_onnx, "deterministic_continuous_actions"), (to_model, "action")]
    for export, output in ports:
        session = onnxruntime.InferenceSession(export(policy))
        [actions] = session.run([output], {session.get_inputs()[0].name: SEEN})
        np.testing.assert_allclose(actions, policy.act(SEEN), atol=1e-5)


def test_a_users_network_is_importable_and_acts_as_its_policy(tmp_path):
    policy = with_network(tmp_path, "Residual")
    assert_both_models_act_as(policy)
    assert importer.refusals(onnx.load_from_string(to_onnx(policy))) == []


def test_torchscript_never_keeps_the_examples_number_of_rows(tmp_path, without_torchscript):
    without_torchscript.undo()
    assert_both_models_act_as(with_network(tmp_path, "Dividing"))
    for export in (to_onnx, to_model):
        with pytest.raises(UserError, match=r"at line 20\..* depends on the number of rows"):
            export(with_network(tmp_path, "Counting"))


def test_a_rare_operator_needs_torchscript_and_is_named_without_it(tmp_path, without_torchscript):
    policy = with_network(tmp_path, "Rare")
    with pytest.raises(UserError, match=r"at line 16\..* Cannot export aten.atan2.* Write that"):
        to_onnx(policy)
    without_torchscript.undo()
    assert_both_models_act_as(policy)
