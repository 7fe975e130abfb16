"""Finds the code blocks of a page, and runs them. "Code in the manual" in CONTRIBUTING.md gives the rules."""

import itertools
import os
import re
import shlex
import signal
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from markdown_it import MarkdownIt

import ringlet
from ringlet import cache

HERE = Path(__file__).parent
LONGEST_SECONDS = 600


@dataclass(frozen=True)
class Block:
    line: int  # of the opening fence
    language: str
    text: str
    not_run: str | None  # the reason

    @property
    def file(self):
        match = re.match(r"(?:#|/\*) ([\w/-]+\.\w+)(?: \*/)?\n", self.text)
        return match and match[1]

    @property
    def is_script(self):
        return self.language == "python" and not self.file


def blocks_of(page):
    """All but those of plain text."""
    found = []
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type in ("fence", "code_block"):
            label = re.fullmatch(r'(\w+)(?: not-run="([^"]+)")?', token.info)
            assert label, f'{page.name}:{token.map[0] + 1}: open the block with LANGUAGE or LANGUAGE not-run="REASON"'
            found.append(Block(token.map[0] + 1, label[1], token.content, label[2]))
    return [block for block in found if block.language != "text"]


class Reader:
    """Follows a page in a folder. What it installs goes into an environment of its own, which sees the present one."""

    def __init__(self, page, folder, environment):
        self.page, self.folder, self._groups = page, folder, []
        venv.create(environment, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
        (packages / "present.pth").write_text(f"import site; list(map(site.addsitedir, {site.getsitepackages()!r}))")
        (commands := environment / "commands").mkdir()
        for name in "pip", "ringlet":
            (commands / name).write_text(f'#!/bin/sh\nexec python -P -m {name} "$@"\n')
            (commands / name).chmod(0o755)
        path = [commands, environment / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        self._variables = os.environ | {
            "PATH": os.pathsep.join(map(str, path)),
            "ZIG_GLOBAL_CACHE_DIR": str(cache.folder() / "zig"),
        }

    def follow(self):
        blocks = [block for block in blocks_of(self.page) if not block.not_run]
        try:
            for is_script, run in itertools.groupby(blocks, lambda block: block.is_script):
                if is_script:
                    self._python(list(run))
                    continue
                for block in run:
                    actions = {"sh": self._shell, "c": self._statements, "fragment": self._fragment}
                    action = self._file if block.file else actions.get(block.language)
                    assert action, f"{self._place(block)}: nothing runs {block.language}; name its file"
                    action(block)
        finally:
            for group in self._groups:  # whatever a block left in the background
                with suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGKILL)

    def _place(self, block):
        return f"{self.page.name}:{block.line}"

    def _execute(self, block, command):
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                ["bash", "-euo", "pipefail", "-c", command],
                cwd=self.folder,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            self._groups.append(process.pid)
            status = process.wait(LONGEST_SECONDS)
            log.seek(0)
            assert status == 0, f"{self._place(block)} failed:\n{log.read()[-4000:]}"

    def _shell(self, block):
        self._execute(block, block.text)

    def _python(self, blocks):
        """It has the imports of the page's earlier blocks. A traceback gives the lines of the page."""
        earlier = [each for each in blocks_of(self.page) if each.is_script and each.line < blocks[0].line]
        imports = re.findall(
            r"^import [\w. ]+", "".join(each.text for each in earlier if not each.not_run), re.MULTILINE
        )
        lines = ["; ".join([*imports, "from given import *"])]
        for block in blocks:
            lines += [""] * (block.line - len(lines)) + block.text.splitlines()
        (self.folder / "given.py").touch()
        (self.folder / "page.py").write_text("\n".join(lines), encoding="utf-8")
        self._execute(blocks[0], "python page.py")

    def _statements(self, block):
        (self.folder / "block.c").write_text(block.text, encoding="utf-8")
        host = shlex.quote(str(HERE / "around_block.c"))
        self._execute(block, f"cc {host} -I. -Isdk/include -Lsdk/lib -lringlet -Wl,-rpath,sdk/lib -o block && ./block")

    def _fragment(self, block):
        """Runs it on ones, with 8 for every symbolic size."""
        given, wanted = (
            re.findall(r"(\w+): ([fiu])(\d+)(?:\[(.*?)\])?", side) for side in block.text.partition("{")[0].split("->")
        )
        inputs = {
            name: np.ones([8] * len(re.findall("[^,]+", shape)), f"{kind}{int(bits) // 8}")
            for name, kind, bits, shape in given
        }
        model = ringlet.Model()
        model.add(ringlet.fragment(block.text), list(inputs), [name for name, *_ in wanted])
        ringlet.compile(model, constants={name: each for name, each in inputs.items() if not each.ndim}).run(
            {name: each for name, each in inputs.items() if each.ndim}
        )

    def _file(self, block):
        path = self.folder / block.file
        if path.exists():
            excerpt = block.text.partition("\n")[2]
            assert excerpt in path.read_text(encoding="utf-8"), f"{self._place(block)} is not a part of {block.file}"
        else:
            users = [each for each in blocks_of(self.page) if each.line > block.line and not each.not_run]
            assert any(block.file in each.text for each in users), f"{self._place(block)}: nothing uses {block.file}"
            path.write_text(block.text, encoding="utf-8")
