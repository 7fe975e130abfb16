"""The operators of `ai.onnx.ml`, with random attributes, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from exactness import seeds
from networks import Network, assert_close, noise, reference
from onnx.reference import ReferenceEvaluator

import ringlet

pytestmark = pytest.mark.slow

FEATURES = 5
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
LEVELS = [-1.0, -0.5, 0.0, 0.1, 0.5, 2.0]  # of both features and thresholds, so that they often tie


def by_the_standard(model, inputs):
    """ONNX Runtime takes no branches that are shared."""
    return {"y0": ReferenceEvaluator(model).run(None, inputs)[0]}


class Classical(Network):
    def __init__(self, seed=0, version=3):
        super().__init__(seed)
        self.version = version

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def floats(self, count):
        return self.random.standard_normal(count).tolist()

    def of(self, results):
        model = self.model(**{f"y{number}": name for number, name in enumerate(results)})
        model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", self.version))
        for node in model.graph.node:
            node.domain = "" if onnx.defs.has(node.op_type) else "ai.onnx.ml"
        return model

    def check(self, results, x, reference=reference):
        self.input("x", x.shape, x.dtype)
        model = self.of(results)
        assert_close(ringlet.compile(model).run({"x": x}), reference(model, {"x": x}), 1e-4)

    def table(self, dtype=np.float32):
        return self.random.choice([*LEVELS, np.nan, np.inf, -np.inf], (300, FEATURES)).astype(dtype)

    def listed_trees(self, prefix, targets_of_tree, least_weight=-1):
        nodes, votes = [], []

        def grow(tree, depth, numbers):
            node = {"treeids": tree, "nodeids": next(numbers), "featureids": self.pick(*range(FEATURES))}
            node |= {"values": self.pick(*LEVELS, -np.inf, np.inf), "missing_value_tracks_true": self.pick(0, 1)}
            nodes.append(node)
            if depth and self.random.random() < 0.85:
                children = {f"{side}nodeids": grow(tree, depth - 1, numbers) for side in ("true", "false")}
                node |= {"modes": self.pick(*MODES)} | children
            else:
                node |= {"modes": "LEAF", "truenodeids": 0, "falsenodeids": 0}
                votes.extend(
                    (tree, node["nodeids"], target, self.random.uniform(least_weight, 1) / 4)
                    for target in targets_of_tree(tree)
                )
            return node["nodeids"]

        for tree in range(self.pick(3, 7, 20)):
            grow(tree, self.pick(1, 3, 5), itertools.count())
        columns = zip(("treeids", "nodeids", "ids", "weights"), zip(*votes))
        attributes = {f"nodes_{name}": [node[name] for node in nodes] for name in nodes[0]}
        return attributes | {f"{prefix}_{name}": column for name, column in columns}


@pytest.mark.parametrize("seed", seeds(1))
def test_tree_regressors(seed):
    net, results = Classical(seed), []
    for aggregate in "SUM", "AVERAGE", "MIN", "MAX":
        count = net.pick(1, 3)
        trees = net.listed_trees("target", net.pick(lambda _: range(count), lambda tree: [tree % count]))
        trees |= net.pick({}, {"base_values": net.floats(count)})
        transform = net.pick("NONE", "NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO")
        results.append(
            net.TreeEnsembleRegressor(
                "x", n_targets=count, aggregate_function=aggregate, post_transform=transform, **trees
            )
        )
    net.check(results, net.table(net.pick(np.float32, np.float64)))


@pytest.mark.parametrize("seed", seeds(1))
def test_tree_classifiers(seed):
    net, results = Classical(seed), []
    for count, is_single in (2, True), (2, True), (3, False), (3, False):
        target = net.pick(0, 0, 1)
        targets = (lambda _: [target]) if is_single else net.pick(lambda _: range(count), lambda tree: [tree % count])
        trees = net.listed_trees("class", targets, net.pick(0, -1))
        if not (is_single and target):
            trees |= net.pick({}, {"base_values": net.floats(1 if is_single else count)})
        trees |= {"post_transform": net.pick("NONE", "LOGISTIC", "SOFTMAX")}
        results += net.TreeEnsembleClassifier("x", classlabels_int64s=[7, -2, 4][:count], outputs=2, **trees)
    net.check(results, net.table())


@pytest.mark.parametrize("seed", seeds(2))
def test_trees_with_sets_and_shared_branches(seed):
    net, count, leaves, is_shared = Classical(seed, version=5), 12, 15, seed % 2
    dtype, modes = net.pick(np.float32, np.float64), net.random.integers(0, 7, count).astype(np.uint8)
    modes[1:] %= 6 if is_shared else 7  # the standard's reference would read a set again for each way to its node
    modes[0], attributes = 6, {}
    for side, first in ("true", 3), ("false", 4):
        ids = [
            net.random.integers(node + 1, count + leaves) if is_shared else 2 * node + first for node in range(count)
        ]
        attributes[f"nodes_{side}leafs"] = [int(node >= count) for node in ids]
        attributes[f"nodes_{side}nodeids"] = [int(node - count * (node >= count)) for node in ids]
    members = [value for _ in modes[modes == 6] for value in (*net.pick([2], [-1, 2], [-1, 3]), np.nan)]
    result = net.TreeEnsemble(
        "x",
        tree_roots=[0, 1, 2],
        n_targets=2,
        nodes_modes=net.tensor(modes),
        nodes_featureids=net.random.integers(0, FEATURES, count).tolist(),
        nodes_splits=net.tensor(net.random.choice(LEVELS, count).astype(dtype)),
        nodes_missing_value_tracks_true=net.random.integers(0, 2, count).tolist(),
        membership_values=net.tensor(np.array(members, dtype)),
        leaf_targetids=net.random.integers(0, 2, leaves).tolist(),
        leaf_weights=net.tensor(np.array(net.floats(leaves), dtype)),
        aggregate_function=1 if is_shared else net.pick(0, 1, 2, 3),
        **attributes,
    )
    if is_shared:  # the standard's reference and ONNX Runtime differ on whether NaN is unequal
        net.check([result], np.nan_to_num(net.table(dtype)), by_the_standard)
    else:
        net.check([result], net.table(dtype))


@pytest.mark.parametrize("seed", seeds(1))
def test_linear_models(seed):
    net, results = Classical(seed), []
    for count in 1, 2, 3:
        weights = {"coefficients": net.floats(count * FEATURES), "intercepts": net.floats(count)}
        weights |= {"post_transform": net.pick("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO")}
        results.append(net.LinearRegressor("x", targets=count, **weights))
        results += net.LinearClassifier("x", classlabels_ints=[7, -2, 4][: max(count, 2)], outputs=2, **weights)
    shares = {"coefficients": (np.array(net.floats(2 * FEATURES)) / 50).tolist(), "intercepts": [0.3, 0.7]}
    results.append(net.LinearRegressor("x", targets=2, post_transform="PROBIT", **shares))
    net.check(results, noise(*net.pick([20], [20], []), FEATURES, seed=seed))


@pytest.mark.parametrize("seed", seeds(1))
def test_support_vector_machines(seed):
    net, results = Classical(seed), []

    def machine(vectors):
        kind = net.pick("LINEAR", "POLY", "RBF", "SIGMOID")
        kernel = {"kernel_type": kind, "kernel_params": [0.2, 0.5, net.pick(2.0, 3.0, 5.0)]}
        return kernel | {"support_vectors": net.floats(vectors * FEATURES)}

    for count, has_probabilities in (2, False), (4, False), (net.pick(2, 3, 6), True):
        counts, pairs = net.random.integers(1, 5, count).tolist(), count * (count - 1) // 2
        weights = {"coefficients": net.floats((count - 1) * sum(counts)), "rho": net.floats(pairs)}
        if has_probabilities:
            weights |= {"prob_a": net.floats(pairs), "prob_b": net.floats(pairs)}
        weights |= machine(sum(counts)) | {"post_transform": net.pick("NONE", "NONE", "LOGISTIC")}
        results += net.SVMClassifier(
            "x", classlabels_ints=range(3, 3 + count), vectors_per_class=counts, outputs=2, **weights
        )
    weights = {"coefficients": net.floats(3 * FEATURES), "rho": [0.3], "kernel_params": [0.0] * 3}
    results += net.SVMClassifier("x", classlabels_ints=[4, 5, 6], outputs=2, **weights)
    for one_class in 0, 1:
        weights = machine(6) | {"coefficients": net.floats(6), "rho": [0.1]}
        results.append(net.SVMRegressor("x", n_supports=6, one_class=one_class, **weights))
    net.check(results, noise(20, FEATURES, seed=seed))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_features_and_labels(dtype):
    net = Classical(version=4)
    x = net.random.integers(-3, 4, (30, FEATURES)).astype(dtype)
    x[0], kind = 0, "floats" if dtype == np.float32 else "int64s"
    keys = {f"keys_{kind}": np.array([2, -3, 0], dtype).tolist()}
    missing = {
        f"imputed_value_{kind}": np.arange(FEATURES, dtype=dtype).tolist(),
        f"replaced_value_{kind[:-1]}": dtype(2).item(),
    }
    results = [
        net.Scaler("x", offset=net.floats(FEATURES), scale=net.floats(FEATURES)),
        net.Scaler("x", offset=[1.5], scale=[2.0]),
        *(net.Normalizer("x", norm=norm) for norm in ("MAX", "L1", "L2")),
        net.Imputer("x", **missing),
        net.ArrayFeatureExtractor("x", [[4, 0], [1, 1]]),
        net.FeatureVectorizer("x", "x", inputdimensions=[3, 7]),
        net.OneHotEncoder("x", cats_int64s=[1, -2, 3]),
        net.LabelEncoder("x", values_int64s=[10, 20, 30], default_int64=9, **keys),
        net.LabelEncoder("x", values_floats=[0.5, 1.5, 2.5], **keys),
    ]
    if dtype == np.float32:
        gaps = net.Sqrt("x")
        results += [
            net.Binarizer("x", threshold=1.0),
            net.Imputer(gaps, imputed_value_floats=[5.0], replaced_value_float=np.nan),
            net.LabelEncoder(gaps, keys_floats=[np.nan, 1.0], values_int64s=[4, 5]),
        ]
    net.check(results, x)


def test_an_unknown_category_can_fail_the_run():
    net = Classical()
    program = ringlet.compile(net.of([net.OneHotEncoder(net.input("x", [1], np.int64), cats_int64s=[4, 6], zeros=0)]))
    assert program.run({"x": [6]})["y0"].tolist() == [[0, 1]]
    with pytest.raises(ringlet.RingletError, match="index"):
        program.run({"x": [5]})


def test_rows_stream():
    net = Classical()
    scaled = net.Scaler(net.input("x", ["rows", FEATURES]), offset=[0.1], scale=[2.0])
    trees = net.listed_trees("class", lambda _: range(3))
    model = net.of(net.TreeEnsembleClassifier(scaled, classlabels_int64s=[1, 2, 3], outputs=2, **trees))
    inputs = {"x": noise(100, FEATURES)}
    assert_close(ringlet.compile(model, time={"x": 0}).stream().push(inputs), reference(model, inputs))


def test_text_labels_are_refused_and_a_zip_map_gives_its_tensor():
    net, labels = Classical(), {"classlabels_strings": ["cat", "dog"]}
    weights = {"coefficients": [1.0, -1.0], "intercepts": [0.0, 0.5]}
    label, scores = net.LinearClassifier(net.input("x", [1, 1]), outputs=2, **weights, **labels)
    model = net.of([label, net.ZipMap(scores, **labels)])
    with pytest.raises(ringlet.RingletError, match=f"are text.*--output {scores}"):
        ringlet.compile(model)
    for _ in range(2):  # the second comes from the cache
        with pytest.warns(ringlet.RingletWarning, match=r"ZipMap.*\['cat', 'dog'\]"):
            assert ringlet.compile(model, outputs=["y1"]).run({"x": [[2.0]]})["y1"].tolist() == [[2, -1.5]]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [5, 0, 0]}, "node that it does not have"),
        ({"nodes_featureids": [2, 0, 0]}, "feature 2, and there are 2"),
        ({"nodes_values": [0.0]}, "1 nodes_values, and needs 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "mode is 'BRANCH'"),
        ({"target_ids": [0, -1]}, "target -1"),
        ({"n_targets": 1.0}, "must be of the type INT"),
        ({"n_targets": 2**40}, "limit"),
    ],
)
def test_a_damaged_tree_is_refused(change, message):
    net = Classical()
    stump = {f"nodes_{name}ids": [0, 0, 0] for name in ("tree", "feature")} | {"nodes_nodeids": [0, 1, 2]}
    stump |= {"nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0], "nodes_values": [0.0] * 3}
    stump |= {"nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"], "n_targets": 1, "target_weights": [1.0, 2.0]}
    stump |= {"target_treeids": [0, 0], "target_nodeids": [1, 2], "target_ids": [0, 0]}
    with pytest.raises(ringlet.RingletError, match=message):
        ringlet.compile(net.of([net.TreeEnsembleRegressor(net.input("x", [1, 2]), **stump | change)]))
