"""Checking columns: taking them from any frame, and refusing the values that cannot be used."""
