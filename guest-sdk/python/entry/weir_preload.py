"""Imports, at build time, what a module may import later.

A built module is a snapshot of the interpreter, with no files to import from.
"""

import ast
import linecache
import sys
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

# What the standard library itself imports on first use.
ON_FIRST_USE = """
    _strptime copyreg traceback tokenize unicodedata warnings encodings.ascii encodings.cp1252
    encodings.idna encodings.latin_1 encodings.punycode encodings.raw_unicode_escape
    encodings.unicode_escape encodings.utf_8_sig encodings.utf_16 encodings.utf_16_be
    encodings.utf_16_le
""".split()  # noqa: SIM905


def _import(name: str, is_certain: bool = False) -> None:
    try:
        import_module(name)
    except ImportError:
        # Any other may be one that the program guards, or never reaches.
        if is_certain:
            raise


def preload_file(path: str, package: str | None) -> None:
    """Imports all that a file names, also inside functions, and keeps its lines for tracebacks."""
    lines = linecache.getlines(path)
    # With no time of change, the entry is never checked against the file.
    linecache.cache[path] = (0, None, lines, path)
    tree = ast.parse("".join(lines), path)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                _import(alias.name, node in tree.body)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            name = resolve_name("." * node.level + (node.module or ""), package)
            _import(name, node in tree.body)
            for alias in node.names:
                if not hasattr(sys.modules.get(name), alias.name):
                    _import(f"{name}.{alias.name}")


def preload(folder: Path) -> None:
    """Does that for every file of the folder that has been imported, or is on the way."""
    for name in ON_FIRST_USE:
        _import(name)
    done: set[str] = set()
    while waiting := [
        module
        for module in list(sys.modules.values())
        if (path := getattr(module, "__file__", None))
        and path not in done
        and Path(path).is_relative_to(folder)
    ]:
        for module in waiting:
            done.add(str(module.__file__))
            preload_file(str(module.__file__), module.__package__)
