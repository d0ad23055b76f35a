"""Fills each block of the manual from `<!-- generated: NAME -->` to `<!-- end -->`.

`python -m tools.docs [RESULTS.json]` also publishes a run of the benchmark, if given one.
"""

import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import dnnl
from dnnl.core.fields import TensorField
from dnnl.core.op import OPS, Op
from dnnl.runtime.backend import backends
from tools.benchmark import charts, report

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

_CLASSES = {each.PrimitiveDesc._op: each for each in dnnl.Primitive.__subclasses__()}
_BLOCK = re.compile(r"(<!-- generated: ([\w.]+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
# The benchmark's blocks, each with a section that it needs.
_PUBLISHED = {"benchmark": ("main", report.appendix), "layers": ("layers", report.layer_tables)}
_MASKS = {"common": "one {}", "any": "{}s with any mask", "grouped": "{}s with any mask and groups"}


def page_of(op: type[Op]) -> Path:
    return DOCS / "primitives" / f"{op.kind.replace('_', '-')}.md"


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _argument(op: type[Op], field: TensorField) -> dict[str, str]:
    def text(name: str) -> str:
        """A tensor goes by its name, and a property by its docstring."""
        member = getattr(op, name)
        return name if isinstance(member, TensorField) else member.__doc__

    desc = getattr(op, field.desc or field.name)
    given = isinstance(desc, TensorField)
    origin = f"`{desc.parameter}`" if given else text(field.desc)
    desc = desc if given else field
    rules = {"scale": field.scales, "zero point": field.zero_points}
    rules["precomputed reduction"] = field.precomputed_reductions
    takes = [_MASKS[rule].format(what) for what, rule in rules.items() if rule != "none"]
    takes += [f"post-ops {_code(each.__name__ for each in field.post_ops)}"] * bool(field.post_ops)
    flags = ("dynamic_scales", "dropout", "stochastic_rounding")
    takes += [name.replace("_", " ") for name in flags if getattr(field, name)]
    role = "Output" if field.is_output else "Input"
    rule = desc.dims
    return {
        "`Arg`": f"`{field.arg.name}{' + i' * field.is_variadic}`",
        "Role": ", ".join([role, *(each.text for each in field.when)]),
        "Descriptor": origin + " or `None`" * bool(desc.default or desc.is_optional),
        "Dims of": (rule.title or rule.model) + ", or 1" * rule.may_broadcast if rule else "",
        "Run-time dims": "Yes" * desc.runtime_dims,
        "`any` is like": desc.any_like and text(desc.any_like),
        "In place over": ", ".join(field.in_place),
        "Attributes": "; ".join(takes),
        "Logged as": desc.label + f", if unlike {desc.unless_like}" * bool(desc.unless_like),
    }


def _schema(op: type[Op]) -> str:
    signature = inspect.signature(_CLASSES[op].PrimitiveDesc)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    rows = [_argument(op, field) for field in op.tensor_fields if field.arg]
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    lists = (
        f"- {kind.upper()} implementations: "
        + _code(dict.fromkeys(it.name for it in backends[kind].implementations(op)))
        for kind in ("gpu", "cpu")
    )
    table = report.table(header, [[row[column] for column in header] for row in rows])
    call = f"`{_CLASSES[op].__name__}.PrimitiveDesc{inspect.Signature(bare)}`"
    return "\n\n".join([call, table, "\n".join(lists)])


def _index(page: Path, header: list[str], pattern: str) -> str:
    """A row for each match of the pattern's groups in a primitive's page."""
    rows = []
    for source in sorted(set(map(page_of, OPS))):
        text = source.read_text("utf-8")
        link = f"[{text.splitlines()[0][2:]}]({source.relative_to(page.parent).as_posix()})"
        for match in re.finditer(pattern, text, re.MULTILINE):
            rows.append([link, *(" ".join(cell.split()) for cell in match.groups())])
    return report.table(["Primitive", *header], rows)


def _enums(page: Path) -> str:
    enums = [getattr(dnnl, name) for name in dnnl.__all__]
    members = {it.__name__: it.__members__ for it in enums if hasattr(it, "__members__")}
    return report.table(["Enum", "Members"], [[f"`{k}`", _code(v)] for k, v in members.items()])


GENERATORS: dict[str, Callable[[Path], str]] = {
    "schema": lambda page: "\n\n".join(_schema(op) for op in OPS if page_of(op) == page),
    "primitives": lambda page: _index(page, ["Does"], r"\A.*\n\n([^.]+)"),
    "classes": lambda page: _index(page, ["Descriptor"], r"^(`\w+\.PrimitiveDesc.*)"),
    "ops": lambda page: _index(page, ["Function", "Result"], r"^- (`dnnl\.ops\..*?`): (.*)"),
    "torch": lambda page: _index(page, ["Name", "Meaning"], r"^- (`dnnl\.torch\..*?`): (.*)"),
    "enums": _enums,
}


def generated(page: Path) -> str:
    """The page as it should be. The benchmark's blocks stay until a run is published."""

    def fill(block: re.Match[str]) -> str:
        stays = block[2] in _PUBLISHED and block[2] not in GENERATORS
        return block[0] if stays else f"{block[1]}\n{GENERATORS[block[2]](page)}\n\n"

    return _BLOCK.sub(fill, page.read_text("utf-8"))


if __name__ == "__main__":
    if sys.argv[1:]:
        results = json.loads(Path(sys.argv[1]).read_text("utf-8"))
        for block, (section, tables) in _PUBLISHED.items():
            if section in results:
                GENERATORS[block] = lambda page, tables=tables: tables(results)
        charts.draw(report.measured(results), DOCS)
    for page in sorted(PAGES, key=lambda page: -len(page.parts)):  # the primitives' feed the others
        page.write_text(generated(page), "utf-8")
