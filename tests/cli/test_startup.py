import os
import subprocess
import sys

import pytest

from natjax.cli.cache import enable_compilation_cache

FOLDER = "JAX_COMPILATION_CACHE_DIR"


@pytest.fixture
def environment(tmp_path, monkeypatch):
    variables = {"XDG_CACHE_HOME": str(tmp_path)}
    monkeypatch.setattr(os, "environ", variables)
    return variables


def test_help_imports_no_heavy_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "natjax", "learn", "--help"]
    variables = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=variables)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--max-parents" in done.stdout and "typer" in imported
    assert imported.isdisjoint({"jax", "numpy", "pandas", "pyarrow"})


def test_the_cache_is_private(environment, tmp_path):
    enable_compilation_cache()
    assert environment[FOLDER] == str(tmp_path / "natjax" / "jax")
    assert (tmp_path / "natjax").stat().st_mode & 0o777 == 0o700


def test_a_folder_that_others_can_write_to_is_not_used(environment, tmp_path):
    (tmp_path / "natjax").mkdir()
    (tmp_path / "natjax").chmod(0o777)
    enable_compilation_cache()
    assert FOLDER not in environment


def test_the_users_own_cache_is_kept(environment):
    environment[FOLDER] = "elsewhere"
    enable_compilation_cache()
    assert environment[FOLDER] == "elsewhere"
