"""Intervals around a mode."""
