"""Compiles loops with Numba, on first use, and caches the machine code on disk.

Numba is slow to import, so it is imported only when one of these loops is called. `prefetch`, the option `_nrt` and
`_BestEffortCache` use undocumented parts of Numba. Each has a fallback that is slower but gives the same results.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper, wraps
from hashlib import sha256
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Numba versions newer than this get no custom LLVM instructions or undocumented options, which could crash Python.
_NEWEST_TESTED_NUMBA = (0, 68)
# Division by zero gives infinity or NaN, as in NumPy, which saves a check at each division.
_OPTIONS: dict[str, bool | str] = {"nogil": True, "error_model": "numpy"}
_SIBLING_IMPORT = re.compile(rb"^from plainfeat\.kernels\.(\w+) import", re.MULTILINE)

_loading = RLock()
# Calls that register our functions with Numba. They wait until a loop is first used, so that Numba is not imported
# before it is needed.
_pending_registrations: list[Callable[[], object]] = []
# Callbacks that run once in each process: the first time that Numba has to compile one of our loops.
first_compilation_listeners: list[Callable[[], object]] = []


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL, and its machine code is cached on disk."""
    return cast("Function", _Kernel(function))


def step(function: Function) -> Function:
    """Mark a function to be inlined into the compiled loops that call it. It must not allocate memory."""
    _pending_registrations.append(lambda: _numba().extending.register_jitable(**_step_options())(function))
    return function


def methods_as_steps(protocol: Class) -> Class:
    """Let compiled loops call a protocol's methods on any NamedTuple that has those methods.

    Numba can't cache a loop that takes functions as arguments, so the loop takes a NamedTuple with methods instead. The
    methods are inlined, and the loop is cached on disk once for each NamedTuple class.
    """

    def register(name: str) -> None:
        @wraps(getattr(protocol, name))
        def find(self: Any, *_: Any) -> Any:
            return getattr(self.instance_class, name, None)

        numba = _numba()
        numba.extending.overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=_step_options())(
            find
        )

    _pending_registrations.extend(partial(register, name) for name in vars(protocol) if not name.startswith("_"))
    return protocol


def prefetch(array: Any, index: Any) -> None:
    """In a compiled loop, start to load `array.flat[index]` into the CPU cache. The index may be out of range.

    With millions of items, this halves the time of binning and of hash lookups. Sliding windows take 10% less time.
    """


def _register_prefetch() -> None:
    numba = _numba()
    if numba.version_info.short > _NEWEST_TESTED_NUMBA:
        step(prefetch)
        return
    ir = numba.core.cgutils.ir

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        pointer, number = numba.core.cgutils.voidptr_t, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), pointer)
        # The three numbers tell the CPU: the memory will be read (0), keep it in all cache levels (3), it is data (1).
        builder.call(hint, [address, number(0), number(3), number(1)])
        return context.get_dummy_value()

    numba.extending.type_callable(prefetch)(lambda _: lambda array, index: numba.void(array, numba.intp))
    numba.extending.lower_builtin(prefetch, numba.types.Array, numba.intp)(emit)


_pending_registrations.append(_register_prefetch)


def _step_options() -> dict[str, bool | str]:
    # With `_nrt` off, inlined functions skip reference counting. That makes a rolling median about 15% faster.
    undocumented = {"_nrt": False} if _numba().version_info.short <= _NEWEST_TESTED_NUMBA else {}
    return {**_OPTIONS, **undocumented, "forceinline": True}


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        # Numba notices edits only in the function's own file. So the cache key includes a hash of imported modules too.
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._load())(*arguments)

    def _load(self) -> Any:
        with _loading:
            while _pending_registrations:
                _pending_registrations.pop()()
            if self._compiled is None:
                compiled = _numba().njit(**_OPTIONS)(self._function)
                # The disk cache is skipped if no folder is writable, or if this Numba has no `_cache` attribute.
                with suppress(RuntimeError, AttributeError):
                    compiled._cache = _BestEffortCache(_numba().njit(cache=True)(self._function)._cache)
                # Other threads read this attribute without the lock, so it is set only after the cache is attached.
                self._compiled = compiled
        return self._compiled


class _BestEffortCache:
    """Wraps Numba's disk cache and ignores its failures, such as a full disk. The code is then compiled again."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def load_overload(self, signature: Any, *others: Any, **named: Any) -> Any:
        try:
            loaded = self._cache.load_overload(signature, *others, **named)
            # If two processes save at the same moment, the cache can return code for the wrong argument types.
            return loaded if loaded is None or tuple(loaded.signature.args) == tuple(signature) else None
        except Exception:  # Unpickling damaged bytes can raise anything.
            # Empty the cache's index, so that newly compiled code can replace the damaged entry.
            with suppress(Exception):
                self._cache.flush()
            return None

    def save_overload(self, *arguments: Any, **named: Any) -> None:
        with suppress(Exception):
            self._cache.save_overload(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)


@cache
def _digest(path: Path) -> str:
    """Return a hash of a source file and of every module of `kernels` that it imports, directly or not."""
    try:
        source = path.read_bytes()
    except OSError:
        return ""
    imported = (_digest(path.with_name(f"{name.decode()}.py")) for name in _SIBLING_IMPORT.findall(source))
    return sha256(source + "".join(imported).encode()).hexdigest()[:10]


@cache
def _numba() -> Any:
    import numba.extending
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        """Tells the user once why the first run is slow.

        Numba sends its compilation event only when it finds no compiled code in its disk cache.
        """

        given = False

        def on_start(self, compilation: Any) -> None:
            if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("plainfeat."):
                self.given = True
                print("plainfeat: compiling its loops for this machine; later runs reuse them.", file=sys.stderr)
                for listener in first_compilation_listeners:
                    listener()

        def on_end(self, compilation: Any) -> None:
            pass

    event.register("numba:compile", Notice())
    return numba
