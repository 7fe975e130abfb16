"""Networks of the usual shapes for images, with random weights. Each reads the input "image"."""

import numpy as np


def convolution(net, value, inputs, outputs, taps=3, stride=1):
    value = net.Conv(value, net.weights(outputs, inputs, taps, taps), pads=[taps // 2] * 4, strides=[stride] * 2)
    positive = [net.random.uniform(0.7, 1.3, outputs).astype(np.float32) for _ in range(2)]
    return net.BatchNormalization(value, positive[0], net.weights(outputs), net.weights(outputs), positive[1])


def residual_network(net, width):
    """ResNet-18, if `width` is 64."""
    value = net.Relu(convolution(net, "image", 3, width, 7, 2))
    value = net.MaxPool(value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        inner = net.Relu(convolution(net, value, width, width * stride, stride=stride))
        shortcut = value if stride == 1 else convolution(net, value, width, width * stride, 1, stride)
        width *= stride
        value = net.Relu(net.Add(convolution(net, inner, width, width), shortcut))
    return [net.Gemm(net.Flatten(net.GlobalAveragePool(value)), net.weights(1000, width), net.weights(1000), transB=1)]


def detector(net, width):
    """As YOLO: split blocks, pyramid pooling, an upsampled neck, and boxes decoded from distributions."""

    def unit(*arguments, **settings):
        value = convolution(net, *arguments, **settings)
        return net.Mul(value, net.Sigmoid(value))

    def block(value, inputs, outputs):
        half = outputs // 2
        parts = net.Split(unit(value, inputs, outputs, 1), axis=1, num_outputs=2, outputs=2)
        parts.append(net.Add(parts[1], unit(unit(parts[1], half, half), half, half)))
        return unit(net.Concat(*parts, axis=1), 3 * half, outputs, 1)

    value, levels = unit("image", 3, width, stride=2), []
    for _ in range(3):
        value = block(unit(value, width, 2 * width, stride=2), 2 * width, 2 * width)
        levels.append(value)
        width *= 2
    pooled = [value]
    for _ in range(3):
        pooled.append(net.MaxPool(pooled[-1], kernel_shape=[5, 5], pads=[2] * 4))
    coarse = unit(net.Concat(*pooled, axis=1), 4 * width, width, 1)
    enlarged = net.Resize(coarse, "", [1.0, 1, 2, 2], coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    fine = block(net.Concat(enlarged, levels[1], axis=1), width * 3 // 2, width)
    heads = [net.Reshape(net.Conv(each, net.weights(67, width, 1, 1)), [1, 67, -1]) for each in (fine, coarse)]
    sides, classes = net.Split(net.Concat(*heads, axis=2), [64, 3], axis=1, outputs=2)
    shares = net.Softmax(net.Transpose(net.Reshape(sides, [1, 4, 16, -1]), perm=[0, 2, 1, 3]), axis=1)
    boxes = net.Reshape(net.Conv(shares, np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1)), [1, 4, -1])
    return [net.Concat(boxes, net.Sigmoid(classes), axis=1)]
