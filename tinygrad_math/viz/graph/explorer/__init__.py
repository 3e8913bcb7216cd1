"""The page of `draw_backward`. Python finds every number and formula, and the scripts show them."""
