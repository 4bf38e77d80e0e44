from collections import OrderedDict, namedtuple

import pytest

from tinygrad_lite.trees import flatten, flatten_like, unflatten

Point = namedtuple("Point", "x y")


def test_a_tree_comes_back_with_its_types_and_order():
    tree = {"b": [1, (2, Point(3, "four"))], 0: OrderedDict(z=None), "a": ([], {})}
    leaves, structure = flatten(tree)
    assert leaves == [1, 2, 3, "four", None]
    assert repr(unflatten(structure, leaves)) == repr(tree)


def test_structures_are_keys_that_tell_nestings_apart():
    trees = [1, [1], (1,), [[1]], [1, 2], (1, 2), Point(1, 2), {"a": 1}, {"b": 1}, [], {}]
    assert len({flatten(tree)[1] for tree in trees + trees}) == len(trees)
    assert flatten({"a": [1]})[1] == flatten({"a": ["other"]})[1]


def test_a_second_tree_is_matched_by_key_and_position():
    _, structure = flatten({"a": (0, 0), "b": 0})
    assert flatten_like(structure, {"b": [3, 4], "a": [1, 2]}, "v") == [1, 2, [3, 4]]
    with pytest.raises(ValueError, match=r"v\['a'\] must be a tuple of length 2"):
        flatten_like(structure, {"a": [1], "b": 3}, "v")
    with pytest.raises(ValueError, match=r"v must be a dict with the keys \['a', 'b'\]"):
        flatten_like(structure, {"a": [1, 2]}, "v")


def test_a_container_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="holds itself"):
        flatten(endless)
