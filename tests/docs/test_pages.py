"""The manual's links lead somewhere, and its reference is complete."""

import ast
import enum
import re

import pytest

import dnnl

from .pages import PAGES, ROOT, anchors_of, links_of, name_of


def reference_section(heading):
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    (section,) = re.findall(rf"^## `{heading}`$(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL)
    return section


def words_in_code(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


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


@pytest.mark.parametrize("module", ["dnnl", "dnnl.post_ops", "dnnl.ops", "dnnl.torch"])
def test_the_reference_has_every_public_name(module):
    assert public_names(module) - words_in_code(reference_section(module)) == set()


def test_the_reference_has_every_member_of_the_public_classes():
    members = set()
    for public in (getattr(dnnl, name) for name in dnnl.__all__):
        if isinstance(public, type):
            members |= {name for name in vars(public) if not name.startswith("_")}
        if isinstance(public, enum.EnumType):
            members |= set(public.__members__)
    assert members - words_in_code(reference_section("dnnl")) == set()
