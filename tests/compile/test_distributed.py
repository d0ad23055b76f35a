"""DistributedDataParallel, with two processes on the loopback interface."""

import copy
import os
from datetime import timedelta

import pytest

from .cases import assert_close, nn, torch


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.last = (
            nn.Linear(8, 600),
            nn.Linear(600, 600),
            nn.Linear(600, 2),
        )

    def forward(self, x):
        return self.last(self.second(self.first(x).tanh()).relu())


def train(rank, folder):
    import dnnl.torch  # noqa: F401

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = torch.distributed.FileStore(str(folder / "store"), 2)
    torch.distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=3)
    )
    torch.manual_seed(0)
    ours = Network()
    theirs, batches = copy.deepcopy(ours), torch.randn(3, 2, 4, 8)
    # With several buckets, Dynamo cuts the graph, so that a bucket is sent while the rest runs.
    shared = nn.parallel.DistributedDataParallel(ours, bucket_cap_mb=1)
    run = torch.compile(shared, backend="dnnl", options={"fallback": False})
    optimizer = torch.optim.SGD([*ours.parameters(), *theirs.parameters()], 0.05)
    for batch in batches:
        optimizer.zero_grad()
        run(batch[rank]).square().mean().backward()
        theirs(batch).square().mean().backward()
        optimizer.step()
    assert torch._dynamo.utils.counters["aot_autograd"]["ok"] > 1
    assert_close(ours.state_dict(), theirs.state_dict())
    torch.distributed.destroy_process_group()


@pytest.mark.slow
@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_two_processes_train_as_one_does_on_both_batches(tmp_path):
    torch.multiprocessing.spawn(train, (tmp_path,), nprocs=2)
