"""Seeded random functions over a namespace, so that the same code runs in NumPy and in `kb.fuse`.

The inputs are small whole numbers. A value is exact until an op rounds it, and only exact values are compared
or searched, so that no result turns on rounding.
"""

import math
import random
import warnings
from typing import NamedTuple

import numpy as np

DTYPES = ("float32", "float32", "float32", "float64", "int32", "int64", "uint8", "bool")
_LENGTHS = (1, 2, 3, 3, 4, 5, 6, 6, 8, 12, 17)
_MOST_ELEMENTS = 4000


class Program(NamedTuple):
    inputs: list
    lines: list
    """Each is an expression over `xp` and the earlier values `v`."""
    results: list

    def __call__(self, xp, *inputs):
        values = list(inputs)
        for line in self.lines:
            values.append(_evaluate(line, xp, values))
        return tuple(values[at] for at in self.results)

    def __str__(self):
        lines = [*(f"{x.dtype}{x.shape}" for x in self.inputs), *self.lines]
        return "\n".join([*(f"v[{at}] = {line}" for at, line in enumerate(lines)), f"return {self.results}"])

    def check(self, results):
        expected = self(np, *self.inputs)
        assert len(results) == len(expected)
        for result, reference in zip(map(np.asarray, results), expected, strict=True):
            assert (result.shape, result.dtype) == (reference.shape, reference.dtype), str(self)
            if reference.dtype.kind == "f":
                np.testing.assert_allclose(result, reference, rtol=1e-3, atol=2e-3, err_msg=str(self))
            else:
                np.testing.assert_array_equal(result, reference, err_msg=str(self))


def _evaluate(line, xp, values):
    result = eval(line, {"xp": xp, "v": values, "s": np.s_, **_HELPERS})
    return np.asarray(result) if xp is np else result


def _assigned(x, *changes):
    x = x.copy()
    for key, value in changes:
        x[key] = value
    return x


def _changed_through_a_view(x, order):
    view = x.copy().transpose(order)
    view[::-1][:2] = view[:2] * view[:2]
    view[..., ::2] += view[..., ::2]
    return view


def _with_rows_swapped(x):
    x = x.copy()
    for turn in range(10):
        a, b = turn % len(x), (3 * turn + 1) % len(x)
        x[a], x[b] = x[b].copy(), x[a].copy()
    return x


_HELPERS = {"assigned": _assigned, "changed": _changed_through_a_view, "swapped": _with_rows_swapped}


def random_program(seed, most_lines=16, dtypes=DTYPES, unusual=False):
    """`unusual` adds rarer views and assignments, and ops that are not fused."""
    return _Writer(seed, dtypes).write(most_lines, unusual)


class _Writer:
    """Each method returns a line, which is dropped if NumPy rejects it or its result is too large."""

    def __init__(self, seed, dtypes):
        self.random, self.dtypes = random.Random(seed), dtypes
        self.values, self.rounded, self.used = [], set(), []
        numbers, pick = np.random.default_rng(seed), self.random.choice
        shape = [pick(_LENGTHS) for _ in range(pick((1, 2, 2, 2, 3, 3, 4)))]
        while math.prod(shape) > _MOST_ELEMENTS // 4:
            shape.pop()
        for _ in range(pick((1, 2, 3))):
            own = pick(
                (shape, shape, shape, shape, shape[1:], [pick((n, 1)) for n in shape], shape[::-1], [])
            )
            own = [0, *own[1:]] if self.random.random() < 0.02 else own
            self.values.append(np.asarray(numbers.integers(-3, 5, own)).astype(pick(dtypes)))

    def write(self, most_lines, unusual):
        inputs, lines, unused = list(self.values), [], set()
        kinds = [self.binary, self.reduction, self.window] * 3 + [
            self.unary,
            self.normalised,
            self.stencil,
        ] * 2
        kinds += [self.cast, self.reshape, self.transpose, self.outer, self.assignment, self.assignment]
        kinds += [self.concatenation, self.stack, self.roll, self.product, self.choice, self.many_assignments]
        kinds += [self.unusual] * (20 * unusual)
        count = self.random.randint(2, most_lines)
        while len(lines) < count:
            self.used, self.rounds = [], False
            try:
                with warnings.catch_warnings(action="error"):
                    line = self.random.choice(kinds)()
                    value = _evaluate(line, np, self.values)
            except (ValueError, TypeError, IndexError, RuntimeWarning):
                continue
            rounded = self.rounds or not self.rounded.isdisjoint(self.used)
            largest = np.abs(value.astype(float)).max(initial=0)
            if value.size > _MOST_ELEMENTS or value.ndim > 5 or not largest <= (30 if rounded else 2000):
                continue
            if value.dtype == np.float16 or (rounded and value.dtype.kind != "f"):
                continue
            self.rounded |= {len(self.values)} if rounded else set()
            unused = unused - set(self.used) | {len(self.values)}
            self.values.append(value)
            lines.append(line)
        extra = self.random.choices(range(len(self.values)), k=self.random.choice((0, 0, 1, 2)))
        return Program(inputs, lines, sorted(unused)[-4:] + extra)

    def pick(self, fits=lambda x: True):
        """Return a value's text and the value, most often a recent one."""
        places = [at for at, x in enumerate(self.values) if fits(x)]
        at = places[-min(int(self.random.expovariate(0.5)) + 1, len(places))]
        self.used.append(at)
        return f"v[{at}]", self.values[at]

    def like(self, x):
        return self.pick(
            lambda y: all(n in (1, m) or m == 1 for n, m in zip(y.shape[::-1], x.shape[::-1], strict=False))
        )

    def floats(self):
        self.rounds = True
        return self.pick(lambda x: x.dtype.kind == "f")

    def axis(self, x):
        return self.random.choice((x.ndim - 1, self.random.randrange(x.ndim)))

    def key(self, x):
        def along(n):
            start = self.random.randrange(max(n, 1))
            stop = self.random.randint(start + (self.random.random() > 0.03), max(n, 1))
            return self.random.choice(
                (":", ":", ":", "1:", ":-1", "1:-1", f"{start}:{stop}", f"{start}", "::-1", f"{start % 2}::2")
            )

        return f"s[{', '.join([*map(along, x.shape), '...'])}]"

    def binary(self):
        a, x = self.pick()
        b = self.random.choice((self.like(x)[0],) * 3 + ("2", "7"))
        name = self.random.choice(
            ("add", "add", "subtract", "multiply", "maximum", "minimum", "less", "equal")
        )
        return f"xp.{name}({a}, {b})"

    def unary(self):
        if self.random.random() < 0.3:
            return f"xp.{self.random.choice(('abs', 'negative'))}({self.pick()[0]})"
        forms = (
            "xp.exp({0} / 4)",
            "xp.tanh({0})",
            "xp.sqrt({0} * {0} + 1)",
            "{0} * 0.3",
            "1 / (2 + xp.sin({0}))",
        )
        return self.random.choice(forms).format(self.floats()[0])

    def choice(self):
        a, x = self.pick()
        if self.used[0] in self.rounded:
            raise ValueError
        return f"xp.where({a} > 0, {a}, {self.like(x)[0]})"

    def cast(self):
        (a, x), dtype = self.pick(), self.random.choice(self.dtypes)
        return (
            f"xp.astype({f'xp.abs({a}) % 9' if x.dtype.kind == 'f' and dtype == 'uint8' else a}, xp.{dtype})"
        )

    def window(self):
        a, x = self.pick()
        return f"{a}[{self.key(x)}]"

    def stencil(self):
        a, x = self.pick()
        before = ":, " * (axis := self.axis(x))
        if self.random.random() < 0.4:
            return f"xp.roll({a}, 1, axis={axis}) + xp.roll({a}, -1, axis={self.axis(x)}) - {a}"
        return f"{a}[{before}2:] + {a}[{before}:-2] - {a}[{before}1:-1]"

    def reshape(self):
        (a, x), shape = self.pick(), []
        for _ in range(self.random.randrange(3)):
            left = max(x.size // math.prod(shape), 1)
            shape.append(self.random.choice([n for n in range(1, 20) if left % n == 0]))
        return f"xp.reshape({a}, {(*shape, x.size // math.prod(shape))})"

    def transpose(self):
        a, x = self.pick()
        return f"xp.permute_dims({a}, {tuple(self.random.sample(range(x.ndim), x.ndim))})"

    def outer(self):
        a, x = self.pick(lambda x: x.ndim)
        b = self.pick(lambda y: y.ndim and y.shape[1:] == x.shape[1:])[0]
        return f"{a}[:, None, ...] {self.random.choice('-*+')} {b}[None, ...]"

    def reduction(self):
        name = self.random.choice(
            ("sum", "sum", "sum", "max", "min", "argmax", "argmin", "any", "all", "prod", "mean", "var")
        )
        a, x = self.floats() if name in ("mean", "var") else self.pick()
        if name == "prod":
            a = f"xp.clip({a}, 1, 2)"
        several = tuple(sorted(self.random.sample(range(x.ndim), self.random.randint(0, x.ndim))))
        axis = self.random.choice((None, several, *[self.axis(x) if x.ndim else None] * 3))
        return f"xp.{name}({a}, axis={axis}, keepdims={self.random.random() < 0.5})"

    def normalised(self):
        name = self.random.choice(("mean", "max", "sum"))
        a, x = self.floats() if name == "mean" else self.pick()
        return f"{a} - xp.{name}({a}, axis={self.axis(x)}, keepdims=True)"

    def assignment(self):
        a, x = self.pick()
        key, b = self.key(x), self.pick(lambda y: y.shape == x.shape and y.dtype == x.dtype)[0]
        value = self.random.choice(
            ("1", f"{b}[{key}]", f"{b}[{key}]", f"xp.flip({b})[{key}]", f"{b}[{self.key(x)}]")
        )
        return f"assigned({a}, ({key}, {value}))"

    def many_assignments(self):
        a, x = self.pick(lambda x: x.size > 4)
        places = [tuple(map(self.random.randrange, x.shape)) for _ in range(self.random.choice((3, 10, 20)))]
        changes = [f"({to}, {a}[{(*at, ...)}])" for to, at in zip(places, places[::-1], strict=True)]
        return f"assigned({a}, {', '.join(changes)})"

    def concatenation(self):
        a, x = self.pick()
        axis = self.axis(x)
        others = np.delete(x.shape, axis).tolist()
        parts = [
            self.pick(lambda y: y.ndim == x.ndim and np.delete(y.shape, axis).tolist() == others)[0]
            for _ in range(self.random.choice((1, 1, 2, 3)))
        ]
        return f"xp.concat([{a}, {', '.join(parts)}], axis={self.random.choice((axis, axis, axis, None))})"

    def stack(self):
        a, x = self.pick()
        parts = [self.pick(lambda y: y.shape == x.shape)[0] for _ in range(self.random.choice((1, 2, 4)))]
        return f"xp.stack([{a}, {', '.join(parts)}], axis={self.random.randint(0, x.ndim)})"

    def roll(self):
        a, x = self.pick()
        axis = self.random.choice((None, self.axis(x), tuple(range(x.ndim))))
        return f"xp.roll({a}, {self.random.randint(-3, 3)}, axis={axis})"

    def product(self):
        a, x = self.pick(lambda x: x.ndim and x.dtype.kind in "fi")
        b, y = self.pick(lambda y: y.dtype == x.dtype and x.shape[-1] in y.shape[-2:])
        return f"{a} @ {b}.mT" if y.ndim > 1 and y.shape[-1] == x.shape[-1] else f"{a} @ {b}"

    def unusual(self):
        (a, x), pick = self.pick(lambda x: x.ndim and x.size), self.random.choice
        axis = self.axis(x)
        return pick(
            (
                f"xp.broadcast_to({a}, {(pick((2, 3, 7)), *x.shape)})",
                f"xp.full({x.shape}, {pick((0, 1, 7))}, dtype={a}.dtype)",
                f"xp.reshape(xp.arange({x.size}), {x.shape}) % 5 + {a}",
                f"{a}[..., None] * xp.asarray({[2, -1, 0, 1, 3][: pick((2, 3, 5))]})",
                f"{a}[{', '.join(pick(('::-2', '::3', '-2::-1', ':', 'None, :')) for _ in x.shape)}]",
                f"xp.reshape({a}, (-1,))[{pick((0, 1))} :: {x.shape[-1] + 1}]",
                f"xp.tile({a}, {tuple(pick((1, 2, 3)) for _ in x.shape)})",
                f"xp.repeat({a}, {pick((2, 5))}, axis={axis})",
                f"xp.pad({a}, {pick((1, (0, 3)))}, mode={pick(('constant', 'edge', 'wrap', 'reflect'))!r})",
                f"xp.concat([{a}] * {pick((5, 17))}, axis={axis})",
                f"xp.cumulative_sum({a}, axis={axis})",
                f"xp.sort({a}, axis={axis})",
                f"xp.take({a}, xp.asarray({self.random.choices(range(x.shape[axis]), k=5)}), axis={axis})",
                f"changed({a}, {tuple(self.random.sample(range(x.ndim), x.ndim))})",
                f"swapped({a})",
            )
        )
