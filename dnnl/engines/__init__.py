"""How each operation runs."""

from dnnl.core.engine import register
from dnnl.engines.cuda.platform import CudaPlatform
from dnnl.engines.reference.backend import ReferencePlatform


def register_all() -> None:
    register("cpu", ReferencePlatform())
    register("gpu", CudaPlatform())
