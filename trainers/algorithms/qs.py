"""Q-learning, SARSA and expected SARSA on a table (Sutton and Barto 2018, chapter 6)."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ..batches import Inputs, Transitions
from ..contract import UserError
from ..experience.replay import ReplayBuffer
from ..policies.exploration import ExplorationPolicy
from ..privileged import SensorView, policy_spec, policy_view
from ..setting_fields import TINY, fixed, setting, structural
from ..settings import NoCloning, OffPolicy
from .base import Algorithm, Metrics, Spec, state_keys

_MAX_ENTRIES = 2**24  # float32 counts exactly up to here


class QTable(nn.Module):
    """Takes the place of a `Network`, with a row for each state and a column for each choice.

    A state's row is a mixed-radix number, whose digits are its categories and its binned values.
    """

    edges: Tensor  # [width, bins - 1], the bin edges of each column of the input vector
    strides: Tensor  # [width], what passing one of those edges adds to the row
    offsets: Tensor  # [D], the first column of each branch

    def __init__(self, spec: Spec, bins: int, span: float, view: SensorView | None = None) -> None:
        super().__init__()
        self.view, spec = view, view.narrowed(spec) if view else spec
        bin_edges = torch.linspace(-span, span, bins + 1, dtype=torch.float64)[1:-1].tolist()
        states, choices = 1, sum(spec.branches)
        strides, edges = list[int](), list[list[float]]()
        for sensor in spec.observations.values():
            sizes = [stop - first for first, stop in sensor.entry_ranges]
            for radix in sizes or [bins] * math.prod(sensor.shape):
                if sensor.categories:  # one-hot columns, of which one passes its first edge
                    strides += [states * digit for digit in range(radix)]
                    edges += [[0.5, *[2.0] * (bins - 2)]] * radix
                else:
                    strides.append(states)
                    edges.append(bin_edges)
                states *= radix
                if states * choices > _MAX_ENTRIES:
                    raise UserError(
                        f"A table for {spec} would have over {_MAX_ENTRIES:,} entries. "
                        "Lower bins, or choose -a dqn."
                    )
        self.entries = nn.Parameter(torch.zeros(states, choices), requires_grad=False)
        offsets = [0, *itertools.accumulate(spec.branches[:-1])]
        for name, value in (("strides", strides), ("edges", edges), ("offsets", offsets)):
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32), persistent=False)

    def forward(self, inputs: Inputs) -> Tensor:
        return self.entries.index_select(0, self._rows(inputs))

    def step(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        return self(inputs), []

    def narrow_to_view(self) -> None:
        self.view = None

    def indices(self, inputs: Inputs, choices: Tensor) -> Tensor:
        """The index of each branch's choice in the flattened table, [B, D]."""
        return self._rows(inputs)[:, None] * self.entries.shape[1] + (self.offsets + choices).long()

    def _rows(self, inputs: Inputs) -> Tensor:
        inputs = self.view(inputs) if self.view else inputs
        passed = (self.edges < inputs.vector[:, :, None]).float().sum(2)
        return (passed * self.strides).sum(1).long()


class TabularPolicy(ExplorationPolicy):
    is_stochastic = False
    network: Any

    def __init__(self, spec: Spec, settings: "TabularQ.Settings", generator: torch.Generator):
        table = QTable(spec, settings.bins, settings.span, policy_view(spec, settings.critic_only))
        super().__init__(spec, settings, generator, table)

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.greedy(self.network(inputs), masks)
        return actions, actions

    def greedy(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return self.branches.masked(self.branches.table(outputs), masks).argmax(2).float()

    def exploratory_actions(
        self, outputs: Tensor, masks: Tensor | None, state: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        return self.greedy(outputs, masks), state


class TabularQ(Algorithm):
    """Tabular Q-learning, SARSA or expected SARSA (Sutton and Barto 2018)."""

    @dataclass(frozen=True)
    class Settings(NoCloning, OffPolicy):
        rule: Literal["q_learning", "sarsa", "expected_sarsa"] = setting("q_learning", "TD rule")
        bins: int = structural(6, "Bins for each continuous observation", 2, 1024)
        span: float = structural(1.0, "The bins cover the range from -span to span", TINY)
        lr: float = setting(0.2, "Learning rate", 0, 1)
        anneal: bool = True
        batch_size: int = setting(64, "Minibatch size", 1, 4096)
        rollout: int = 4
        updates_per_frame: float = 0.125
        epsilon: float = 0.1
        normalize_rewards: bool = False  # a table learns alike at any scale
        hidden: tuple[int, ...] = fixed(())
        normalize: bool = fixed(False)
        network: str | None = fixed(None)
        encoder: str | None = fixed(None)
        activation: None = fixed(None)
        max_log_std: float = fixed(4.0)

    Policy = TabularPolicy
    Buffer = ReplayBuffer
    actions = ("discrete",)
    observations = "discrete, or a small vector"
    STATE = state_keys("generator", "policy")
    policy: TabularPolicy

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        if settings.rnn or policy_spec(spec, settings.critic_only).encoded:
            raise UserError("A table has no room for a memory, images or sets. Choose -a dqn.")
        self.settings, self.generator = settings, generator
        self.policy = TabularPolicy(spec, settings, generator)

    @torch.no_grad()
    def update(self, batch: Transitions, progress: float) -> Metrics:
        """Q(s, a) += lr (r + gamma V(s') - Q(s, a)), averaged over the rows that share an entry."""
        table, lr = self.policy.network, self.settings.lr * self.settings.annealing(progress)
        entries, indices = table.entries.view(-1), table.indices(batch.inputs, batch.choices)
        targets = batch.rewards[:, None] + batch.discounts[:, None] * self.next_values(batch)
        errors, repeats = targets - entries[indices], (indices[:, None] == indices).sum(1)
        steps = lr * batch.weights[:, None] * errors / repeats
        entries.index_add_(0, indices.flatten(), steps.flatten())
        return {"lr": lr, "error": errors.abs().mean(1), "value_loss": errors.square()}

    def next_values(self, batch: Transitions) -> Tensor:
        """V(s'), [B, D]. SARSA samples a new next action: the stored one is an older policy's."""
        policy, masks, rows = self.policy, batch.next_masks, len(batch.rewards)
        values = policy.branches.table(policy.network(batch.next_inputs))
        best = policy.branches.masked(values, masks).amax(2)
        if self.settings.rule == "q_learning":
            return best
        if self.settings.rule == "expected_sarsa":
            uniform = policy.branches.masked(torch.zeros_like(values), masks).softmax(2)
            return best.lerp((uniform * values).sum(2), policy.epsilon)
        random = policy.random_choices(rows, masks, self.generator).long()
        explores = torch.rand(rows, 1, generator=self.generator).to(policy.device) < policy.epsilon
        return values.gather(2, random[..., None]).squeeze(2).where(explores, best)
