"""The inputs of a build: texts, files, and the files that those include."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._values import c_string
from .errors import BadArgumentError

Code = str | bytes | os.PathLike[str]
"""Source or compiled code itself, or a path such as a `pathlib.Path` to the file that holds it."""
Folders = Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Input:
    """One input of a link. The fields after `name` are for source."""

    kind: Literal["source", "ptx", "cubin", "fatbin", "ltoir"]
    data: Code
    name: str | None = None
    options: Sequence[str] | None = None
    headers: Mapping[str, str] | None = None
    names: Sequence[str] | None = None
    include_folders: Folders = ()


def contents(code: Code) -> str | bytes:
    return Path(code).read_bytes() if isinstance(code, os.PathLike) else code


def _split_folders(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """Separates the folders of -I options, which only this process can read, from the others."""
    others, folders, words = [], [], iter(options)
    for word in words:
        if word in ("-I", "--include-path"):
            folders.append(next(words, ""))
        elif word.startswith("--include-path="):
            folders.append(word.partition("=")[2].strip())
        elif word.startswith("-I"):
            folders.append(word[2:].removeprefix("=").strip())
        else:
            others.append(word)
    if "" in folders:
        raise BadArgumentError("the option -I needs a folder")
    return others, folders


class OpenInput:
    """An input while it is built. It gathers the files that the daemon's preprocessor asks for."""

    def __init__(self, given: Input) -> None:
        for field in ("options", "names", "include_folders"):
            if isinstance(value := getattr(given, field), str | os.PathLike):
                raise BadArgumentError(f"{field} must be a list, not the single {value!r}")
        self.data = contents(given.data)
        options, folders = _split_folders(given.options or ())
        self._fields = {"options": options or None, "headers": given.headers, "names": given.names}
        path = c_string(given.data) if isinstance(given.data, os.PathLike) else None
        searched = tuple(map(c_string, [*given.include_folders, *folders]))
        self._includes = None
        if searched or (path and given.kind == "source"):
            text = self.data.encode() if isinstance(self.data, str) else self.data
            if b"\0" in text:
                name = os.fsdecode(path) if path else "the source"
                raise BadArgumentError(f"{name} holds NUL bytes; save it as UTF-8 text")
            self._includes = _native.Includes(text, path, searched)

    def fields(self) -> dict[str, Any]:
        return {**self._fields, **(self._includes.fields() if self._includes else {})}

    def finds_any(self, paths: list[bytes]) -> bool:
        """Takes in the files at those paths, and notes which do not exist."""
        return self._includes is not None and self._includes.answer(_native.pack(paths, repr))
