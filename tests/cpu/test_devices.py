import os
import re
import struct
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import kernelbay as kb
from kernelbay_cpu import cgroups, devices, hardware
from support.processes import NO_DRIVERS, ROOT, json_from

V2_MOUNT = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1_MOUNTS = (
    "37 36 0:33 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
    "38 36 0:34 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
    "40 36 0:36 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory"
)


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def version_2(root, files):
    inside = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    return lay_out(root, {"proc/self/cgroup": "0::/jobs/mine", "proc/self/mountinfo": V2_MOUNT, **inside})


@pytest.mark.parametrize(
    ("own", "parent", "cores"),
    [
        ("300000 100000", "max 100000", 3),
        ("max 100000", "150000 100000", 2),
        ("800000 100000", "20000 100000", 1),
        ("max 100000", "max 100000", 64),
        ("9000000 100000", "garbage", 64),
    ],
)
def test_the_tightest_quota_up_the_hierarchy_limits_64_cores(own, parent, cores, tmp_path, monkeypatch):
    limit = cgroups.cpu_limit(version_2(tmp_path, {"jobs/mine/cpu.max": own, "jobs/cpu.max": parent}))
    monkeypatch.setattr(cgroups, "cpu_limit", lambda: limit)
    monkeypatch.setattr(hardware, "allowed_cores", lambda: 64)
    assert devices.capabilities().compute_units == cores


def test_a_container_under_version_1_has_its_limits(tmp_path):
    files = {
        "proc/self/cgroup": "5:cpuset:/\n4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc/job",
        "proc/self/mountinfo": V1_MOUNTS,
        "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": -1,
        "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": 100000,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 250000,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 1000,
        "sys/fs/cgroup/memory/memory.usage_in_bytes": 700,
        "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 50",
    }
    root = lay_out(tmp_path, files)
    assert (cgroups.cpu_limit(root), cgroups.memory_limit(root), cgroups.memory_left(root)) == (3, 1000, 350)


def test_a_memory_limit_bounds_the_device(tmp_path, monkeypatch):
    files = {"jobs/mine/memory.max": "max", "jobs/memory.max": 4096, "jobs/memory.current": 1024}
    root = version_2(tmp_path, files)
    figures = cgroups.memory_limit(root), cgroups.memory_left(root)
    monkeypatch.setattr(cgroups, "memory_limit", lambda: figures[0])
    monkeypatch.setattr(cgroups, "memory_left", lambda: figures[1])
    assert (devices.describe().total_memory, devices.available_memory()) == (4096, 3072)


def test_a_system_that_says_nothing_gets_no_invented_figure(tmp_path, monkeypatch):
    assert (cgroups.cpu_limit(tmp_path), cgroups.memory_limit(tmp_path), cgroups.memory_left(tmp_path)) == (
        None,
    ) * 3
    monkeypatch.setattr(hardware, "processor", lambda: hardware.linux_processor(tmp_path))
    capabilities = devices.capabilities()
    assert (capabilities.estimated_flops, capabilities.local_memory) == (None, None)


def test_an_arm_processor_is_read_from_its_own_fields(tmp_path):
    core = "sys/devices/system/cpu/cpu0"
    files = {
        "proc/cpuinfo": "processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\n\nprocessor\t: 1",
        f"{core}/cpufreq/cpuinfo_max_freq": 2500000,
        f"{core}/cache/index2/level": 2,
        f"{core}/cache/index2/size": "1024K",
        f"{core}/topology/thread_siblings_list": "0-1,8",
    }
    found = hardware.linux_processor(lay_out(tmp_path, files))
    assert (found.vendor, found.hertz, found.level2_cache, found.threads_per_core) == (
        "Arm",
        2.5e9,
        1 << 20,
        3,
    )


def mac(monkeypatch, sysctls, tables):
    """Describe a Mac with these sysctls, whose power manager has these clocks in its tables."""

    def sysctl(name):
        value = sysctls.get(name, "")
        return value.encode() if isinstance(value, str) else value.to_bytes(8, sys.byteorder)

    listing = '+-o pmgr@3B700000  <class AppleARMIODevice>\n    {\n      "name" = <"pmgr">\n'
    for name, clocks in tables.items():
        listing += (
            f'      "{name}" = <{b"".join(struct.pack("<II", clock, 790) for clock in clocks).hex()}>\n'
        )
    monkeypatch.setattr(hardware, "_sysctl", sysctl)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=listing.encode()))
    monkeypatch.setattr(hardware, "processor", hardware._macos_processor)
    monkeypatch.setattr(hardware, "allowed_cores", lambda: sysctls["hw.logicalcpu"])
    monkeypatch.setattr(cgroups, "cpu_limit", lambda: None)
    monkeypatch.setattr(devices, "features", lambda: frozenset({"neon", "fma"}))
    return devices.capabilities()


APPLE_SILICON = {
    "machdep.cpu.brand_string": "Apple Test",
    "hw.logicalcpu": 6,
    "hw.physicalcpu": 6,
    "hw.l2cachesize": 4 << 20,
    "hw.perflevel0.physicalcpu": 4,
    "hw.perflevel0.l2cachesize": 12 << 20,
    "hw.perflevel0.cpusperl2": 4,
    "hw.perflevel1.physicalcpu": 2,
}


@pytest.mark.parametrize("megahertz", [10**6, 10**3], ids=["in hertz", "in kilohertz"])
def test_apple_silicon_is_rated_by_the_top_clock_of_each_kind_of_core(megahertz, monkeypatch):
    tables = {
        "voltage-states5-sram": [600 * megahertz, 3000 * megahertz],
        "voltage-states1-sram": [600 * megahertz, 2000 * megahertz],
    }
    capabilities = mac(monkeypatch, APPLE_SILICON, tables)
    assert capabilities.estimated_flops == pytest.approx((4 * 3e9 + 2 * 2e9) * 16)
    assert capabilities.local_memory == 3 << 20


@pytest.mark.parametrize("tables", [{}, {"voltage-states5-sram": [0, 7]}])
def test_apple_silicon_without_a_plausible_clock_gets_no_invented_figure(tables, monkeypatch):
    assert mac(monkeypatch, APPLE_SILICON, tables).estimated_flops is None


def test_an_intel_mac_has_its_clock_from_sysctl(monkeypatch):
    sysctls = {
        "hw.logicalcpu": 8,
        "hw.physicalcpu": 4,
        "hw.cpufrequency_max": 2 * 10**9,
        "hw.l2cachesize": 99,
    }
    capabilities = mac(monkeypatch, sysctls, {})
    assert (capabilities.estimated_flops, capabilities.local_memory) == (4 * 2e9 * 16, 99)


def test_the_device_agrees_with_what_linux_reports():
    device, info = kb.device("cpu"), Path("/proc/cpuinfo").read_text()
    flags = re.search(r"^(?:flags|Features)\s*: (.*)$", info, re.M)[1].split()
    for name in ("avx2", "avx512f", "sve"):
        assert (name in device.capabilities.features) == (name in flags)
    assert device.name in info or "model name" not in info
    total = int(re.search(r"MemTotal:\s+(\d+)", Path("/proc/meminfo").read_text())[1]) << 10
    assert 0 < device.memory().free <= device.total_memory <= total
    assert 1 <= device.capabilities.compute_units <= len(os.sched_getaffinity(0))


def test_a_process_pinned_to_one_core_uses_one_thread():
    code = """
        import threading
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        kb.negative(np.ones(1 << 22), device="cpu")
        workers = sum(thread.name.startswith("kernelbay-cpu") for thread in threading.enumerate())
        report([kb.device("cpu").capabilities.compute_units, workers])
    """
    assert json_from(code, **NO_DRIVERS) == [1, 0]


@pytest.mark.parametrize(
    ("system", "machine", "allowed"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_only_intel_macs_are_held_to_the_last_numba_with_wheels_for_them(system, machine, allowed):
    project = tomllib.loads((ROOT / "plugins/cpu/pyproject.toml").read_text())["project"]
    platform = {"sys_platform": system, "platform_machine": machine}
    wanted = [r for r in map(Requirement, project["dependencies"]) if r.name == "numba"]
    versions = [r.specifier for r in wanted if r.marker is None or r.marker.evaluate(platform)]
    assert all("0.62.1" in specifier for specifier in versions)
    assert all("0.63.0" in specifier for specifier in versions) == allowed
