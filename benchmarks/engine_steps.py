"""One optimizer step, written for each engine in the way that suits it.

An engine gives a function that takes `count` steps, and one that returns the weights as a vector.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

LR, BETAS, EPSILON, MAX_NORM = 3e-4, (0.9, 0.999), 1e-5, 0.5
OUTPUTS = 6
Engine = tuple[Callable[[], None], Callable[[], np.ndarray]]


class Problem:
    def __init__(self, rows: int, inputs: int, hidden: int, activation: str) -> None:
        draw: Any = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
        self.activation = activation
        self.x, self.y = draw((rows, inputs)), draw((rows, OUTPUTS))
        self.weights: list[np.ndarray] = []  # each layer's [outputs, inputs], and then its bias
        for before, after in itertools.pairwise([inputs, hidden, hidden, OUTPUTS]):
            self.weights += [draw((after, before)) / math.sqrt(before), draw(after) / 10]

    def vector(self) -> np.ndarray:
        return _flat(self.weights)

    def module(self) -> nn.Module:
        layers: list[nn.Module] = []
        for weight in self.weights[::2]:
            unit = nn.Tanh() if self.activation == "tanh" else nn.ReLU(inplace=True)
            layers += [nn.Linear(weight.shape[1], len(weight)), unit]
        module = nn.Sequential(*layers[:-1])
        nn.utils.vector_to_parameters(torch.from_numpy(self.vector()), module.parameters())
        return module


def _flat(arrays: Any) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def _weights_of(module: nn.Module) -> np.ndarray:
    return _flat(weight.detach().numpy() for weight in module.parameters())


def _rates() -> Iterator[np.float32]:
    """The learning rate of each step, with both of Adam's bias corrections."""
    for step in itertools.count(1):
        yield np.float32(LR * math.sqrt(1 - BETAS[1] ** step) / (1 - BETAS[0] ** step))


def eager(problem: Problem, count: int) -> Engine:
    module, x, y = problem.module(), torch.from_numpy(problem.x), torch.from_numpy(problem.y)
    weights, steps = [*module.parameters()], itertools.count(1)
    adam = torch.optim.Adam(weights, LR, BETAS, fused=True)

    def run() -> None:
        for step in itertools.islice(steps, count):
            adam.zero_grad()
            nn.functional.mse_loss(module(x), y).backward()
            nn.utils.clip_grad_norm_(weights, MAX_NORM, foreach=True)
            # torch adds epsilon after the bias correction, and the others before it.
            adam.param_groups[0]["eps"] = EPSILON / math.sqrt(1 - BETAS[1] ** step)
            adam.step()

    return run, partial(_weights_of, module)


def troupe(problem: Problem, count: int) -> Engine:
    from trainers.optim.adam import Adam
    from trainers.optim.compile import compilable
    from trainers.settings import OnPolicy

    module, batch = problem.module(), (torch.from_numpy(problem.x), torch.from_numpy(problem.y))

    @compilable
    def loss(x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.mse_loss(module(x), y)

    adam = Adam(module, loss, OnPolicy(betas=BETAS, max_grad_norm=MAX_NORM))

    def run() -> None:
        for _ in range(count):
            adam.step(batch, LR)

    return run, partial(_weights_of, module)


def _onnx_step(problem: Problem) -> str:
    """The graph, with a hand-written backward pass. The weights `w` are one vector."""
    (rows, inputs), size = problem.x.shape, len(problem.vector())
    numbers = {"one": 1, "scale": 2 / problem.y.size, "limit": MAX_NORM, "epsilon": EPSILON}
    numbers |= {"b1": BETAS[0], "c1": 1 - BETAS[0], "b2": BETAS[1], "c2": 1 - BETAS[1]}
    lines = [f"{name} = Constant<value_float={float(x)}>()" for name, x in numbers.items()]
    lists = {"sizes": [weight.size for weight in problem.weights], "flat": [-1], "first": [0]}
    lists |= {f"shape{i}": [*weight.shape] for i, weight in enumerate(problem.weights[::2])}
    lines += [f"{name} = Constant<value_ints={values}>()" for name, values in lists.items()]
    lines += ["f0, bias0, f1, bias1, f2, bias2 = Split(w, sizes)"]
    for i in range(3):
        lines += [f"w{i} = Reshape(f{i}, shape{i}) z{i} = Gemm<transB=1>(h{i}, w{i}, bias{i})"]
        lines += [f"h{i + 1} = {problem.activation.title()}(z{i})"] * (i < 2)
    lines += ["error = Sub(z2, y) d2 = Mul(error, scale)"]
    for i in (2, 1, 0):
        lines += [f"dw{i} = Gemm<transA=1>(d{i}, h{i}) g{i} = Reshape(dw{i}, flat)"]
        lines += [f"db{i} = ReduceSum<keepdims=0>(d{i}, first)"]
        if i:
            tanh = f"square{i} = Mul(h{i}, h{i}) slope{i} = Sub(one, square{i})"
            lines += [tanh if problem.activation == "tanh" else f"slope{i} = Sign(h{i})"]
            lines += [f"dh{i} = MatMul(d{i}, w{i}) d{i - 1} = Mul(dh{i}, slope{i})"]
    body = "\n".join(lines)
    return f"""<ir_version: 8, opset_import: ["": 17]>
    step (float[{rows}, {inputs}] h0, float[{rows}, {OUTPUTS}] y, float[1] rate,
          float[{size}] w, float[{size}] m, float[{size}] v)
      => (float[{size}] new_w, float[{size}] new_m, float[{size}] new_v) {{
        {body}
        g = Concat<axis=0>(g0, db0, g1, db1, g2, db2)
        gg = Mul(g, g) total = ReduceSum(gg) norm = Sqrt(total)
        ratio = Div(limit, norm) clip = Min(ratio, one)
        k1 = Mul(clip, c1) clip2 = Mul(clip, clip) k2 = Mul(clip2, c2)
        old_m = Mul(m, b1) more_m = Mul(g, k1) new_m = Add(old_m, more_m)
        old_v = Mul(v, b2) more_v = Mul(gg, k2) new_v = Add(old_v, more_v)
        root = Sqrt(new_v) below = Add(root, epsilon) above = Mul(new_m, rate)
        change = Div(above, below) new_w = Sub(w, change)
    }}"""


def onnx_runtime(problem: Problem, count: int) -> Engine:
    """Its inputs and outputs are bound once, and it updates the state in place."""
    import onnx.parser
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnx.parser.parse_model(_onnx_step(problem))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    weights, rate, rates = problem.vector(), np.zeros(1, np.float32), _rates()
    state = {"w": weights, "m": np.zeros_like(weights), "v": np.zeros_like(weights)}
    arrays: dict[str, np.ndarray] = {"h0": problem.x, "y": problem.y, "rate": rate, **state}
    binding = session.io_binding()
    for name, array in arrays.items():
        binding.bind_ortvalue_input(name, value := onnxruntime.OrtValue.ortvalue_from_numpy(array))
        if name in state:
            binding.bind_ortvalue_output(f"new_{name}", value)

    def run() -> None:
        for rate[0] in itertools.islice(rates, count):
            session.run_with_iobinding(binding)

    return run, lambda: arrays["w"]  # which also keeps the bound arrays alive


def xla(problem: Problem, count: int, scanned: bool = False) -> Engine:
    """It updates the state in place. If `scanned`, all the steps are in one call."""
    import jax
    from jax import numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    unit, rates = jnp.tanh if problem.activation == "tanh" else jax.nn.relu, _rates()

    def loss(weights: list[Any], x: Any, y: Any) -> Any:
        for i in (0, 2):
            x = unit(x @ weights[i] + weights[i + 1])
        return jnp.square(x @ weights[4] + weights[5] - y).mean()

    def step(state: Any, rate: Any, x: Any, y: Any) -> Any:
        gradients = jax.grad(loss)([weight for weight, _, _ in state], x, y)
        clip = jnp.minimum(MAX_NORM / jnp.sqrt(sum(jnp.vdot(g, g) for g in gradients)), 1)
        updated = []
        for (weight, m, v), gradient in zip(state, gradients, strict=True):
            m = BETAS[0] * m + (1 - BETAS[0]) * clip * gradient
            v = BETAS[1] * v + (1 - BETAS[1]) * jnp.square(clip * gradient)
            updated.append((weight - rate * m / (jnp.sqrt(v) + EPSILON), m, v))
        return updated

    def steps(state: Any, rates: Any, x: Any, y: Any) -> Any:
        return jax.lax.scan(lambda state, rate: (step(state, rate, x, y), None), state, rates)[0]

    compiled = jax.jit(steps if scanned else step, donate_argnums=0)
    state = jax.device_put([(w.T.copy(), 0 * w.T, 0 * w.T) for w in problem.weights])
    batch = jax.device_put((problem.x, problem.y))

    def run() -> None:
        nonlocal state
        coming = np.fromiter(rates, np.float32, count)
        for rate in [coming] if scanned else coming:
            state = compiled(state, rate, *batch)
        jax.block_until_ready(state)

    return run, lambda: _flat(np.asarray(weight).T for weight, _, _ in state)


ENGINES: dict[str, Callable[[Problem, int], Engine]] = {
    "torch, with its fused Adam": eager,
    "troupe": troupe,
    "onnxruntime": onnx_runtime,
    "JAX": xla,
    "JAX, many steps in a call": partial(xla, scanned=True),
}
