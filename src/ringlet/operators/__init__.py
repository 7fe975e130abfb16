"""Convolution, recurrent cells, attention, quantised products, spectra: lowered once, knowing no file format.

An operator is a function that adds kernels to a `Builder` and returns the tensors that they define. It checks that its
arguments fit together, and refuses with a `MisfitError` that calls the operator "it"; the reader of a file puts the
node's name in front. Axes are never negative here. Channels are on axis 1, and any axis may be time unless the operator
refuses that.
"""
