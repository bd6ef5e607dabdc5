"""The codes whose length the search minimises. Lengths are in nats."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from natjax.errors import OptionError
from natjax.models import NAT, LocalModel

PENALTY = 0.6


@dataclass(frozen=True)
class Code:
    rows: float
    variables: int
    penalty: float = PENALTY

    def graph(self, parents: int) -> float:
        """The cost of naming a set of parents. A penalty below the default scales it down too."""
        choices = parents * math.log(self.variables) - math.lgamma(parents + 1)
        return choices * min(1.0, self.penalty / PENALTY)

    def price(self, parameters: int, bits: float) -> float:
        """The cost of parameters, each at `penalty` times half the log of the rows, and of structure bits."""
        return self.penalty * math.log(max(self.rows, 2)) / 2 * parameters + math.log(2) * bits

    def parts(self, model: LocalModel) -> tuple[float, float, float]:
        """The cost of a family's arcs, of its model's structure and of its parameters."""
        arcs = len(model.shape) - 1
        return self.graph(arcs), self.price(0, model.structure_bits), self.price(model.num_parameters, 0)


@dataclass(frozen=True)
class PaperCode(Code):
    """Equations 7 to 15 of Xiang and Wang: a leak is one more node, and a PCI pattern names a tree."""

    penalty: float = 1.0
    leaks: int = 0

    def graph(self, parents: int) -> float:
        return parents * math.log(self.variables + self.leaks)

    def parts(self, model: LocalModel) -> tuple[float, float, float]:
        causes = len(model.shape) - 1 + _has_leak(model)
        bits = causes * (causes - 1) / 2 if isinstance(model, NAT) else model.structure_bits
        return self.graph(causes), self.price(0, bits), self.price(model.num_parameters, 0)

    def counting(self, models: Iterable[LocalModel]) -> "PaperCode":
        """The code for a network of these models."""
        return replace(self, leaks=sum(map(_has_leak, models)))


def code_for(method: str, rows: float, variables: int, penalty: float | None = None) -> Code:
    codes = {"greedy": Code, "paper": PaperCode}
    if method not in codes:
        raise OptionError(f'method must be "greedy" or "paper", not {method!r}.')
    code = codes[method](rows, variables)
    return code if penalty is None else replace(code, penalty=penalty)


def _has_leak(model: LocalModel) -> bool:
    return isinstance(model, NAT) and model.has_leak
