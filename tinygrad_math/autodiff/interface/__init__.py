"""How tensors meet Python and NumPy: methods, conversions, operands, copies and nests."""
