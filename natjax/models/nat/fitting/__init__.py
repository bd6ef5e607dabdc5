"""Fitting a NAT: its single-causals, tree, inactive states and the order of its effect."""

from natjax.models.nat.fitting.learner import NATLearner
from natjax.models.nat.fitting.published import CompressingLearner

__all__ = ["CompressingLearner", "NATLearner"]
