"""Bridges to other tools: ONNX export here, and the estimators in `interop.sklearn`."""

from .onnx.export import export_onnx

__all__ = ["export_onnx"]
