"""Small types, groups and dropout outside matmul. oneDNN is judged as an engine is."""

import pytest

from tests.onednn import oracle
from tests.onednn.test_products import check_results_and_exec_line, their_desc

DROPOUT = "--attr-dropout=0.25:-77000000000:abx:5000000000"


def twin(pd):
    src, dst = their_desc(pd.src_desc()), their_desc(pd.dst_desc())
    if pd.kind == "reorder":
        return oracle.reorder(src, dst, pd.attr)
    if pd.kind == "eltwise":
        return oracle.eltwise_forward(pd.prop_kind, "exp", src, dst, attr=pd.attr).last()
    return oracle.softmax_forward(pd.prop_kind, "accurate", src, dst, 1, pd.attr).last()


@pytest.mark.parametrize(
    "line",
    [
        *(f"--reorder --sdt={it} --stag=ba 6x20" for it in ("s4", "u4", "f4_e2m1")),
        "--reorder --sdt=e8m0 6x20",
        *(f"--reorder --ddt={it} --dtag=ba 6x20" for it in ("s4", "u4", "f4_e2m1", "e8m0")),
        "--reorder --ddt=s4 --dtag=aBc16b 3x32x2",
        "--reorder --sdt=u4 --attr-scales=src:3:f16:32x1 --attr-zero-points=src:3:u4:32x1 64x6",
        "--reorder --sdt=s8 --attr-scales=src:3:bf16:1x32 2x64",
        f"--eltwise --alg=exp {DROPOUT} 5x21",
        "--eltwise --alg=exp --attr-dropout=0.5:3:abx:1 --attr-post-ops=add:f32:common:abx 5x21",
        f"--softmax --dtag=abx {DROPOUT} --attr-post-ops=linear:1:3 5x21",
    ],
)
def test_results_and_exec_line(line, capfd):
    check_results_and_exec_line(line, twin, capfd)
