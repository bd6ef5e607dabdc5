"""How a question is to be answered."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, TypeAlias

from natjax.errors import OptionError

Method: TypeAlias = Literal["auto", "exact", "sample"]

SAMPLES = 4_000
"""The effective number of draws aimed at, which gives standard errors of about 0.01 at most."""


@dataclass(frozen=True)
class Options:
    method: Method = "auto"
    samples: int = SAMPLES
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in ("auto", "exact", "sample"):
            raise OptionError(f'There is no method {self.method!r}. Pass "auto", "exact" or "sample".')
        check_count("samples", self.samples, least=1)
        check_count("seed", self.seed, least=0)


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number, {least} or more, not {value!r}.")
