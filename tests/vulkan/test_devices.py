import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import kernelbay as kb
from kernelbay_vulkan import devices, diagnosis, loader
from vulkan.variants import Variant, adapter

CARD = {"deviceType": 2, "vendorID": 0x10DE, "pciDomain": 0, "pciBus": 0x2B, "pciDevice": 0, "pciFunction": 0}


def test_the_offsets_and_structure_types_are_those_of_vulkans_header(tmp_path):
    include = Path(shutil.which("spirv-val")).parents[1] / "include"
    header = (include / "vulkan" / "vulkan_core.h").read_text()
    inner = {"Properties2": "properties.", "Features2": "features.", "MemoryProperties2": "memoryProperties."}
    lines = ["#include <stddef.h>", "#include <vulkan/vulkan_core.h>"]
    claims = [f"sizeof(VkExtensionProperties) == {loader._EXTENSION_SIZE}"]
    for name, (kind, _, extension, fields) in loader.STRUCTURES.items():
        (constant,) = [
            line.split()[0]
            for line in header.splitlines()
            if "TYPE_PHYSICAL_DEVICE" in line and line.endswith(f"= {kind},")
        ]
        assert constant.replace("_", "") == f"VkStructureTypePhysicalDevice{name}".upper()
        assert extension is None or f'"{extension}"' in header
        claims.append(f"sizeof(VkPhysicalDevice{name}) <= {loader._LARGEST_STRUCTURE}")
        for field, (offset, _) in fields.items():
            path = inner.get(name, "") + "limits." * field.startswith("maxCompute") + field
            claims.append(f"offsetof(VkPhysicalDevice{name}, {path}) == {offset}")
    (tmp_path / "layout.c").write_text("\n".join(lines + [f'_Static_assert({c}, "{c}");' for c in claims]))
    subprocess.run(["gcc", "-fsyntax-only", f"-I{include}", tmp_path / "layout.c"], check=True)


def test_lavapipe_is_the_hosts_cpu_with_the_limits_that_slangpy_sees(vulkan):
    limits, capabilities = vulkan._open().runtime._gpu.info.limits, vulkan.capabilities
    assert (vulkan.kind, vulkan.uid, vulkan.vendor) == ("cpu", kb.device("cpu").uid, "Mesa")
    assert vulkan.name.startswith("llvmpipe")
    assert capabilities.max_workgroup_size == limits.max_compute_threads_per_group
    assert capabilities.max_block_shape == tuple(limits.max_compute_thread_group_size[k] for k in range(3))
    assert 0 < vulkan.memory().free <= vulkan.total_memory


def test_automatic_calls_leave_lavapipe_alone(vulkan):
    kb.zeros(1, device=vulkan)
    x = np.ones((1024, 1024), np.float32)
    with kb.profile() as profile:
        kb.matmul(x, x)
    assert vulkan.id not in {event.device for event in profile.events}
    assert kb.devices("cpu,vulkan")[0].id == "cpu:0"


def test_a_card_has_the_uid_that_cuda_gives_it_and_ranks_behind_that():
    card = Variant("card", adapter(**CARD, shaderSMCount=1 << 20))
    assert (card.info.kind, card.info.vendor, card.info.uid) == ("gpu", "NVIDIA", "pci:0000:2b:00.0")
    native = Variant("native", adapter(**CARD, shaderSMCount=1 << 19), native=True)
    for plugin in card, native:
        kb.register(plugin, plugin.info.backend)
    try:
        assert [device.id for device in kb.devices()[:2]] == ["native:0", "card:0"]
    finally:
        kb.unregister("card")
        kb.unregister("native")


def test_a_card_without_a_pci_address_has_its_uuid_and_the_memory_of_its_own_heap():
    memory = {"memoryTypes": (6, 0, 1, 1) + (0,) * 60, "memoryHeaps": (16 << 30, 0, 8 << 30, 1) + (0,) * 28}
    info = devices.identify(adapter(deviceType=1, deviceUUID=tuple(range(16)), **memory), 0)
    assert (info.uid, info.total_memory) == ("uuid:00010203-0405-0607-0809-0a0b0c0d0e0f", 8 << 30)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"apiVersion": 1 << 22 | 1 << 12}, "older than Vulkan 1.2"),
        ({"without": ["VK_KHR_shader_non_semantic_info"]}, "lacks VK_KHR_shader_non_semantic_info"),
        ({"without": ["VK_KHR_shader_float_controls2"], "shaderInt64": 0}, "float_controls2, shaderInt64"),
    ],
)
def test_an_old_driver_is_left_out_with_its_cause(monkeypatch, changes, reason):
    old, good = adapter(**changes), adapter()
    monkeypatch.setattr(loader, "adapters", lambda: [old, good])
    assert diagnosis.usable_adapters() == [good]
    (problem,) = diagnosis.problems()
    assert reason in problem.reason
    assert "update the driver" in problem.fix

    monkeypatch.setattr(loader, "adapters", lambda: [old])
    with pytest.raises(kb.BackendUnavailableError, match=reason):
        diagnosis.usable_adapters()
    assert diagnosis.problems() == []


def test_a_driver_that_rounds_twice_in_fma_is_refused(vulkan, monkeypatch):
    runtime = vulkan._open().runtime
    diagnosis.check_arithmetic(runtime)
    monkeypatch.setattr(
        diagnosis, "_ARITHMETIC", "#define fma(a, b, c) (a * b + c)\n" + diagnosis._ARITHMETIC
    )
    with pytest.raises(kb.BackendUnavailableError, match="rounds twice in fma"):
        diagnosis.check_arithmetic(runtime)


@pytest.mark.parametrize(
    ("variable", "file", "cause", "fix"),
    [
        ("LD_LIBRARY_PATH", "libvulkan.so.1", "no Vulkan loader", "apt install libvulkan1"),
        ("VK_DRIVER_FILES", "nothing", "no Vulkan driver", "apt install mesa-vulkan-drivers"),
        ("LD_LIBRARY_PATH", "libX11.so.6", "slangpy does not load", "apt install libx11-6"),
    ],
)
def test_doctor_gives_the_cause_and_the_fix_and_the_cpu_still_works(
    script, tmp_path, variable, file, cause, fix
):
    (tmp_path / file).write_text("damaged")
    folders = f"{tmp_path}:{os.environ[variable]}" if variable == "LD_LIBRARY_PATH" else tmp_path
    code = "from kernelbay._cli.main import main; main(['doctor']); assert kb.add(1, 2) == 3"
    report = " ".join(
        script(code, KERNELBAY_CACHE_DIR=tmp_path / "cache", **{variable: folders}).stdout.split()
    )
    assert cause in report
    assert fix in report
