"""oneDNN's JSON, and the benchdnn driver that runs it."""

import json
import os
import resource

import numpy as np
import pytest

from dnnl import DataType, InvalidArgumentsError
from dnnl.cli.main import main
from dnnl.graph import UNKNOWN_DIM, Graph, LogicalTensor, Op
from dnnl.graph.api import serialization
from dnnl.testing.graph_checker import compared

from .api import graph_of


@pytest.fixture
def file(tmp_path):
    """A product, a scaling by a scalar, and a ReLU."""
    x = LogicalTensor(0, "f32", (2, 4, 8))
    weights = LogicalTensor(1, "f32", (6, 8), property_type="constant", strides=(1, 6))
    number = LogicalTensor(2, "f32", (), property_type="host_scalar")
    product, scaled = LogicalTensor(3, "f32"), LogicalTensor(4, "f32", (UNKNOWN_DIM, 4, 6))
    graph = Graph("gpu", "tf32", apply_to_int=True)
    graph.add_op(Op(7, "MatMul", [x, weights], [product], "première", attrs={"transpose_b": True}))
    graph.add_op(Op(8, "Multiply", [product, number], [scaled]))
    graph.add_op(
        Op(
            9,
            "LeakyReLU",
            [scaled],
            [LogicalTensor(5, "f32", layout_type="any")],
            attrs={"alpha": 0.5},
        )
    )
    (tmp_path / "cases").mkdir()
    graph.save(path := tmp_path / "cases" / "layer.json")
    return path


def contents(graph):
    ops = [(it.id, it.kind, it.name, it.inputs, it.outputs, it.attrs) for it in graph.ops]
    return graph.engine_kind, graph.fpmath_mode, graph.apply_to_int, ops


def test_a_graph_is_saved_as_onednn_writes_it(file, tmp_path):
    top = json.loads(file.read_text())
    assert (top["input_ports"], top["output_ports"]) == ([0, 1, 2], [5])
    assert top["fpmath_mode_apply_to_int"] == "true"
    assert top["graph"][0]["attrs"] == {"transpose_b": {"type": "bool", "value": 1}}
    assert top["graph"][0]["outputs"][0]["shape"] == [-9223372036854775808]
    Graph.load(file).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == file.read_text()


def test_a_wildcard_s_own_attributes_are_saved(cpu, file):
    attrs = {"axis": "rows", "p": 2.0, "steps": (1, 2), "is_on": True, "word": "true"}
    graph_of(cpu, Op(0, "Wildcard", [], [], attrs=attrs)).save(file)
    assert repr(Graph.load(file).ops[0].attrs) == repr(attrs)
    with pytest.raises(InvalidArgumentsError, match=r"op 0 .*: own: expected a flag"):
        graph_of(cpu, Op(0, "Wildcard", [], [], attrs={"own": print})).save(file)
    assert Graph.load(file).ops[0].attrs == attrs


def test_saving_replaces_a_file_whole_or_not_at_all(file, tmp_path):
    graph, before = Graph.load(file, "cpu"), file.read_bytes()
    file.chmod(0o640)
    (link := tmp_path / "link.json").symlink_to(file)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            graph.save(link)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (file.read_bytes(), os.listdir(file.parent)) == (before, [file.name])
    graph.save(link)
    assert (Graph.load(file).engine_kind, file.stat().st_mode & 0o777) == ("cpu", 0o640)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: json.dumps(json.loads(text), ensure_ascii=False, sort_keys=True).encode(
            "utf-16"
        ),
        lambda text: json.dumps(json.loads(text, parse_int=float)).encode(),
        lambda text: text.replace("-9223372036854775808", "-9223372036854776000").encode(),
        lambda text: (
            text.replace('"true"', "true").replace('"value": 1\n', '"value": true\n').encode()
        ),
        lambda text: text.replace("strided", "Strided").replace("constant", "CONSTANT").encode(),
    ],
    ids=["Notepad", "PowerShell", "floats", "JavaScript", "booleans", "capitals"],
)
def test_a_file_that_another_tool_has_saved(file, saved):
    expected = contents(Graph.load(file))
    file.write_bytes(saved(file.read_text()))
    assert contents(Graph.load(file)) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ops: ops[1].pop("inputs"), r'op 8 \(Multiply\): "inputs" is missing'),
        (lambda ops: ops[1].pop("id"), 'item 1 of "graph": "id" is missing'),
        (lambda ops: ops[1].update(kind=["Add"]), "op 8: kind: expected"),
        (
            lambda ops: ops[2]["inputs"][0].update(dtype="f31"),
            r"op 9 \(LeakyReLU\): tensor 4: data_type",
        ),
        (
            lambda ops: ops[0]["inputs"][0].update(shape=[2, 4.5, 8]),
            "op 7 'première' .*: tensor 0: dims",
        ),
        (lambda ops: ops[0]["inputs"][0].update(shape=[2**40] * 3), "op 7 .*: tensor 0: size"),
        (lambda ops: ops[2]["attrs"].update(alpha=0.5), "op 9 .*: attribute 'alpha': .*an object"),
        (
            lambda ops: ops[0]["inputs"].__setitem__(0, ops[2]["outputs"][0]),
            "op 7 .*: .*cycle of 3 ops",
        ),
        (lambda ops: ops.append(None), 'item 3 of "graph": expected an object'),
        (lambda ops: ops.extend([0] * 20_000), "a graph has at most 20,000 ops"),
    ],
)
def test_a_malformed_file_names_the_op(file, change, message):
    top = json.loads(file.read_text())
    change(top["graph"])
    file.write_text(json.dumps(top))
    with pytest.raises(InvalidArgumentsError, match=f"layer.json: {message}"):
        Graph.load(file)


@pytest.mark.parametrize(
    "data", [b"", b'{"graph": [', b"\xff\x00\xfe", b"[" * 100_000, b"9" * 5000]
)
def test_a_file_that_is_not_json(file, data):
    file.write_bytes(data)
    with pytest.raises(InvalidArgumentsError, match=r"layer\.json: it is not JSON"):
        Graph.load(file)


def test_a_large_file_is_refused(file):
    os.truncate(file, serialization.MAX_FILE_BYTES + 1)
    with pytest.raises(InvalidArgumentsError, match="at most 64 MiB"):
        Graph.load(file)


def test_a_file_of_millions_of_lists_is_refused_unread(file):
    file.write_bytes(b"[]," * 4_000_001)
    with pytest.raises(InvalidArgumentsError, match="over 4,000,000 lists"):
        Graph.load(file)


def test_benchdnn_finds_and_rewrites_a_case(file, tmp_path, capsys):
    (batch := tmp_path / "cases" / "list").write_text(
        "--in-shapes=0:3x5x8*acb,1:6x7 --op-kind=9:Tanh+8:undef --dt=f16 --case=cases/layer.json\n"
        "--reset --mb=5 --op-attrs=9:alpha:2 --tensor-property=2:undef --case=layer.json\n"
        "--reset --expected-n-partitions=2 --case=layer.json --reset --dt=66:f16 --case=layer.json"
    )
    assert main(["benchdnn", "--engine=cpu", "--graph", f"--batch={batch}"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("0:EXECUTED")
    assert lines[0].endswith(
        f"--graph '--in-shapes=0:3x5x8*acb' --dt=f16 --op-kind=9:Tanh+8:undef --case={file}"
    )
    assert lines[1].startswith("1:INVALID_ARGUMENTS (op 7 'première' (MatMul) of 2x4x8, 6x7: ")
    assert lines[2].startswith("2:EXECUTED")
    assert lines[3].startswith("3:FAILED (it has 1 partitions, and not 2)")
    assert lines[4].startswith("4:INVALID_ARGUMENTS (--dt: expected an id among [0, 1, 2, 3, 4, 5]")


def test_benchdnn_checks_the_kernels(file, gpu, capsys):
    arguments = "--engine=gpu", "--graph", "--attr-fpmath=strict", "--tensor-property=2:undef"
    assert main(["benchdnn", *arguments, f"--case={file}"]) == 0
    assert capsys.readouterr().out.startswith("0:PASSED")


def test_explain_draws_a_case(file, capsys):
    problem = "--graph", "--tensor-property=2:undef", f"--case={file}"
    assert main(["explain", "--arch=sm_90", "--dot", *problem]) == 0
    assert '\\nMatMul 7\\nMultiply 8\\nLeakyReLU 9"];\n}' in capsys.readouterr().out


@pytest.mark.slow
def test_warm_and_explain_compile_a_case_s_kernels(file, tmp_path, capsys):
    pytest.importorskip("cupy")
    problem = "--arch=sm_80", "--graph", f"--case={file}"
    assert main(["explain", "--source", *problem]) == 0
    assert (kernels := capsys.readouterr().out.count('extern "C" __global__'))
    assert main(["warm", f"--output={tmp_path / 'kernels'}", *problem]) == 0
    assert len(os.listdir(tmp_path / "kernels")) == kernels


def test_the_comparison_finds_one_wrong_element_and_a_drift():
    expected = np.linspace(-1, 1, 1001)
    assert compared(expected * (1 + 5e-4), expected, DataType.f32, 1e-3) is None
    assert "of its norm" in compared(expected * 1.002, expected, DataType.f32, 1e-3)
    for wrong in (0.02, np.nan, np.inf):
        actual = np.where(np.arange(1001) == 500, wrong, expected)
        assert compared(actual, expected, DataType.f32, 1e-3).startswith("element 500")
