"""One file for each of benchdnn's drivers: its options, its test data and its tolerance."""

from dnnl.cli.drivers.binary import Binary
from dnnl.cli.drivers.concat import Concat
from dnnl.cli.drivers.eltwise import Eltwise
from dnnl.cli.drivers.lnorm import Lnorm
from dnnl.cli.drivers.prelu import Prelu
from dnnl.cli.drivers.problem import Problem
from dnnl.cli.drivers.reduction import Reduction
from dnnl.cli.drivers.reorder import Reorder
from dnnl.cli.drivers.softmax import Softmax
from dnnl.cli.drivers.sum import Sum

DRIVERS: dict[str, type[Problem]] = {
    each.driver: each
    for each in (Binary, Concat, Eltwise, Lnorm, Prelu, Reduction, Reorder, Softmax, Sum)
}
