"""Ensembles of decision trees.

A C routine walks down the trees, and knows one kind of step:

    node = children[node][columns[column[node]] <= threshold[node] ? 0 : 1]

Every kind of test is brought to that comparison. `columns` has each feature twice: as it is, which sends NaN to the
second child, and with NaN as minus infinity, which sends it to the first. Tests for membership are columns too.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ringlet.errors import MisfitError
from ringlet.kernels import arrays, routines
from ringlet.kernels.builder import Builder, check_shape, constant
from ringlet.kernels.expression import INT32, Expression, Routine, Tensor, apply, cast, lookup, reduce_over
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.index import Index, IndexLike
from ringlet.kernels.length import fixed
from ringlet.limits import MAXIMUM_TREE_DEPTH
from ringlet.operators.checks import require, require_rank
from ringlet.operators.scalars import is_nan, where_equal

TESTS = ("<=", "<", ">=", ">", "==", "!=", "in")
_JOIN = {"sum": np.add, "min": np.minimum, "max": np.maximum}


@dataclass(frozen=True)
class Splits:
    """One entry for each. A node is the number of a split, or past those the number of a leaf."""

    features: np.ndarray
    tests: np.ndarray  # positions in TESTS
    thresholds: np.ndarray
    if_true: np.ndarray  # nodes
    if_false: np.ndarray
    nan_is_true: np.ndarray  # otherwise NaN passes only "!="
    members: Mapping[int, np.ndarray]  # of each split whose test is "in"

    def __len__(self) -> int:
        return len(self.features)

    def has_test(self, *tests: str) -> np.ndarray:
        return np.isin(self.tests, [TESTS.index(test) for test in tests])


@dataclass(frozen=True)
class Votes:
    """What reaching a leaf adds to a target. A leaf may have any number of them."""

    leaves: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Forest:
    roots: np.ndarray  # nodes
    splits: Splits
    leaf_count: int
    votes: Votes
    target_count: int


def predict(builder: Builder, forest: Forest, data: Tensor, join: str) -> Tensor:
    """From [rows, features] to [rows, targets]: the "sum", "min" or "max" of the votes, or 0 where there is none."""
    require_rank(data, 2)
    _check(forest, fixed(data.shape[1]))
    check_shape((forest.leaf_count, forest.target_count))
    splits = _SplitTable(forest, data)
    operands = [(splits.columns(builder), 1), (splits.records, 2), (splits.roots, 1)]
    routine, trees = Routine(f"descend_trees_f{8 * data.dtype.itemsize}"), [len(forest.roots)]
    (leaves,) = routines.call(builder, routine, data.shape[:1], operands, [(INT32, trees)], trees)
    totals = _joined_votes(builder, forest, leaves, join, data.dtype)
    if join == "sum":
        return totals
    return arrays.elementwise(
        builder, lambda total: where_equal(total, neutral_value(join, data.dtype), 0, total), totals
    )


def _check(forest: Forest, feature_count: int) -> None:
    splits, votes = forest.splits, forest.votes
    require(len(forest.roots) > 0 and forest.target_count > 0, "it has no tree or no target; export the model again")
    for role, numbers, count in (
        ("feature", splits.features, feature_count),
        ("node", np.concatenate([forest.roots, splits.if_true, splits.if_false]), len(splits) + forest.leaf_count),
        ("leaf", votes.leaves, forest.leaf_count),
        ("target", votes.targets, forest.target_count),
    ):
        for number in numbers[(numbers < 0) | (numbers >= count)]:
            raise MisfitError(
                f"its trees use the {role} {number}, and there are {count}; check the model and its input"
            )
    nodes = forest.roots
    for _ in range(MAXIMUM_TREE_DEPTH):
        if not len(nodes := nodes[nodes < len(splits)]):
            return
        nodes = np.unique(np.concatenate([splits.if_true[nodes], splits.if_false[nodes]]))
    raise MisfitError(f"a tree has a cycle, or reaches the limit of {MAXIMUM_TREE_DEPTH} levels")


def _rounded_down(thresholds: np.ndarray, is_strict: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The greatest values of a type that pass `x <= threshold`, or `x < threshold`. Denormals count as zero."""
    tiny = np.finfo(dtype).smallest_normal
    with np.errstate(all="ignore"):
        rounded = thresholds.astype(dtype)
        is_too_high = np.where(is_strict, rounded >= thresholds, rounded > thresholds)
        rounded = np.where(is_too_high, np.nextafter(rounded, dtype.type(-np.inf)), rounded)
    return np.where(np.abs(rounded) < tiny, np.where(rounded < 0, -tiny, 0), rounded).astype(dtype)


class _SplitTable:
    """The splits as the routine reads them, and the columns that they test."""

    def __init__(self, forest: Forest, data: Tensor) -> None:
        splits, width = forest.splits, fixed(data.shape[1])
        self._data = data
        # The first child is for small values, or for the members of a set. That is the true one unless it is negated.
        is_negated = splits.has_test(">=", ">", "!=")
        nan_goes_first = (splits.nan_is_true | splits.has_test("!=")) != is_negated
        is_strict = splits.has_test("<", ">=")
        thresholds = _rounded_down(splits.thresholds, is_strict, data.dtype)
        columns = splits.features + width * nan_goes_first

        # No threshold lies below minus infinity, so such a split tests for an empty set.
        is_empty = is_strict & np.isneginf(splits.thresholds)
        require(not np.isnan(thresholds[splits.has_test("<=", "<", ">=", ">")]).any(), "a threshold is NaN")
        self._sets: dict[tuple[int, bool, tuple[float, ...]], int] = {}
        for split in np.flatnonzero(is_empty | splits.has_test("==", "!=", "in")).tolist():
            members = [] if is_empty[split] else splits.members.get(split, [splits.thresholds[split]])
            test = int(splits.features[split]), bool(nan_goes_first[split]), tuple(members)
            columns[split] = 2 * width + self._sets.setdefault(test, len(self._sets))
            thresholds[split] = 0

        children = np.where(is_negated, [splits.if_false, splits.if_true], [splits.if_true, splits.if_false])
        records = np.zeros(len(splits) + 1, [("column", INT32), ("children", INT32, 2), ("threshold", data.dtype)])
        used = records[:-1]  # the table is not empty even if every tree is a leaf
        used["threshold"], used["column"], used["children"] = thresholds, columns, _signed(children.T, splits)
        self.records = constant(records.view(INT32).reshape(len(records), -1), name="splits")
        self.roots = constant(_signed(forest.roots, splits), INT32, "roots")

    def columns(self, builder: Builder) -> Tensor:
        data = self._data
        parts = [data, arrays.elementwise(builder, lambda x: apply("where", is_nan(x), -np.inf, x), data)]
        return arrays.concatenate(builder, [*parts, self._outside_sets(builder)] if self._sets else parts, 1)

    def _outside_sets(self, builder: Builder) -> Tensor:
        """[rows, sets]: 0 where the feature is a member, and otherwise 1."""
        data, (features, holds_nan, sets) = self._data, zip(*self._sets)
        longest = max(1, *map(len, sets))
        members = constant([[*values, *[np.nan] * (longest - len(values))] for values in sets], data.dtype)
        tested, nan_is_outside = (
            arrays.gather(builder, data, constant(features), 1),
            constant(np.logical_not(holds_nan)),
        )

        def element(row: Index, number: Index) -> Expression:
            x = tested[row, number]
            is_outside = reduce_over(
                "min", [longest], lambda k: cast(apply("not", apply("equal", x, members[number, k])), x.dtype)
            )
            return apply("where", is_nan(x), cast(nan_is_outside[number], x.dtype), is_outside)

        return builder.compute(tested.shape, element)


def _signed(nodes: np.ndarray, splits: Splits) -> np.ndarray:
    """With each leaf as the complement of its number."""
    return np.where(nodes < len(splits), nodes, ~(nodes - len(splits)))


def _leaves_by_tree(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a tree and a leaf that it can reach."""
    splits, node_count = forest.splits, len(forest.splits) + forest.leaf_count
    trees, nodes, found = np.arange(len(forest.roots)), forest.roots, []
    while len(nodes):
        is_split = nodes < len(splits)
        found.append([trees[~is_split], nodes[~is_split] - len(splits)])
        children = np.stack([splits.if_true[nodes[is_split]], splits.if_false[nodes[is_split]]])
        trees, nodes = np.divmod(np.unique(trees[is_split] * node_count + children), node_count)
    trees, leaves = np.concatenate(found, 1)
    return trees, leaves


def _target_of_each_tree(forest: Forest) -> np.ndarray | None:
    """None unless each tree votes for one target only, as boosted trees do."""
    votes, (trees, leaves) = forest.votes, _leaves_by_tree(forest)
    of_leaf, of_tree = np.full(forest.leaf_count, -1), np.zeros(len(forest.roots), int)
    of_leaf[votes.leaves] = votes.targets
    np.maximum.at(of_tree, trees, of_leaf[leaves])
    is_single = (of_leaf[votes.leaves] == votes.targets).all() and (of_leaf[leaves] == of_tree[trees]).all()
    return of_tree if is_single else None


def _joined_votes(builder: Builder, forest: Forest, leaves: Tensor, join: str, dtype: np.dtype) -> Tensor:
    """`leaves` is [rows, trees]."""
    votes, count, (rows, tree_count) = forest.votes, forest.target_count, leaves.shape
    targets = _target_of_each_tree(forest) if count > 1 else np.zeros(fixed(tree_count), int)
    neutral = neutral_value(join, dtype)
    table = np.full((forest.leaf_count, count if targets is None else 1), neutral)
    _JOIN[join].at(table, (votes.leaves, votes.targets % table.shape[1]), votes.weights.astype(dtype))
    weights = constant(table, name="votes")

    def vote(row: Index, tree: Index, column: IndexLike) -> Expression:
        return weights[lookup(leaves[row, tree], len(table)), column]

    if targets is None:
        return builder.compute(
            (rows, count), lambda row, target: reduce_over(join, [tree_count], lambda tree: vote(row, tree, target))
        )
    given = builder.compute(leaves.shape, lambda row, tree: vote(row, tree, 0))
    # A target with fewer trees than another fills its row with one more, which has no vote.
    voters = np.full((count, np.bincount(targets).max()), len(targets))
    for target, row in enumerate(voters):
        own = np.flatnonzero(targets == target)
        row[: len(own)] = own
    grouped = arrays.gather(builder, arrays.pad(builder, given, [(0, 1)], neutral), constant(voters), 1)
    return builder.compute((rows, count), lambda *at: reduce_over(join, voters.shape[1:], lambda k: grouped[(*at, k)]))
