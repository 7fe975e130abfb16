"""Joins C files into one translation unit, and keeps their names out of the way of a host that links them in."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence

_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)
_GUARD = re.compile(r"^#ifndef (RINGLET_\w+_H)\n#define \1$", re.MULTILINE)
_VISIBILITY = re.compile(r'^#pragma GCC visibility .*\n|__attribute__\(\(visibility\("default"\)\)\) ', re.MULTILINE)
# These rely on the sources' format: only what is at file scope starts in the first column.
_START = r"^(?=[a-z])(?!static|typedef|extern|enum|struct)"
_DEFINITION = re.compile(_START + r"[\w *]*?(\w+)(?:\([^;{}]*\) \{|(?:\[\])? = )", re.MULTILINE)
_EXTERNAL = re.compile(r"^extern [\w *]*?(\w+)(?:\[\])?;\n", re.MULTILINE)
_DECLARATION = re.compile(_START + r"[\w *]*?(\w+)(?:\(|(?:\[\])? = )", re.MULTILINE)


def joined(sources: Mapping[str, str], units: Sequence[str]) -> str:
    """The units in order, with the text of each header where it is first included. Paths are keys of `sources`."""
    included = set()

    def expanded(path: str) -> str:
        text = sources[path]
        if _GUARD.search(text):
            if path in included:
                return ""
            included.add(path)

        def header(match: re.Match[str]) -> str:
            return expanded(posixpath.normpath(posixpath.join(posixpath.dirname(path), match[1])))

        return _INCLUDE.sub(header, text)

    return "\n".join(map(expanded, units))


def external_names(text: str) -> set[str]:
    """Those of the functions and tables that the text defines without `static`."""
    return set(_DEFINITION.findall(text))


def made_private(text: str) -> str:
    """Gives internal linkage, through the macro PRIVATE, to every function and table that the text defines."""
    text = _VISIBILITY.sub("", text)
    defined = external_names(text)
    text = _EXTERNAL.sub(lambda match: "" if match[1] in defined else match[0], text)
    return _DECLARATION.sub(lambda match: f"PRIVATE {match[0]}" if match[1] in defined else match[0], text)
