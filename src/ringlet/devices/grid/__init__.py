"""Code generation for devices that run a grid of work-groups. OpenCL and CUDA differ only in a header."""
