import itertools
from xml.etree import ElementTree

import pytest

from ringlet.errors import RingletError
from ringlet.model.operation import Operation
from ringlet.plan.drawing import draw
from ringlet.plan.planner import plan

ODD = '<b>"x"</b> & \\N\n'
OPERATIONS = [
    Operation("dear", ("a",), (ODD,), 9, None),
    Operation("first", ("a",), ("m",), 1, None),
    Operation("second", ("m",), (ODD,), 1, None),
    Operation("back", (ODD,), ("a",), 1, None),
]


def drawing(format):
    return draw(OPERATIONS, plan(OPERATIONS, ["a"], [ODD]), ["a"], [ODD], format)


def test_svg_marks_the_plan_and_keeps_nodes_apart():
    groups = [each for each in ElementTree.fromstring(drawing("svg")).iter() if each.get("class")]
    assert {group[1].text: group.get("class") for group in groups} == {
        "a": "given",
        "m": "planned",
        ODD.replace("\n", "\\n"): "wanted",
        "first (1)": "planned",
        "second (1)": "planned",
        "dear (9)": "unused",
        "back (1)": "unused",
    }
    boxes = {group[1].text: [float(group[0].get(key)) for key in ("y", "x", "width")] for group in groups}
    assert boxes["a"][0] < boxes["first (1)"][0] < boxes["m"][0] < boxes["second (1)"][0]
    for (y, x, width), (next_y, next_x, _) in itertools.pairwise(sorted(boxes.values())):
        assert y < next_y or x + width < next_x


def test_dot_marks_the_plan_and_escapes_names():
    text = drawing("dot")
    assert text.count("style=bold") == text.count("style=dashed") == 4
    assert r'label="<b>\"x\"</b> &amp; \\N\\n"' in text


def test_mermaid_marks_the_plan_and_escapes_names():
    text = drawing("mermaid")
    assert text.count("==>") == text.count("-.->") == 4
    assert "#60;b#62;#34;x#34;" in text


def test_an_unknown_format_is_refused():
    with pytest.raises(RingletError, match="dot, mermaid, svg"):
        drawing("png")
