"""Uses of names that Numba doesn't publish. Check this file and `pipeline.py` before allowing a newer one.

If a name that is imported here has gone, `jit.problem` says so and the backend runs without compiling.
"""

from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import builtin_registry

NO_C_WRAPPER = {"no_cfunc_wrapper": True}
CALLEE_OPTIONS = {"no_cpython_wrapper": True}
# Kernels allocate nothing, so they need no reference counts, and they have entries of their own.
KERNEL_OPTIONS = {"_nrt": False, **NO_C_WRAPPER, **CALLEE_OPTIONS}

# Shorthands for emitting LLVM's instructions.
alloca_once = cgutils.alloca_once
alloca_once_value = cgutils.alloca_once_value
for_range = cgutils.for_range
get_or_insert_function = cgutils.get_or_insert_function
pack_array = cgutils.pack_array
raw_memcpy = cgutils.raw_memcpy
unpack_tuple = cgutils.unpack_tuple
voidptr_t = cgutils.voidptr_t

_WORD = ir.IntType(64)


class Outcome(NamedTuple):
    """The values that describe how a compiled function ended."""

    value: Any
    is_none: Any
    failed: Any
    exception: Any
    """The address of the record of what it raised, or 0."""


def features() -> frozenset[str]:
    """Return the processor's optional instructions that Numba compiles for."""
    listed = cpu_target.target_context.codegen().magic_tuple()[2]
    return frozenset(name[1:] for name in listed.split(",") if name.startswith("+"))


def start_runtime() -> None:
    """Have Numba tell LLVM the addresses of its allocator and its helper functions."""
    cpu_target.target_context.refresh()


def compile_for(dispatcher: Any, signature: tuple[Any, ...]) -> Any:
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


def function_type(function: Any) -> Any:
    """Return the type of a decorated function, even one that was made in the middle of this compile."""
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)


def has_fixed_signatures(dispatcher: Any) -> bool:
    """Say whether the decorator was given signatures, to which arguments are then converted."""
    return not getattr(dispatcher, "_can_compile", True)


def is_overloaded(function: FunctionType) -> bool:
    """Say whether `numba.extending.overload` gave the function another body."""
    return any(
        not template._overload_func.__qualname__.startswith("register_jitable")
        for value, kind in builtin_registry.globals
        if value is function
        for template in kind.templates
        if hasattr(template, "_overload_func")
    )


def array_fields(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Return a copy of an array's `data`, `nitems`, `shape` and `meminfo`, as attributes that can be set."""
    return context.make_array(kind)(context, builder, array)


def array_from(fields: Any) -> Any:
    return fields._getvalue()


def emit_call(context: Any, builder: Any, function: Any, kinds: Sequence[Any], args: Sequence[Any]) -> Any:
    """Emit a call of a helper, compiling it for these types."""
    callee = function_type(function)
    signature = context.typing_context.resolve_function_type(callee, tuple(kinds), {})
    return context.get_function(callee, signature)(builder, args)


def emit_call_at(context: Any, builder: Any, address: Any, kinds: Sequence[Any], args: Sequence[Any]) -> None:
    """Emit a call of the kernel at `address`, which returns nothing."""
    callee = function_at(context, builder, address, types.none, kinds)
    call_function(context, builder, callee, types.none, kinds, args)


def module_that_calls(result: Any) -> tuple[Any, Any, Any]:
    """Return a context for emitting code, a new module, and the compiled function as declared in that."""
    context = result.target_context
    module = context.create_module("entries")
    kind = context.call_conv.get_function_type(result.signature.return_type, result.signature.args)
    return context, module, ir.Function(module, kind, result.fndesc.llvm_func_name)


def function_at(context: Any, builder: Any, address: Any, returns: Any, kinds: Sequence[Any]) -> Any:
    """Return the kernel whose `Compiled.address` is `address`, for `call_function`."""
    return builder.inttoptr(address, context.call_conv.get_function_type(returns, kinds).as_pointer())


def call_function(
    context: Any, builder: Any, function: Any, returns: Any, kinds: Sequence[Any], args: Sequence[Any]
) -> Outcome:
    status, value = context.call_conv.call_function(builder, function, returns, kinds, args)
    exception = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, _WORD), _WORD(0))
    return Outcome(value, status.is_none, status.is_error, exception)


def box(context: Any, builder: Any, kind: Any, outcome: Outcome) -> Any:
    """Emit the making of the Python object that a function returned."""
    python = context.get_python_api(builder)
    if isinstance(kind, types.Optional):
        with builder.if_then(outcome.is_none):
            python.return_none()
        kind = kind.type
    return python.from_native_return(kind, outcome.value, None)


def unbox(context: Any, builder: Any, kind: Any, given: Any) -> tuple[Any, Any]:
    """Emit the conversion of an object to a bool or a real number. Return that, and whether it failed."""
    native = context.get_python_api(builder).to_native_value(kind, given)
    return native.value, native.is_error


def return_none(context: Any, builder: Any) -> None:
    context.get_python_api(builder).return_none()


def set_type_error(context: Any, builder: Any, message: str) -> None:
    context.get_python_api(builder).err_set_string("PyExc_TypeError", message)


def constant_words(builder: Any, words: Sequence[int]) -> Any:
    """Return a pointer to these 64-bit constants."""
    name, values = builder.module.get_unique_name("words"), ir.ArrayType(_WORD, len(words))(words)
    return builder.bitcast(cgutils.global_constant(builder, name, values), _WORD.as_pointer())
