"""The losses that a net can be trained by, and what its score means under each."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


class Loss(ABC):
    """Every loss is least where the estimate equals the target (3), 2 P(bit = 1) - 1."""

    @abstractmethod
    def terms(self, scores: Tensor, targets: Tensor) -> Tensor:
        """The loss of each score."""

    @abstractmethod
    def estimate(self, scores: Tensor) -> Tensor:
        """The estimates of the target that the scores stand for."""

    @abstractmethod
    def log_odds(self, scores: Tensor) -> Tensor:
        """log P(1)/P(0)."""


class Squared(Loss):
    """The paper's loss (8). A score is the estimate itself."""

    def terms(self, scores: Tensor, targets: Tensor) -> Tensor:
        return 0.5 * (scores - targets) ** 2

    def estimate(self, scores: Tensor) -> Tensor:
        return scores

    def log_odds(self, scores: Tensor) -> Tensor:
        """A regression output is noisy near +-1, so it is never quite certain."""
        return 2 * scores.clamp(-0.99, 0.99).atanh() + 10 * (scores - scores.clamp(-0.99, 0.99))


class Logistic(Loss):
    """The cross-entropy from the target's probability. A score is a log-odds.

    Sure frames cost almost nothing, so the net spends its neurons on the decision boundary.
    """

    def terms(self, scores: Tensor, targets: Tensor) -> Tensor:
        chances = (1 + targets.to(scores.dtype)) / 2
        return binary_cross_entropy_with_logits(scores, chances, reduction="none")

    def estimate(self, scores: Tensor) -> Tensor:
        return torch.tanh(scores / 2)

    def log_odds(self, scores: Tensor) -> Tensor:
        return scores


LOSSES: dict[str, Loss] = {"mse": Squared(), "logistic": Logistic()}
