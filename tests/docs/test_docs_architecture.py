"""The dumps and the list of passes in docs/architecture.md are those of the present compiler.

`python tests/docs/test_docs_architecture.py` writes the dumps again.
"""

import contextlib
import io
import re
import tempfile
from pathlib import Path

from ringlet.cli.main import app
from ringlet.optimise.passes import PASSES

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "architecture.md"
DUMP = re.compile(r"(<!-- dump: (\w+) -->\n```text\n).*?(?=```)", re.DOTALL)
WIDTH = 110


def dump(command, stage):
    options = ["--c", "generated"] if stage == "c" else ["--after", stage]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        app([*command.split(), *options], standalone_mode=False)
    text = output.getvalue()
    if stage == "c":
        text = re.search(r"^KERNEL .*?^}", Path("generated/entry0_single.c").read_text(), re.DOTALL | re.MULTILINE)[0]
    return "".join(line[:WIDTH] + "…" * (len(line) > WIDTH) + "\n" for line in text.splitlines())


def with_current_dumps(page):
    """The model and the options are the page's own."""
    command = re.search(r"^ringlet (.*) --after", page, re.MULTILINE)[1]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
        return DUMP.sub(lambda match: match[1] + dump(command, match[2]), page)


def test_the_dumps_are_current():
    page = PAGE.read_text(encoding="utf-8")
    assert [stage for _, stage in DUMP.findall(page)] == ["lower", "fuse", "stream", "schedule", "c"]
    assert page == with_current_dumps(page), f"run `python {__file__}`, and see that the text still fits the dumps"


def test_a_plain_explanation_names_tensors_as_the_stages_do(tmp_path, monkeypatch, capsys):
    page = PAGE.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    command = ["explain", "tiny.onnx", "--time", "x=2", "--hop", "4"]

    def tensors_by_statement(*options):
        app([*command, *options], standalone_mode=False)
        statements = [line for line in capsys.readouterr().out.splitlines() if re.match(r" *\w+\[.*\].* = ", line)]
        return [re.findall(r"(\w+)\[", statement) for statement in statements]

    plain = tensors_by_statement()
    assert len(plain) == 5
    assert plain == tensors_by_statement("--after", "stream")


def test_every_pass_is_described_in_its_order():
    section = PAGE.read_text(encoding="utf-8").partition("\n## Passes\n")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == list(PASSES)


def test_the_files_that_guide_a_contributor_exist():
    text = PAGE.read_text(encoding="utf-8") + (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    paths = re.findall(r"`(\w+/[\w/]*(?:\.\w+)?)`", text)
    assert "stream/timing.py" in paths
    assert not [path for path in paths if not (ROOT / path).exists() and not (ROOT / "src/ringlet" / path).exists()]


if __name__ == "__main__":
    PAGE.write_text(with_current_dumps(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
