"""Joins Kernelbay to other libraries: DLPack, lazy arrays, `scipy.fft` and `accelerate`."""

import kernelbay._bridges.lazy  # noqa: F401 (it registers its handler with dispatch)
