"""Compiled operators give what torch gives, and so do their gradients."""

import math
import random

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from trainers.optim.compile.cpu import branches, job, program
from trainers.optim.compile.cpu.graph import Product, TorchCall, temporary
from trainers.optim.compile.cpu.kernels import jit
from trainers.optim.compile.cpu.kernels.matmul import SparseKernel, TransposedKernel
from trainers.optim.compile.cpu.kernels.runner import runner
from trainers.optim.compile.step import CompiledStep
from trainers.training.hardware import torch_threads

# LLVM splits or widens vectors to suit the processor, so any machine can run each one's kernels.
WIDTHS = {"neon": (4, 32), "sse": (4, 16), "avx2": (8, 16), "avx512": (16, 32)}
slow = pytest.mark.slow


@pytest.fixture(params=["own", *(pytest.param(name, marks=slow) for name in WIDTHS)])
def any_processor(request, monkeypatch):
    if request.param in WIDTHS:
        chosen = jit.Processor(*WIDTHS[request.param], jit.processor().is_x86)
        monkeypatch.setattr(jit, "processor", lambda: chosen)


def left_to_torch(step):
    parts = [part for call in step.compiled.values() for part in call.program.parts]
    return [part.operator.overloadpacket.__name__ for part in parts if isinstance(part, TorchCall)]


def with_gradients(function):
    """The result, and the gradient of a weighted sum of it by each argument, as one vector."""

    def step(*arguments):
        given = [each.detach().requires_grad_(each.is_floating_point()) for each in arguments]
        result = function(*given)
        parts = [result.detach()]
        if result.requires_grad:
            weights = 1 + result.detach().tanh()
            wanted = [each for each in given if each.requires_grad]
            parts += torch.autograd.grad(result, wanted, weights, materialize_grads=True)
        return torch.cat([part.flatten().float() for part in parts])

    return step


def check(function, first, second, in_torch=(), tolerance=2e-5):
    """It is traced on the `first` arguments, so the `second` show that no value was kept."""
    eager = with_gradients(function)
    step = CompiledStep(eager)
    for arguments in (first, second):
        expected = eager(*arguments)
        scale = max(expected.nan_to_num(0, 0, 0).abs().sum().item() / max(len(expected), 1), 1)
        options = {"rtol": tolerance, "atol": tolerance * scale, "equal_nan": True}
        assert_close(step(*arguments), expected, **options)
    assert len(step.compiled) == 1
    assert {*left_to_torch(step)} == {*in_torch}


def pair(seed, *shapes):
    """Two lists of tensors, laid out alike: in any order of dimensions, and perhaps with gaps."""
    chance, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    lists = [], []
    for shape in shapes:
        order, gap = chance.sample(range(len(shape)), len(shape)), chance.choice([1, 1, 2])
        for each in lists:
            whole = torch.randn([*(shape[dim] for dim in order), gap], generator=generator)
            each.append(whole[..., -1].permute([order.index(dim) for dim in range(len(shape))]))
    return lists


def index_of(y, size=3):
    return (y.detach().abs() * 7).clamp(0, size - 1).long()


OPERATORS = {
    "arithmetic": lambda x, y: (x + y) * (2 - x) / (y * y + 1) - torch.sub(x, y, alpha=3).neg(),
    "fused": lambda x, y: torch.addcdiv(torch.addcmul(x, x, y, value=2), x, y.exp(), value=-1),
    "powers": lambda x, y: (
        x**2 + x**3 + (y * y + 1) ** -0.5 + (y * y + 1).rsqrt() + (x * x + 1).sqrt()
    ),
    "logs": lambda x, y: (x.abs() + 1).log() + y.exp().log1p() + x.expm1() + y.exp().reciprocal(),
    "activations": lambda x, y: x.tanh() * y.sigmoid() + x.relu() + functional.softplus(9 * y, 2),
    "users' activations": lambda x, y: functional.silu(x) + functional.leaky_relu(y, 0.2),
    "elu": lambda x, y: functional.elu(30 * x) + functional.selu(y) + functional.elu_(x * y, 0.5),
    "bounds": lambda x, y: x.clamp(-0.5, 0.2) + x.maximum(y) * x.minimum(y) + x.clamp_max(y),
    "choices": lambda x, y: x.where((x > 0) & ~(y <= 0.3) | (x == y), y).masked_fill(y < -1, 5),
    "lerp": lambda x, y: x.lerp(y, 0.1) + x.lerp(y, 0.9) + x.lerp(y, y.sigmoid()),
    "sums": lambda x, y: x.sum(0) * y.mean((0, 2), keepdim=True) + x.sum() + y.mean(-1)[..., None],
    "extremes": lambda x, y: x.amax(1, keepdim=True) + y.amin((0, 2))[:, None] + y.norm(),
    "vectors": lambda x, y: (
        torch.addmv(x[:, 0, 0], x[:, 0], y[0, 0], alpha=2) @ (y[:, 0] @ x[0, 0])
    ),
    "argmax": lambda x, y: x.argmax(1) + (y > 0).float().argmax(1, keepdim=True)[:, 0],
    "softmax": lambda x, y: x.softmax(1) * y.log_softmax(-1),
    "losses": lambda x, y: (
        functional.mse_loss(x, y)
        + functional.huber_loss(x, y, "none", 0.5)
        + functional.huber_loss(x, y, "sum")
    ),
    "joins": lambda x, y: torch.cat([x, y[:, :0], 2 * y], 1) + torch.stack([x, y], 2)[:, 0, 1:],
    "slices": lambda x, y: x[:, ::2, -1].sum() * y[-1:, :, 1:] + x.transpose(0, 1)[0, 0, 0],
    "padding": lambda x, y: functional.pad(x * y, (1, 2, 0, 3), value=7.0),
    "gather": lambda x, y: x.gather(1, index_of(y, x.shape[1])[:, :2]),
    "doubles": lambda x, y: (x.double() / 3 + y.double().square().sqrt().mean(0)).float(),
    "integers": lambda x, y: index_of(x) * 3 - (y > 0).sum(0) + (9 * y.abs()).to(torch.uint8) / 4,
    "in place": lambda x, y: (x * 1).add_(y).mul_(2).clamp_min_(-1).narrow(0, 0, 1).zero_()._base,
}
SHAPES = [(1, 1, 1), (3, 5, 2), (37, 2, 19), (4, 64, 32), (260, 3, 1), (2, 9, 4100)]


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("seed", [2, *(pytest.param(seed, marks=slow) for seed in (0, 1, 3, 4, 5))])
def test_an_operator_and_its_gradient_agree_with_torch(name, seed, any_processor):
    with torch_threads(1 + seed % 3):
        check(OPERATORS[name], *pair(seed, SHAPES[seed], SHAPES[seed]))


@pytest.mark.parametrize("seed", range(24))
def test_matrix_products_of_any_size_and_layout_agree_with_torch(seed, any_processor):
    chance = random.Random(seed)
    rows, inner, columns = (chance.choice([1, 2, 7, 16, 33, 70, 257, 600]) for _ in range(3))
    with torch_threads(1 + seed % 2):
        given = pair(seed, (columns,), (rows, inner), (inner, columns))
        check(lambda b, x, w: torch.addmm(b, x, w / math.sqrt(inner)), *given)


@pytest.mark.skipif(not jit.processor().multiplies_pairs, reason="needs AVX-512 BF16")
@pytest.mark.parametrize("seed", range(12))
def test_products_in_bfloat16_of_any_size_and_layout_agree_with_torch(seed):
    """Small whole numbers have exact sums, in any order."""
    chance = random.Random(seed)
    rows, inner, columns = (chance.choice([2, 7, 16, 33, 70, 257, 600]) for _ in range(3))
    step = CompiledStep(lambda b, x, w: torch.addmm(b, x[:, seed % 2 :], w[seed % 2 :]))
    for given in pair(seed, (columns,), (rows, inner + 1), (inner + 1, columns)):
        b, x, w = ((3 * each).round().bfloat16() for each in given)
        exact = torch.addmm(b.double(), x[:, seed % 2 :].double(), w[seed % 2 :].double())
        with torch_threads(1 + seed % 3):
            assert torch.equal(step(b, x, w), exact.bfloat16())
    assert left_to_torch(step) == []


@pytest.mark.parametrize(
    ("read", "width"),
    [
        (lambda y: y[:, 8:24] * 2, 16),
        (lambda y: y.double()[:, 30:] * 2, 10),
        (lambda y: y[:, :4] + y[:, 20:24], 40 - 16),
        (lambda y: y[:, :16] + y[:, -1:], 40),
        (lambda y: y[:, :9] + y.flatten()[35:44], 40),
        (lambda y: y[:, :9] + y.t()[20:29], 40),
    ],
)
def test_a_product_computes_only_the_columns_that_are_read(read, width, monkeypatch):
    widths, launch = [], job._launch

    def watched(instruction, threads):
        widths.extend(instruction.target.shape[1:] if isinstance(instruction, Product) else ())
        return launch(instruction, threads)

    monkeypatch.setattr(job, "_launch", watched)
    step = CompiledStep(lambda x, w: read(x @ w))
    for x, w in pair(0, (9, 5), (5, 40)):
        assert_close(step(x, w), read(x @ w), rtol=1e-5, atol=1e-5)
    assert widths == [width]


@pytest.mark.parametrize("seed", range(6))
def test_products_that_skip_a_relus_zeros_agree_with_torch(seed, any_processor, monkeypatch):
    chance, used, address = random.Random(seed), set(), jit.address
    monkeypatch.setattr(jit, "address", lambda kernel: used.add(type(kernel)) or address(kernel))
    rows, inner = chance.choice([33, 70, 257, 600]), chance.choice([32, 65, 128, 300])
    with torch_threads(1 + seed % 2):
        check(lambda x, w: x.relu() @ w / 8, *pair(seed, (rows, inner), (inner, 256)))
        check(lambda x, w: x.relu().t() @ w / 8, *pair(seed, (inner, rows), (inner, 128)))
    assert SparseKernel in used


@pytest.mark.parametrize(("inner", "rows"), [(33, 32), (300, 37), (257, 264), (70, 531)])
def test_packing_a_transposed_matrix_changes_no_bit(inner, rows, any_processor, monkeypatch):
    used, address, generator = set(), jit.address, torch.Generator().manual_seed(rows)
    monkeypatch.setattr(jit, "address", lambda kernel: used.add(type(kernel)) or address(kernel))
    x, w = (torch.randn(inner, width, generator=generator) for width in (rows, 515))
    with torch_threads(1 + rows % 2):
        in_place = CompiledStep(torch.mm)(x.t().contiguous(), w)
        assert TransposedKernel not in used
        assert torch.equal(CompiledStep(torch.mm)(x.t(), w), in_place)
    assert TransposedKernel in used
    assert_close(in_place, x.t() @ w, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("kernel", "stride"), [(8, 4), (4, 2), (3, 1), ((2, 3), (3, 1))])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in (1, 2, 3))])
def test_convolutions_agree_with_torch(kernel, stride, seed, any_processor):
    size, channels = np.broadcast_to(kernel, 2).tolist(), 3 + 5 * seed
    with torch_threads(2):
        given = pair(seed, (5, channels, 21, 18), (20, channels, *size), (20,))
        check(lambda x, w, b: functional.conv2d(x, w / 10, b, stride), *given)


@pytest.mark.parametrize("side", [10, pytest.param(44, marks=slow)])
def test_convolutions_after_a_relu_agree_with_torch(side, any_processor):
    with torch_threads(2):
        given = pair(side, (7, 32, side, side), (64, 32, 4, 4))
        whole = ([x.round(), w.round() / 16] for x, w in given)  # no rounding moves the ReLU's kink
        check(lambda x, w: functional.conv2d(x, w, None, 2).relu(), *whole, tolerance=1e-4)


def test_an_operator_without_a_kernel_runs_in_torch_between_those_with_one():
    def function(x, y):
        return functional.layer_norm((x * y).cos() * 2, x.shape[1:]).index_select(0, index_of(y[0]))

    in_torch = "cos sin native_layer_norm native_layer_norm_backward index_select index_add"
    check(function, *pair(0, (19, 17), (19, 17)), in_torch.split())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clamp(max=0.1) <= torch.tensor(0.1, dtype=torch.float64),
        lambda x: x.bfloat16().clamp(max=0.1) > 0.1,
        lambda x: x * torch.div(1, 0),
        lambda x: x.scatter_add(0, index_of(x[:1]), x.sum()),
    ],
)
def test_numbers_and_tensors_with_no_dimensions_act_as_in_torch(function):
    check(function, *pair(0, (19,)))


@pytest.mark.parametrize(
    "function",
    [lambda x: (x * 0 - 2**62 - 2**62).amax(0), lambda x: x[0].addmv(x, x[1], alpha=1.5)],
)
def test_integers_are_exact(function):
    x = torch.arange(9).view(3, 3)
    assert torch.equal(CompiledStep(function)(x), function(x))


def test_bfloat16_rounds_as_in_torch():
    x = torch.cat([torch.randn(999), torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, math.nan, math.inf])])
    step = CompiledStep(lambda x: (x.bfloat16() * x.bfloat16() + 1).float())
    assert_close(step(x), (x.bfloat16() * x.bfloat16() + 1).float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid"])
def test_a_function_is_accurate_over_all_of_float32(name):
    bits = np.random.default_rng(0).integers(2**32, size=100_000, dtype=np.uint32)
    special = [0, -1, 1, math.inf, -math.inf, math.nan, 88.7, 88.8]
    x = torch.cat(
        [torch.tensor(bits.view("f")), torch.linspace(-90, 90, 9999), torch.tensor(special)]
    )
    x = x[~((x != 0) & (x.abs() < torch.finfo().tiny))]  # denormals are flushed to zero
    function = getattr(torch, name)
    exact = function(x.double()).float()
    assert_close(CompiledStep(function)(x), exact, rtol=5e-7, atol=2e-38, equal_nan=True)


@pytest.mark.parametrize(
    "function",
    [
        torch.relu,
        lambda x: x.clamp(-1, 1),
        lambda x: torch.ones(40).minimum(x),
        lambda x: x.amax(0),
        lambda x: x.amin(0),
        lambda x: x.softmax(0),
    ],
)
@pytest.mark.parametrize("position", [0, 21, 39])
def test_nan_is_never_hidden(function, position):
    x = torch.ones(40)
    x[position] = math.nan
    assert torch.equal(CompiledStep(function)(x).isnan(), function(x).isnan())


def test_an_index_out_of_range_gives_nan_and_reads_no_other_memory():
    step, x = CompiledStep(lambda x, index: x.gather(0, index)), torch.tensor([5.0, 6.0])
    assert step(x, torch.tensor([1, 0, 1])).tolist() == [6, 5, 6]
    assert step(x, torch.tensor([-1, 0, 10**12])).isnan().tolist() == [True, False, True]


def test_loops_are_not_fused_where_one_reads_other_elements_than_another_writes():
    def function(x):
        doubled = x * 2
        return doubled.t() + doubled.add_(1)

    x = torch.randn(64, 64)
    assert_close(CompiledStep(function)(x), function(x))


def test_results_do_not_depend_on_the_number_of_threads():
    def run(threads):
        step = CompiledStep(with_gradients(lambda x, w: ((x @ w).tanh() @ w).softmax(1).sum(0)))
        with torch_threads(threads):
            return {step(*given).numpy().tobytes() for _ in range(20)}

    given, _ = pair(1, (700, 300), (300, 300))
    assert len(run(1) | run(2) | run(7)) == 1


@pytest.mark.parametrize("seed", range(8))
def test_branches_give_the_same_bits_in_either_order(seed, monkeypatch):
    def twins(x, *weights):
        chance, values = random.Random(seed), [x.tanh()]
        for _ in range(4):
            first, second, kind = chance.choice(values), chance.choice(values), chance.random()
            halves = [(first @ w).relu() @ w + second for w in chance.sample(weights, 2)]
            values += halves if kind < 0.5 else [torch.stack(halves).amin(0) / 9]
        return sum(values).tanh()

    def run(threads, as_thread):
        monkeypatch.setattr(job._WORKERS, "run", lambda at, n, *_: runner()(at, n, as_thread, 0))
        with torch_threads(threads):
            return CompiledStep(with_gradients(twins))(*given).numpy().tobytes()

    given, stages, plan = pair(seed, *[(24, 24)] * 4)[0], [], program.in_stages
    monkeypatch.setattr(branches, "_MIN_WORK", 1)
    monkeypatch.setattr(program, "in_stages", lambda *x: stages.extend(plan(*x)) or plan(*x))
    assert run(1, 0) == run(2, 0) == run(2, 1)
    assert any(len(stage) == 2 for stage in stages)


def test_two_independent_products_balance_a_chain_of_two():
    """As in twin critics' backward pass, whose first two products follow from the same gradient."""
    a, b, c, d, x, y, w = (temporary((256, 256)) for _ in range(7))
    apart, chain = [Product(a, x, w), Product(b, w, x)], [Product(c, y, w), Product(d, c, w)]
    [stage] = branches.in_stages([*apart, *chain], 2)
    assert apart in stage
    assert chain in stage
