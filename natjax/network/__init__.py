"""The value that users hold."""

from natjax.network.network import Network
from natjax.network.node import Node

__all__ = ["Network", "Node"]
