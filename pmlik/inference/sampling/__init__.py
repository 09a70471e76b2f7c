"""Drawing from a posterior, and judging the draws."""
