"""Reads verbose messages, and adds them up."""

import re

from dnnl.cli.report.counter import BoundedCounter

# The version, the timestamp and the component are each missing from some logs.
_HEAD = re.compile(r"(?:v\d+,)?(?:\d[\d.]*,)?(?:(primitive|graph|common|ukernel),)?+([a-z_:]+),")
# From the engine to the problem's dims; the inner group ends with the primitive.
_PROBLEM = r"(([cg]pu[\w:]*,\w+)(?:,[^,]*){6})"
# A digit or a comma after the time means that something else has run into it.
_TIMED = re.compile(_PROBLEM + r",(\d{1,15}(?:\.\d+)?(?:e[+-]?\d\d)?)(?![\w.:]|,\d)")
# oneDNN leaves the problem out where an implementation declines before it has a descriptor.
_VERDICT = re.compile(rf"(\w+),(?:{_PROBLEM},)?(.+),([^,]+)")
_ERRORS = ("create:check", "exec:check", "error")


class Totals:
    def __init__(self) -> None:
        self.executions = BoundedCounter()  # by "engine,primitive"
        self.creations = BoundedCounter()  # likewise
        self.problems = BoundedCounter()  # by the fields from the engine to the dims
        self.declines = BoundedCounter()  # by "primitive,implementation,reason", with a problem
        self.errors = BoundedCounter()  # by message
        self.messages = 0

    def add(self, message: str) -> bool:
        """Returns whether it could be read."""
        self.messages += 1
        if not (head := _HEAD.match(message)):
            return False
        component, operation = head.groups()
        if operation in _ERRORS:
            self.errors.add(message[head.end() :].strip())
        elif component not in ("primitive", None):
            pass  # a graph's time is that of its primitives, which print too
        elif operation == "create:dispatch":
            return self._add_verdict(message[head.end() :].strip())
        # A nested creation is part of its parent's time.
        elif operation == "exec" or operation.partition(":")[0] == "create":
            if not (timed := _TIMED.match(message, head.end())):
                return False
            problem, primitive, time = timed.groups()
            if operation == "exec":
                self.executions.add(primitive, float(time))
                self.problems.add(problem, float(time))
            else:
                self.creations.add(primitive, float(time))
        return True

    def _add_verdict(self, text: str) -> bool:
        if not (verdict := _VERDICT.fullmatch(text)):
            return False
        primitive, problem, _, reason, origin = verdict.groups()
        if not reason.startswith("chosen:"):
            implementation = problem.split(",")[2] if problem else origin.rpartition("/")[2]
            self.declines.add(f"{primitive},{implementation},{reason}", example=problem or "")
        return True
