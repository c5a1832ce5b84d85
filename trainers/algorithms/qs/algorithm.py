"""Q-learning, SARSA and expected SARSA on a table (Sutton and Barto 2018, chapter 6)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from ...batches import Inputs, Transitions
from ...contract import Spec, UserError
from ...experience.replay import ReplayBuffer
from ...policies.exploration import ExplorationPolicy
from ...settings import TINY, OffPolicy, setting, structural, with_default
from ...state_keys import state_keys
from .table import QTable


class Lookup(ExplorationPolicy):
    is_random = False
    network: Any

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.best(self.network(inputs), masks)
        return actions, actions

    def best(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return self.branches.legal(self.branches.table(outputs), masks).argmax(2).float()

    def try_out(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        return self.best(outputs, masks), exploration_state

    def _network(self, design: Any, generator: torch.Generator) -> Any:
        return QTable(self.spec, design.bins, design.span)


class Tabular:
    """A table's entry moves toward the reward plus the best, the next or the mean next value."""

    @dataclass(frozen=True)
    class Settings(OffPolicy):
        rule: Literal["q_learning", "sarsa", "expected_sarsa"] = setting(
            "q_learning", "Which next value is backed up"
        )
        bins: int = structural(6, "Cells that each number's range is cut into", 2, 1024)
        span: float = structural(1.0, "That range runs from minus this to this", TINY)
        lr: float = setting(0.2, "The share of an error that an update removes", 0, 1)
        anneal: bool = with_default(OffPolicy, "anneal", True)
        batch_size: int = setting(64, "Rows in a minibatch", 1, 4096)
        rollout: int = with_default(OffPolicy, "rollout", 4)
        updates_per_frame: float = with_default(OffPolicy, "updates_per_frame", 0.125)
        epsilon: float = with_default(OffPolicy, "epsilon", 0.1)
        hidden: ClassVar = ()  # type: ignore[misc]
        normalize: ClassVar = False  # type: ignore[misc]
        network: ClassVar = None  # type: ignore[misc]
        encoder: ClassVar = None  # type: ignore[misc]

    Policy = Lookup
    Buffer = ReplayBuffer
    actions = ("discrete",)
    observations = "categories, a few numbers"
    STATE = state_keys("generator", "policy")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        if settings.rnn or spec.encoded:
            raise UserError("A table has no room for a memory, pictures or sets. Choose -a dqn.")
        self.settings, self.generator = settings, generator
        self.policy = Lookup(spec, settings, generator)

    @torch.no_grad()
    def update(self, batch: Transitions, progress: float) -> dict[str, float | Tensor]:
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
        best = policy.branches.legal(values, masks).amax(2)
        if self.settings.rule == "q_learning":
            return best
        if self.settings.rule == "expected_sarsa":
            even = policy.branches.legal(torch.zeros_like(values), masks).softmax(2)
            return best.lerp((even * values).sum(2), epsilon)
        random = values.gather(2, policy.any_choice(rows, masks, self.generator).long()[..., None])
        strays = torch.rand(rows, 1, generator=self.generator).to(policy.device) < epsilon
        return random.squeeze(2).where(strays, best)
