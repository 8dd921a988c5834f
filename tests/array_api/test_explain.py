import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp


def test_a_factorisation_is_explained_as_running_on_the_host(device):
    explanation = kb.explain(xp.linalg.svd, xp.ones((40, 30), device=device), full_matrices=False)
    assert (explanation.device, explanation.candidates[0].route) == (device, "host")
    title = f"array_api.svd(float64[40, 30], full_matrices=False) runs on {device.id}"
    assert str(explanation).splitlines()[0] == title + ("" if device.id == "cpu:0" else ", through the host")


def test_no_device_is_predicted_to_factorise_faster_than_the_host():
    explanation = kb.explain(xp.linalg.inv, xp.eye(300, device="cpu"))
    others = [candidate.seconds for candidate in explanation.candidates[1:] if candidate.seconds]
    assert others
    assert min(others) >= explanation.candidates[0].seconds


def test_a_function_of_the_namespace_is_explained_by_its_first_op_which_does_not_run(device):
    x = kb.asarray(np.ones((5, 5), np.float32), device=device)
    with kb.profile() as profile:
        for function, op in (xp.sort, "array_api.sort"), (xp.fft.rfft, "rfft"), (xp.sin, "sin"):
            assert str(kb.explain(function, x)).startswith(f"{op}(float32[5, 5]) runs on {device.id}")
        kb.explain(xp.linalg.inv, x)  # which would raise, as the matrix is singular
    assert not profile.events


def test_a_call_runs_as_usual_before_and_after_it_is_explained():
    x = xp.asarray([3.0, 4.0])
    for _ in range(2):
        assert float(xp.linalg.vector_norm(x)) == 5
        assert kb.explain(xp.linalg.vector_norm, x).device == x.device


def test_a_conversion_is_explained_only_if_no_other_op_follows():
    x = xp.asarray([3, 4])
    assert str(kb.explain(xp.linalg.vector_norm, x)).startswith("array_api.vector_norm(")
    assert str(kb.explain(xp.astype, x, xp.float32)).startswith("astype(")


def test_host_data_and_a_device_argument_place_the_call_as_they_would(device):
    assert kb.explain(xp.arange, 100_000, device=device).device == device
    with kb.use(device):
        assert kb.explain(xp.sort, [3.0, 1.0]).device == device


def test_a_function_without_an_op_or_with_bad_arguments_says_so():
    with pytest.raises(TypeError, match="reshape needs no op"):
        kb.explain(xp.reshape, xp.ones(4), (2, 2))
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        kb.explain(xp.linalg.det, xp.ones((2, 3)))
    with pytest.raises(TypeError, match="not an op"):
        kb.explain(np.sort, xp.ones(4))
