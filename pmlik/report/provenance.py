"""The section on how to make the report again."""

import os
import platform
import re
import shlex
from importlib import metadata
from pathlib import PureWindowsPath

from pmlik.model import Model
from pmlik.report.page import Block, Code, Section, Text
from pmlik.storage import recipe

_PACKAGES = ("pmlik", "pymc", "pytensor", "arviz", "nutpie", "numpy", "scipy", "pandas", "formulaic")
_ROOTED = re.compile(r"(--?[\w-]+=|-o)?((?:/|~[\w.-]*/|\.\./|[A-Za-z]:[\\/]|\\\\).*)", re.DOTALL)


def _local(word: str) -> str:
    found = _ROOTED.fullmatch(word)
    return (found[1] or "") + PureWindowsPath(found[2]).name if found else word


def without_paths(command: str) -> str:
    """The command with each path that reaches outside the working directory cut to its file name."""
    words = shlex.split(command, posix=os.name == "posix")
    local = [_local(word) for word in words]
    return command if local == words else shlex.join(local)


def python_code(model: Model, name: str, seed: int, **options: object) -> str:
    keywords = "".join(f", {key}={value!r}" for key, value in options.items())
    return f"{recipe(model).rstrip()}\nmodel.report({name!r}, random_seed={seed!r}{keywords})"


def provenance_section(code: str, seed: int) -> Section:
    versions = [f"Python {platform.python_version()}", *(f"{p} {metadata.version(p)}" for p in _PACKAGES)]
    blocks: list[Block] = [Code(code), Text(f"Random seed {seed}. Made with {', '.join(versions)}.")]
    return Section("reproduce", "Reproduce this report", blocks)
