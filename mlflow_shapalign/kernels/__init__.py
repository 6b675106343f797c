"""The tree algorithms, compiled with numba.

Each module has a plain Python function that allocates every array, and a kernel that fills them.
Kernels release the GIL and check no bounds.
"""
