"""Reads verbose messages, and adds them up."""

import re

from dnnl.cli.report.counter import BoundedCounter, Entry
from dnnl.testing.logged import PROBLEM

# The version, the timestamp and the component are each missing from some logs.
_HEAD = re.compile(r"(?:v\d+,)?(?:\d[\d.]*,)?(?:(primitive|graph|common|ukernel),)?+([a-z_:]+),")
# A digit or a comma after the time means that something else has run into it.
_TIME = r"(\d{1,15}(?:\.\d+)?(?:e[+-]?\d\d)?)(?![\w.:]|,\d)"
_TIMED = re.compile(rf"{PROBLEM},{_TIME}(?:,caller:([^,]*?:\d+)(?![^\s]))?")
# oneDNN leaves the problem out where an implementation declines before it has a descriptor.
_VERDICT = re.compile(rf"(\w+),(?:{PROBLEM},)?(.+),([^,]+)")
_ERRORS = ("create:check", "exec:check", "error")


class Totals:
    def __init__(self) -> None:
        self.executions = BoundedCounter()  # by "engine,primitive"
        self.creations = BoundedCounter()  # likewise
        self.problems = BoundedCounter()  # by the fields from the engine to the dims
        self.declines = BoundedCounter()  # by "primitive,implementation,reason", with a problem
        self.errors = BoundedCounter()  # by message
        self.callers = BoundedCounter()  # by file and line
        self.compilations = Entry("", "")
        self.messages = 0

    def add(self, message: str) -> bool:
        """Returns whether it could be read."""
        self.messages += 1
        if not (head := _HEAD.match(message)):
            return False
        component, operation = head.groups()
        if operation in _ERRORS:
            self.errors.add(message[head.end() :].strip())
        elif operation == "compile":
            if not (took := re.match(_TIME, message[head.end() :])):
                return False
            self.compilations.count += 1
            self.compilations.milliseconds += float(took[1])
        elif component not in ("primitive", None):
            pass  # a graph's time is that of its primitives, which print too
        elif operation == "create:dispatch":
            return self._add_verdict(message[head.end() :].strip())
        # A nested creation is part of its parent's time.
        elif operation == "exec" or operation.partition(":")[0] == "create":
            if not (timed := _TIMED.match(message, head.end())):
                return False
            problem, primitive, time, caller = timed.groups()
            if operation == "exec":
                self.executions.add(primitive, float(time))
                self.problems.add(problem, float(time))
                if caller:
                    self.callers.add(caller, float(time))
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
