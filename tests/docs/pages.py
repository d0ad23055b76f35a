"""The manual's pages, and the code and links in them."""

import re

from tools.docs import PAGES as PAGES
from tools.docs import ROOT

_FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def python_of(text):
    """A page's Python blocks as one script, whose line numbers are the page's."""
    script = ""
    for block in _FENCE.finditer(text):
        indent, language, code = block.groups()
        if language == "python":
            script += "\n" * (text.count("\n", 0, block.start(3)) - script.count("\n"))
            script += "".join(line.removeprefix(indent) for line in code.splitlines(keepends=True))
    return script


def links_of(text):
    prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", text))
    return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose)


def anchors_of(text):
    headings = re.findall(r"^#+ (.+)", _FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
