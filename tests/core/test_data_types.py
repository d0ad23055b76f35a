import ml_dtypes
import numpy as np
import pytest

import dnnl
from dnnl import Algorithm, Arg, DataType, MemoryDesc, PropKind
from dnnl.core.data_type import DTYPE_NAMES, ITEM_SIZES, NUMPY_TYPES, largest
from tests.helpers import DTYPES


def parsed(value):
    return MemoryDesc((1,), value).data_type


def test_the_members():
    assert [member.name for member in DataType] == [*DTYPES, "s4", "u4", "f4_e2m1", "e8m0"]


@pytest.mark.parametrize(("name", "scalar_type"), DTYPES.items())
def test_every_spelling_of_a_type(name, scalar_type):
    dtype = np.dtype(scalar_type)
    for spelling in (DataType[name], name, name.upper(), scalar_type, dtype, dtype.name):
        assert parsed(spelling) is DataType[name]
    assert MemoryDesc((3,), name).size == 3 * dtype.itemsize


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("u8", "u8"),  # NumPy reads these two as sizes in bytes
        ("f16", "f16"),
        (np.bool_, "u8"),
        ("bool", "u8"),
        (np.dtype(np.longlong), "s64"),
        (np.dtype(np.intc), "s32"),
        (float, "f64"),
    ],
)
def test_spellings_that_could_be_misread(spelling, name):
    assert parsed(spelling) == name


@pytest.mark.parametrize(
    "value",
    ["f4", "i4", "s2", "", None, 4, np.int16, np.complex64, np.floating, np.dtype(">f4"), dict, []],
)
def test_other_types_are_refused_with_the_choices(value):
    with pytest.raises(dnnl.InvalidArgumentsError, match="data_type: expected one of f64, f32"):
        parsed(value)


@pytest.mark.parametrize("name", ["mean", "MEAN", "Reduction_Mean", Algorithm.reduction_mean])
def test_an_algorithm_is_named_in_any_case_with_or_without_its_family(cpu, name):
    descs = MemoryDesc((2,), "f32"), MemoryDesc((1,), "f32")
    expected = dnnl.Reduction.PrimitiveDesc(cpu, Algorithm.reduction_mean, *descs)
    assert dnnl.Reduction.PrimitiveDesc(cpu, name, *descs) == expected


@pytest.mark.parametrize("name", [Algorithm.binary_add, "reduction_max", "", None, 3])
def test_an_algorithm_of_another_family_is_refused(name):
    with pytest.raises(dnnl.InvalidArgumentsError, match="algorithm: expected one of relu, tanh"):
        dnnl.post_ops.Eltwise(name)


def test_a_typo_gets_a_suggestion():
    with pytest.raises(dnnl.InvalidArgumentsError, match="did you mean 'gelu_erf'"):
        dnnl.post_ops.Eltwise("gelu_erv")


def test_forward_is_forward_training(cpu):
    md = MemoryDesc((2,), "f32")
    names = "FORWARD", "forward_training", PropKind.forward
    assert len({dnnl.PreluForward.PrimitiveDesc(cpu, name, md, md, md) for name in names}) == 1


def test_argument_numbers():
    assert [Arg.SRC, Arg.SRC_1, Arg.DST, Arg.WEIGHTS, Arg.SCRATCHPAD] == [1, 2, 17, 33, 80]
    assert [Arg.DIFF_SRC, Arg.DIFF_DST, Arg.DIFF_WEIGHTS] == [129, 145, 161]
    assert Arg.MULTIPLE_SRC + 3 == 1027
    assert Arg.ATTR_SCALES | Arg.SRC == 4097
    assert Arg.ATTR_ZERO_POINTS | Arg.DST == 8209
    assert Arg.post_op(1) | Arg.SRC_1 == 65538


@pytest.mark.parametrize(
    ("make", "word", "ours"),
    [
        (dnnl.post_ops.Eltwise, "gelu", "'gelu_erf'"),
        (dnnl.post_ops.Eltwise, "SiLU", "'swish' with alpha=1"),
        (lambda word: dnnl.ops.binary(1, 2, word), "multiply", "'mul'"),
        (lambda word: dnnl.ops.abs(1, post_ops=[word]), "sigmoid", "'logistic'"),
        (lambda word: dnnl.MemoryDesc((1,), word), "fp16", "'f16'"),
        (dnnl.Engine, "cuda", "'gpu'"),
    ],
)
def test_another_librarys_word_leads_to_ours(make, word, ours):
    with pytest.raises(dnnl.InvalidArgumentsError, match=rf"\(did you mean {ours}\?\)"):
        make(word)


@pytest.mark.parametrize("data_type", DataType)
def test_what_is_known_without_ml_dtypes_agrees_with_it(data_type):
    dtype = NUMPY_TYPES[data_type]
    limits = ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo
    assert (DTYPE_NAMES[data_type], ITEM_SIZES[data_type]) == (dtype.name, dtype.itemsize)
    assert largest(data_type) == float(limits(dtype).max)
