"""Keeps this Python from finding, in the user's checkout, a module that the change has removed.

The worker puts this file on PYTHONPATH, with the file `folders` beside it. That lists the top of the
checkout, the top of the worktree, and the checkout's folders that an editable install imports from.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def leave_checkout() -> None:
    here = os.path.dirname(__file__)
    with open(os.path.join(here, "folders"), "rb") as file:
        checkout, worktree, *sources = map(os.fsdecode, file.read().split(b"\0"))
    sys.path[:] = [it for it in sys.path if it != here and os.path.realpath(it) not in sources]

    def moved(path: str) -> str:
        real = os.path.realpath(path)
        is_inside = (real + os.sep).startswith(checkout + os.sep)
        is_moved = (real + os.sep).startswith(worktree + os.sep)
        return worktree + real[len(checkout) :] if is_inside and not is_moved else path

    # For a flat layout, setuptools installs a finder with a table of where each package is.
    for name, finder in list(sys.modules.items()):
        if name.startswith("__editable__"):
            packages = getattr(finder, "MAPPING", {})
            packages.update({package: moved(path) for package, path in packages.items()})
            for paths in getattr(finder, "NAMESPACES", {}).values():
                paths[:] = map(moved, paths)


def run_hidden_namesake() -> None:
    """Python runs only the first `sitecustomize`, and the environment may have its own."""
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


leave_checkout()
run_hidden_namesake()
