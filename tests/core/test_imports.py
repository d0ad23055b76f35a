"""Which folders may import which. Type-only and lazy imports count like any other."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

import dnnl

PACKAGE = Path(dnnl.__file__).parent
CUDA = "engines.cuda"
# What each folder uses directly. It may also use what those use.
USES = {
    "core": [],
    "runtime": ["core"],
    "primitives": ["runtime"],
    "graph": ["primitives"],
    "ops": ["graph"],
    "torch": ["ops"],
    "engines.generic": ["primitives"],
    "engines.reference": ["engines.generic", "graph"],
    "ir": ["core"],
    f"{CUDA}.driver.properties": [],
    f"{CUDA}.codegen": ["ir", f"{CUDA}.driver.properties"],
    f"{CUDA}.driver": ["runtime", f"{CUDA}.codegen"],
    f"{CUDA}.schedules": [f"{CUDA}.codegen"],
    f"{CUDA}.plan": [f"{CUDA}.schedules", f"{CUDA}.driver"],
    f"{CUDA}.vendor": [f"{CUDA}.plan"],
    f"{CUDA}.lowerings": [f"{CUDA}.vendor", "engines.generic", "graph"],
    CUDA: [f"{CUDA}.lowerings"],
    "engines": [],
    "post_ops": ["core"],
    "testing": ["engines.reference"],
    "cli": ["testing"],
    "__main__": ["cli"],
    "__init__": [CUDA, "engines.reference", "post_ops", "torch"],
}
# Single modules that a folder may import, though not what they use.
EXCEPTIONS = {"cli": [f"{CUDA}.diagnostics"]}


def name_of(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in PACKAGE.rglob("*.py")}


def imports_of(module):
    """The package's modules that one names in an import. The root is `__init__`."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, module
            found |= {f"{node.module}.{alias.name}" for alias in node.names}
    ours = [name.split(".")[1:] for name in found if name.partition(".")[0] == "dnnl"]
    return {longest(".".join(parts), MODULES) or "__init__" for parts in ours}


def longest(name, prefixes):
    return max(
        (each for each in prefixes if f"{name}.".startswith(f"{each}.")), key=len, default=""
    )


def allowed(folder):
    return {folder}.union(*map(allowed, USES[folder]))


@pytest.mark.parametrize("folder", USES)
def test_a_folder_imports_only_what_the_table_allows(folder):
    modules = [each for each in MODULES if longest(each, USES) == folder]
    assert modules
    imports = [(module, other) for module in modules for other in imports_of(module)]
    imports = [pair for pair in imports if pair[1] not in EXCEPTIONS.get(folder, ())]
    assert [pair for pair in imports if longest(pair[1], USES) not in allowed(folder)] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {each: imports_of(each) - {each} for each in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)


def test_the_table_covers_every_module():
    assert [each for each in MODULES if not longest(each, USES)] == []


def test_only_the_driver_uses_cupy_in_the_cuda_engine():
    ours = [each for each in MODULES if each.startswith(CUDA)]
    users = [each for each in ours if re.search(r"(import|from) cupy", MODULES[each].read_text())]
    assert {each.rpartition(".")[0] for each in users} == {f"{CUDA}.driver"}


def test_a_name_means_one_type():
    """oneDNN's public names are given: a post-op has a primitive's, and its graph has two more."""
    trees = (ast.parse(path.read_text("utf-8")) for path in MODULES.values())
    names = Counter(it.name for tree in trees for it in tree.body if isinstance(it, ast.ClassDef))
    assert {name for name, count in names.items() if count > 1} == {"Sum", "Binary", "Op", "Tensor"}
