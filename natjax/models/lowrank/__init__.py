"""Low-rank tables (Barik and Honorio): sums of small tables, each over a few of the parents."""

from natjax.models.lowrank.model import LowRank

__all__ = ["LowRank"]
