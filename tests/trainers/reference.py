"""A reference implementation of the policy, in float64 and with `torch.distributions`."""

import torch
from torch.distributions import Categorical, Normal, kl_divergence


def parts(policy, weights, inputs):
    """The distribution of each part of the action, for a flat vector of weights."""
    shapes = [weight.shape for weight in policy.parameters()]
    pieces = weights.split([shape.numel() for shape in shapes])
    log_std, *layers = (piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True))
    x = inputs.vector.double()
    for index in range(0, len(layers), 2):
        x = (x.tanh() if index else x) @ layers[index].T + layers[index + 1]
    mean, *logits = x.split([policy.spec.continuous, *policy.spec.branches], 1)
    return [Normal(mean, log_std.exp()), *(Categorical(logits=branch) for branch in logits)]


def log_prob(policy, weights, inputs, choices):
    normal, *branches = parts(policy, weights, inputs)
    n = policy.spec.continuous
    chosen = (branch.log_prob(choices[:, n + i]) for i, branch in enumerate(branches))
    return normal.log_prob(choices[:, :n].double()).sum(1) + sum(chosen)


def entropy(policy, weights, inputs):
    normal, *branches = parts(policy, weights, inputs)
    return normal.entropy().sum(1) + sum(branch.entropy() for branch in branches)


def mean_kl(policy, old, new, inputs):
    pairs = zip(parts(policy, old, inputs), parts(policy, new, inputs), strict=True)
    return sum(kl_divergence(p, q).sum() for p, q in pairs) / len(inputs.vector)


def fisher(policy, weights, inputs):
    return torch.autograd.functional.hessian(
        lambda new: mean_kl(policy, weights, new, inputs), weights
    )


def score_gradient(algorithm, weights, rollout):
    """The policy gradient of one-step episodes, whose advantage is the reward minus the value."""
    advantages = (rollout.rewards - algorithm.critic.values(rollout.inputs)).double()
    advantages = (advantages - advantages.mean()) / advantages.std(correction=0)
    return torch.autograd.functional.jacobian(
        lambda w: (
            log_prob(algorithm.policy, w, rollout.inputs, rollout.choices) * advantages
        ).mean(),
        weights,
    )
