"""A recorded run as plain data, which the compiler, prover, exporter and pictures read."""
