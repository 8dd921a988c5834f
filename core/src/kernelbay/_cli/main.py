"""Parses the command line, and turns errors into one line and an exit status."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from itertools import takewhile

from kernelbay import __version__
from kernelbay._base.errors import KernelbayError
from kernelbay._base.spelling import did_you_mean


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", action="store_true", help="at the end, say where each function ran")
    parser.add_argument("--verify", action="store_true", help="run each call both ways, and compare")


def _parser() -> argparse.ArgumentParser:
    from kernelbay._cli import commands  # `kernelbay run` need not import their libraries

    parser = argparse.ArgumentParser("kernelbay", description="Array computations on the best device.")
    parser.add_argument("--version", action="version", version=f"kernelbay {__version__}")
    sub = parser.add_subparsers(title="commands")
    parser.set_defaults(commands=sub.choices)

    devices = sub.add_parser("devices", help="list the devices, best first (the default)")
    devices.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
    devices.add_argument("--refresh", action="store_true", help="probe again, ignoring the cache")
    devices.set_defaults(run=commands.devices)

    run = sub.add_parser("run", help="run a Python program, with SciPy's image and Fourier functions sped up")
    _add_run_options(run)
    run.add_argument("program", nargs="+", metavar="PROGRAM")

    ops = sub.add_parser("ops", help="list the ops, and the devices that run each")
    ops.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
    ops.set_defaults(run=commands.ops)

    doctor = sub.add_parser("doctor", help="say what is wrong with each plugin, and how to mend it")
    doctor.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
    doctor.set_defaults(run=commands.doctor)

    explain = sub.add_parser("explain", help="say where a call would run, and why")
    explain.add_argument("op", metavar="OP", help="such as matmul")
    explain.add_argument(
        "shapes",
        nargs="+",
        metavar="ARGUMENT",
        help="an operand's shape, such as 512x512 or 100:int32, or an option, such as axis=0",
    )
    explain.add_argument("--dtype", default="float32", help="of the operands (default: float32)")
    explain.set_defaults(run=commands.explain)

    calibrate = sub.add_parser("calibrate", help="measure the devices, for automatic placement to go by")
    calibrate.add_argument("spec", nargs="?", metavar="SPEC", help="the devices to measure (default: all)")
    calibrate.add_argument("--ops", type=_names, help="only these ops, as in add,correlate")
    calibrate.add_argument("--plot", metavar="FILE", help="draw time against size (needs matplotlib)")
    calibrate.set_defaults(run=commands.calibrate)

    warm = sub.add_parser("warm", help="compile kernels ahead of time, into the cache")
    warm.add_argument("spec", nargs="?", metavar="SPEC", help="the devices to compile for (default: all)")
    warm.add_argument("--ops", type=_names, help="only these ops, as in add,correlate")
    warm.add_argument("--dtypes", type=_names, help="these dtypes (default: float32,float64)")
    warm.set_defaults(run=commands.warm)

    cache = sub.add_parser("cache", help="show the size of the cache, or clear it")
    cache.add_argument("--clear", action="store_true", help="remove it all, but for the calibration profile")
    cache.set_defaults(run=commands.cache)

    check = sub.add_parser("check", help="run the conformance suite")
    check.add_argument("spec", nargs="?", metavar="SPEC", help="the devices to check (default: all)")
    check.add_argument("--ops", type=_names, help="only these ops, as in add,correlate")
    check.add_argument("--dtypes", type=_names, help="only these dtypes, as in float32,int8")
    check.add_argument("--quick", action="store_true", help="leave out the large cases")
    check.set_defaults(run=commands.check)

    new = sub.add_parser("new-backend", help="write a working, installable plugin with tests")
    new.add_argument("name", metavar="NAME", help="its device will be NAME:0")
    new.add_argument(
        "folder", nargs="?", metavar="DIR", help="the project's folder (default: kernelbay-NAME)"
    )
    new.add_argument("--portable", action="store_true", help="get every op through the portable dialect")
    new.set_defaults(run=_new_backend)
    return parser


def _new_backend(name: str, folder: str | None, portable: bool) -> int:
    from kernelbay._cli.scaffold import new_backend  # the other commands need not import its libraries

    return new_backend(name, folder, portable)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    choices: dict[str, argparse.ArgumentParser] = parser.get_default("commands")
    name = next((word for word in words if not word.startswith("-")), "devices")
    if words and words[0] != name:
        parser.parse_known_args(words[:1])  # answers --help and --version
    if name not in choices:
        parser.error(f"there is no command {name!r}.{did_you_mean(name, choices)}")
    if name == "run":
        parser.error("put the options of `run` after that word")
    if named := name in words:
        words.remove(name)
    arguments, unknown = choices[name].parse_known_intermixed_args(words)
    if unknown:
        flags = re.findall(r"--[\w-]+", choices[name].format_usage()) + ["--help", "--version"] * (not named)
        hint = did_you_mean(unknown[0].partition("=")[0], flags)
        choices[name].error(f"unrecognized arguments: {' '.join(unknown)}.{hint}")
    return arguments


def _run(words: list[str]) -> int:
    """As with `python`, the options end at the program's name, and all that follows is the program's."""
    from kernelbay._cli.run import run

    parser = argparse.ArgumentParser(
        "kernelbay run",
        usage="%(prog)s [--report] [--verify] (SCRIPT | -m MODULE | -c CODE | -) [ARGUMENT ...]",
        description="Run a program as `python` would, with scipy.ndimage and scipy.fft on the best device.",
        allow_abbrev=False,
    )
    _add_run_options(parser)
    own = list(takewhile(lambda word: word[:2] not in ("-", "-m", "-c") and word.startswith("-"), words))
    arguments, unknown = parser.parse_known_args([word for word in own if word != "--"])
    if unknown:
        hint = did_you_mean(unknown[0], ["--report", "--verify"])
        parser.error(f"unrecognized arguments: {' '.join(unknown)}.{hint}")
    program, form = words[len(own) :], None
    if program and program[0][:2] in ("-m", "-c"):
        form, joined = program[0][:2], program[0][2:]
        program[:1] = [joined] if joined else []
    if not program:
        parser.error("name a script, or a module after -m")
    return run(program, form, **vars(arguments))


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["run"]:  # the program's errors and its output are its own
        return _run(words[1:])
    arguments = vars(_parse(words))
    try:
        status: int = arguments.pop("run")(**arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (KernelbayError, ValueError, TypeError, IndexError, OverflowError, OSError) as error:
        print(f"kernelbay: {error}", file=sys.stderr)
        return 1 if isinstance(error, KernelbayError) else 2
    except KeyboardInterrupt:
        return 130
    return status
