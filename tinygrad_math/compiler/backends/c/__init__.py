"""The C writer: a kernel for each distinct loop, and a driver that runs them in turn."""
