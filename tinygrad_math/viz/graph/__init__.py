"""Pictures of a computation, op by op: the graph of a tensor, or a program."""
