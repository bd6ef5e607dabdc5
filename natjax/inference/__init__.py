"""Inference on codes. It sees a graph and each model's `factors` and `log_probs`, never its kind."""

from natjax.inference.decomposition import Outline, cost, outline
from natjax.inference.differentiable import log_evidence, log_joint, posteriors
from natjax.inference.gibbs import complete

__all__ = ["Outline", "complete", "cost", "log_evidence", "log_joint", "outline", "posteriors"]
