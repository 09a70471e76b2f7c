"""Finding modes: where to start, how to climb, and whether what was reached is a maximum."""
