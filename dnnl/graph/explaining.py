"""Says what a graph runs, and why it is cut where it is."""

from typing import NamedTuple

from dnnl.core.errors import mismatch
from dnnl.core.values import shown
from dnnl.graph.planning import GraphPlan
from dnnl.runtime import verbose


class PartitionInfo(NamedTuple):
    """A part of a graph that runs as one primitive, and mostly as one kernel."""

    operators: tuple[str, ...]
    implementation: str
    kernels: int
    reason: str  # why it is not part of the partition before it
    plan: str

    def __str__(self) -> str:
        kernels = f", {self.kernels} kernel{'s' * (self.kernels > 1)}" if self.kernels else ""
        return f"{', '.join(self.operators) or 'a copy'} [{self.implementation}{kernels}]"


def partitions_of(plan: GraphPlan) -> list[PartitionInfo]:
    descriptors = [family.descriptor(sizes) for family, sizes in plan.problems]
    kernels = [len(pd._plan.specs()) or len(pd._specs()) for pd in descriptors]
    plans = [pd._plan.describe() for pd in descriptors]
    return [
        PartitionInfo(operators, descriptors[it].impl_info_str(), kernels[it], reason, plans[it])
        for it, _, _, operators, reason, _ in plan.steps
    ]


def explanation(plan: GraphPlan, format: str) -> str:
    if format not in ("text", "dot"):
        raise mismatch("format", "'text' or 'dot'", shown(format))
    partitions = partitions_of(plan)
    if format == "dot":
        return _drawing(plan, partitions)
    lines: list[str] = []
    for number, each in enumerate(partitions):
        lines += f"partition {number}: {each}", f"  apart: {each.reason}", f"  runs: {each.plan}"
    lines += [f"intermediate tensors: {plan.arena_bytes} bytes"] * bool(plan.arena_bytes)
    return "\n".join(lines) or "nothing to run"


def _drawing(plan: GraphPlan, partitions: list[PartitionInfo]) -> str:
    def quoted(*lines: str) -> str:
        escaped = (line.replace("\\", "\\\\").replace('"', '\\"') for line in lines)
        return '"' + "\\n".join(escaped) + '"'

    lines = ["digraph partitions {", "  node [shape=box];"]
    for number, (step, each) in enumerate(zip(plan.steps, partitions, strict=True)):
        label = quoted(f"{number}: {each.implementation}", *each.operators)
        lines.append(f"  p{number} [label={label}];")
        for earlier in step.needs:
            why = f" [label={quoted(each.reason)}]" if earlier == step.needs[-1] else ""
            lines.append(f"  p{earlier} -> p{number}{why};")
    return "\n".join([*lines, "}"])


def log_partitions(plan: GraphPlan) -> None:
    if verbose.wants("dispatch", "graph"):
        for number, each in enumerate(partitions_of(plan)):
            fields = number, each.implementation, " ".join(each.operators), each.reason
            message = ",".join(["create:dispatch", "partition", *map(verbose.field, fields)])
            verbose.logs[-1].print(message, "graph")
