"""Whole networks for images and for text."""

import huggingface_hub
import numpy as np
import onnx
import pytest
from image_networks import detector, residual_network
from networks import Network, assert_close, noise, session
from operator_testing import check, given

import ringlet


@pytest.mark.slow
@pytest.mark.parametrize(("build", "width", "side"), [(residual_network, 64, 224), (detector, 16, 320)])
def test_image_network(build, width, side):
    net = Network()
    inputs = given(net, image=noise(1, 3, side, side))
    check(net, build(net, width), inputs, tolerance=1e-4)


@pytest.mark.slow
def test_a_pretrained_transformer_at_several_lengths():
    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    program, expected = ringlet.compile(path), session(onnx.load(path))
    for batch, length in (1, 7), (2, 33):
        tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
        mask = np.arange(length) < length - 5 * np.arange(batch)[:, None]
        inputs = {"input_ids": tokens, "attention_mask": mask.astype(np.int64), "token_type_ids": tokens % 2}
        assert_close(program.run(inputs), expected(inputs))
