"""The figures that look into a model and its data. `tm.plot` has their public names."""
