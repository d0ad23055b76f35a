"""`--arch`: a GPU to plan and compile for, without having one."""

import re

from dnnl.engines.cuda import diagnostics
from dnnl.runtime.engine import Engine
from dnnl.testing.errors import UsageError, expected

KNOWN = ", ".join(f"sm_{number}" for number in diagnostics.KNOWN_ARCHITECTURES)


def offline_gpu(arg: str) -> Engine:
    name = arg.replace("sm_90a", "sm_90")  # each kernel says whether it needs the `a`
    if not (found := re.fullmatch("--arch=sm_([1-9][0-9]{1,2})(?::([1-9][0-9]{0,3}))?", name)):
        raise expected("--arch=sm_NN or --arch=sm_NN:MULTIPROCESSORS", arg)
    architecture, multiprocessors = int(found[1]), int(found[2] or 0)
    if not multiprocessors and architecture not in diagnostics.KNOWN_ARCHITECTURES:
        raise UsageError(
            f"--arch: choose one of {KNOWN}, or give the number of multiprocessors,"
            f" as in --arch=sm_{architecture}:64"
        )
    return diagnostics.offline_gpu(architecture, multiprocessors)
