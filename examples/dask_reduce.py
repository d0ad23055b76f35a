"""Reduces a chunked array on a dask.distributed cluster of two local worker processes.

First with `dnnl.ops`, then with a primitive that each worker rebuilds from a pickled descriptor.
"""

import os
import sys

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import dnnl
from dnnl import Arg, MemoryDesc

SHAPE, CHUNK = (4000, 64), (500, 64)


def clipped_row_means(chunk: np.ndarray, pd: dnnl.Reduction.PrimitiveDesc) -> np.ndarray:
    """Runs on a worker, which dispatched `pd` again when it unpickled it."""
    means = np.empty((len(chunk), 1), np.float32)
    dnnl.Reduction(pd).execute(dnnl.Stream(dnnl.Engine("cpu")), {Arg.SRC: chunk, Arg.DST: means})
    return means


def created_primitives() -> tuple[int, int]:
    return os.getpid(), dnnl.cache_info().misses


def main() -> None:
    # Small integers, so that every sum is exact and the results can be compared for equality.
    data = np.random.default_rng(0).integers(-9, 10, SHAPE).astype(np.float32)
    x = da.from_array(data, chunks=CHUNK)
    column_sums = da.reduction(x, dnnl.ops.sum, dnnl.ops.sum, axis=0, dtype=x.dtype)

    attr = dnnl.PrimitiveAttr(post_ops=[dnnl.post_ops.Eltwise("relu")])
    src, dst = MemoryDesc(CHUNK, "f32"), MemoryDesc((CHUNK[0], 1), "f32")
    pd = dnnl.Reduction.PrimitiveDesc(dnnl.Engine("cpu"), "mean", src, dst, attr=attr)
    row_means = x.map_blocks(clipped_row_means, pd, chunks=dst.dims, meta=data[:0, :0])

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        sums, means = da.compute(column_sums, row_means)
        workers = dict(client.run(created_primitives).values())

    print(f"column sums start {sums[:4]}; primitives created in each worker process: {workers}")
    if not np.array_equal(sums, data.sum(0)):
        sys.exit("the column sums are wrong")
    if not np.array_equal(means, np.maximum(data.mean(1, keepdims=True), 0)):
        sys.exit("the row means are wrong")
    if os.getpid() in workers or not any(workers.values()):
        sys.exit("the workers did not do the work")


if __name__ == "__main__":
    main()
