"""Seeded changes to ONNX models, most of which break the standard."""

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

INTEGERS = (0, 0, 1, 1, 2, 2, 3, 4, 5, 7, 17, -1, -1, -2, -3, -9, 2**31, 2**40, -(2**40), 2**63 - 1, -(2**63))
FLOATS = (0.0, 0.5, 1.0, 2.0, -1.0, 3.0, 1e-30, 1e30, float("inf"), float("nan"))
TEXTS = (b"", b"\xff", b"VALID", b"SAME_LOWER", b"reverse", b"reflect", b"wrap", b"linear", b"max", b"Relu", b"ii->i")
SCHEMAS = {schema.name: schema for schema in onnx.defs.get_all_schemas() if not schema.domain}


def graphs_in(graph):
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute if each.HasField("g")):
        yield from graphs_in(attribute.g)


class Mutator:
    """Each kind of change raises IndexError if the model has nothing to apply it to."""

    def __init__(self, model, chance):
        self.model, self.chance, self.pick = onnx.ModelProto.FromString(model), chance, chance.choice
        self.graphs = list(graphs_in(self.model.graph))
        self.nodes = [node for graph in self.graphs for node in graph.node]
        self.values = [value for graph in self.graphs for value in graph.input]
        self.tensors = [tensor for graph in self.graphs for tensor in graph.initializer]
        self.tensors += [each.t for node in self.nodes for each in node.attribute if each.HasField("t")]
        self.names = ["", "missing", *(each.name for each in (*self.values, *self.tensors))]
        self.names += [name for node in self.nodes for name in node.output]

    def edit(self, items, new):
        """Changes, removes or adds one item of a list, or now and then empties it."""
        values, place = list(items), self.chance.randrange(len(items) + 1)
        removed, added = self.pick([(1, [new])] * 4 + [(1, []), (0, [new])])
        values[max(place - removed, 0) : place] = added
        del items[:]
        items.extend(values if self.chance.random() < 0.95 else [])

    def fill(self, attribute):
        for kind, one, many, choices in (
            ("INT", "i", "ints", INTEGERS),
            ("FLOAT", "f", "floats", FLOATS),
            ("STRING", "s", "strings", TEXTS),
        ):
            if attribute.type == getattr(AttributeProto, kind):
                setattr(attribute, one, self.pick(choices))
            if attribute.type == getattr(AttributeProto, f"{kind}S"):
                self.edit(getattr(attribute, many), self.pick(choices))

    def attribute_value(self):
        self.fill(self.pick([each for node in self.nodes for each in node.attribute]))

    def attribute_type(self):
        attribute = self.pick([each for node in self.nodes for each in node.attribute])
        attribute.CopyFrom(AttributeProto(name=attribute.name, type=self.pick(AttributeProto.AttributeType.values())))
        self.fill(attribute)

    def fewer_attributes(self):
        attributes = self.pick([node.attribute for node in self.nodes if node.attribute])
        del attributes[self.chance.randrange(len(attributes))]

    def more_attributes(self):
        node = self.pick([node for node in self.nodes if node.op_type in SCHEMAS])
        known, present = SCHEMAS[node.op_type].attributes, {each.name for each in node.attribute}
        name = self.pick(sorted(known.keys() - present - {"saturate"}))  # without it, the reference casts nothing
        attribute = node.attribute.add(name=name, type=int(known[name].type))
        for _ in range(self.pick([1, 2, 4])):
            attribute.ints.extend([1] * (attribute.type == AttributeProto.INTS))
        self.fill(attribute)

    def input_shape(self):
        size = onnx.TensorShapeProto.Dimension(dim_value=self.pick(INTEGERS))
        self.edit(self.pick(self.values).type.tensor_type.shape.dim, size)

    def input_type(self):
        self.pick(self.values).type.tensor_type.elem_type = self.chance.randrange(18)

    def all_types(self):
        number = self.pick([2, 3, 6, 7, 9, 10, 11])
        for tensor in (value.type.tensor_type for value in self.values):
            tensor.elem_type = number if tensor.elem_type == onnx.TensorProto.FLOAT else tensor.elem_type

    def constant_header(self):
        tensor = self.pick(self.tensors)
        if self.pick([0, 1]):
            self.edit(tensor.dims, self.pick(INTEGERS))
        else:
            tensor.data_type = self.chance.randrange(18)

    def constant_value(self):
        tensor = self.pick(self.tensors)
        array, kind = numpy_helper.to_array(tensor).copy(), self.chance.randrange(5)
        if kind == 0:
            array = array.astype(self.pick([bool, np.int8, np.uint8, np.int32, np.int64, np.float16, np.float32]))
        elif kind == 1:
            shape = list(array.shape)
            self.edit(shape, self.chance.randrange(5))
            array = np.resize(array, shape)
        else:
            value = self.pick(FLOATS if array.dtype.kind == "f" else INTEGERS)
            array.flat[self.pick(range(array.size))] = np.array(value).astype(array.dtype)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))

    def wiring(self):
        node = self.pick(self.nodes)
        self.edit(self.pick([node.input, node.input, node.output]), self.pick(self.names))

    def operator(self):
        self.pick(self.nodes).op_type = self.pick(sorted(SCHEMAS))

    def opset(self):
        self.pick(self.model.opset_import).version = self.chance.randrange(-1, onnx.defs.onnx_opset_version() + 2)

    def subgraph(self):
        graph = self.pick(self.graphs[1:])
        self.edit(self.pick([graph.input, graph.output]), onnx.ValueInfoProto(name=self.pick(self.names)))

    def function(self):
        """Moves a node into a local function, which may call itself or have other parameters."""
        node = self.pick(self.nodes)
        function = helper.make_function("local", "Own", node.input, node.output, [node], self.model.opset_import)
        self.edit(self.pick([function.input, function.output, []]), self.pick(self.names))
        for each in (node, *function.node[: self.pick([0, 0, 0, 1])]):
            each.op_type, each.domain = "Own", "local"
        self.model.functions.append(function)
        self.model.opset_import.append(helper.make_opsetid("local", 1))

    KINDS = (
        *(attribute_value, attribute_value, attribute_value, attribute_type, fewer_attributes, more_attributes),
        *(more_attributes, input_shape, input_shape, input_type, all_types, constant_header, constant_value),
        *(constant_value, constant_value, wiring, wiring, operator, opset, subgraph, subgraph, function),
    )


def mutated_bytes(data, chance):
    copy = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        place = chance.randrange(len(copy))
        removed, added = chance.choice([(1, 1)] * 8 + [(1, 0), (0, 1)])
        copy[place : place + removed] = chance.randbytes(added)
    return bytes(copy)


def mutated(data, chance):
    """The bytes of a model with one or two changes, and what kinds they are of."""
    if chance.random() < 0.15:
        return mutated_bytes(data, chance), ["bytes"]
    kinds, count = [], chance.choice([1, 1, 1, 2])
    while len(kinds) < count:
        mutator, kind = Mutator(data, chance), chance.choice(Mutator.KINDS)
        try:
            with np.errstate(all="ignore"):
                kind(mutator)
        except (IndexError, ValueError, TypeError, KeyError):  # also where an earlier change spoilt a constant
            continue
        data = mutator.model.SerializeToString()
        kinds.append(kind.__name__)
    return data, kinds
