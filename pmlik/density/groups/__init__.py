"""Group effects: their place in the rows, their integral, and the coordinates that sample them."""
