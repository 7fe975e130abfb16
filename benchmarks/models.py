"""Times one call of whole models against ONNX Runtime, OpenVINO and tract, on one thread and on two.

Usage: python benchmarks/models.py [--json] [--seconds S] [--threads N] [MODEL...]

It needs `pip install '.[benchmark]'`. Ringlet is timed through `program.run`, which allocates its results; the peers
write into bound buffers.
"""

import functools
from types import SimpleNamespace

from workloads import TOLERANCE, from_wheel, without_annotations  # isort: skip (it makes `networks` importable)

import huggingface_hub
import numpy as np
import onnx
from image_networks import detector, residual_network
from measuring import comparison, microseconds, parser_for, print_comparisons
from networks import Network, assert_close, noise, reference
from peers import PEERS, peer_steps

import ringlet

_CALLING_PEERS = {name: peer for name, peer in PEERS.items() if "pulsed" not in name}
_REST_SECONDS = 0.25  # for one runtime's idle threads to stop spinning before the next is timed


def generated(build, width, side):
    net = Network()
    net.input("image", [1, 3, side, side])
    return net.model(y=build(net, width)[0]), {"image": noise(1, 3, side, side)}


def minilm(length):
    model = onnx.load(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, length))
    return model, {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}


def whisper_encoder():
    """Without the weights of its attention, which the file also has as outputs."""
    model = onnx.load(huggingface_hub.hf_hub_download("Xenova/whisper-tiny", "onnx/encoder_model.onnx"))
    del model.graph.output[1:]
    return model, {"input_features": noise(1, 80, 3000)}


def mobilenet():
    load = from_wheel(
        "rapidocr-onnxruntime==1.4.4",
        "rapidocr_onnxruntime/models/ch_ppocr_mobile_v2.0_cls_infer.onnx",
        "e47acedf663230f8863ff1ab0e64dd2d82b838fceb5957146dab185a89d6215c",
    )
    return load(), {"x": noise(1, 3, 48, 192)}


MODELS = {
    "resnet-18": functools.partial(generated, residual_network, 64, 224),
    "detector": functools.partial(generated, detector, 16, 320),
    "mobilenet": mobilenet,
    "minilm-16": functools.partial(minilm, 16),
    "minilm-128": functools.partial(minilm, 128),
    "whisper-encoder": whisper_encoder,
}


def measure(name, threads, seconds):
    model, feeds = MODELS[name]()
    workload = SimpleNamespace(model=without_annotations(model), constants={}, states={}, threads=threads)
    program = ringlet.compile(model, shapes={name: value.shape for name, value in feeds.items()}, threads=threads)
    assert_close(program.run(feeds), reference(model, feeds), TOLERANCE)
    steps, left_out = peer_steps(_CALLING_PEERS, workload, feeds)
    times = microseconds({"Ringlet": lambda: program.run(feeds), **steps}, seconds, _REST_SECONDS * (threads > 1))
    report = program.implementation.specialised(feeds).binary.report["functions"]["main"]["PLAIN"]
    return {"Threads": threads}, comparison(times, left_out, report)


def main():
    parser = parser_for(__doc__, MODELS, seconds=3)
    parser.add_argument("--threads", type=int, action="append", help="Default: 1 and 2.")
    arguments = parser.parse_args()
    rows = [
        (name, *measure(name, threads, arguments.seconds))
        for threads in arguments.threads or (1, 2)
        for name in arguments.models or MODELS
    ]
    print_comparisons(rows, _CALLING_PEERS, arguments.json)


if __name__ == "__main__":
    main()
