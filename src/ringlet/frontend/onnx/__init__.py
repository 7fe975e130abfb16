"""The ONNX front end, the only part of Ringlet that knows ONNX."""
