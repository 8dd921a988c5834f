"""The Python array API standard, on every Kernelbay device."""

__array_api_version__ = "2025.12"
