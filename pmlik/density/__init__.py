"""The one interface that every algorithm sees, and its sources: a family's rows, or a PyMC graph."""
