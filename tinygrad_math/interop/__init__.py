"""Bridges to other tools: export to C and ONNX here, and the estimators in `interop.sklearn`."""

from .c_export import export_c
from .onnx.export import export_onnx

__all__ = ["export_c", "export_onnx"]
