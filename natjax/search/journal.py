"""Checkpoints. A search is deterministic, so a record of its costly results lets it be replayed quickly."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from natjax.errors import OptionError
from natjax.files import AnyPath
from natjax.models import LocalModel
from natjax.models.learning import Fit

Result = TypeVar("Result")


class Journal:
    """A line of JSON for each result, appended as it is found. Without a file it remembers nothing."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        self._file, self._is_replaying = file, True

    def remember(self, compute: Callable[[], Result]) -> Result:
        """The next result in the file, or else that of `compute`. Results are lists of numbers and fits."""
        if self._file is None:
            return compute()
        if self._is_replaying:
            start, line = self._file.tell(), self._file.readline()
            if line.endswith(b"\n"):
                return _parse(line, self._file.name)
            self._file.truncate(start)  # A killed run may have left half a line.
            self._is_replaying = False
        result = compute()
        self._file.write(json.dumps(result, default=_saved).encode() + b"\n")
        self._file.flush()
        return result

    def fits(self, compute: Callable[[], list[Fit | None]]) -> list[Fit | None]:
        return [fit and Fit(*fit) for fit in self.remember(compute)]


@contextmanager
def journal_at(path: AnyPath | None, *inputs: Any) -> Iterator[Journal]:
    """The journal of a run on these inputs. A file that holds anything else is refused and left alone."""
    if path is None:
        yield Journal()
        return
    digest = hashlib.sha256(version("natjax").encode())
    for part in _plain_parts(inputs):
        digest.update(part)
    heading = json.dumps({"natjax checkpoint": digest.hexdigest()}).encode() + b"\n"
    with Path(path).expanduser().open("a+b") as file:
        file.seek(0)
        found = file.readline(len(heading))
        if not found:
            file.write(heading)
            file.flush()
        elif found != heading:
            raise OptionError(
                f"{path} is not a checkpoint of this run: the data, the options or natjax's version differ. "
                "Delete it, or name another file."
            )
        yield Journal(file)


def _plain_parts(value: Any) -> Iterator[bytes | memoryview]:
    """Bytes that are the same in every process. A function is known by its name."""
    if isinstance(value, np.ndarray):
        yield np.ascontiguousarray(value.T).data
    elif is_dataclass(value) and not isinstance(value, type):
        yield from _plain_parts([type(value), *(getattr(value, field.name) for field in fields(value))])
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _plain_parts(part)
    else:
        yield (getattr(value, "__qualname__", "") if callable(value) else repr(value)).encode() + b";"


def _saved(part: LocalModel | np.ndarray) -> Any:
    return (
        part.tolist() if isinstance(part, np.ndarray) else {"natjax kind": part.kind, "model": part.to_dict()}
    )


def _parse(line: bytes, path: str) -> Any:
    def revive(saved: dict[str, Any]) -> Any:
        kind = saved.get("natjax kind")
        return saved if kind is None else LocalModel.kinds()[kind].from_dict(saved["model"])

    try:
        return json.loads(line, object_hook=revive)
    except (ValueError, KeyError, TypeError) as error:
        raise OptionError(f"The checkpoint {path} is damaged ({error}). Delete it to start again.") from None
