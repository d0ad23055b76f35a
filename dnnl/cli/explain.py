"""`dnnl explain`."""

import re
import sys
import textwrap
from collections.abc import Sequence

from dnnl.cli import arch
from dnnl.cli.parser import example, runnable_script
from dnnl.core.errors import Error
from dnnl.engines.cuda import diagnostics
from dnnl.runtime.engine import Engine
from dnnl.testing.case import Case
from dnnl.testing.errors import UsageError, expected
from dnnl.testing.graph_case import GraphCase
from dnnl.testing.graph_run import GraphRun
from dnnl.testing.logged import PROBLEM, LoggedProblem
from dnnl.testing.options import ENGINE
from dnnl.testing.repro import arguments

_USAGE = f"""\
usage: dnnl explain [--arch=sm_NN[:MULTIPROCESSORS]] [--source] --DRIVER [OPTIONS] PROBLEM ...
       dnnl explain [--arch=sm_NN[:MULTIPROCESSORS]] [--source] VERBOSE_LINE

Prints every implementation's verdict, and the registers and spills of the chosen one's kernels.
Nothing runs. Problems are written as for `dnnl benchdnn`, or pasted from a verbose log.
  dnnl explain --arch=sm_90 {example()}

  --arch=sm_NN  plan and compile for that GPU, without having one:
                {arch.KNOWN}, or any with its multiprocessors
  --source      print the kernels' CUDA, with the rest as comments
  --dot         print the partitions of a --graph problem for Graphviz to draw"""


def explain(args: Sequence[str]) -> int:
    if not args or {"-h", "--help"} & set(args):
        print(_USAGE)
        return 0
    targets = {arg: arch.offline_gpu(arg) for arg in args if arg.partition("=")[0] == "--arch"}
    if len(targets) > 1:
        raise expected("one --arch", " ".join(targets))
    wants_source, wants_dot = "--source" in args, "--dot" in args
    rest = [arg for arg in args if arg not in (*targets, "--source", "--dot")]
    script = runnable_script("explain", _from_log(rest, bool(targets) or wants_source) or rest)
    are_graphs = all(isinstance(each.first, GraphCase) for each in script.groups)
    if wants_dot and (wants_source or not are_graphs):
        raise UsageError("--dot draws a --graph problem, without --source")
    offline = next(iter(targets.values()), None)

    def engine_for(case: Case) -> Engine:
        return offline if offline and case[ENGINE][0] != "cpu" else case.engine()

    engines = {engine_for(group.first).kind for group in script.groups}
    if "cpu" in engines and targets:
        raise UsageError("--arch describes a GPU, and --engine=cpu has none")
    if "cpu" in engines and wants_source:
        raise UsageError("the reference engine has no CUDA; name a GPU, as in --arch=sm_90")
    if "cpu" in engines and not all(each.first[ENGINE][0] for each in script.groups):
        print("dnnl: there is no GPU; --arch=sm_90 plans for one", file=sys.stderr)
    accepted = [_explain(each, engine_for(each), wants_source, wants_dot) for each in script]
    return int(not all(accepted))


def _from_log(args: Sequence[str], needs_gpu: bool) -> list[str]:
    """The arguments for pasted verbose lines, which a shell may have split into words."""
    given = [arg for arg in args if arg.startswith("--")]
    pasted, found = " ".join(arg for arg in args if arg not in given), []
    for line in pasted.splitlines():
        for match in re.finditer(rf"\b{PROBLEM}", line):
            logged = LoggedProblem(*match[1].strip().split(","))
            *options, shapes = arguments(logged)
            # `given` may choose another engine than the line's.
            options = [each for each in options if not (needs_gpu and each == "--engine=cpu")]
            found += ["--engine=", *options, *given, shapes]
    if "verbose," in pasted and not found:
        raise expected("a whole exec, create or dispatch line", pasted)
    return found


def _explain(case: Case, engine: Engine, wants_source: bool, wants_dot: bool) -> bool:
    """Returns whether some implementation takes the problem."""

    def say(text: str) -> None:
        print(textwrap.indent(text, "// " * (wants_source or wants_dot)), flush=True)

    device = diagnostics.describe_gpu(engine) if engine.kind == "gpu" else "the reference engine"
    say(f"{case}\non {device}")
    try:
        if isinstance(case, GraphCase):
            run = GraphRun(case.graph(engine.kind), engine)
            parts = (each.explain("dot" if wants_dot else "text") for each, _, _ in run.steps)
            text, descriptors = "\n\n".join(parts), run.descriptors()
        else:
            pd = case.primitive_desc(engine)
            text, descriptors = pd.explain(), [pd]
    except Error as error:
        say(f"{error}\n")
        return False
    if wants_dot:
        print(text, end="\n\n")
        return True
    say(text)
    for source in dict.fromkeys(it for pd in descriptors for it in diagnostics.kernel_sources(pd)):
        used = diagnostics.resources(source, engine)
        say(
            f"  kernel {used.kernel}: {used.registers} registers, {used.stack} bytes of stack,"
            f" spills {used.spill_stores} bytes and reloads {used.spill_loads}"
        )
        if wants_source:
            print(source)
    print()
    return True
