"""MIL's random operators, by the moments of what they draw."""

import numpy as np
from coreml_packages import evaluated
from coreml_text import compiled

DRAWS = """
    func main<ios18>(tensor<fp32, [1, 3]> x) {
        tensor<int32, [1]> shape = const()[val = tensor<int32, [1]>([10000])];
        tensor<fp32, [10000]> a = random_normal(mean = fp32(2), shape = shape, stddev = fp32(3));
        tensor<fp32, [10000]> b = random_uniform(high = fp32(2), low = fp32(1), shape = shape);
        tensor<fp32, [10000]> c = random_bernoulli(prob = fp32(0.2), seed = int32(5), shape = shape);
        tensor<fp32, [1, 10000]> d = random_categorical(mode = string("probs"), size = int32(10000), x = x);
        tensor<fp32, [1, 3]> logits = log(x = x);
        tensor<fp32, [1, 10000]> e = random_categorical(size = int32(10000), x = logits);
    } -> (a, b, c, d, e);
"""


def test_random_operators(tmp_path):
    draws = evaluated(compiled(tmp_path, DRAWS), {"x": np.float32([[0.1, 0.3, 0.6]])})
    moments = [(2, 3), (1.5, 12**-0.5), (0.2, 0.4), (1.5, 0.45**0.5), (1.5, 0.45**0.5)]
    np.testing.assert_allclose([(each.mean(), each.std()) for each in draws], moments, rtol=0.07)
