"""Times training steps beside other libraries: `python -m benchmarks --help`."""
