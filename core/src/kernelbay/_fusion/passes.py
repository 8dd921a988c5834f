"""What becomes a task: loops, an op's own kernel, or a copy."""

from dataclasses import dataclass, field

from kernelbay._contract.kernels import Call
from kernelbay._contract.ops import Op
from kernelbay._fusion.domains import Domain
from kernelbay._fusion.values import Value


@dataclass(eq=False)
class Pass:
    """It has `domains` if it is fused, a `call` if it is an op's kernel, and neither if it is a copy."""

    values: list[Value]
    """What it computes."""
    position: int
    """Passes run in the order of this."""
    domains: list[Domain] = field(default_factory=list)
    call: tuple[Op, Call] | None = None
    sources: list[tuple[Value, int]] = field(default_factory=list)
    """What one that is not fused reads, and from which offset."""

    @property
    def reads(self) -> list[Value]:
        fused = {value: None for domain in self.domains for value in domain.wanted}
        return [*fused, *(value for value, _ in self.sources)]
