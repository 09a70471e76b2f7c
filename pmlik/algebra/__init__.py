"""Scalar formulas that are read from PyTensor, differentiated, and run on NumPy's vector ufuncs.

PyTensor needs seconds to compile a density, and its loops call scalar ``exp`` and ``log``. The
formula for one row is small enough to handle here in milliseconds.
"""
