"""Tells `kb.accelerate` which calls of `scipy.ndimage` the library should answer.

`costs` says how long SciPy would take, `obstacles` where the library's answer would not be SciPy's, and
`faults` where SciPy's is wrong. docs/reference/ndimage.md lists those differences.
"""
