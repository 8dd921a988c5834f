"""Shorthands for the intrinsics that emit vector instructions and loops themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from kernelbay_cpu.compiler.lazy import internals, types

_INDEX = ir.IntType(64)


def data_of(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Return the address of the first element of an array or a pointer."""
    if isinstance(kind, types.CPointer):
        return value
    return internals.array_fields(context, builder, kind, value).data


def load(builder: Any, vector: Any, data: Any, at: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [at]), vector.as_pointer()), align=1)


def store(builder: Any, value: Any, data: Any, at: Any) -> None:
    builder.store(value, builder.bitcast(builder.gep(data, [at]), value.type.as_pointer()), align=1)


def masked_load(builder: Any, vector: Any, data: Any, mask: Any) -> Any:
    """Lanes outside the mask are 0, and their memory is not touched."""
    address = builder.bitcast(data, vector.as_pointer())
    return _masked(builder, "load", vector, vector, address, ir.IntType(32)(1), mask, vector(None))


def masked_store(builder: Any, value: Any, data: Any, mask: Any) -> None:
    address = builder.bitcast(data, value.type.as_pointer())
    _masked(builder, "store", value.type, ir.VoidType(), value, address, ir.IntType(32)(1), mask)


def _masked(builder: Any, action: str, vector: Any, returns: Any, *args: Any) -> Any:
    name = f"llvm.masked.{action}.v{vector.count}{vector.element.intrinsic_name}.p0"
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(internals.get_or_insert_function(builder.module, kind, name), args)


def emit_prefetch(builder: Any, pointer: Any, *, into_l1: bool = True) -> None:
    address, word = builder.bitcast(pointer, internals.voidptr_t), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
    function = internals.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, word(0), word(3 if into_l1 else 2), word(1)])  # to read, as data


def fmuladd(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    function = internals.get_or_insert_function(builder.module, ir.FunctionType(a.type, [a.type] * 3), name)
    return builder.call(function, [a, b, c])


def unpacked(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return an intrinsic's arguments, with a pointer for each array."""
    return [
        data_of(context, builder, kind, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, args, strict=True)
    ]


def splat(builder: Any, register: Any, scalar: Any) -> Any:
    single = builder.insert_element(register(ir.Undefined), scalar, _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), register.count)(None))


@contextmanager
def rolled_loop(builder: Any, first: Any, last: Any, step: int = 1) -> Iterator[Any]:
    """Emit a loop that LLVM leaves as it is."""
    with builder.if_then(builder.icmp_signed("<", first, last)):
        entry, body, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index = builder.phi(_INDEX)
        yield index
        following = builder.add(index, _INDEX(step))
        index.add_incoming(first, entry)
        index.add_incoming(following, builder.block)
        branch = builder.cbranch(builder.icmp_signed("<", following, last), body, done)
        describe_loop(builder, branch, ["llvm.loop.unroll.disable"])
        builder.position_at_end(done)


def describe_loop(builder: Any, branch: Any, *hints: list[Any]) -> None:
    """Give LLVM hints for the loop that `branch` closes."""
    nodes = [builder.module.add_metadata(hint) for hint in hints]
    loop = ir.MDValue(builder.module, nodes, name=str(len(builder.module.metadata)))
    loop.operands = (loop, *nodes)  # a loop's metadata has to name itself first
    branch.set_metadata("llvm.loop", loop)
