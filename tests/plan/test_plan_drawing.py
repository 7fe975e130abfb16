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


def test_svg_marks_the_plan_and_runs_it_downwards():
    nodes = [each for each in ElementTree.fromstring(drawing("svg")).iter() if each.get("class", "").startswith("node")]
    labels = [node.find("{*}text") for node in nodes]
    assert {label.text: node.get("class").split()[1] for label, node in zip(labels, nodes)} == {
        "a": "given",
        "m": "planned",
        ODD.replace("\n", "\\n"): "wanted",
        "first (1)": "planned",
        "second (1)": "planned",
        "dear (9)": "unused",
        "back (1)": "unused",
    }
    heights = {label.text: float(label.get("y")) for label in labels}
    assert heights["a"] < heights["first (1)"] < heights["m"] < heights["second (1)"]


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


def test_a_large_picture_keeps_its_long_edges_and_its_rows():
    chain = [Operation(f"add {number}", (f"v{number}", "mask"), (f"v{number + 1}",), 1, None) for number in range(160)]
    picture = ElementTree.fromstring(draw(chain, None, ["v0", "mask"], ["v160"], "svg"))
    heights = {text.text: float(text.get("y")) for text in picture.iterfind(".//{*}text")}
    assert all(heights[f"v{number}"] < heights[f"v{number + 1}"] for number in range(160))
    assert len(picture.findall(".//*[@class='edge']")) == 3 * 160
