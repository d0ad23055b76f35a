"""The values and verbose lines of pooling, resampling and LRN against oneDNN's."""

import ctypes as ct

import numpy as np
import pytest

from dnnl import Arg
from tests.cuda.compare import case_of, cases
from tests.helpers import logged, results
from tests.onednn import library, oracle, ours
from tests.onednn.library import c_dims, engine, enum
from tests.onednn.test_rows import normal
from tests.onednn.test_verbose import comparable
from tests.primitives.calls import assert_close

STEPS = 24  # oneDNN adds up to this many terms in f32, and finds coordinates in f32


def twin(pd, hint=None):
    """oneDNN's descriptor for one of ours."""

    def md(arg):
        desc = pd.arg_desc(arg)
        tag = "any" if pd._problem.own_fields[arg].was_any(pd._problem) else desc._layout.tag
        return oracle.MemoryDesc(desc.dims, desc.data_type, str(tag))

    descs = map(md, (Arg.DIFF_SRC, Arg.DIFF_DST) if hint else (Arg.SRC, Arg.DST))
    if pd.kind == "pooling":
        window = pd.strides, pd.kernel, pd.dilation, pd.padding_l, pd.padding_r
        own = *descs, *map(c_dims, window)
    elif pd.kind == "resampling":
        own = None, *descs
    else:
        own = (
            *descs,
            *[md(Arg.SRC)] * bool(hint),
            ct.c_int64(pd.local_size),
            pd.alpha,
            pd.beta,
            pd.k,
        )
    algorithm = enum("alg_kind")[pd.algorithm]
    given = (algorithm, *own, hint) if hint else (enum("prop_kind")[pd.prop_kind], algorithm, *own)
    kind = f"{pd.kind}_{'backward' if hint else 'forward'}"
    return oracle.PrimitiveDesc(kind, engine(), *given, attr=pd.attr)


def theirs(pd, memories):
    """Runs oneDNN's reference implementation. `memories` gains the outputs."""
    for arg in (Arg.DST, Arg.WORKSPACE, Arg.DIFF_SRC):
        if arg not in memories and (md := pd.arg_desc(arg)):
            memories[arg] = oracle.Memory(md)
    with library.verbose():
        pd.execute(memories)


LINES = (
    "--pool --alg=max,avg_p,avg_np --tag=abx,axb,aBx8b ic5_iw30ow14kw3sw2pw0 ic3_iw9kw3sw2dw1pw2"
    " ic9_ih14oh8kh3sh2ph1_iw7ow7kw2sw1pw1 ic2_id5od3kd3sd2pd1 ic2_ih17oh2kh16",
    "--resampling --alg=nearest,linear --tag=abx,axb,aBx8b ic5_iw17ow21 ic9_ih7oh3_iw4ow12"
    " ic2_id2od3_ih8oh5_iw12ow7",
    "--lrn --alg=ACROSS,WITHIN --tag=abx,axb,aBx8b ic9iw6ls4alpha2beta1.25k3"
    " ic7ih5iw3ls3alpha1 ic3id3ls7alpha9beta0.5",
    "--lrn --alg=ACROSS,WITHIN ic9alpha0.5",
)


@pytest.mark.parametrize("case", list(cases(*LINES)))
def test_both_directions(case, capfd):
    forward = case.describe(ours.CPU)
    backward = case_of(str(case).replace(" ", " --dir=BWD_D ", 1)).describe(ours.CPU)
    x, dy = normal(forward.src_desc().dims, 0), normal(forward.dst_desc().dims, 1)
    mine = {Arg.SRC: x, Arg.DIFF_DST: dy}
    with logged("profile_exec") as events:
        mine |= results(ours.CPU, forward, mine)
        mine |= results(ours.CPU, backward, mine)

    hint = twin(forward).last()
    second = twin(backward, hint).last()
    memories = {Arg.SRC: oracle.Memory(hint.arg_desc(Arg.SRC), x)}
    theirs(hint, memories)
    memories[Arg.DIFF_DST] = oracle.Memory(second.arg_desc(Arg.DIFF_DST), dy)
    theirs(second, memories)
    for arg in {*forward._problem.outputs, Arg.DIFF_SRC}:
        expected = memories[arg].numpy().astype(np.float32)
        assert_close(mine[arg].astype(np.float32), expected, STEPS, size=np.abs(expected).max())
    lines = [comparable(line.split(",")[3:]) for line in capfd.readouterr().out.splitlines()]
    own = [each for each in lines if each[:1] == ["exec"] and each[2] == forward.kind]
    assert [comparable(each) for each in events if each[2] == forward.kind] == own
