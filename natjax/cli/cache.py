"""JAX's persistent compilation cache, which spares later runs the compilations of earlier ones."""

import os
from pathlib import Path


def enable_compilation_cache() -> None:
    """Call before importing JAX. The user's own JAX settings are kept."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := _private_folder()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    # By default JAX keeps only compilations of a second or more, and most of ours are shorter.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _private_folder() -> Path | None:
    """None unless the folder is the user's alone: whoever can write to it can run code as the user."""
    try:
        base = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (base if base.is_absolute() else Path.home() / ".cache") / "natjax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except (OSError, RuntimeError):
        return None
    is_private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
    return folder / "jax" if is_private else None
