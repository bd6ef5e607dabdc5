"""The `natjax` command. JAX and pandas are imported only inside commands, so that `--help` is immediate."""

from natjax.cli.app import main, run

__all__ = ["main", "run"]
