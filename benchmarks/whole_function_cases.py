"""The functions of `whole_functions.py`. Each is written once, over the namespace `xp`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    function: Callable
    size: str
    inputs: Callable
    """Makes the arguments from a random generator."""


CASES: dict[str, Case] = {}


def case(size, inputs):
    def register(function):
        CASES[function.__name__] = Case(function, size, inputs)
        return function

    return register


def normal(*shapes, dtype=np.float32):
    return lambda rng: [rng.standard_normal(shape, dtype) for shape in shapes]


def uniform(*shapes, dtype=np.float32):
    return lambda rng: [rng.random(shape, dtype) for shape in shapes]


@case("1024x1024", uniform((1024, 1024), (1024, 1024)))
def reaction_diffusion(xp, u, v):
    """A step of the Gray-Scott model on a periodic grid."""

    def laplacian(z):
        return (
            xp.roll(z, 1, axis=0)
            + xp.roll(z, -1, axis=0)
            + xp.roll(z, 1, axis=1)
            + xp.roll(z, -1, axis=1)
            - 4 * z
        )

    reaction = u * v * v
    return (
        u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u),
        v + 0.08 * laplacian(v) + reaction - 0.095 * v,
    )


@case("128x128x128 float64", normal((128, 128, 128), (128, 128, 128), dtype=np.float64))
def jacobi(xp, u, source):
    """A Jacobi sweep of Poisson's equation, and the largest change that it makes."""
    neighbours = (
        u[:-2, 1:-1, 1:-1]
        + u[2:, 1:-1, 1:-1]
        + u[1:-1, :-2, 1:-1]
        + u[1:-1, 2:, 1:-1]
        + u[1:-1, 1:-1, :-2]
        + u[1:-1, 1:-1, 2:]
    )
    inner = (neighbours - 0.01 * source[1:-1, 1:-1, 1:-1]) / 6
    return inner, xp.max(xp.abs(inner - u[1:-1, 1:-1, 1:-1]))


@case("4096x768", normal((4096, 768), (4096, 768), 768, 768))
def layer_norm(xp, x, residual, gain, bias):
    x = x + residual
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    variance = xp.mean(centred * centred, axis=-1, keepdims=True)
    return centred / xp.sqrt(variance + 1e-5) * gain + bias


@case("2048x1000", lambda rng: [*normal((2048, 1000))(rng), rng.integers(0, 1000, 2048, np.int32)])
def cross_entropy(xp, logits, labels):
    """The mean loss of a softmax, and its gradient."""
    rows, classes = logits.shape
    shifted = logits - xp.max(logits, axis=1, keepdims=True)
    log_p = shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))
    target = xp.astype(labels[:, None] == xp.arange(classes, dtype=xp.int32), logits.dtype)
    return -xp.mean(xp.sum(target * log_p, axis=1)), (xp.exp(log_p) - target) / rows


@case("1500 bodies", uniform((1500, 3), 1500))
def n_body_force(xp, position, mass):
    offset = position[None, :, :] - position[:, None, :]
    squared = xp.sum(offset * offset, axis=-1) + 0.01
    pull = mass / (squared * xp.sqrt(squared))
    return xp.sum(offset * pull[:, :, None], axis=1)


@case("4000 bodies", uniform((4000, 3), 4000))
def potential(xp, position, mass):
    offset = position[None, :, :] - position[:, None, :]
    return -xp.sum(mass / xp.sqrt(xp.sum(offset**2, axis=-1) + 0.01), axis=1)


def _clusters(rng):
    """Points near their centres, so that no rounding can change which is nearest."""
    centres = 3 * rng.standard_normal((32, 16), np.float32)
    return [centres[rng.integers(0, 32, 30_000)] + rng.standard_normal((30_000, 16), np.float32), centres]


@case("30000x16, 32 centres", _clusters)
def k_means(xp, points, centres):
    """Each point's nearest centre, and the inertia."""
    distances = xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1)
    return xp.argmin(distances, axis=1), xp.sum(xp.min(distances, axis=1))


@case("1080x1920x3 uint8", lambda rng: [rng.integers(0, 256, (1080, 1920, 3), np.uint8)])
def edges(xp, image):
    """Grey, a binomial blur, Sobel's gradient, and a scaling of its magnitude to at most 1."""
    colour = xp.astype(image, xp.float32) / 255
    grey = 0.299 * colour[..., 0] + 0.587 * colour[..., 1] + 0.114 * colour[..., 2]
    blurred = (grey[:-2] + 2 * grey[1:-1] + grey[2:]) / 4
    blurred = (blurred[:, :-2] + 2 * blurred[:, 1:-1] + blurred[:, 2:]) / 4
    across, down = blurred[:, 2:] - blurred[:, :-2], blurred[2:] - blurred[:-2]
    dx, dy = across[:-2] + 2 * across[1:-1] + across[2:], down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    magnitude = xp.sqrt(dx * dx + dy * dy)
    return magnitude / xp.max(magnitude)


@case("50000x64 float64", normal((50_000, 64), dtype=np.float64))
def column_statistics(xp, table):
    """Each column's mean, deviation, skewness, least and greatest value."""
    mean = xp.mean(table, axis=0)
    centred = table - mean
    deviation = xp.sqrt(xp.mean(centred * centred, axis=0))
    skewness = xp.mean(centred * centred * centred, axis=0) / deviation**3
    return mean, deviation, skewness, xp.min(table, axis=0), xp.max(table, axis=0)


@case("8x8 heads, 128x64", normal(*[(8, 8, 128, 64)] * 3))
def attention(xp, query, key, value):
    scores = query @ xp.matrix_transpose(key) / query.shape[-1] ** 0.5
    weights = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
    return weights / xp.sum(weights, axis=-1, keepdims=True) @ value


def _options(rng):
    between = functools.partial(rng.uniform, size=1_000_000)
    return [between(*ends).astype(np.float32) for ends in ((5, 30), (1, 100), (0.25, 10))]


@case("1000000 options", _options)
def black_scholes(xp, price, strike, years):
    """The prices of calls and puts, with Abramowitz and Stegun's 26.2.17 for the normal distribution."""
    rate, volatility = 0.02, 0.3

    def below(d):
        k = 1 / (1 + 0.2316419 * xp.abs(d))
        series = k * (
            0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
        )
        tail = 0.3989422804 * xp.exp(-0.5 * d * d) * series
        return xp.where(d > 0, 1 - tail, tail)

    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(price / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * xp.exp(-rate * years)
    call = price * below(d1) - discounted * below(d1 - spread)
    return call, call - price + discounted
