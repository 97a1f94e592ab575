"""The numba kernels behind `gtricks.ops`. They take C-contiguous float32 arrays; an empty array means "absent"."""
