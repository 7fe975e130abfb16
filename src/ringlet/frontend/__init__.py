"""Front ends, which lower each kind of source to kernels."""
