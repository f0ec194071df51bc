"""How a plain loop becomes machine code: on first use, and only once for each install.

Numba takes a while to import, so nothing here loads it until a kernel is called.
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
Item = TypeVar("Item")
Class = TypeVar("Class", bound=type)

# Division by zero gives infinity or NaN, as in NumPy, which spares each division a check.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_STEP_OPTIONS = {**_OPTIONS, "_nrt": False, "forceinline": True}
_SIBLING_IMPORT = re.compile(rb"^from plainfeat\.kernels\.(\w+) import", re.MULTILINE)

_loading = RLock()
# What Numba must be told before it compiles or loads the next kernel.
_untold: list[Callable[[], object]] = []
# Called when this process first finds that it must compile.
first_compilation_listeners: list[Callable[[], object]] = []


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL, and its machine code is kept on disk."""
    return cast("Function", _Kernel(function))


def step(function: Function) -> Function:
    """Compile a function into the kernels that call it.

    It may not allocate. In return nothing counts references to its arrays, which would cost more than most steps do.
    """
    _untold.append(lambda: _numba().extending.register_jitable(**_STEP_OPTIONS)(function))
    return function


def methods_as_steps(protocol: Class) -> Class:
    """Let kernels call a protocol's methods on any NamedTuple that has them, each compiled as a `step`.

    One kernel then serves many kinds of tuple and is cached for each, which one that takes functions can't be.
    """

    def allow(name: str) -> None:
        @wraps(getattr(protocol, name))
        def find(self: Any, *_: Any) -> Any:
            return getattr(self.instance_class, name, None)

        numba = _numba()
        numba.extending.overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=_STEP_OPTIONS)(find)

    _untold.extend(partial(allow, name) for name in vars(protocol) if not name.startswith("_"))
    return protocol


def prefetch(array: Any, index: Any) -> None:
    """In a kernel, start to fetch `array.flat[index]` into the cache. The index may be out of range."""


def _implement_prefetch() -> None:
    numba = _numba()
    ir = numba.core.cgutils.ir

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        pointer, number = numba.core.cgutils.voidptr_t, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), pointer)
        # For reading, to be kept in every level of the cache, as data.
        builder.call(hint, [address, number(0), number(3), number(1)])
        return context.get_dummy_value()

    _implement(prefetch, lambda array, _: numba.void(array, numba.intp), emit)


def load(shelf: Any, index: Any, like: Item) -> Item:
    """In a kernel, the tuple of numbers that `store` put on a line of `shelf`. `like` gives its type."""
    raise NotImplementedError


def store(shelf: Any, index: Any, item: Any) -> None:
    """In a kernel, put a tuple of numbers on a line of `shelf`, which has eight bytes for each of them.

    A list would do, but takes longer to compile than the loops that use it.
    """


def _implement_shelves() -> None:
    numba = _numba()

    def line(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shelf = context.make_array(signature.args[0])(context, builder, arguments[0])
        start = builder.mul(arguments[1], context.get_constant(numba.intp, len(signature.args[2])))
        return builder.bitcast(builder.gep(shelf.data, [start]), arguments[2].type.as_pointer())

    def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], line(context, builder, signature, arguments))
        return context.get_dummy_value()

    _implement(load, lambda shelf, _, like: like(shelf, numba.intp, like), lambda *given: given[1].load(line(*given)))
    _implement(store, lambda shelf, _, item: numba.void(shelf, numba.intp, item), emit_store)


def _implement(function: Callable[..., Any], signature_for: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Have Numba write `emit`'s instructions in place of each call, with nothing more to compile."""
    numba = _numba()
    template = {"key": function, "generic": lambda _, types, __: signature_for(*types)}
    templates = numba.core.typing.templates
    templates.infer_global(function)(type(function.__name__, (templates.AbstractTemplate,), template))
    numba.extending.lower_builtin(function, numba.types.VarArg(numba.types.Any))(emit)


_untold += [_implement_prefetch, _implement_shelves]


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        # Numba notices only an edit to the kernel's own file, so the cache's name covers the callees' too.
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._load())(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self._load()._numba_type_

    def _load(self) -> Any:
        with _loading:
            while _untold:
                _untold.pop()()
            if self._compiled is None:
                compiled = _numba().njit(**_OPTIONS)(self._function)
                # With no writable folder, each process compiles for itself.
                with suppress(RuntimeError):
                    compiled.enable_caching()
                    compiled._cache = _BestEffortCache(compiled._cache)
                self._compiled = compiled
        return self._compiled


class _BestEffortCache:
    """Numba's cache, which would raise for a damaged file or a full disk. Either costs only a compilation."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            loaded = self._cache.load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            # An empty index lets the new code be saved in place of the old.
            with suppress(OSError):
                self._cache.flush()
            return None
        # Two processes that save at the same moment can leave one's code under the other's types.
        return loaded if loaded is None or tuple(loaded.signature.args) == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Saving reads the index first, which a full disk may have kept damaged.
        with suppress(Exception):
            self._cache.save_overload(signature, compiled)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)


@cache
def _digest(path: Path) -> str:
    """Changes with the file and with every file of kernels that it imports, directly or not."""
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
        """Says why the first run is slow. Numba raises the event only when its cache has missed."""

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
