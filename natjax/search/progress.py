"""Telling the user how a search is going, and stopping it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from natjax.network import Network

_QUIET_SECONDS = 2


class Progress(NamedTuple):
    """The best network after one round of the search."""

    stage: str
    arcs: int
    bits: float

    @classmethod
    def of(cls, stage: str, arcs: int, nats: float) -> "Progress":
        return cls(stage, arcs, nats / math.log(2))


Listener: TypeAlias = Callable[[Progress], object]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped `learn`. `network` is the best that it had found."""

    def __init__(self, network: Network) -> None:
        super().__init__("The search was stopped; this exception's `network` is the best found so far.")
        self.network = network


@contextmanager
def listening(progress: bool | Listener | None) -> Iterator[Listener]:
    """The user's own listener, or a bar: always if True, and if None on a long run that someone can see."""
    if callable(progress):
        yield progress
        return
    from tqdm import tqdm

    hidden, delay = (None, _QUIET_SECONDS) if progress is None else (not progress, 0)
    with tqdm(desc="Learning", unit=" rounds", disable=hidden, delay=delay, leave=False) as bar:

        def show(now: Progress) -> None:
            bar.set_postfix_str(f"{now.stage}: {now.arcs:,} arcs, {now.bits:,.0f} bits", refresh=False)
            bar.update()

        yield show
