"""Recover the arcs of a rank-2 network from conditional queries (Barik and Honorio)."""

from natjax.recovery.black_box import BlackBoxError
from natjax.recovery.blankets import markov_blankets
from natjax.recovery.fourier import degree_two_design, degree_two_terms, table_rank, walsh_hadamard
from natjax.recovery.l1 import L1Solution, solve_l1
from natjax.recovery.verbs import Recovery, recover

__all__ = [
    "BlackBoxError",
    "L1Solution",
    "Recovery",
    "degree_two_design",
    "degree_two_terms",
    "markov_blankets",
    "recover",
    "solve_l1",
    "table_rank",
    "walsh_hadamard",
]
