"""What the schedules know about a GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import attrs

T = TypeVar("T")

THREADS = 256  # a block: small enough to fit several on any multiprocessor
MAX_THREADS = 1024
WARP = 32
PORTABLE_CLUSTER = 8  # blocks; larger clusters must be opted into
REGISTERS = 65536  # of a multiprocessor
REGISTER_BYTES = 4
ACCESS_BYTES = 16  # the widest load or store
SECTOR_BYTES = 32  # the unit that memory moves in
LINE_BYTES = 128  # a cache line, and one pass over shared memory's banks
BANK_BYTES = 4  # of shared memory
RESERVED_SHARED_BYTES = 1024  # which the driver takes for each block
_CARVEOUT_STEP = 32 * 1024  # between the largest two shares that shared memory may have of L1
_SHARED_KB = {70: 96, 72: 96, 75: 64, 80: 164, 90: 228, 100: 228, 103: 228}


@attrs.frozen
class DeviceProperties:
    name: str
    architecture: int  # 90 for sm_90
    multiprocessors: int
    l2_bytes: int = 4 << 20
    shared_bytes: int = 48 * 1024  # what a block gets on every GPU without asking
    max_blocks: int = 2**31 - 1
    # Positions and offsets below this use 32 bits. The margin is for blocks that overhang.
    index_limit: int = 2**31 - 2**20
    max_parameter_bytes: int = 32764  # 4096 before CUDA 12.1
    # The most blocks in a cluster, or what asks for that. Only a small MIG slice has fewer than 8.
    _max_cluster: int | Callable[[], int] = attrs.Factory(
        lambda gpu: PORTABLE_CLUSTER if gpu.architecture >= 90 else 1, takes_self=True
    )
    # Those that clusters of more than two blocks can fill, as a cluster cannot leave its GPC.
    clustered_multiprocessors: int = attrs.Factory(
        lambda gpu: gpu.multiprocessors * 11 // 12 // PORTABLE_CLUSTER * PORTABLE_CLUSTER,
        takes_self=True,
    )
    tunings: tuple[object, ...] = ()  # in place of the schedules' defaults

    @property
    def max_cluster(self) -> int:
        """Asking the driver compiles a kernel, so only a plan that needs a cluster reads this."""
        return self._max_cluster() if callable(self._max_cluster) else self._max_cluster

    @property
    def has_fast_dmma(self) -> bool:
        """The H800 and the H20 are sm_90 too, with a sixtieth of the rate in f64."""
        return self.architecture == 90 and ("H100" in self.name or "H200" in self.name)

    @property
    def resident_threads(self) -> int:
        """At least so many fit a multiprocessor."""
        return 1024 if self.architecture == 75 else 1536

    @property
    def shared_bytes_per_sm(self) -> int:
        """At least. Each block also takes RESERVED_SHARED_BYTES."""
        return _SHARED_KB.get(self.architecture, 100) << 10

    @property
    def max_shared_bytes(self) -> int:
        """What a block can have. The driver asks for it when a launch exceeds `shared_bytes`."""
        return self.shared_bytes_per_sm - RESERVED_SHARED_BYTES

    def resident_blocks(self, shared_bytes: int) -> int:
        """As far as their shared memory decides."""
        return self.shared_bytes_per_sm // (shared_bytes + RESERVED_SHARED_BYTES)

    def shared_bytes_barring(self, blocks: int) -> int:
        """The least with which so many blocks do not fit a multiprocessor."""
        most = self.shared_bytes_per_sm // blocks - RESERVED_SHARED_BYTES
        return most - most % LINE_BYTES + LINE_BYTES

    def leaves_l1(self, shared_bytes: int, most_blocks: int) -> bool:
        """Whether such blocks leave L1 more than its least, so that it can hold their loads."""
        blocks = min(most_blocks, self.resident_blocks(shared_bytes))
        taken = blocks * (shared_bytes + RESERVED_SHARED_BYTES)
        return taken <= self.shared_bytes_per_sm - _CARVEOUT_STEP

    def tuning(self, kind: type[T]) -> T:
        own = next((each for each in self.tunings if isinstance(each, kind)), None)
        return own or cast(T, _default(cast(Any, kind)))


@cache
def _default(kind: type) -> object:
    return kind()
