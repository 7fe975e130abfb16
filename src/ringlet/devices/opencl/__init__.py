"""The OpenCL device."""
