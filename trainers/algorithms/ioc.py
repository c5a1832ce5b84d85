"""The interest-option-critic (Khetarpal et al. 2020, arXiv 2001.00271)."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from ..batches import Inputs
from ..critics.option_value import OptionAdvantages
from ..networks.distributions.discrete import Categorical
from ..policies.options import OptionPolicy
from .ppoc import PPOC


class InterestOptionPolicy(OptionPolicy):
    """An option starts in proportion to I(s, o) pi(o | s), where its interest I is in [0, 1]."""

    SCORES = 2

    def over_options(self, inputs: Inputs, outputs: Tensor) -> Categorical:
        *_, logits, interest = self.split_outputs(outputs)
        return Categorical(logits + logsigmoid(interest))


class IOC(PPOC):
    """PPOC with a learned interest function for each option (Khetarpal et al. 2020)."""

    Policy = InterestOptionPolicy

    def start_term(self, inputs: Inputs, outputs: Tensor, advantages: OptionAdvantages) -> Tensor:
        """The interest gradient, beta sum_o Q(s, o) grad pi_I(o | s) (theorem 1).

        Each state is weighted by the probability that a new option starts there.
        """
        beta = self.policy.termination(inputs, outputs).detach().squeeze(1)
        return beta * super().start_term(inputs, outputs, advantages)
