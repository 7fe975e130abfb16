"""Signal processing as kernels."""
