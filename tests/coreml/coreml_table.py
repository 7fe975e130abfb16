"""Writes the table of operators in docs/coreml.md."""

import re
from pathlib import Path

from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

from ringlet.frontend.coreml.lowering import OPERATORS

page = Path(__file__).parents[2] / "docs" / "coreml.md"
supported = {*OPERATORS, "read_state", "write_state"}
refused = {name for name in SSAOpRegistry.core_ops if not name.startswith("_")} - supported
rows = "".join(
    f"| {title} | {', '.join(sorted(names))} |\n" for title, names in [("Supported", supported), ("Refused", refused)]
)
table = f"| Support | Operators of iOS 15 to 18 |\n|-|-|\n{rows}"
page.write_text(re.sub(r"(?s)(?<=<!-- generated -->\n).*(?=<!-- end -->)", table, page.read_text()))
