"""How a plain loop becomes machine code: on first use, and only once for each install."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives infinity or NaN, as in NumPy, which spares each division a check.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_SIBLING_IMPORT = re.compile(rb"^from plainfeat\.kernels\.(\w+) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL, and its machine code is kept on disk."""
    # Numba notices only an edit to the kernel's own file, so the name it caches under covers the callees' too.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
    compiled = numba.njit(**OPTIONS)(function)
    # With no writable folder, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast("Function", compiled)


def step(function: Function) -> Function:
    """Compile a function that only kernels call. Its code is kept as part of theirs.

    It may not allocate. In return nothing counts references to its arrays, which would cost more than most steps do.
    """
    private = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
    return cast("Function", numba.njit(**OPTIONS, **private)(function))


@cache
def _digest(path: Path) -> str:
    """Changes with the file and with every file of kernels that it imports, directly or not."""
    try:
        source = path.read_bytes()
    except OSError:
        return ""
    imported = (_digest(Path(__file__).with_name(f"{name.decode()}.py")) for name in _SIBLING_IMPORT.findall(source))
    return sha256(source + "".join(imported).encode()).hexdigest()[:10]


class _Notice(event.Listener):  # type: ignore[misc]
    """Says why the first run is slow. Numba raises the event only when its cache has missed."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("plainfeat."):
            self.given = True
            print("plainfeat: compiling its loops for this machine; later runs reuse them.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Notice())
