"""Records a function of tensors, fuses it into C, and replays it."""
