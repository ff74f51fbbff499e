"""weir's imports. `weir build` generates the bindings, so they exist only inside a module.

They are looked up on first use, which lets `import weir` work in an editor or a unit test.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("host", "script", "text"):
        raise AttributeError(name)
    try:
        globals()[name] = import_module(f"wit_world.imports.{name}")
    except ModuleNotFoundError:
        raise RuntimeError("this works only inside weir: try `weir test`") from None
    return globals()[name]
