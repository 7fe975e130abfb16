"""The operators of `ai.onnx.ml`, as scikit-learn, XGBoost and LightGBM are exported. Importing this registers them."""

from ringlet.frontend.onnx.operators.ml import features, linear, trees

__all__ = ["features", "linear", "trees"]
