"""Writes the parts of the docs that derive from the code. A test fails when they have drifted."""

import argparse
import dataclasses
import inspect
import re
from pathlib import Path

import numpy as np

import kernelbay as kb
from kernelbay import plugin, testing
from kernelbay._cli.main import _parser
from kernelbay._contract import hookspecs
from kernelbay._contract.ops import CATALOG
from kernelbay_cpu import kit as cpu_kit
from kernelbay_portable import kit as portable_kit

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
START, END = "<!-- scripts/generate_docs.py writes from here -->", "<!-- to here -->"
GROUPS = {
    "bool": ["bool"],
    "integers": [dtype.name for dtype in plugin.DTYPES if dtype.kind in "iu"],
    "floats": ["float16", "float32", "float64"],
    "complex": ["complex64", "complex128"],
}
# The public modules, each with the page that describes those of its names that have no docstring.
MODULES = {
    kb: "[working with other libraries](../guides/interop.md)",
    testing: "[the plugin reference](../extending/plugin-api.md#checking)",
    plugin: "[the plugin reference](../extending/plugin-api.md)",
    cpu_kit: "[the CPU kit](../extending/cpu-kit.md)",
    portable_kit: "[the portable kit](../extending/portable-kit.md)",
}


class PortableDevice:
    """Stands for any device that compiles the dialect and has doubles."""

    API_VERSION = 1

    @plugin.hookimpl
    def kernelbay_devices(self):
        names = {"backend": "dialect", "name": "", "vendor": "", "uid": "dialect"}
        return [plugin.DeviceInfo(**names, index=0, kind="gpu", total_memory=1)]

    @plugin.hookimpl
    def kernelbay_capabilities(self):
        dtypes = [dtype for dtype in plugin.DTYPES if dtype != np.float16]
        return plugin.Capabilities(
            dtypes=dtypes, languages=("portable",), max_workgroup_size=256, local_memory=32768
        )


def briefly(names):
    if len(names) == len(plugin.DTYPES):
        return "all"
    if {dtype.name for dtype in plugin.DTYPES} - set(names) == {"float16"}:
        return "all but float16"
    parts = [
        [group] if set(own) <= set(names) else [n for n in own if n in names] for group, own in GROUPS.items()
    ]
    return ", ".join(name for part in parts for name in part) or "none"


def op_table():
    kb.register(PortableDevice(), "dialect")
    rows = {}
    for name, op in CATALOG.items():
        if op.function and hasattr(kb, name):
            support = [
                briefly([dtype.name for dtype in plugin.DTYPES if kb.device(spec).supports(name, dtype)])
                for spec in ("cpu", "dialect")
            ]
            checks = op.checks()
            basis = "eps of the scale" if checks.magnitude else "eps of the answer"
            tolerance = f"{checks.tolerance:g} {basis}" if checks.tolerance else "exact"
            rows.setdefault((*support, tolerance, "yes" if op.composition else "no"), []).append(name)
    kb.unregister("dialect")
    lines = ["| Ops | CPU | OpenCL and CUDA | Tolerance | Composition |", "|---|---|---|---|---|"]
    return lines + [f"| `{' '.join(sorted(names))}` | {' | '.join(row)} |" for row, names in rows.items()]


class Source(str):
    __repr__ = str.__str__


def signature(name, function):
    def plain(parameter):
        default = parameter.default
        if isinstance(default, type) and issubclass(default, np.generic):
            default = Source(default.__name__)
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = [plain(p) for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature(parameters)}`"


def summary(thing):
    return (inspect.getdoc(thing) or "").partition("\n\n")[0].replace("\n", " ").replace("|", "\\|")


def members(cls):
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        names = cls._fields if issubclass(cls, tuple) else [field.name for field in dataclasses.fields(cls)]
    else:
        names = list(vars(cls).get("__annotations__", ()))
    found = {name: f"`{name}`" for name in names}
    for base in cls.__mro__:
        if base.__module__.startswith("kernelbay"):
            for name, member in vars(base).items():
                found.setdefault(name, signature(name, member) if inspect.isfunction(member) else f"`{name}`")
    return ", ".join(text for name, text in found.items() if not name.startswith("_"))


def namespace(module, made_by_users):
    lines = [f"## `{module.__name__}`", "", "| Name | Meaning |", "|---|---|"]
    for name in sorted(kb._PUBLIC) if module is kb else module.__all__:
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            lines.append(f"| {signature(name, thing)} | {summary(thing)} |")
        elif inspect.isclass(thing) and thing.__module__.startswith("kernelbay"):
            title = signature(name, thing) if name in made_by_users else f"`{name}`"
            own = "" if issubclass(thing, Exception) else members(thing)
            lines.append(f"| {title} | {summary(thing)}{f' Members: {own}.' if own else ''} |")
        else:
            lines.append(f"| `{name}` | See {MODULES[module]}. |")
    return [*lines, ""]


def hooks():
    specs = {name: spec for name, spec in vars(hookspecs).items() if name.startswith("kernelbay_")}
    rows = [f"| {signature(name, spec)} | {summary(spec)} |" for name, spec in specs.items()]
    return ["## Hooks", "", "| Hook | Answers |", "|---|---|", *rows, ""]


def commands():
    (choices,) = [action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction)]
    lines = ["## Command line", "", "| Command | Does |", "|---|---|"]
    for entry in choices._choices_actions:
        words = ["kernelbay", entry.dest]
        for action in choices.choices[entry.dest]._actions[1:]:
            value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
            text = " ".join([*action.option_strings, value]).strip() + "..." * (action.nargs == "+")
            words.append(f"[{text}]" if action.option_strings or action.nargs == "?" else text)
        lines.append(f"| `{' '.join(words)}` | {entry.help} |")
    return lines


def pages():
    """Return each page's path with the text that it should have."""
    made = {
        "Executor",
        "Graph",
        "StreamPool",
        "BackendUnavailableError",
        "CompileError",
        "Runtime",
        "HostRuntime",
    }
    reference = [line for module in MODULES for line in namespace(module, made)]
    generated = {"ops.md": op_table(), "api.md": [*reference, *hooks(), *commands()]}
    section = re.compile(f"{re.escape(START)}.*{re.escape(END)}", re.DOTALL)
    return {
        REFERENCE / name: section.sub(
            lambda _, lines=lines: "\n".join([START, *lines, END]), (REFERENCE / name).read_text()
        )
        for name, lines in generated.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
