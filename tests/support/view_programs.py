"""Random programs of views, writes and streams, run beside a plain model of the rules for views."""

import contextlib
import operator
from dataclasses import dataclass

import numpy as np
import pytest

import kernelbay as kb

SHAPE = (4, 6)


@dataclass(eq=False)
class Model:
    """An array is a list of positions in a flat memory."""

    memory: np.ndarray
    positions: np.ndarray
    is_view: bool = False
    sources: tuple = ()
    read_only: bool = False
    is_element: bool = False

    @classmethod
    def of(cls, values, read_only=False):
        return cls(
            np.array(values).ravel(), np.arange(values.size).reshape(values.shape), read_only=read_only
        )

    @property
    def values(self):
        return np.asarray(self.memory[self.positions])

    def take(self, pick):
        picked = pick(self.positions)
        if np.isscalar(picked) and not self.positions.ndim:  # `x[()]` of a 0-d Array is a copy
            return Model.of(self.values)
        positions, is_element = np.asarray(picked), self.is_element or np.isscalar(picked)
        sources = (self, *self.sources)
        return Model(
            self.memory, positions, positions.size > 0, sources, self.read_only or is_element, is_element
        )

    def write(self, positions, values, live):
        for other in live:
            spared = other is self or other in self.sources or not other.is_view
            if not spared and other.memory is self.memory and np.isin(other.positions, positions).any():
                kept = {"sources": other.sources, "is_element": other.is_element}
                vars(other).update(vars(Model.of(other.values, read_only=True)), **kept)
        self.memory[positions] = values


def random_key(rng, shape):
    def part(length):
        if length and rng.random() < 0.25:
            return int(rng.integers(-length, length))
        ends = sorted(map(int, rng.choice(length + 1, 2, replace=not length)))
        step = int(rng.choice([-2, -1, 1, 1, 1, 2]))
        start, stop = (None if rng.random() < 0.4 else end for end in ends[:: 1 if step > 0 else -1])
        return slice(start, stop, step)

    key = [part(length) for length in shape[: rng.integers(len(shape) + 2)]]
    return (None, *key) if len(shape) < 2 and rng.random() < 0.2 else tuple(key)


def run_program(device, seed, steps=40):
    """Raises `AssertionError` where Kernelbay and the model differ."""
    rng = np.random.default_rng(seed)
    streams = [contextlib.nullcontext(), device.stream(), device.stream()]
    start = rng.integers(-9, 9, SHAPE).astype(np.int32)
    pairs = [(kb.asarray(start, device=device), Model.of(start))]
    pairs.append((pairs[0][0].reshape(3, 8), Model(pairs[0][1].memory, np.arange(24).reshape(3, 8))))

    def choose(shape=None):
        fitting = [pair for pair in pairs if shape in (None, pair[1].positions.shape)]
        return fitting[rng.integers(len(fitting))] if fitting else None

    def operand(shape):
        """Return a live array of this shape, or else host data or a number, and its values."""
        if rng.random() < 0.7 and (pair := choose(shape)):
            return pair[0], pair[1].values
        values = rng.integers(-9, 9, shape[rng.integers(len(shape) + 1) :]).astype(np.int32)
        return (values if values.ndim else int(values)), values

    def write(model, positions, values, action):
        if model.read_only:
            with pytest.raises(ValueError, match="read-only"):
                action()
        else:
            action()
            model.write(positions, values, [each for _, each in pairs])

    def take():
        x, model = choose()
        pick = (
            operator.attrgetter("T") if rng.random() < 0.2 else operator.itemgetter(random_key(rng, x.shape))
        )
        pairs.append((pick(x), model.take(pick)))

    def drop():
        if len(pairs) > 2:
            del pairs[rng.integers(2, len(pairs))]

    def assign():
        x, model = choose()
        key = random_key(rng, x.shape)
        positions = np.asarray(model.positions[key])
        given, values = operand(positions.shape)
        source = next((each for y, each in pairs if y is given), None)
        same = source and source.is_view and source.memory is model.memory and not source.read_only
        if same and np.array_equal(source.positions, positions):  # it changes nothing, so it is no write
            x[key] = given
        else:
            write(model, positions, values, lambda: operator.setitem(x, key, given))

    def add_to_a_slice():
        x, model = choose()
        key = random_key(rng, x.shape)
        positions = np.asarray(model.positions[key])
        given, values = operand(positions.shape)

        def action():
            x[key] += given

        write(model, positions, model.memory[positions] + values, action)

    def subtract_into():
        x, model = choose()
        (a, first), (b, second) = choose(x.shape), operand(x.shape)
        write(model, model.positions, first.values - second, lambda: kb.subtract(a, b, out=x))

    def through_the_host():
        x, model = choose()
        if model.is_element:
            pairs.append((operator.imod(x, 7), Model.of(np.asarray(model.values % 7))))
        else:
            write(model, model.positions, model.values % 7, lambda: operator.imod(x, 7))

    def compute():
        x, model = choose()
        given, values = operand(x.shape)
        pairs.append((x + given, Model.of(np.asarray(model.values + values))))

    actions = [take] * 5 + [
        drop,
        drop,
        assign,
        assign,
        add_to_a_slice,
        subtract_into,
        through_the_host,
        compute,
    ]
    for step in range(steps):
        with streams[rng.integers(3)]:
            actions[rng.integers(len(actions))]()
        # Reading waits for the device, which would hide a missing wait if it came after every step.
        for x, model in pairs if step % 10 == 9 else ():
            np.testing.assert_array_equal(x.numpy(), model.values, strict=True, err_msg=f"seed {seed}")
