"""One page builder, and the kinds of figure that it can draw."""
