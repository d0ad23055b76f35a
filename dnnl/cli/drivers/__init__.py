"""One file for each of benchdnn's drivers: its options, its test data and its tolerance."""

from dnnl.cli.drivers.prelu import Prelu
from dnnl.cli.drivers.problem import Problem
from dnnl.cli.drivers.reduction import Reduction
from dnnl.cli.drivers.reorder import Reorder
from dnnl.cli.drivers.sum import Sum

DRIVERS: dict[str, type[Problem]] = {each.driver: each for each in (Prelu, Reduction, Reorder, Sum)}
