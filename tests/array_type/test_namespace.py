import json

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay.plugin import hookimpl
from support.processes import run_python


@pytest.mark.parametrize("version", [None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"])
def test_the_library_serves_every_version_up_to_its_own(version):
    assert kb.zeros(1, device="cpu").__array_namespace__(api_version=version) is xp


@pytest.mark.parametrize("version", ["2099.12", "", 2025.12])
def test_another_version_is_refused(version):
    with pytest.raises(ValueError, match=r"The latest is '2025\.12'"):
        kb.zeros(1, device="cpu").__array_namespace__(api_version=version)


def test_a_registered_plugin_comes_first_and_is_asked_once():
    asked = []

    class Plugin:
        API_VERSION = 1

        @hookimpl
        def kernelbay_array_namespace(self, api_version):
            asked.append(api_version)
            return np if api_version is None else None

    x = kb.zeros(1, device="cpu")
    kb.register(Plugin(), "names")
    try:
        assert [x.__array_namespace__(), x.__array_namespace__()] == [np, np]
        assert x.__array_namespace__(api_version="2024.12") is xp
    finally:
        kb.unregister("names")
    assert asked == [None, "2024.12"]
    assert x.__array_namespace__() is xp


WITHOUT = """
import json, kernelbay as kb
x = kb.asarray([1, 2, 3], device="cpu")
try:
    x.__array_namespace__()
except AttributeError as error:
    print(json.dumps([str(error), x[x > 1].tolist()]))
"""


def test_without_the_library_there_is_no_namespace_and_the_error_says_what_to_install(tmp_path):
    disabled = "array_api,ndimage,opencl,cuda,portable,dask"
    result = run_python(WITHOUT, KERNELBAY_DISABLE=disabled, KERNELBAY_CACHE_DIR=tmp_path)
    message, picked = json.loads(result.stdout)
    assert "Install kernelbay-array-api" in message
    assert picked == [2, 3]


def test_to_device_takes_a_stream_and_the_released_keyword(toy):
    device = toy("lazy", lazy=True).device
    x, stream = kb.asarray([1, 2], device="cpu"), device.stream()
    moved = x.to_device(device, stream=stream)
    assert not stream.done()
    assert moved.tolist() == moved.to_device(spec="cpu", stream=None).tolist() == [1, 2]
    with pytest.raises(TypeError, match=r"kb\.Stream"):
        x.to_device(device, stream=1)


def test_a_device_without_dlpack_gives_a_copy_on_the_host_only_when_asked(toy):
    x = kb.asarray([[1, 2], [3, 4]], device=toy().device)
    assert np.from_dlpack(x.T, device="cpu").tolist() == [[1, 3], [2, 4]]
    for options in ({}, {"device": "cpu", "copy": False}):
        with pytest.raises(BufferError, match="can't share memory"):
            np.from_dlpack(x, **options)
