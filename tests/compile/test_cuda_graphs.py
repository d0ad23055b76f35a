"""`options={"cuda_graphs": True}`, and the memory that a compiled step holds."""

import copy

import pytest

from .cases import assert_close, compiled, nn, small_cnn, torch

pytestmark = pytest.mark.gpu


@pytest.fixture
def replays(monkeypatch):
    counted, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda it: counted.append(it) or replay(it))
    return counted


def test_earlier_results_stay_valid_and_new_weights_are_seen(replays):
    model = small_cnn().cuda().eval().requires_grad_(False)
    run, inputs = compiled(model, cuda_graphs=True), torch.randn(8, 2, 3, 8, 8, device="cuda")
    got, expected = [], []
    for step, x in enumerate(inputs):
        model[0].weight.data.mul_(1.5)
        if step == 4:
            model[-1].weight = nn.Parameter(torch.randn(4, 8, device="cuda"), requires_grad=False)
        got.append(run(x))
        expected.append(model(x))
    assert_close(got, expected, 1e-4)
    assert (len(replays), len(set(replays))) == (7, 2)


def test_an_input_may_move_after_its_graph_was_captured(replays):
    run, first = compiled(lambda x: x.T @ x + 1, cuda_graphs=True), torch.randn(8, 8, device="cuda")
    inputs = [first] * 3 + [first * 2, first * 3, first]
    with torch.inference_mode():
        assert_close([run(x) for x in inputs], [x.T @ x + 1 for x in inputs])
    assert (len(replays), len(set(replays))) == (5, 2)


def test_training_updates_the_buffers_once_a_step(replays):
    ours = small_cnn().cuda()
    theirs, run = copy.deepcopy(ours), compiled(ours, cuda_graphs=True)
    for x in torch.randn(5, 4, 3, 8, 8, device="cuda"):
        for each in (run, theirs):
            each(x).square().sum().backward()
    assert_close(ours.state_dict(), theirs.state_dict())
    assert_close(*([it.grad for it in each.parameters()] for each in (ours, theirs)), 1e-4)
    assert len(replays) == 8


def test_each_replay_draws_new_random_numbers(replays):
    run = compiled(lambda x: nn.functional.dropout(x, 0.5), cuda_graphs=True)
    masks = [tuple(run(torch.ones(64, device="cuda")).tolist()) for _ in range(5)]
    assert (len(set(masks)), len(replays)) == (5, 4)


def test_shapes_and_streams_may_vary(replays):
    run = compiled(lambda x: (x.T * 2).softmax(-1), dynamic=True, cuda_graphs=True)
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            for rows in (3, 5, 3, 5, 3):
                x = torch.randn(rows, 2, 8, device="cuda")[:, 1]
                assert_close(run(x), (x.T * 2).softmax(-1))
    assert len(replays) == 8


def test_past_the_limit_it_warns_and_launches(monkeypatch):
    monkeypatch.setattr("dnnl.torch.backend.cuda_graphs.MAX_GRAPHS", 1)
    run = compiled(lambda x: x + 1, dynamic=True, cuda_graphs=True)
    inputs = [torch.ones(size, device="cuda") for size in (2, 2, 3, 3, 3)]
    with pytest.warns(UserWarning, match="more than 1 shapes"):
        assert_close([run(x) for x in inputs], [x + 1 for x in inputs])


def test_the_callers_own_capture_may_hold_a_compiled_function():
    run, x = compiled(lambda x: x.softmax(0) @ x), torch.randn(64, 64, device="cuda")
    run(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = run(x)
    x.normal_()
    graph.replay()
    assert_close(y, x.softmax(0) @ x)


def test_a_backward_pass_frees_its_activations_as_it_goes():
    size, depth = 1024, 24
    model = nn.Sequential(*(it for _ in range(depth) for it in (nn.Linear(size, size), nn.Tanh())))
    run, x = compiled(model.cuda()), torch.randn(size, size, device="cuda")
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    run(x).sum().backward()
    # Each layer has an activation and a gradient of x's size.
    assert torch.cuda.max_memory_allocated() - before < 1.5 * depth * x.nbytes
