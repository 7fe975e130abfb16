"""The files and variables that the manual's pages take for granted."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from api.varying_cases import decoder
from coreml.coreml_text import compiled, filtered
from examples.test_examples import masking_network
from networks import Network

import ringlet
from ringlet.cli.main import app

ROOT = Path(__file__).parents[2]

VARIABLES = """
import numpy, onnx

x = numpy.zeros((1, 4096), numpy.float32)
chunks, hop = numpy.split(x, [100, 3000], axis=1), x[:, :512]
image = numpy.zeros((1, 3, 8, 8), numpy.float32)
model = onnx.load("model.onnx")
del numpy, onnx
"""

CLUSTER_VARIABLES = """
import ringlet

program, files, client = ringlet.compile(model, time={"audio": 1}, hop=256), ["noisy.wav"], None
del ringlet
"""


def speech_detector():
    net = Network()
    audio = net.Unsqueeze(net.input("audio", [1, "time"]), [1])
    frames = net.Relu(net.Conv(audio, net.weights(4, 1, 256), strides=[256]))
    return net.model(speech=net.Sigmoid(net.Conv(frames, net.weights(1, 4, 2), pads=[1, 0])))


def denoiser():
    net = Network()
    audio = net.input("audio", [1, 1, "time"])
    frames = net.Tanh(net.Conv(audio, net.weights(4, 1, 64), strides=[32], pads=[32, 0]))
    return net.model(clean=net.ConvTranspose(frames, net.weights(4, 1, 64), strides=[32]))


def object_detector():
    net = Network()
    pixels = net.Flatten(net.input("image", [1, 3, 8, 8]))
    return net.model(boxes=net.MatMul(pixels, net.weights(192, 4)), scores=net.MatMul(pixels, net.weights(192, 1)))


def token_encoder():
    net = Network()
    rows = net.Gather(net.weights(30, 8), net.input("ids", ["batch", "tokens"], np.int64))
    return net.model(hidden=net.MatMul(net.Softmax(net.MatMul(rows, net.Transpose(rows, perm=[0, 2, 1]))), rows))


def windowed_transformer():
    net = Network()
    x = net.input("x", [1, "time", 8])
    scores = net.MatMul(net.MatMul(x, net.weights(8, 8)), net.Transpose(x, perm=[0, 2, 1]))
    everything = net.Expand(np.array(True), net.Shape(scores))
    visible = net.Trilu(net.Trilu(everything, upper=0), np.int64(-15), upper=1)
    return net.model(y=net.MatMul(net.Softmax(net.Where(visible, scores, -1e9)), x))


def language_model():
    net = Network()
    embedded = net.Gather(net.weights(30, 8), net.input("input_ids", [1, "new"], np.int64))
    keys = net.Concat(net.input("past_keys", [1, "past", 8]), embedded, axis=1)
    attended = net.MatMul(net.Softmax(net.MatMul(embedded, net.Transpose(keys, perm=[0, 2, 1]))), keys)
    return net.model(logits=net.MatMul(attended, net.weights(8, 30)), present_keys=keys)


def provide(page, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copy(ROOT / "examples" / "speech.wav", folder / "noisy.wav")
    (folder / "given.py").write_text(VARIABLES + CLUSTER_VARIABLES * (page.name == "cluster.md"))
    for name, model in {"model": speech_detector(), "denoiser": denoiser(), "gtcrn": masking_network()}.items():
        onnx.save(model, folder / f"{name}.onnx")
    if page.name == "transformer.md":
        onnx.save(windowed_transformer(), folder / "transformer.onnx")
        onnx.save(language_model(), folder / "language_model.onnx")
    if page.name in ("sizes.md", "attention.md"):
        onnx.save(token_encoder(), folder / "encoder.onnx")
        onnx.save(decoder(), folder / "decoder.onnx")
    if page.name == "coreml.md":
        compiled(folder)
        signal = np.linspace(-1, 1, 40, dtype=np.float32).reshape(1, 2, 20)
        np.savez(folder / "expected.npz", x=signal, y=filtered(signal))
    if page.name == "oaax.md":  # Ringlet's own runtime stands in for another vendor's
        onnx.save(object_detector(), folder / "model.onnx")
        (folder / "converted").mkdir()
        ringlet.compile(object_detector()).save(folder / "converted" / "model.hef")
        app(["oaax", "runtime", "-o", str(folder / "vendor")], standalone_mode=False)
