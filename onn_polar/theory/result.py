"""A number together with how far it can be trusted."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["rigorous", "approximate", "vacuous"]


@dataclass(frozen=True)
class Result:
    """`rigorous`: proved, given its arguments and the conditions in `note`. `approximate`: it
    rests on the Gaussian approximation, a linearisation, a sample mean or an unknown constant.
    `vacuous`: it says no more than a trivial bound does. `rho` is the margin threshold, if any.
    """

    value: float
    status: Status
    note: str = ""
    rho: float | None = None

    def __float__(self) -> float:
        return self.value


def upper_bound(
    value: float, trivial: float, status: Status, note: str, rho: float | None = None
) -> Result:
    """A bound, which is vacuous from `trivial` upwards."""
    return Result(float(value), status if value < trivial else "vacuous", note, rho)


def weakest(*parts: Result | float) -> Status:
    """The status of a finite bound built from these. Plain numbers are taken as exact."""
    approximate = any(isinstance(part, Result) and part.status == "approximate" for part in parts)
    return "approximate" if approximate else "rigorous"
