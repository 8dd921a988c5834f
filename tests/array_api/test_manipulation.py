import pytest

from support.array_api import ALL, compare, dtypes, random_axis, random_shape, random_values, rounds


@pytest.mark.parametrize("dtype", dtypes(ALL, "float32"))
def test_stack_and_unstack_agree_with_the_standard(device, dtype):
    for rng in rounds():
        shape = random_shape(rng, 1)
        parts = [random_values(rng, shape, dtype) for _ in range(rng.integers(1, 4))]
        compare("stack", parts, axis=random_axis(rng, len(shape) + 1), device=device, rng=rng)
        compare(
            "unstack", parts[0], axis=random_axis(rng, len(shape)), device=device, rng=rng, route="device"
        )
