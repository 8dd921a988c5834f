"""Tiny calls that between them reach every portable kernel, for Oclgrind and the CUDA harness.

Each file in samples/ has a function `check(device, rng)`.
"""

import os
from importlib import import_module
from pathlib import Path

import numpy as np

FAMILIES = sorted(path.stem for path in Path(__file__).with_name("samples").glob("*.py"))


def check(device):
    for family in os.environ["FAMILIES"].split(",") if "FAMILIES" in os.environ else FAMILIES:
        import_module(f"array_api.samples.{family}").check(device, np.random.default_rng(0))
