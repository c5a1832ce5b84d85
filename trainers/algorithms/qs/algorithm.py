"""Q-learning, SARSA and expected SARSA on a table (Sutton and Barto 2018, chapter 6)."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from ...batches import Inputs, Transitions
from ...contract import Spec, UserError
from ...experience.replay import ReplayBuffer
from ...policies.exploration import ExplorationPolicy
from ...setting_fields import TINY, fixed, setting, structural
from ...settings import OffPolicy
from ...state_keys import state_keys
from ..base import Algorithm, Metrics
from .table import QTable


class Lookup(ExplorationPolicy):
    is_stochastic = False
    network: Any

    def __init__(
        self, spec: Spec, settings: "Tabular.Settings", generator: torch.Generator
    ) -> None:
        super().__init__(spec, settings, generator, QTable(spec, settings.bins, settings.span))

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.greedy(self.network(inputs), masks)
        return actions, actions

    def greedy(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return self.branches.masked(self.branches.table(outputs), masks).argmax(2).float()

    def exploratory_actions(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        return self.greedy(outputs, masks), exploration_state


class Tabular(Algorithm):
    """Tabular Q-learning, SARSA or expected SARSA (Sutton and Barto 2018)."""

    @dataclass(frozen=True)
    class Settings(OffPolicy):
        rule: Literal["q_learning", "sarsa", "expected_sarsa"] = setting(
            "q_learning", "Which next value is backed up"
        )
        bins: int = structural(6, "Cells that each number's range is cut into", 2, 1024)
        span: float = structural(1.0, "That range runs from minus this to this", TINY)
        lr: float = setting(0.2, "The share of an error that an update removes", 0, 1)
        anneal: bool = True
        batch_size: int = setting(64, "Rows in a minibatch", 1, 4096)
        rollout: int = 4
        updates_per_frame: float = 0.125
        epsilon: float = 0.1
        hidden: tuple[int, ...] = fixed(())
        normalize: bool = fixed(False)
        network: str | None = fixed(None)
        encoder: str | None = fixed(None)

    Policy = Lookup
    Buffer = ReplayBuffer
    actions = ("discrete",)
    observations = "discrete, or a small vector"
    STATE = state_keys("generator", "policy")
    policy: Lookup

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        if settings.rnn or spec.encoded:
            raise UserError("A table has no room for a memory, pictures or sets. Choose -a dqn.")
        self.settings, self.generator = settings, generator
        self.policy = Lookup(spec, settings, generator)

    @torch.no_grad()
    def update(self, batch: Transitions, progress: float) -> Metrics:
        table, lr = self.policy.network, self.settings.lr * self.settings.annealing(progress)
        entries, places = table.entries.view(-1), table.places(batch.inputs, batch.choices)
        wanted = batch.rewards[:, None] + batch.discounts[:, None] * self.future(batch)
        errors = wanted - entries[places]
        repeats = (places[:, None] == places).sum(1)  # an entry moves by its rows' mean error
        steps = lr * batch.weights[:, None] * errors / repeats
        entries.index_add_(0, places.flatten(), steps.flatten())
        return {"lr": lr, "error": errors.abs().mean(1)}

    def future(self, batch: Transitions) -> Tensor:
        """[B, D]. SARSA draws its next action afresh, as the stored one is an older policy's."""
        policy, masks, rows = self.policy, batch.next_masks, len(batch.rewards)
        values, epsilon = policy.branches.table(policy.network(batch.next_inputs)), policy.epsilon
        best = policy.branches.masked(values, masks).amax(2)
        if self.settings.rule == "q_learning":
            return best
        if self.settings.rule == "expected_sarsa":
            even = policy.branches.masked(torch.zeros_like(values), masks).softmax(2)
            return best.lerp((even * values).sum(2), epsilon)
        random = values.gather(
            2, policy.random_choices(rows, masks, self.generator).long()[..., None]
        )
        strays = torch.rand(rows, 1, generator=self.generator).to(policy.device) < epsilon
        return random.squeeze(2).where(strays, best)
