"""The compiled tree algorithms.

Kernels release the GIL and never allocate: their drivers hand them every array. numba's cache
misses edits to a helper in another file, so delete `__pycache__` here after changing one.
"""
