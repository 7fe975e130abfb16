"""Every code block of the README, CONTRIBUTING.md and docs/ runs as it is printed."""

import re

import pytest
from manual_blocks import Reader, blocks_of
from manual_givens import ROOT, provide

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, record_property):
    for block in blocks_of(page):
        if block.not_run:
            record_property("not run", f"{page.name}:{block.line}: {block.not_run}")
    provide(page, tmp_path / "folder")
    Reader(page, tmp_path / "folder", tmp_path / "environment").follow()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```\nfalse\n```", "page.md:1: open the block"),
        ("Text\n\n    false", "page.md:3: open the block"),
        ('```sh not-run=""\nfalse\n```', "open the block"),
        ("```rust\nfn main() {}\n```", "nothing runs rust"),
        ('```sh not-run="why"\nfalse\n```\n- A list\n  ```sh\n  false | true\n  true\n  ```', "page.md:5 failed"),
        ("```c\n/* a.c */\n```", "nothing uses a.c"),
        ("```toml\n# other.md\nab\n```", "not a part of other.md"),
        ("```python\nringlet.Model()\n```", "NameError"),
        ("```python\na = 0\n```\nText\n```python\n1 / a\n```", "(?s)line 6.*ZeroDivisionError"),
    ],
)
def test_no_block_is_passed_over(tmp_path, text, message):
    (page := tmp_path / "page.md").write_text(text)
    (tmp_path / "other.md").write_text("ac\n")
    with pytest.raises(AssertionError, match=message):
        Reader(page, tmp_path, tmp_path / "environment").follow()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = re.sub(r"`+[^`]*`+", "", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
