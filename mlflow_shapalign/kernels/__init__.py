"""The tree algorithms, compiled with numba.

Each algorithm has a plain Python function that allocates every array, and a kernel that fills them.
Kernels release the GIL and check no bounds.

A kernel has one signature where it can, to keep compiling short. The way that work is cut never
depends on `n_jobs`, so results are equal to the bit. List a new kernel in `warm_up.py` if analyses
use it: `background.py` compiles those while the model trains.
"""
