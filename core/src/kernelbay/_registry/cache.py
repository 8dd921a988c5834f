"""Keeps discovery's verdict on disk. A cache that is missing, damaged or read-only costs only time."""

import json
import os
import stat
import sys
import time
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelbay._base.files import write_atomically
from kernelbay._base.folders import cache_root, is_own
from kernelbay._base.settings import disabled_plugins, probe_timeout
from kernelbay._registry import cgroups
from kernelbay._registry.records import Json, PluginRecord

_FORMAT = 3
_AFTER_A_FAULT = 120
_AFTER_AN_ABSENCE = 3600
_OTHERWISE = 7 * 86400
_VERDICTS_KEPT = 16
"""In one file: workers that differ only in CUDA_VISIBLE_DEVICES must not evict each other's."""
_FILES_KEPT = 32


def fingerprint(ops: Iterable[str]) -> list[Any]:
    """Return all that a verdict depends on, apart from what the plugins themselves name."""
    return [
        _FORMAT,
        list(ops),
        sys.prefix,  # not the executable: `python`, `python3` and the command line share their verdicts
        sys.version,
        _site_folders(),
        list(os.uname()) if hasattr(os, "uname") else os.environ.get("COMPUTERNAME"),
        sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        [os.geteuid(), *os.getgroups()] if hasattr(os, "geteuid") else None,
        cgroups.read("/proc/sys/kernel/random/boot_id"),
        cgroups.limits(),  # not the group's path, which is new for every login and every cluster job
        disabled_plugins(),
        probe_timeout(),
    ]


def _site_folders() -> list[Any]:
    main = getattr(sys.modules.get("__main__"), "__file__", None)
    own = {os.path.realpath("."), main and os.path.dirname(os.path.realpath(main))}
    folders: list[Any] = []
    for entry in sys.path:
        if not isinstance(entry, str):
            continue
        folder = os.path.realpath(entry)
        if folder not in own:
            folders.append([folder, _stamp(folder)])
            continue
        # The script's own folder changes all day, so only the distributions in it count.
        with suppress(OSError):
            names = sorted(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info")))
            folders += [[folder, name, _stamp(os.path.join(folder, name))] for name in names]
    return folders


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # A cgroup can deny a job some of the cards, which shows only in the access to their device files.
    denied = stat.S_ISCHR(status.st_mode) and not os.access(path, os.R_OK | os.W_OK)
    return [status.st_mtime_ns, status.st_size, status.st_mode, denied]


def variables(plugins: Iterable[PluginRecord]) -> dict[str, str | None]:
    return {name: os.environ.get(name) for plugin in plugins for name in plugin.variables}


def _watched(plugins: Sequence[PluginRecord]) -> Json:
    paths = {path: _stamp(path) for plugin in plugins for path in plugin.paths}
    return {"variables": variables(plugins), "paths": paths}


def _file(key: list[Any]) -> Path:
    return cache_root() / "devices" / f"{_checksum(key):08x}.json"


def _checksum(value: object) -> int:
    return zlib.crc32(json.dumps(value).encode())


def _verdicts(key: list[Any]) -> list[Json]:
    try:
        with open(_file(key), "rb") as file:
            # A verdict names modules to import, so trust only the user's own.
            stored = json.load(file) if is_own(os.fstat(file.fileno())) else None
        if stored and stored["fingerprint"] == key and stored["checksum"] == _checksum(stored["verdicts"]):
            return [
                verdict for verdict in stored["verdicts"] if verdict["from"] <= time.time() < verdict["until"]
            ]
    except (OSError, ValueError, LookupError, TypeError, RuntimeError):
        pass
    return []


def _holds(watched: Json) -> bool:
    return all(os.environ.get(name) == value for name, value in watched["variables"].items()) and all(
        _stamp(path) == stamp for path, stamp in watched["paths"].items()
    )


def load(key: list[Any]) -> list[PluginRecord] | None:
    for verdict in _verdicts(key):
        with suppress(ValueError, LookupError, TypeError):
            if _holds(verdict["watched"]):
                return [PluginRecord.from_json(plugin) for plugin in verdict["plugins"]]
    return None


def store(key: list[Any], plugins: Sequence[PluginRecord]) -> None:
    lifetime = min(map(_lifetime, plugins), default=_OTHERWISE)
    now = time.time()
    verdict = {
        "from": now,
        "until": now + lifetime,
        "watched": _watched(plugins),
        "plugins": [p.to_json() for p in plugins],
    }
    # An older verdict that still holds must go, or it would come back once this one no longer does.
    verdicts = [verdict, *(other for other in _verdicts(key) if not _holds(other["watched"]))][
        :_VERDICTS_KEPT
    ]
    with suppress(OSError, RuntimeError):
        file = _file(key)
        file.parent.mkdir(parents=True, exist_ok=True)
        stored = {"fingerprint": key, "checksum": _checksum(verdicts), "verdicts": verdicts}
        write_atomically(file, json.dumps(stored).encode())
        _prune(file.parent)


def _lifetime(plugin: PluginRecord) -> int:
    if plugin.transient:
        return _AFTER_A_FAULT
    return _OTHERWISE if plugin.available else _AFTER_AN_ABSENCE


def _prune(folder: Path) -> None:
    files = [file for pattern in ("????????.json", "tmp*.part") for file in folder.glob(pattern)]
    for file in sorted(files, key=lambda file: _stamp(str(file)) or [], reverse=True)[_FILES_KEPT:]:
        file.unlink(missing_ok=True)
