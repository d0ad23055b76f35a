"""What a script needs of the machine, judging by the code that it runs whatever happens."""

import ast
import re

# Only these excuse a script, so that a misspelt import fails rather than skips.
_OPTIONAL = {"cupy", "dask", "distributed", "jax", "skimage", "torch", "transformers"}
_MAY_NOT_RUN = (ast.If, ast.IfExp, ast.Compare, ast.Try, ast.FunctionDef, ast.Lambda)


def _unconditional(node):
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _MAY_NOT_RUN):
            yield from _unconditional(child)


def optional_packages(script):
    names = []
    for node in _unconditional(ast.parse(script)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names += [getattr(node, "module", ""), *(alias.name for alias in node.names)]
    return _OPTIONAL & {part for name in names for part in name.split(".")}


def needs_gpu(script):
    nodes = _unconditional(ast.parse(script))
    return "cupy" in optional_packages(script) or any(map(_names_a_gpu, nodes))


def _names_a_gpu(node):
    match node:
        case ast.Constant(str(text)):
            return re.fullmatch(r"cuda(:\d+)?", text)
        case ast.Call(ast.Attribute(attr="cuda")):
            return True
        case ast.Call(ast.Attribute(attr="Engine"), [ast.Constant("gpu"), *_]):
            return True
    return False
