"""ONNX export: record at several batch sizes, translate op by op, check, and write."""
