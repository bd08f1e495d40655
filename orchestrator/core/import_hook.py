"""How a definition imports an object that it is given by name, as in `policy="tools:answer"`.

Importing is the job of `code.imports`, which `core` may not import, so the top package assigns
this. It is apart from `handed_down`, whose types depend on the definitions that call it.
"""

from collections.abc import Callable
from typing import Any

import_object: Callable[[str], Any]
"""Returns the object at `module:name`, or raises CodeError."""
