"""How the tiles of products meet the edges of their matrices.

No tile is padded. The last register of a row ends where the row does, and a missing row repeats the one
before it, so some results are computed twice, to the same bits.
"""

from typing import Any

from llvmlite import ir

INDEX = ir.IntType(64)


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def row_addresses(builder: Any, data: Any, step: Any, count: Any, most: int) -> list[Any]:
    """Return the addresses of `most` rows, of which those from `count` on repeat the last."""
    last = builder.sub(count, INDEX(1))
    return [builder.gep(data, [builder.mul(_least(builder, INDEX(row), last), step)]) for row in range(most)]


def register_places(builder: Any, columns: Any, registers: int, lanes: int) -> list[Any]:
    """Return where each register starts in a row of `columns` elements, which must fill one."""
    last = builder.sub(columns, INDEX(lanes))
    return [_least(builder, INDEX(index * lanes), last) for index in range(registers)]
