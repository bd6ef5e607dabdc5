"""Model files: natjax's own, and those of other tools."""

from natjax.formats.dispatch import load, save
from natjax.formats.graph import to_networkx

__all__ = ["load", "save", "to_networkx"]
