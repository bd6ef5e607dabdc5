"""Model files. The suffix chooses the format."""

import gzip
from pathlib import Path

from natjax.errors import FormatError, ModelError
from natjax.files import AnyPath, replacing
from natjax.formats import native
from natjax.network import Network


def load(path: AnyPath) -> Network:
    """The network in a model file."""
    with (gzip.open if Path(path).suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        try:
            return native.read(file.read())
        except (FormatError, ModelError) as error:
            raise FormatError(f"Cannot load {path}: {error}") from None


def save(net: Network, path: AnyPath) -> None:
    """Write a model file, whole or not at all."""
    data = native.write(net).encode()
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(data, mtime=0) if Path(path).suffix == ".gz" else data)
