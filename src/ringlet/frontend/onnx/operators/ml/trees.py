"""Ensembles of trees, in both of the forms that the standard has had."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ringlet.errors import MisfitError
from ringlet.frontend.onnx.node import Node
from ringlet.frontend.onnx.operators.ml import common
from ringlet.frontend.onnx.operators.ml.common import TRANSFORMS, ml_operator, numbers, sized, word
from ringlet.kernels import arrays
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import FLOAT32, FLOAT64, Tensor
from ringlet.operators import arithmetic, trees
from ringlet.operators.checks import require
from ringlet.operators.trees import Forest, Splits, Votes

# In the order of `trees.TESTS`, which is also how TreeEnsemble numbers them. The same goes for the aggregates.
_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")


def _nan_is_true(node: Node, count: int) -> np.ndarray:
    name = "nodes_missing_value_tracks_true"
    return sized(node, name, count, bool) if len(numbers(node, name)) else np.zeros(count, bool)


def _listed_forest(node: Node, prefix: str, target_count: int) -> Forest:
    """Leaves are listed among the nodes, which are named by a tree and a number. A tree's first node is its root."""
    modes = np.array(node.attribute("nodes_modes"), str)
    for mode in set(modes.tolist()) - {*_MODES, "LEAF"}:
        raise MisfitError(f"a node's mode is {mode!r:.100}, which is not supported; choose from {', '.join(_MODES)}")
    tree_ids, node_ids, features, if_true, if_false = (
        sized(node, f"nodes_{name}ids", len(modes), int)
        for name in ("tree", "node", "feature", "truenode", "falsenode")
    )
    is_split, order = modes != "LEAF", np.argsort(modes == "LEAF", kind="stable")
    numbering = {name: number for number, name in enumerate(zip(tree_ids[order].tolist(), node_ids[order].tolist()))}
    require(len(numbering) == len(modes), "a tree names two of its nodes alike; export the model again")

    def numbered(in_trees: np.ndarray, ids: np.ndarray) -> np.ndarray:
        found = np.array([numbering.get(name, -1) for name in zip(in_trees.tolist(), ids.tolist())], int)
        require((found >= 0).all(), "a tree refers to a node that it does not have; export the model again")
        return found

    splits = Splits(
        features=features[is_split],
        tests=(modes[is_split, None] == _MODES).argmax(1),
        thresholds=sized(node, "nodes_values", len(modes))[is_split],
        if_true=numbered(tree_ids[is_split], if_true[is_split]),
        if_false=numbered(tree_ids[is_split], if_false[is_split]),
        nan_is_true=_nan_is_true(node, len(modes))[is_split],
        members={},
    )
    weights = numbers(node, f"{prefix}_weights")
    *names, targets = (sized(node, f"{prefix}_{name}ids", len(weights), int) for name in ("tree", "node", ""))
    leaves = numbered(*names) - len(splits)
    is_leaf = leaves >= 0  # some exporters give splits weights too, which nothing ever adds
    firsts = np.sort(np.unique(tree_ids, return_index=True)[1])
    votes = Votes(leaves[is_leaf], targets[is_leaf], weights[is_leaf])
    return Forest(numbered(tree_ids[firsts], node_ids[firsts]), splits, len(modes) - len(splits), votes, target_count)


def _scores(node: Node, forest: Forest, aggregate: str, bases: np.ndarray) -> Tensor:
    data, builder = common.rows_of(node, FLOAT64 if node[0].dtype == FLOAT64 else FLOAT32), node.builder
    count = forest.target_count
    require(len(bases) in (0, count), f"it has {len(bases)} base values for {count} scores; export the model again")
    scores = trees.predict(builder, forest, data, "sum" if aggregate == "AVERAGE" else aggregate.lower())
    if aggregate == "AVERAGE":
        scores = arrays.elementwise(builder, lambda total: total / len(forest.roots), scores)
    return arithmetic.add(builder, scores, constant(bases, data.dtype) if len(bases) else None)


@ml_operator("TreeEnsembleRegressor")
def tree_regressor(node: Node) -> Tensor:
    forest = _listed_forest(node, "target", node.attribute("n_targets"))
    aggregate = word(node, "aggregate_function", ("SUM", "AVERAGE", "MIN", "MAX"))
    scores = _scores(node, forest, aggregate, numbers(node, "base_values"))
    scores = common.transformed(node, scores, word(node, "post_transform", TRANSFORMS))
    return arithmetic.converted(node.builder, scores, FLOAT32)


@ml_operator("TreeEnsembleClassifier")
def tree_classifier(node: Node) -> list[Tensor]:
    labels, bases = common.class_labels(node), numbers(node, "base_values")
    forest, transform = _listed_forest(node, "class", len(labels)), word(node, "post_transform", TRANSFORMS)
    votes, voted = forest.votes, np.unique(forest.votes.targets).tolist()
    if len(labels) == 2 and len(voted) == 1:
        # One score speaks for the second class: a probability if no vote is negative, and otherwise a margin.
        require(len(set(bases)) < 2, "it has one score for two classes, and two base values; export it with one")
        single = replace(forest, votes=replace(votes, targets=np.zeros_like(votes.targets)), target_count=1)
        score, is_probability = _scores(node, single, "SUM", bases[:1]), bool((votes.weights >= 0).all())
        classes = common.exceeds(node, score, 0.5 if is_probability else 0)
        if voted == [0]:
            scores = common.two_class_scores(node, score, transform, is_probability)
        else:
            scores = common.transformed(node, arrays.pad(node.builder, score, [(1, 0)], 0), transform)
    else:
        totals = _scores(node, forest, "SUM", bases)
        classes, scores = common.best_class(node, totals), common.transformed(node, totals, transform)
    return [common.labelled(node, labels, classes), arithmetic.converted(node.builder, scores, FLOAT32)]


def _numbered_choice(node: Node, name: str, choices: tuple[str, ...], default: int) -> str:
    number = node.attribute(name, default)
    require(0 <= number < len(choices), f"its {name} is {number}, which is not supported")
    return choices[number]


@ml_operator("TreeEnsemble")
def tree_ensemble(node: Node) -> Tensor:
    tests, weights = numbers(node, "nodes_modes", int), numbers(node, "leaf_weights")
    require(np.isin(tests, range(len(trees.TESTS))).all(), "a node's mode is not supported; export the model again")

    def children(side: str) -> np.ndarray:
        ids, is_leaf = (sized(node, f"nodes_{side}{name}", len(tests), int) for name in ("nodeids", "leafs"))
        counts = np.where(is_leaf, len(weights), len(tests))
        require(((ids >= 0) & (ids < counts)).all(), "a tree refers to a node that it does not have")
        return np.where(is_leaf, ids + len(tests), ids)

    listed, testers = numbers(node, "membership_values"), np.flatnonzero(tests == trees.TESTS.index("in")).tolist()
    sets = [values[~np.isnan(values)] for values in np.split(listed, np.flatnonzero(np.isnan(listed)))]  # NaN ends each
    require(len(sets) >= len(testers), "it has too few membership_values; export the model again")
    splits = Splits(
        features=sized(node, "nodes_featureids", len(tests), int),
        tests=tests,
        thresholds=sized(node, "nodes_splits", len(tests)),
        if_true=children("true"),
        if_false=children("false"),
        nan_is_true=_nan_is_true(node, len(tests)),
        members=dict(zip(testers, sets)),
    )
    votes = Votes(np.arange(len(weights)), sized(node, "leaf_targetids", len(weights), int), weights)
    forest = Forest(numbers(node, "tree_roots", int), splits, len(weights), votes, node.attribute("n_targets"))
    scores = _scores(node, forest, _numbered_choice(node, "aggregate_function", _AGGREGATES, 1), np.zeros(0))
    return common.transformed(node, scores, _numbered_choice(node, "post_transform", TRANSFORMS, 0))
