"""Seeded PyTorch models, converted by coremltools, against PyTorch."""

import json

import numpy as np
import pytest
from coreml_packages import as_compiled, converted, evaluated, tools

import ringlet

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def zoo():
    tools()
    pytest.importorskip("torch")
    import coreml_zoo

    return coreml_zoo


def close(got, expected, tolerance=2e-5):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("ios", [15, 16, 17, 18])
@pytest.mark.parametrize("name", ["transformer", "image", "recurrent", "vocoder"])
def test_one_call_equals_pytorch(zoo, tmp_path, name, ios):
    model, x = getattr(zoo, name)()
    path = zoo.package(model, x, tmp_path / "m.mlpackage", ios)
    for form in (path, as_compiled(path)):
        close(evaluated(form, {"x": x})[0], zoo.called(model, x))


@pytest.mark.parametrize("ios", [15, 18])
@pytest.mark.parametrize("name", ["causal", "vocoder"])
def test_a_ranged_axis_streams_as_a_sequence(zoo, tmp_path, name, ios):
    model, x = getattr(zoo, name)()
    shape = [*x.shape[:-1], tools().RangeDim(8, 400, default=x.shape[-1])]
    program = ringlet.compile(zoo.package(model, x, tmp_path / "m.mlpackage", ios, shape), time={"x": 2})
    signal = zoo.noise(*x.shape[:-1], 57)
    with program.stream() as stream:
        parts = [*(stream.push({"x": chunk})["y"] for chunk in np.split(signal, [3, 20], 2)), stream.flush()["y"]]
    close(np.concatenate(parts, 2), zoo.called(model, signal))


@pytest.mark.parametrize("name", ["causal", "vocoder", "masked"])
def test_a_saved_program_serves_the_sizes_that_the_file_allows(zoo, tmp_path, name):
    ct, (model, x) = tools(), getattr(zoo, name)()
    first = x.shape[:-1]
    ranged = [*first, ct.RangeDim(8, 40, default=x.shape[-1])]
    shape = ct.EnumeratedShapes([x.shape, (*first, 8), (*first, 40)]) if name == "vocoder" else ranged
    ringlet.compile(zoo.package(model, x, tmp_path / "m.mlpackage", 18, shape)).save(tmp_path / "m.ringlet")
    program = ringlet.load(tmp_path / "m.ringlet")
    for length in (8, 21, 40):
        close(program.run({"x": (signal := zoo.noise(*first, length))})["y"], zoo.called(model, signal))
    with pytest.raises(ringlet.RingletError, match="40"):
        program.run({"x": zoo.noise(*first, 41)})


def streamed(program, signal, **first):
    with program.stream(first) as stream:
        return np.concatenate(stream.push({"x": signal})["y"], 2)


@pytest.fixture(scope="module")
def stateful(zoo, tmp_path_factory):
    """The package has float16 states and weights, and the model is rounded to those weights."""
    model, folder = zoo.Stateful(), tmp_path_factory.mktemp("stateful")
    return model, zoo.stateful_package(model, 4, folder / "hop4.mlpackage")


def test_declared_states_become_rings(zoo, stateful):
    model, path = stateful
    signal, past = zoo.noise(1, 1, 48), zoo.noise(1, 8, 6)
    for form in (path, as_compiled(path)):
        program = ringlet.compile(form)
        close(streamed(program, signal), model.whole(signal))
        close(streamed(program, signal, past=past), model.whole(signal, past))
    one = program.run({"x": signal[..., :4], "past": past, "late": np.zeros((1, 8, 2), np.float16)})
    close(one["y"], model.whole(signal[..., :4], past))
    close(one["past_out"][..., :2], past[..., 4:])
    close(streamed(ringlet.compile(path, states={}, time={"x": -1}), signal), model.whole(signal))


def test_it_is_an_operation_of_a_model(zoo, stateful):
    model, path = stateful
    chain, signal = ringlet.Model(), zoo.noise(1, 1, 48)
    chain.add(path, ["x"], ["middle"], time={"x": 2}, join={"y": 2})
    chain.add(path, ["middle"], ["y"], time={"x": 2}, join={"y": 2}, name="again")
    with ringlet.compile(chain, time={"x": 2}).stream() as stream:
        close(stream.push({"x": signal})["y"], model.whole(model.whole(signal)))


def test_functions_share_their_weights(zoo, stateful, tmp_path):
    ct, (model, short) = tools(), stateful
    functions = ct.utils.MultiFunctionDescriptor()
    functions.add_function(str(short), "main", "short")
    functions.add_function(str(zoo.stateful_package(model, 12, tmp_path / "12.mlpackage")), "main", "long")
    functions.default_function_name = "short"
    ct.utils.save_multifunction(functions, str(path := tmp_path / "both.mlpackage"))
    program, signal = ringlet.compile(path, time={"x": 2}), zoo.noise(1, 1, 48)
    assert program.functions == ("short", "long")
    assert ringlet.compile(path, function="long").functions == ("long",)
    close(streamed(program, signal), model.whole(signal))
    program.save(tmp_path / "both.ringlet")
    for name, hop in (("short", 4), ("long", 12)):
        with ringlet.load(tmp_path / "both.ringlet")[name].stream() as stream:
            close(stream.push({"x": signal})["y"], np.stack(np.split(model.whole(signal), 48 // hop, 2)))


def test_a_cache_is_written_where_an_input_says(zoo, tmp_path):
    ct, model = tools(), zoo.Cached()
    inputs = [ct.TensorType("x", (1, 1, 8), np.float32), ct.TensorType("at", (1,), np.int32)]
    states = [ct.StateType(ct.TensorType(shape=(1, 6, 8)), "keys")]
    traced = zoo.traced(model, zoo.noise(1, 1, 8), np.int32([2]))
    path = converted(
        traced, tmp_path / "m.mlpackage", half=True, inputs=inputs, states=states, outputs=[ct.TensorType("y")]
    )
    model.keys.zero_()
    with ringlet.compile(path, time={"x": 1}).stream() as stream:
        for at in (0, 1, 5, 1):
            x = zoo.noise(1, 1, 8).astype(np.float16).astype(np.float32)
            close(stream.push({"x": x, "at": [at]})["y"][0], zoo.called(model, x, np.int32([at])))
        with pytest.raises(ringlet.RingletError):
            stream.push({"x": x, "at": [6]})


def compressions():
    optimize = tools().optimize.coreml
    linear = lambda **options: (optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig(**options))  # noqa: E731
    palette = lambda **options: (optimize.palettize_weights, optimize.OpPalettizerConfig("uniform", **options))  # noqa: E731
    prune = optimize.prune_weights, optimize.OpMagnitudePrunerConfig(target_sparsity=0.6)
    return {
        "16-int8": [linear(mode="linear")],
        "16-palette6": [palette(nbits=6)],
        "16-sparse": [prune],
        "18-int4-blocks": [linear(mode="linear", dtype="int4", granularity="per_block", block_size=16)],
        "18-uint4": [linear(dtype="uint4")],
        "18-palette3-groups": [palette(nbits=3, granularity="per_grouped_channel", group_size=16)],
        "18-palette1": [palette(nbits=1)],
        "18-palette2-int8": [palette(nbits=2), linear(granularity="per_tensor")],
        "18-sparse": [prune],
        "18-sparse-int8": [prune, linear()],
        "18-sparse-palette6": [prune, palette(nbits=6)],
    }


def test_compressed_weights_are_those_that_coremltools_expands(zoo, tmp_path):
    ct, model, x = tools(), zoo.wide(), np.eye(48, dtype=np.float32)
    plain = {ios: zoo.package(model, x, tmp_path / f"{ios}.mlpackage", ios, half=True) for ios in (16, 18)}
    for name, steps in compressions().items():
        package = ct.models.MLModel(str(plain[int(name[:2])]), skip_model_load=True)
        for number, (compress, settings) in enumerate(steps):
            joint = {"joint_compression": True} if number else {}
            package = compress(package, ct.optimize.coreml.OptimizationConfig(settings), **joint)
        package.save(str(path := tmp_path / f"{name}.mlpackage"))
        assert "constexpr" in str(package.get_spec().mlProgram)
        (weights,) = ct.optimize.coreml.get_weights_metadata(ct.optimize.coreml.decompress_weights(package)).values()
        close(evaluated(path, {"x": x})[0], weights.val.T.astype(np.float32), 2e-4)


def test_an_image_classifier_gives_its_scores(zoo, tmp_path):
    ct, (model, x) = tools(), zoo.image()
    image = ct.ImageType("x", x.shape, scale=0.5, bias=[1, 2, 3])
    classes = ct.ClassifierConfig(list("abcde"))
    path = converted(zoo.traced(model, x), tmp_path / "m.mlpackage", inputs=[image], classifier_config=classes)
    label, scores = evaluated(path, {"x": x})
    expected = zoo.called(model, x * 0.5 + np.float32([1, 2, 3])[:, None, None])[0]
    close(scores, expected)
    assert label == expected.argmax()


def test_a_neural_network_is_refused_with_the_way_to_convert_it(zoo, tmp_path):
    ct, x = tools(), zoo.noise(1, 48)
    old = ct.convert(zoo.traced(zoo.wide(), x), inputs=[ct.TensorType("x", x.shape)], convert_to="neuralnetwork")
    old.save(str(tmp_path / "old.mlmodel"))
    with pytest.raises(ringlet.RingletError, match=r'older form.*convert_to="mlprogram"'):
        ringlet.compile(tmp_path / "old.mlmodel")


def test_a_manifest_cannot_lead_outside(stateful, tmp_path):
    (path := tmp_path / "m.mlpackage").mkdir()
    entry = {"path": str(stateful[1] / "Data/com.apple.CoreML/model.mlmodel")}
    (path / "Manifest.json").write_text(json.dumps({"rootModelIdentifier": "a", "itemInfoEntries": {"a": entry}}))
    with pytest.raises(ringlet.RingletError, match="leads outside"):
        ringlet.compile(path)
