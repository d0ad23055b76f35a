"""`--impl` and `--skip-impl`, which match parts of implementation names."""

import re
from collections.abc import Sequence

import dnnl
from dnnl.cli.errors import Skipped

_DECLINED = re.compile(r"^  (\S+): declines: (.*)$", re.MULTILINE)


def filtered(
    pd: dnnl.PrimitiveDesc, wanted: Sequence[str], unwanted: Sequence[str]
) -> dnnl.PrimitiveDesc:
    """The best implementation that the filters let through."""

    def passes(name: str) -> bool:
        is_wanted = not wanted or any(part in name for part in wanted)
        return is_wanted and not any(part in name for part in unwanted)

    if passes(pd.impl_info_str()):
        return pd
    for candidate in pd.implementations():
        if passes(candidate.impl_info_str()):
            return candidate
    for name, reason in _DECLINED.findall(pd.explain()) if wanted else ():
        if passes(name):
            raise Skipped(f"{name} declines: {reason}")
    raise Skipped("no implementation passes --impl and --skip-impl")
