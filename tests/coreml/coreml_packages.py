"""Makes Core ML packages with coremltools, which shares no code with Ringlet's reader."""

import json
import logging
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

from ringlet.api.model import source_of
from ringlet.compiler.interface import Interface
from ringlet.kernels.evaluate import evaluate
from ringlet.options import checked_options


def tools():
    """Imported late, since collecting the default tests should not wait for it."""
    logging.getLogger("coremltools").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("coremltools", reason="it has wheels only for x86-64 and Python up to 3.13")


def converted(model, path, ios=18, half=False, **options):
    ct = tools()
    precision = ct.precision.FLOAT16 if half else ct.precision.FLOAT32
    target = ct.target[f"iOS{ios}"]
    with warnings.catch_warnings(action="ignore"):
        package = ct.convert(
            model, minimum_deployment_target=target, compute_precision=precision, skip_model_load=True, **options
        )
    package.save(str(path))
    return path


def built(path, body, inputs, ios=18):
    """`body(mb, **inputs)` gives the outputs. No pass rewrites its operators."""
    ct = tools()
    from coremltools.converters.mil import Builder, Function, Program
    from coremltools.converters.mil.mil import types

    places = {
        name: Builder.placeholder(value.shape, types.numpy_type_to_builtin_type(value.dtype))
        for name, value in inputs.items()
    }
    program = Program()
    with Function(places, opset_version=ct.target[f"iOS{ios}"]) as function:
        results = body(Builder, **function.inputs)
        function.set_outputs(list(results) if isinstance(results, list | tuple) else [results])
        program.add_function("main", function)
    return converted(program, path, ios, pass_pipeline=ct.PassPipeline.EMPTY)


def evaluated(model, inputs, outputs=None):
    """The outputs by the NumPy evaluator, which spares each case the C compiler."""
    source = source_of(model) if isinstance(model, Path) else model
    interface = Interface(source, checked_options(outputs=outputs))
    given = {name: interface.tensor(name, value.shape) for name, value in inputs.items()}
    results = evaluate(interface.graph(given, interface.outputs)[0], inputs)
    return [results[name] for name in interface.outputs]


def _type_text(declared):
    kind = declared.WhichOneof("type")
    if kind == "stateType":
        return f"state<{_type_text(declared.stateType.wrappedType)}>"
    if kind == "listType":
        return f"list<{_type_text(declared.listType.type)}, ?>"
    tensor = declared.tensorType
    element = tools().proto.MIL_pb2.DataType.Name(tensor.dataType).lower().replace("float", "fp")
    sizes = [str(size.constant.size) if size.HasField("constant") else "?" for size in tensor.dimensions]
    return f"tensor<{element}, [{', '.join(sizes)}]>" if sizes else element


def _value_text(value):
    declared = _type_text(value.type)
    if value.HasField("blobFileValue"):
        blob = value.blobFileValue
        return f'{declared}(BLOBFILE(path = string("{blob.fileName}"), offset = uint64({blob.offset})))'
    tensor = value.immediateValue.tensor
    items = getattr(tensor, tensor.WhichOneof("value")).values
    if isinstance(items, bytes):
        element = declared.removeprefix("tensor<").split(",")[0]
        items = np.frombuffer(items, element.replace("fp", "float")).tolist()
    texts = [item.hex() if isinstance(item, float) else json.dumps(item) for item in items]
    nested = np.array(texts, object).reshape([size.constant.size for size in value.type.tensorType.dimensions])
    return f"{declared}({str(nested.tolist()).replace(chr(39), '')})"


def _variables_text(variables):
    return ", ".join(f"{_type_text(variable.type)} {variable.name}" for variable in variables)


def _block_text(block):
    lines = []
    for operation in block.operations:
        arguments = []
        for name, argument in operation.inputs.items():
            bound = ", ".join(binding.name or _value_text(binding.value) for binding in argument.arguments)
            arguments.append(f"{name} = ({bound})" if len(argument.arguments) > 1 else f"{name} = {bound}")
        attributes = ", ".join(f"{name} = {_value_text(value)}" for name, value in operation.attributes.items())
        results = f"{_variables_text(operation.outputs)} = " if operation.outputs else ""
        blocks = "".join(f"\n({_variables_text(inner.inputs)}) {_block_text(inner)}" for inner in operation.blocks)
        lines.append(f"{results}{operation.type}({', '.join(arguments)})[{attributes}]{blocks};\n")
    return f"{{\n{''.join(lines)}}} -> ({', '.join(block.outputs)})"


def as_compiled(path):
    """The package in the form of an .mlmodelc. Apple's compiler, which writes those, runs only on macOS."""
    folder, functions = path.with_suffix(".mlmodelc"), []
    for name, function in tools().utils.load_spec(str(path)).mlProgram.functions.items():
        body = _block_text(function.block_specializations[function.opset])
        functions.append(f"func {name}<ios1{function.opset[-1]}>({_variables_text(function.inputs)}) {body};\n")
    shutil.copytree(path / "Data/com.apple.CoreML/weights", folder / "weights")
    (folder / "model.mil").write_text(f"program(1.3)\n{{\n{''.join(functions)}}}")
    return folder
