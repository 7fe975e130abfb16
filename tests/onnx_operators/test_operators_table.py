"""The table in docs/operators.md. Run this file to write it again."""

import re
from pathlib import Path

import onnx

from ringlet.frontend.onnx import operators, standard  # noqa: F401 (importing the operators registers them)
from ringlet.frontend.onnx.node import OPERATORS

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
TABLE = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)


def in_domain(domain):
    return {kind for own, _, kind in (name.rpartition(".") for name in OPERATORS) if own == domain}


def table():
    newest = onnx.defs.onnx_opset_version()
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    expanded = {name for name in names - set(OPERATORS) if standard.schema_with_body(name, newest)}
    rows = {
        "Lowered directly": names & set(OPERATORS),
        "Expanded from the standard's body": expanded,
        "ONNX Runtime's own, most in `com.microsoft`": in_domain("com.microsoft") | (in_domain("") - names),
        "Classical models (`ai.onnx.ml`)": in_domain("ai.onnx.ml"),
        "Refused": names - set(OPERATORS) - expanded,
    }
    lines = [f"| {title} | {', '.join(sorted(each))} |\n" for title, each in rows.items()]
    return f"| Support | Operators, up to opset {newest} |\n|-|-|\n{''.join(lines)}"


def test_the_table_is_current():
    written = TABLE.search(PAGE.read_text())[0]
    if f"opset {onnx.defs.onnx_opset_version()} |" in written:
        assert written == table(), f"run {Path(__file__).name} to write the table again"
    # Another release of onnx knows other operators, but none of Ringlet's own may be missing.
    assert {name.rpartition(".")[2] for name in OPERATORS} <= set(re.findall(r"\w+", written.partition("Refused")[0]))


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(table(), PAGE.read_text()))
