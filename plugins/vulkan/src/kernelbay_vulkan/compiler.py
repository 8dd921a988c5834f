"""Building the portable dialect with Slang."""

import hashlib
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import slangpy as spy

from kernelbay import CompileError
from kernelbay.plugin import Capabilities, Parameter

_DTYPES = {f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 64)}
_DTYPES |= {"int": "int32", "uint": "uint32", "float": "float32", "double": "float64"}
# What Slang reads otherwise than C does, and no macro can mend. No replacement moves a line.
_REWRITES = {
    r"(?m)^[ \t]*#[ \t]*pragma[ \t]+unroll\b.*": "",
    r"\bunsigned[ \t]+char\b": "uint8_t",
    r"\bunsigned[ \t]+short\b": "uint16_t",
    r"\bunsigned[ \t]+long\b": "uint64_t",
    r"\bunsigned([ \t]+int)?\b": "uint",
    r"(?i)\b(\d{19,20}|0x[89a-f][\da-f]{15})ul*\b": r"vk_unfolded(\1ULL)",
    r"(?i)(?<![\w.])((\d+|0x[\da-f]+)u?)l\b": r"\1LL",
    r"\bsigned[ \t]+(?=char|short|int|long)": "",
    # lavapipe makes 0 of `0 / x` and garbage of `x / 0`, so a formula's zeros become values of the launch.
    r"\((float|double)\)\((-?0\.0f?)\)": r"(\1)(\2 * float(vk_size.z))",
}
_DOUBLE_LITERALS = {
    r"(?<![\w.])((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)(?![\w.])": r"\1L",
    r"(?i)\b0x[\da-f.]+p[-+]?\d+\b": r"\g<0>L",
    r"(\w+) *## *f\b": r"float(\1)",  # a macro can't paste one suffix onto another
}
_MATHS = "exp expm1 log log1p sin cos tan sinh cosh tanh atan2 hypot fmax fmin copysign"
# These are not in the dialect, and Slang's own give 0 for a double. Renamed, they fail to compile instead.
_MATHS += " pow exp2 exp10 log2 log10 asin acos atan asinh acosh atanh sincos sinpi cospi tanpi"
# The driver optimises anyway.
_OPTIONS = {
    "floating_point_mode": spy.SlangFloatingPointMode.precise,
    "optimization": spy.SlangOptimizationLevel.none,
}
# A session never forgets a source, at some megabytes each. A new one takes as long as two kernels do.
_SOURCES_PER_SESSION = 128
_lock = threading.RLock()


class Function(NamedTuple):
    """A kernel that Slang has checked, and for which it has generated no code yet."""

    name: str
    module: Any
    parameters: tuple[Parameter, ...]
    arguments: str
    """Code that makes its arguments of the words that a launch passes."""
    uses_blocks: bool


@contextmanager
def silence() -> Iterator[None]:
    """Keep slangpy from printing warnings and errors to the program's standard output."""
    with _lock:
        logger = spy.Logger.get()
        level, logger.level = logger.level, spy.LogLevel.fatal
        try:
            yield
        finally:
            logger.level = level


class Compiler:
    def __init__(self, gpu: spy.Device, label: str, capabilities: Capabilities, facts: Mapping[str, Any]):
        self._gpu, self.label = gpu, label
        self._widths = widths = (32, 64) if np.dtype(np.float64) in capabilities.dtypes else (32,)
        self._prelude = "#define KB_FLOAT64 1\n" * (64 in widths) + _read("prelude.slang")
        self._prelude += "".join(f"import vk_maths{bits};\n" for bits in widths)
        self._prelude += "".join(f"#define {name}(...) vk_{name}(__VA_ARGS__)\n" for name in _MATHS.split())
        self._session, self._loaded = self._new_session(), 0
        self._modes = 'OpExtension "SPV_KHR_float_controls2"; OpCapability FloatControls2;'
        for bits in widths:
            # Even in Slang's precise mode, a driver may otherwise reorder sums and ignore NaN.
            self._modes += f"OpExecutionModeId $vk_main FPFastMathDefault $$float{bits}_t $(0u);"
            if facts[f"shaderDenormPreserveFloat{bits}"]:
                self._modes += 'OpExtension "SPV_KHR_float_controls"; OpCapability DenormPreserve;'
                self._modes += f"OpExecutionMode $vk_main DenormPreserve {bits};"
        self._rewrites = _REWRITES | _DOUBLE_LITERALS if 64 in widths else _REWRITES

    def _new_session(self) -> spy.SlangSession:
        session = self._gpu.create_slang_session(_OPTIONS, add_default_include_paths=False)
        for bits in self._widths:
            self._load(session, f"#define BITS {bits}\n{_read('maths.slang')}", f"vk_maths{bits}")
        return session

    def kernel(self, source: str, name: str | None, options: tuple[str, ...]) -> Function:
        if any("\0" in text for text in (source, *options)):
            raise CompileError(f"The source or an option for {self.label} contains a NUL character.")
        defines = ""
        for option in options:
            if not (match := re.fullmatch(r"-D ?(\w+)(?:=(.*))?", option)):
                raise CompileError(f"{self.label} takes only options like -DNAME=VALUE, not {option!r}.")
            defines += f"#define {match[1]} {1 if match[2] is None else match[2]}\n"
        text = f'{defines}#line 1 "source"\n{source}\n'
        for pattern, replacement in self._rewrites.items():
            text = re.sub(pattern, replacement, text)
        if self._loaded >= _SOURCES_PER_SESSION:
            self._session, self._loaded = self._new_session(), 0
        self._loaded += 1
        module = self._load(self._session, self._prelude + text)
        if variables := [each.name for each in module.layout.parameters]:
            raise CompileError(f"{self.label} has no global variables. Move {variables[0]} into a function.")
        declarations = module.module_decl.children_of_kind(spy.DeclReflection.Kind.func)
        functions = [each.as_function() for each in declarations]
        kernels = {each.name: each for each in functions if each.get_user_attribute_count()}
        if name is None and len(kernels) == 1:
            (name,) = kernels
        if name is None or name not in kernels:
            trouble = "several kernels" if kernels and name is None else f"no kernel {name or ''}".strip()
            fix = f"Pass as name one of: {', '.join(kernels)}" if kernels else "Start one with KB_KERNEL"
            raise CompileError(f"The source for {self.label} has {trouble}. {fix}.")
        signature = "".join(re.findall(rf"KB_KERNEL\s+void\s+{name}\s*\(([^{{]*)", text))
        described = [self._parameter(each, k, signature) for k, each in enumerate(kernels[name].parameters)]
        parameters, arguments = tuple(each for each, _ in described), ", ".join(code for _, code in described)
        uses_blocks = bool(re.search("KB_(LOCAL|GROUP|BARRIER)", text))
        return Function(name, module, parameters, arguments, uses_blocks)

    def _parameter(self, variable: Any, position: int, signature: str) -> tuple[Parameter, str]:
        name, kind, word = variable.name, variable.type.full_name, f"vk_words[{6 + position}]"
        pointer = re.match(r"Ptr<(\w+)", kind)
        element = pointer[1] if pointer else kind
        if element == "bool" or not (pointer or element in _DTYPES):
            raise CompileError(
                f"{self.label} can't pass {name}, as it is a {element}. "
                "Use kb_uint8 for a bool, and a pointer for a struct."
            )
        dtype = np.dtype(_DTYPES[element]) if element in _DTYPES else None
        # Slang has no pointers to const, so the prelude drops that word, and only the text still has it.
        declared = re.search(rf"([\w\s]*)\*[\w\s]*\b{name}\b", signature)
        writable = None if declared is None else "const" not in declared[1].split()
        decode = {"float": f"asfloat((uint){word})", "double": f"bit_cast<double>({word})"}
        return Parameter(name, bool(pointer), dtype, writable), decode.get(kind, f"({kind}){word}")

    def pipeline(self, function: Function, block: tuple[int, ...]) -> spy.ComputePipeline:
        macros = {
            "CALL": f"{function.name}({function.arguments})",
            "WORDS": 6 + len(function.parameters),
            "BLOCK": ", ".join(map(str, block)),
            "MODES": self._modes,
            "USES_BLOCKS": int(function.uses_blocks),
        }
        defines = "".join(f"#define VK_{name} {value}\n" for name, value in macros.items())
        session = function.module.session
        entry = self._load(session, f"import {function.module.name};\n{defines}{_read('entry.slang')}")
        with self._reporting():
            return self._gpu.create_compute_pipeline(session.link_program([entry], entry.entry_points))

    def _load(self, session: spy.SlangSession, text: str, name: str = "") -> spy.SlangModule:
        # With this name, no change to a source or to the maths functions can escape the disk cache's key.
        name = name or "m" + hashlib.sha256((_read("maths.slang") + text).encode()).hexdigest()
        with self._reporting():
            return session.load_module_from_source(name, text)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            with silence():
                yield
        except (spy.SlangCompileError, RuntimeError) as error:
            raise CompileError(f"The kernel did not compile on {self.label}.", str(error)) from None


def _read(name: str) -> str:
    return resources.files("kernelbay_vulkan").joinpath("sources", name).read_text("utf-8")
