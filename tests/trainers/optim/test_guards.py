"""Users' losses are compiled where that is safe, and always give what plain torch gives."""

import logging
import re
import sys
import textwrap
from contextvars import ContextVar
from pathlib import Path

import pytest
import torch

from tests.trainers.optim.test_compiled_steps import cases, trained
from tests.trainers.test_plugins import COMMANDS, EXAMPLES, QUICK, SIGN, TASKS
from trainers import plugins
from trainers.checkpoint import state
from trainers.optim import adam
from trainers.optim.compile.guards import step as guarded

TEMPLATE = """
import functools, math, random, time, types
import numpy as np, torch
import torch.nn.functional as F
from torch import nn
from trainers import Adam, OnPolicy, TargetNetwork
{top}

class Algorithm:
    scale = 1.0

    def __init__(self):
        self.net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
        self.generator, loss = torch.Generator().manual_seed(0), self.loss
{init}
        self.optimizer = Adam(self.net, loss, OnPolicy())

    def update(self, x, step):
        more = ()
{update}
        return self.optimizer.step((x, *more), 0.05)

    def loss(self, x, *more):
        y = self.net(x)
{loss}
        return (y - 1).square().mean()
{methods}
"""
INDENTS = {"top": 0, "init": 8, "update": 8, "loss": 8, "methods": 4}
STEPS = 6
CASES = {}


def case(name, eager_because=None, **parts):
    """`eager_because` is part of the reason at the last step, or None if that is compiled.

    A change is "unseen" if the file's bytecode does not show it, as with another file's callback.
    """
    parts = {key: textwrap.indent(parts.get(key, ""), " " * n) for key, n in INDENTS.items()}
    CASES[name] = TEMPLATE.format(**parts), eager_because


SCALED = "y = y * self.beta"
case("constants", top="A = 2", init="self.beta = 0.5", loss="y = y * self.beta * A * math.pi")
case("numpy's constants", init="self.beta = np.sqrt(2)", loss="y = y * self.beta * np.log(np.pi)")
case("unread counter", init="self.count = 0", update="self.count += 1")
case("local list", loss="parts = []\nfor k in range(2): parts.append(y * k)\ny = sum(parts)")
case("own noise", loss="y = y + torch.randn(y.shape, generator=self.generator).mul_(2)")
case(
    "noise in the loss and in the update",
    update="x = x + torch.rand(3, generator=self.generator)",
    loss="y = y[torch.randperm(len(y), generator=self.generator)] * x[:, :1]",
)
case(
    "noise for two shapes",
    update="x = x[: 4 + step % 2]",
    loss="y = y + torch.randn(len(y), 1, generator=self.generator)",
)
case(
    "tensor changed in place",
    init="self.beta = torch.ones(())",
    update="self.beta.mul_(0.5)",
    loss=SCALED,
)
case(
    "running mean",
    init="self.mean = torch.zeros(())",
    loss="y = y - self.mean.lerp_(y.detach().mean(), 0.5)",
)
case("tensor argument", update="more = (torch.tensor(step / 2),)", loss="y = y * more[0]")
case("batch norm", init="self.net.insert(1, nn.BatchNorm1d(4))")
case(
    "batch norm that is switched off",
    init="self.net.insert(1, nn.BatchNorm1d(4))",
    update="self.net[1].training = step % 3 == 0",
)
case(
    "layer that is frozen now and then",
    init="self.other = nn.Linear(1, 1)",
    update="self.other.requires_grad_(step % 2 == 0)",
    loss="y = self.other(y) * (1 + self.other.weight.requires_grad)",
)
case(
    "torch's distribution",
    init="self.beta = torch.ones(())",
    update="self.beta.fill_(step + 1)",
    loss="y = torch.distributions.Normal(y, self.beta, validate_args=False).log_prob(x)",
)
case("frozen layer", init="self.net[0].requires_grad_(False)")
case(
    "target networks in a list",
    init="self.targets = [TargetNetwork(self.net)]",
    update="self.targets[0].update(0.5)",
    loss="y = y - self.goal(x)",
    methods="@torch.no_grad()\ndef goal(self, x): return self.targets[0].module(x) / 2",
)
case(
    "gradient penalty",
    loss="y = y + torch.autograd.grad(y.sum(), self.net[0].bias, create_graph=True)[0].sum()",
)
case("lambda", init="loss = lambda x, k=2: F.mse_loss(self.net(x), x[:, :1] * k)")
case("partial", init="loss = functools.partial(self.loss)")
case(
    "class that the loss builds",
    top="class Gaussian:\n  def __init__(self, mean): self.mean = mean\n"
    "  def log_prob(self, x): return -(x - self.mean).square()",
    loss="y = Gaussian(y).log_prob(x)",
)
case(
    "weights that are moved unseen",
    update="if step == 2: nn.utils.vector_to_parameters(torch.ones(21), self.net.parameters())",
)
case(
    "tensor that is replaced unseen",
    init="self.beta = torch.ones(())",
    update="if step % 2: setattr(self, 'beta', self.beta / 2)",
    loss=SCALED,
)
case(
    "networks that swap places unseen",
    init="self._a = self._c = nn.Linear(1, 1)\nself._b = nn.Linear(1, 1)\n"
    "self.both = nn.ModuleList([self._a, self._b])",
    update="setattr(self, '_c', self._a if step % 2 else self._b)",
    loss="y = self._a(y) + self._b(y) * self._c(y)",
)
case(
    "value that comes back",
    init="self.beta = 1.0",
    update="setattr(self, 'beta', 1.0 + step % 5)",
    loss=SCALED,
)
case(
    "annealed attribute",
    "assigns beta",
    init="self.beta = 1.0",
    update="self.beta *= 0.5",
    loss=SCALED,
)
case(
    "attribute that changes once",
    "beta has changed",
    init="self.beta = 1.0",
    update="if step == 1: setattr(self, 'beta', 2.0)",
    loss=SCALED,
)
case("attribute set only in update", "beta", update="self.beta = step", loss=SCALED)
case(
    "class attribute",
    "scale has changed",
    update="setattr(type(self), 'scale', step + 1.0)",
    loss="y = y * self.scale",
)
case(
    "shadowed class attribute",
    "has changed",
    update="if step: setattr(self, 'scale', step)",
    loss="y = y * self.scale",
)
case(
    "global", "assigns BETA", top="BETA = 0", update="global BETA; BETA = step", loss="y = y * BETA"
)
case(
    "closure",
    "beta has changed",
    init="beta = 0\ndef anneal(value):\n  nonlocal beta; beta = value\n"
    "self._anneal, loss = anneal, lambda x: (self.net(x) - beta).square().mean()",
    update="self._anneal(step)",
)
case("branch on a step count", "steps has changed", loss="if self.optimizer.steps > 3: y = -y")
case(
    "property",
    "assigns count",
    init="self.count = 0",
    update="self.count += 1",
    loss=SCALED,
    methods="@property\ndef beta(self): return 0.5**self.count",
)
case(
    "helper object",
    "assigns value",
    top="class Decay:\n  def __init__(self): self.value = 1.0\n"
    "  def __call__(self): return self.value",
    init="self.decay = Decay()",
    update="self.decay.value *= 0.5",
    loss="y = y * self.decay()",
)
case(
    "namespace",
    "assigns beta",
    top="C = types.SimpleNamespace(beta=0)",
    update="C.beta = step",
    loss="y = y * C.beta",
)
case(
    "layer's own setting",
    "negative_slope has changed",
    init="self.net.insert(1, nn.LeakyReLU(0))",
    update="self.net[1].negative_slope = step",
)
case(
    "added layer",
    "has changed",
    update="if step > 1 and len(self.net) < 4: self.net.append(nn.Tanh())",
)
case(
    "dict of coefficients",
    "weights, a dict",
    init="self.weights = {'a': 1}",
    update="self.weights['a'] += 1",
    loss="y = y * self.weights['a']",
)
case(
    "list that is appended to and cleared",
    "log, a list",
    init="self.log = []",
    update="x = x + sum(self.log); self.log.clear()",
    loss="self.log.append(y.detach().mean())",
)
case(
    "array",
    "uses beta",
    init="self.beta = np.ones(1)",
    update="self.beta[0] += 1",
    loss="y = y * float(self.beta[0])",
)
case("counter", "assigns calls", init="self.calls = 0", loss="self.calls += 1\ny = y * self.calls")
case(
    "stored metric",
    "assigns last",
    init="self.last = 0",
    update="x = x + self.last",
    loss="self.last = y.detach().mean()",
)
case(
    "replaced tensor",
    "assigns beta",
    init="self.beta = torch.ones(())",
    update="self.beta = self.beta / 2",
    loss=SCALED,
)
case(
    "weight clipping",
    "a tensor's data",
    top="def clip(net):\n  for p in net.parameters(): p.data = p.data.clamp(-0.3, 0.3)",
    update="clip(self.net)",
)
case(
    "shared weights",
    "share a weight",
    init="self.second = Adam(self.net[0], loss, OnPolicy())",
    update="self.second.step((x,), 0.05)",
)
case("replaced optimizer", init="self.optimizer = Adam(self.net[0], loss, OnPolicy())")
case("number argument", "an argument", update="more = (step,)", loss="y = y * more[0]")
case(
    "global that is set unseen",
    "BETA has changed",
    top="BETA = 0",
    update="globals().update(BETA=step)",
    loss="y = y * BETA",
)
case("dict argument", "an argument", update="more = ({},)", loss="more[0]['y'] = y.detach()")
case("attribute with a name of torch's", init="self.weight = 0", update="self.weight += 1")
case(
    "sparse tensor",
    "uses _eye",
    init="self._eye = torch.eye(8).to_sparse()",
    loss="y = self._eye @ y",
)
case(
    "numpy noise",
    "uses rng",
    init="self.rng = np.random.default_rng(0)",
    loss="y = y * self.rng.normal()",
)
case(
    "numpy's global noise",
    "uses random",
    update="np.random.seed(step)",
    loss="y = y * np.random.rand()",
)
case("random", "uses random", update="random.seed(step)", loss="y = y * random.random()")
case("clock", "uses time", loss="y = y * (time.time() > 0)")
case("print", "uses print", loss="print(end='')")
case("getattr", "uses getattr", update="self.beta = step", loss="y = y * getattr(self, 'beta')")
case("tolist", "uses tolist", loss="y = y * x[0].tolist()[0]")
case(
    "module hook",
    "hook",
    update="if step > 1 and not self.net._forward_hooks: "
    "self.net.register_forward_hook(lambda *a: 2 * a[2])",
)
case(
    "tensor hook",
    "hook",
    update="if step > 1 and not self.net[0].bias._backward_hooks: "
    "self.net[0].bias.register_hook(torch.neg)",
)
IN_PYTHON = "value in Python, or draws"
case(
    "dropout", IN_PYTHON, init="self.net.insert(1, nn.Dropout())", update="torch.manual_seed(step)"
)
case("item", IN_PYTHON, loss="y = y * x.mean().item() + torch.rand(1, generator=self.generator)")
case(
    "branch on a tensor",
    IN_PYTHON,
    loss="if x.mean() > 0: y = y + torch.rand(1, generator=self.generator)",
)
case("numpy on a tensor", IN_PYTHON, loss="y = y * np.exp(x[:, :1])")
case("tensor from a list of tensors", IN_PYTHON, loss="y = y * torch.tensor([x.mean(), x.max()])")
case("the older such constructor", IN_PYTHON, loss="y = y * torch.Tensor([x.mean(), x.max()])")
case("index from a list of tensors", IN_PYTHON, loss="y = y * x[:, [x[0].argmax(), x[1].argmax()]]")


@pytest.fixture(autouse=True)
def users_module(monkeypatch):
    monkeypatch.setattr(plugins, "_given_modules", {"mine"})
    with torch.random.fork_rng():
        yield


case("that constructor for integers", "value", loss="y = y * torch.LongTensor([x.argmax()])")
case("sizes in a tensor", "value", loss="y = y.tensor_split(x[:7, 0].argmax()[None])[1]")
case(
    "packed sequences",
    "value",
    update="lengths = [3 + step % 2, 3 - step % 2]\n"
    "more = (nn.utils.rnn.pack_padded_sequence(x[:, :1].view(4, 2, 1), lengths),)",
    loss="y = y * nn.utils.rnn.pad_packed_sequence(more[0], total_length=4)[0][:, 0].sum()",
)
case(
    "tensor from a list in a custom backward pass",
    "value",
    top="class Scaled(torch.autograd.Function):\n"
    "    forward = staticmethod(lambda _, y: y * 1)\n"
    "    backward = staticmethod(lambda _, g: g * torch.tensor([g[0, 0] - g[1, 0]]))",
    loss="y = Scaled.apply(y)",
)
case(
    "method that only torch calls",
    "BETA has changed",
    top="BETA = 1\nclass Conv(nn.Conv1d):\n    def _conv_forward(self, x, *_): return x * BETA",
    init="self.conv = Conv(1, 1, 1)",
    update="globals().update(BETA=step + 1)",
    loss="y = self.conv(y)",
)
case(
    "equality of the user's own",
    "BETA has changed",
    top="BETA = 1\nclass Phase:\n    def __eq__(self, other): return BETA == other",
    init="self._phase = Phase()",
    update="globals().update(BETA=step + 1)",
    loss="y = y * (1 + (self._phase == 1))",
)
case(
    "pattern that reads an attribute",
    "matches a class",
    update="vars(self).update(beta=step)",
    loss="match self:\n    case Algorithm(beta=beta): y = y * beta",
)
case(
    "tensor that is reshaped in place",
    init="self._beta = torch.arange(8.0)",
    update="self._beta.unsqueeze_(1) if step == 2 else step > 2 and self._beta.resize_(8, 1)",
    loss="y = (y * self._beta).sum(1)",
)
case(
    "tensor that is transposed in place",
    init="self._beta = torch.arange(9.0).view(3, 3)",
    update="self._beta.as_strided_((3, 3), (1, 3) if step % 2 else (3, 1))",
    loss="y = y + x @ self._beta",
)
case(
    "tensor that the loss transposes in place",
    init="self._beta = torch.arange(9.0).view(3, 3)",
    update="if step == 3: self._beta.as_strided_((3, 3), (1, 3))",
    loss="y = y + x @ self._beta.t_()",
)
for name, parameter, change in [
    ("default", "k=0", "scale.__defaults__ = (step,)"),
    ("keyword default", "*, k=0", "scale.__kwdefaults__ = {'k': step}"),
    ("keyword default in place", "*, k=0", "scale.__kwdefaults__['k'] = step"),
    ("code", "k=0", "if step: scale.__code__ = (lambda y, k: -y).__code__"),
]:
    case(
        f"function's {name}",
        "has changed",
        top=f"def scale(y, {parameter}): return y * k",
        update=change,
        loss="y = scale(y)",
    )
for name, change in [
    ("class", "self._scale.__class__ = Halved"),
    ("base class", "Scale.__bases__ = (Halved,)"),
    ("dictionary", "self._scale.__dict__ = {'k': torch.tensor(0.5)}"),
]:
    case(
        f"object's {name}",
        None if name == "dictionary" else "has changed",
        top="class Whole:\n  def __call__(self): return self.k\nclass Scale(Whole): pass\n"
        "class Halved(Whole):\n  def __call__(self): return self.k / 2",
        init="self._scale = Scale()\nself._scale.k = torch.ones(())",
        update=f"if step: {change}",
        loss="y = y * self._scale()",
    )


def built(source, module="mine"):
    torch.manual_seed(0)
    exec(source, namespace := {"__name__": module} if module else {})
    with guarded.building():
        return namespace["Algorithm"]()


def run(algorithm, steps):
    """Each step's loss, and why it ran in plain torch."""
    for step in steps:
        x = torch.randn(8, 3, generator=torch.Generator().manual_seed(step))
        loss = algorithm.update(x, step).item()
        yield loss, getattr(algorithm.optimizer._step, "eager_because", "plain")


def stored(algorithm):
    return {
        key: leaf for key, leaf in state.leaves(state.capture(algorithm)) if torch.is_tensor(leaf)
    }


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize("name", CASES)
def test_a_loss_gives_what_plain_torch_gives_and_resumes_exactly(name, monkeypatch):
    source, because = CASES[name]
    unbroken = built(source)
    first = [*run(unbroken, range(3))]
    checkpoint = state.capture(unbroken)
    rest = [*run(unbroken, range(3, STEPS))]
    assert because in rest[-1][1] if because else rest[-1][1] is None

    if name != "added layer":
        resumed = state.restore(built(source), checkpoint)
        assert [loss for loss, _ in run(resumed, range(3, STEPS))] == [loss for loss, _ in rest]
        torch.testing.assert_close(stored(resumed), stored(unbroken), rtol=0, atol=0)

    monkeypatch.setattr(adam, "compiler_for", lambda *_: lambda step: step)
    plain = built(source)
    expected = [loss for loss, _ in run(plain, range(STEPS))]
    assert [loss for loss, _ in first + rest] == pytest.approx(expected, rel=1e-4)
    torch.testing.assert_close(stored(unbroken), stored(plain), rtol=1e-3, atol=1e-3)


def test_a_compiled_loss_is_not_called_again():
    algorithm = built(CASES["own noise"][0])
    list(run(algorithm, [0]))
    calls = []
    sys.setprofile(lambda frame, *_: calls.append(frame.f_code.co_qualname))
    try:
        list(run(algorithm, [1]))
    finally:
        sys.setprofile(None)
    assert "Algorithm.update" in calls
    assert "Algorithm.loss" not in calls


def test_a_tensor_that_is_replaced_unseen_at_every_step_gives_a_warning(caplog, monkeypatch):
    monkeypatch.setattr(guarded, "_MANY_SEARCHES", 3)
    list(run(built(CASES["tensor that is replaced unseen"][0]), range(STEPS)))
    assert [text[:23] for text in caplog.messages] == ["Algorithm.loss is slow,"]


@pytest.mark.parametrize("module", ["__main__", None])
def test_the_classes_of_a_notebook_or_of_exec_are_read_too(module):
    assert next(run(built(CASES["constants"][0], module), [0]))[1] is None
    assert "count" in next(run(built(CASES["property"][0], module), [0]))[1]


def debug_lines(troupe, line):
    for name, code, _ in EXAMPLES:
        Path(name).write_text(code)
    status, _, messages = troupe(f"{line} --set eval_episodes=0 --debug")
    assert status == 0
    return {*re.findall(r"\S+ (?:is compiled|runs in plain torch.*)\.", messages)}


@pytest.mark.parametrize(
    ("name", "losses"),
    [
        ("tiny.py", ["PPO.loss", "ValueRegression.loss"]),
        ("residual.py", ["PPO.loss", "ValueRegression.loss"]),
        ("awr.py", ["AWR.loss", "ValueRegression.loss"]),
        ("td3_bc.py", ["TD3BC.actor_loss", "TD3BC.critic_loss"]),
        ("clone.py", ["Clone.loss"]),
    ],
)
def test_the_manuals_examples_are_compiled(troupe, name, losses):
    if name == "clone.py":
        troupe(f"-e {SIGN} {QUICK} -t 1 --set eval_episodes=0 -n expert")
        troupe("-i --load expert --iter 5 --record expert.npz")
    task = re.sub(r"-t \d+", "", TASKS.get(name, f"-e {SIGN} --set video_seconds=0"))
    line = f"{re.sub(r'-e [^ ]+|--set resize=48', '', COMMANDS[name])} {task} -t 3"
    assert debug_lines(troupe, line) == {f"{loss} is compiled." for loss in losses}


ANNEALING = """
from troupe.trainers.algorithms.ppo import PPO

class Weighted(PPO):
    def __init__(self, *given):
        super().__init__(*given)
        self.beta = 1.0

    def update(self, rollout, progress):
        vars(self).update(beta=2.0 if self.optimizer.steps else 1.0)
        return super().update(rollout, progress)

    def loss(self, *batch):
        return self.beta * super().loss(*batch)
"""


def test_a_resumed_run_compares_with_the_values_from_before_the_checkpoint(troupe):
    Path("weighted.py").write_text(ANNEALING)
    line = f"-e {SIGN} {QUICK} -a weighted.py:Weighted -t 2"
    plain = "Weighted.loss runs in plain torch: beta has changed."
    assert debug_lines(troupe, line) >= {"Weighted.loss is compiled.", plain}
    assert debug_lines(troupe, "--resume -t 3") == {"ValueRegression.loss is compiled.", plain}
    assert "plain torch" not in troupe("--resume -t 4")[2]


def test_a_users_network_that_is_left_in_training_mode_runs_in_plain_torch(troupe):
    code = ANNEALING.replace("vars(self).update(", "self.policy.train(); dict(")
    Path("weighted.py").write_text(code)
    line = f"-e {SIGN} {QUICK} -a weighted.py:Weighted --set network=residual.py:Residual -t 1"
    assert "Weighted.loss runs in plain torch: your code calls train()." in debug_lines(
        troupe, line
    )


@pytest.mark.parametrize(("name", "more"), cases("trpo"))
def test_the_losses_that_a_users_subclass_inherits_are_compiled(name, more, monkeypatch, caplog):
    monkeypatch.setattr(plugins, "in_users_code", ContextVar("always", default=True))
    with caplog.at_level(logging.INFO, "troupe.compile"):
        trained(name, more)
    signals = "GAILReward", "Curiosity", "RND"  # their losses keep a state, which the guards refuse
    lines = [text for text in caplog.messages if not text.startswith(signals)]
    assert any(text.endswith("is compiled.") for text in lines)
    assert [text for text in lines if "plain torch" in text] == []
