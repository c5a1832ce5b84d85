import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from tests.trainers import reference
from tests.trainers.toys import spec, stir
from trainers.batches import Inputs
from trainers.optim.flat_params import FlatParams
from trainers.optim.natural import conjugate_gradient, fisher_product, line_search, natural_step
from trainers.policies.policy import Policy
from trainers.settings import PolicySettings


def system(seed, size=12):
    generator = torch.Generator().manual_seed(seed)
    root = torch.randn(size, size + 1, generator=generator, dtype=torch.float64)
    return root[:, 1:] @ root[:, 1:].T + torch.eye(size), root[:, 0]


@pytest.mark.parametrize("seed", range(5))
def test_conjugate_gradient_equals_a_dense_solve(seed):
    matrix, target = system(seed)
    solved = conjugate_gradient(matrix.mv, target, iterations=30)
    assert_close(solved, torch.linalg.solve(matrix, target), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("iterations", [1, 3, 30])
def test_a_natural_step_has_the_wanted_quadratic_kl_however_early_the_solve_stops(iterations):
    matrix, gradient = system(0)
    step = natural_step(gradient, matrix.mv, 0.1, iterations, kl=0.02)
    assert step @ (matrix + 0.1 * torch.eye(12)) @ step / 2 == pytest.approx(0.02, rel=1e-4)
    assert step @ gradient > 0


def test_no_gradient_gives_no_step():
    assert not natural_step(torch.zeros(3), torch.eye(3).mv, 0.1, 10, 0.01).any()


@pytest.mark.parametrize("branches", [(), (3,), (2, 4)])
def test_the_fisher_product_equals_the_dense_hessian_of_the_kl(branches):
    generator = torch.Generator().manual_seed(0)
    policy = stir(
        Policy(spec(3, 2, branches), PolicySettings(hidden=(4, 3), log_std=-0.5), generator)
    )
    weights, inputs = FlatParams(policy), Inputs(torch.randn(20, 3, generator=generator))
    product = fisher_product(policy.distribution(inputs, None), weights)
    columns = torch.stack([product(unit) for unit in torch.eye(len(weights.vector))])
    dense = reference.fisher(policy, weights.vector.double(), inputs)
    assert_close(columns.double(), dense, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_line_search_takes_the_longest_step_inside_a_quadratic_bound(seed):
    matrix, step = system(seed)
    weights = torch.zeros_like(step)
    fraction = line_search(weights, step, lambda: bool(weights @ matrix @ weights <= 1), 0.5, 20)
    longest = (step @ matrix @ step).rsqrt()
    assert fraction == 2 ** longest.log2().floor()
    assert_close(weights, fraction * step)


def test_a_line_search_that_finds_nothing_restores_the_weights():
    weights = torch.tensor([0.1, 0.7])
    assert line_search(weights, torch.ones(2), lambda: False, 0.5, 4) == 0
    assert torch.equal(weights, torch.tensor([0.1, 0.7]))


def test_trpo_does_not_wait_for_an_import_of_sympy():
    code = "import sys, trainers; trainers.train('CartPole-v1', algorithm='trpo', updates=1, "
    code += "copies=1, rollout=8, hidden=[2], eval_episodes=0); assert 'sympy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[3], check=True)
