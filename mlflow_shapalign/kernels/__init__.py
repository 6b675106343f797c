"""The tree algorithms, compiled with numba.

Each module has a plain Python function that allocates every array, and a kernel that fills them.
Kernels release the GIL and check no bounds. numba's cache does not notice an edit to a helper in
another file, so delete `__pycache__` here after changing one.
"""
