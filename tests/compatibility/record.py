"""Records what a release offers and stores: `python -m tests.compatibility.record`, at its commit.

It uses the public API alone, so that the tests can look at today's code in the same way.
"""

import contextlib
import enum
import inspect
import io
import json
import pickle
import re
import zipfile
from pathlib import Path

import dnnl
from dnnl import Arg, MemoryDesc, post_ops
from dnnl.cli.main import main

from ..conftest import new_device, serving
from ..docs.pages import PAGES, ROOT, python_of

# Every driver, with each of its flags.
BENCHDNN = """--engine=cpu --jobs=1 --start=0 --impl=ref --skip-impl=jit --match=. --fast-ref=true
--mem-check=true --allow-enum-tags-only=0 -v1 --max-ms-per-prb=9 --fix-times-per-prb=1
--binary --alg=add,select --sdt=bf16:s8 --ddt=bf16 --stag=axb:any --dtag=axb --inplace=true
  --attr-scales=src1:common:2 --attr-post-ops=sum:2+relu:0.5+mul:f16:per_oc+prelu:3 2x3x4:1x3x1
--concat --axis=-1 --sdt=f16:u8 --stag=abx:axb --ddt=s8 --dtag=undef,aBx8b 2x3x4:2x3x5
--eltwise --dir=FWD_I,BWD_D --alg=clip,elu_dst --alpha=1 --beta=2 --dt=f16,f16:f32 --mb=5 2x3
--lnorm --dir=FWD_D,FWD_I,BWD_D,BWD_DW --flags=,CH,GM --dt=bf16 --tag=bac --stat_tag=ab
  --ss_dt=f16 --attr-scratchpad=user --attr-deterministic=1 2x3x4
--prelu --dir=FWD_D,BWD_DW --sdt=f32,bf16:f32:f16 --stag=axb:any 2x3x4:1x3x1
--reduction --alg=mean,norm_lp_max --p=3 --eps=0.5 --sdt=s8 --ddt=f16 --strides=-8x2:
  --attr-acc-mode=relaxed --attr-fpmath=bf16 2x3:2x1_n"named"
--reorder --sdt=u8 --ddt=s8,s4 --stag=aBx16b --dtag=axb --oflag=none --runtime-dim-mask=0
  --cross-engine=none --attr-zero-points=dst:common:1 --attr-scales=src:per_dim_1 2x19x3
--softmax --dir=FWD_D,BWD_D --alg=softmax,logsoftmax --axis=0 --sdt=f16 --ddt=f32 --stag=ba 2x3
--sum --sdt=f32:bf16 --scales=2:3 --inputs=,9 --attr-dropout=0 --attr-rounding-mode= 2x3"""


def signatures(*modules):
    """A line for each public function, method, attribute, base class and enum member."""
    for module in modules:
        for name in module.__all__:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))


def _described(path, thing):
    if isinstance(thing, enum.EnumType):
        yield from (f"{path}.{name} = {each.value!r}" for name, each in thing.__members__.items())
        return
    yield path
    if inspect.isfunction(thing) or (inspect.isclass(thing) and "__init__" in vars(thing)):
        parameters = inspect.signature(thing).parameters.values()
        for place, each in enumerate(parameters):
            where = "keyword" if each.kind is each.KEYWORD_ONLY else place
            yield f"{path}({where}: {each.replace(annotation=each.empty)})"
    if inspect.isclass(thing):
        bases = (each for each in thing.__mro__ if each.__module__ in ("builtins", "dnnl"))
        yield from (f"{path} is a {each.__qualname__}" for each in bases)
        for name, member in inspect.getmembers(thing):
            if name[0] != "_" and not any(name in dir(each) for each in _foreign_bases(thing)):
                yield from _described(f"{path}.{name}", member)


def _foreign_bases(cls):
    return [each for each in cls.__mro__ if not each.__module__.startswith("dnnl")]


def command(*arguments):
    """What the command prints, without the times."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(arguments)
    return re.sub(r" \(\d+ ms\)", "", output.getvalue())


def benchdnn():
    """The results of BENCHDNN, and its verbose log."""
    with dnnl.verbose("dispatch,profile_exec", log := io.StringIO()):
        return command("benchdnn", *BENCHDNN.split()), log.getvalue()


# The arguments of the first release. A record must not change as `Arg` gains members.
FIRST_ARGS = 1, 2, 3, 17, 33, 49, 50, 51, 52, 80, 129, 145, 161, 255, 256


def seen(value):
    """What a user can tell of a stored value. Of `explain()`, the free text may change."""
    if not isinstance(value, dnnl.PrimitiveDesc):
        return re.sub(r" at 0x[0-9a-f]+|^dnnl\.", "", repr(value))  # a module may add our name
    verdicts = re.findall(r"^  \S+: \w+:", explained := value.explain(), re.MULTILINE)
    descs = [repr(value.arg_desc(arg)) for arg in FIRST_ARGS]
    return "\n".join([repr(value), explained.partition("\n")[0], *verdicts, *descs])


def _descriptors(engine):
    md, row, free = (
        MemoryDesc((6, 40), "f16"),
        MemoryDesc((1, 40), "f32"),
        MemoryDesc((6, 40), "f32", "any"),
    )
    steps = (
        post_ops.Sum(2, 1),
        post_ops.Eltwise("clip", 0, 6),
        post_ops.Binary("add", row),
        post_ops.Prelu(2),
    )
    fused = {"attr": dnnl.PrimitiveAttr(post_ops=steps, scratchpad_mode="user")}
    scaled = {"attr": dnnl.PrimitiveAttr(scales_masks={Arg.SRC: 2}, deterministic=True)}
    typed = {"stat_desc": MemoryDesc((6,), "f64"), "scale_shift_data_type": "bf16"}
    for primitive, given, keywords in [
        (dnnl.Reorder, (md, engine, MemoryDesc((6, 40), "s8", "aB16b")), scaled),
        (dnnl.Sum, (None, [1, -0.0], [md, MemoryDesc((6, 40), "s8", strides=(-1, 8))]), {}),
        (dnnl.Sum, (free, range(9), [md] * 9), {}),
        (dnnl.Concat, (None, -2, [md, md.submemory_desc((2, 40), (3, 0))]), {}),
        (dnnl.EltwiseForward, ("forward", "swish", md, free, 2), fused),
        (dnnl.EltwiseBackward, ("tanh_use_dst_for_bwd", free, free, md), {}),
        (dnnl.Binary, ("select", md, row, free), {"src2_desc": MemoryDesc((6, 1), "u8")}),
        (dnnl.PreluForward, ("forward_inference", md, row, free), {}),
        (dnnl.PreluBackward, (md, row, free, row, md), {}),
        (dnnl.Reduction, ("norm_lp_sum", md, row, 3, 0.5), fused),
        (dnnl.SoftmaxForward, ("forward", "log", md, free, -1), fused),
        (dnnl.SoftmaxBackward, ("accurate", free, free, md, 0), {}),
        (dnnl.LayerNormalizationForward, ("forward", md, free, 0.1, "use_scale"), typed),
        (dnnl.LayerNormalizationBackward, ("backward", free, md, md, 0, 0x26), typed),
    ]:
        pd = primitive.PrimitiveDesc(engine, *given, **keywords)
        yield from (pd, primitive(pd), *pd.implementations(), *pd.children(), *given)
    yield from (*steps, *fused.values(), *scaled.values(), engine, dnnl.Stream(engine))


def _pickled(values):
    return pickle.dumps([(pickle.dumps(value), seen(value)) for value in values])


def _record(archive):
    import dnnl.torch as layers

    results, log = benchdnn()
    archive.writestr("benchdnn.txt", results)
    archive.writestr("verbose.log", log)
    (path := ROOT / "build" / "verbose.log").write_text(log, "utf-8")
    archive.writestr("report.txt", command("report", "--top=99", str(path)))
    for name, modules in {"dnnl": (dnnl, post_ops, dnnl.ops), "torch": (layers,)}.items():
        archive.writestr(f"{name}.json", json.dumps(list(signatures(*modules))))
    functions = [getattr(dnnl.ops, name) for name in dnnl.ops.__all__]
    archive.writestr("cpu.pickle", _pickled([*_descriptors(dnnl.Engine("cpu")), *functions]))
    with serving(new_device()) as engine:
        archive.writestr("gpu.pickle", _pickled(_descriptors(engine)))
    modules = [layers.PReLU(3), layers.LayerNorm(3), layers.RMSNorm(3)]
    archive.writestr(
        "torch.pickle", _pickled([*modules, *(getattr(layers, name) for name in layers.__all__)])
    )
    for example in (ROOT / "examples").glob("*.py"):
        archive.write(example, f"scripts/{example.name}")
    for page in PAGES:
        if script := python_of(page.read_text("utf-8")):
            archive.writestr(f"scripts/{page.stem}_md.py", script)


if __name__ == "__main__":
    with zipfile.ZipFile(
        Path(__file__).parent / f"{dnnl.__version__}.zip", "x", zipfile.ZIP_DEFLATED
    ) as file:
        _record(file)
