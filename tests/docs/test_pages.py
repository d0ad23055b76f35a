"""The manual's links lead somewhere, its tables are up to date, and it has every public name."""

import ast
import re

import pytest

import dnnl
from dnnl.core.op import OPS
from tools.docs import DOCS, generated, page_of

from .pages import PAGES, ROOT, anchors_of, links_of, name_of


def words_in_code(page):
    code = re.findall(r"`([^`\n]+)`", (DOCS / page).read_text("utf-8"))
    return set(re.findall(r"\w+", " ".join(code)))


def public_names(module):
    """Read from the source, since importing dnnl.torch needs PyTorch."""
    stem = ROOT.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    (names,) = re.findall(r"^__all__ = (\[.*?\])", path.read_text("utf-8"), re.M | re.DOTALL)
    return set(ast.literal_eval(names))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors_of(target.read_text("utf-8")))

    assert [link for link in links_of(page.read_text("utf-8")) if not resolves(link)] == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert others
    assert set(map(name_of, others)) - set(links_of(readme.read_text("utf-8"))) == set()


def test_every_op_has_a_page():
    for op in OPS:
        assert "<!-- generated: schema -->" in page_of(op).read_text("utf-8")


def test_the_tables_are_up_to_date():
    stale = [name_of(page) for page in PAGES if page.read_text("utf-8") != generated(page)]
    assert stale == [], "run `make docs`"


@pytest.mark.parametrize(
    ("module", "page"),
    [
        ("dnnl", "reference"),
        ("dnnl.post_ops", "attributes"),
        ("dnnl.graph", "graph"),
        ("dnnl.ops", "ops"),
        ("dnnl.torch", "torch"),
    ],
)
def test_the_page_has_every_public_name(module, page):
    assert public_names(module) - words_in_code(f"{page}.md") == set()


def test_the_reference_has_every_member_of_the_public_classes():
    classes = [each for each in map(vars(dnnl).get, dnnl.__all__) if isinstance(each, type)]
    members = {name for each in classes for name in vars(each) if not name.startswith("_")}
    assert members - words_in_code("reference.md") == set()
