"""Has pip install into the command's own home, when no virtual environment is active.

pip does that by itself if it may not write Python's own folder. But it asks `os.access`, which does
not know of Landlock.
"""

import os
import sys
from typing import Any

real_access = os.access


def access(path: Any, mode: int, **options: Any) -> bool:
    is_pythons = isinstance(path, str) and path.startswith(sys.prefix + os.sep)
    return not (is_pythons and mode == os.W_OK) and real_access(path, mode, **options)


if any(
    os.path.basename(word).startswith("pip") for word in getattr(sys, "orig_argv", sys.argv)[:3]
):
    os.access = access
