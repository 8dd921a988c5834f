"""Fused formulas: the built-in ops' own functions in a row, within the built-in ops' own loops."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelbay.plugin import Call, Capabilities, Kernel, Launch, Runtime, Step
from kernelbay_portable.expressions import (
    MOST_STEPS,
    Expression,
    constant,
    expression_of,
    families_of,
    lacking_step,
    step_term,
    vector_types,
)
from kernelbay_portable.ops.elementwise import Elementwise
from kernelbay_portable.source import C_TYPES, DType, is_wide, lanes_of
from kernelbay_portable.walks import walk_of

# With the strides of four axes, more would pass the 1,024 bytes of arguments that OpenCL promises.
_MOST_INPUTS = 20
_ON_MASKS = {
    "maximum": "|",
    "add": "|",
    "minimum": "&",
    "multiply": "&",
    "bitwise_or": "|",
    "bitwise_and": "&",
    "bitwise_xor": "^",
    "equal": "==",
    "not_equal": "!=",
}


@dataclass(frozen=True)
class Fused(Kernel):
    capabilities: Capabilities
    scalars: tuple[int, ...] = ()
    """The inputs that come by value."""

    def with_scalars(self, positions: tuple[int, ...]) -> Kernel:
        return replace(self, scalars=positions)

    def takes_strides(self, call: Call) -> bool:
        return True

    def refuses(self, call: Call) -> str | None:
        if len(call.inputs) > _MOST_INPUTS:
            return f"a fused kernel takes at most {_MOST_INPUTS} inputs"
        if len(call.options["steps"]) > MOST_STEPS:
            return f"a fused kernel takes at most {MOST_STEPS} steps"
        dtypes = [*call.dtypes[:-1], *(step.dtype for step in call.options["steps"])]
        return lacking_step(call.options["steps"], dtypes, self.capabilities) or self._loop(call).refuses(
            call
        )

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        return self._loop(call).prepare(runtime, call)

    def _loop(self, call: Call) -> Elementwise:
        return Elementwise(self._expression(call), is_wide(self.capabilities), self.scalars)

    def _expression(self, call: Call) -> Expression:
        steps: Sequence[Step] = call.options["steps"]
        inputs, result = call.dtypes[:-1], call.dtypes[-1]
        dtypes = [*inputs, *(step.dtype for step in steps)]
        signatures = [(*(dtypes[k] for k in step.operands), step.dtype) for step in steps]
        # Any byte but 0 is true, as in NumPy.
        arguments = ", ".join(
            f"x{k} != 0" if dtype.kind == "b" else f"x{k}" for k, dtype in enumerate(inputs)
        )
        code = f"formula({arguments})"
        families = families_of(step.op for step in steps)
        expression = Expression("kb_fused", inputs, result, code, frozenset(dtypes), families=families)
        if is_wide(self.capabilities):
            if definitions := _vector_formula(steps, signatures, dtypes, lanes_of(self.capabilities, result)):
                return replace(expression, vector_code=code, definitions=definitions)
            expression = replace(expression, pattern=walk_of(call, wide=True).pattern)
        terms = [step_term(step, dtypes) for step in steps]
        return replace(expression, definitions=_function([C_TYPES[d.name] for d in dtypes], terms))


def _names(step: Step) -> list[str]:
    return [f"v{operand}" for operand in step.operands]


def _function(types: Sequence[str], terms: Sequence[str]) -> str:
    """`types` are those of the inputs and then of the terms."""
    count = len(types) - len(terms)
    parameters = ", ".join(f"{types[k]} v{k}" for k in range(count))
    lines = "".join(f"    const {types[k]} v{k} = {code};\n" for k, code in enumerate(terms, count))
    return f"KB_FUNCTION {types[-1]} formula({parameters})\n{{\n{lines}    return v{len(types) - 1};\n}}\n"


def _vector_formula(
    steps: Sequence[Step], signatures: Sequence[tuple[DType, ...]], dtypes: Sequence[DType], lanes: int
) -> str | None:
    """Write a formula in OpenCL vectors, if the compiler would not and it has one float dtype and masks."""
    real, inputs = dtypes[-1], dtypes[: -len(steps)]
    if any(dtype != real for dtype in inputs) or any(d != real and d.kind != "b" for d in dtypes):
        return None
    alone = [expression_of(s.op, types) for s, types in zip(steps, signatures, strict=True) if s.operands]
    if not any(expression and expression.vector_code for expression in alone):
        return None
    vector, mask = vector_types(real, lanes)
    terms = []
    for step, signature in zip(steps, signatures, strict=True):
        names = _names(step)
        if step.op == "constant":
            terms.append(
                f"({vector})({constant(step.value)})" if step.dtype == real else f"{-int(step.value)}"
            )
        elif step.op == "astype":
            terms.append(
                f"{names[0]} ? ({vector})1 : ({vector})0" if step.dtype == real else f"{names[0]} != 0"
            )
        elif signature[-2] == real:
            terms.append(f"{step.op}_{real.name}_vector({', '.join(names)})")
        elif step.op in _ON_MASKS:
            terms.append(f" {_ON_MASKS[step.op]} ".join(names))
        else:
            return None
    return _function([vector if dtype == real else mask for dtype in dtypes], terms)
