"""Training through torch.compile follows eager's losses, in one process and in two."""

import copy
import datetime
import functools
import os

import jitind
import pytest
import torch
from torch import distributed, nn
from torch.nn import functional
from torch_support import assert_same, dynamo_graphs, on_jitind, through_dynamo

STEPS = 20


class Mlp(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = nn.Linear(12, width), nn.Linear(width, width)
        self.last = nn.Linear(width, 5)
        self.rows_seen = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        self.rows_seen.add_(len(x))
        return self.last(functional.gelu(self.second(self.first(x).relu())))


def mlp(width=32):
    return Mlp(width), lambda n: (torch.randn(n, 12), torch.randint(5, (n,)))


def cnn():
    first = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(8, 12, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(*first, *second, nn.Linear(12, 5))
    return model, lambda n: (torch.randn(n, 3, 14, 14), torch.randint(5, (n,)))


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        return self.model(tokens).logits.flatten(0, 1)


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 50, "n_positions": 16, "n_embd": 32, "n_layer": 2, "n_head": 4}
    dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    model = GPT2LMHeadModel(GPT2Config(**sizes, **dropout, use_cache=False))
    return Logits(model), lambda n: (torch.randint(50, (n, 11)), torch.randint(50, (n * 11,)))


def step(model, optimiser, x, y):
    optimiser.zero_grad()
    loss = functional.cross_entropy(model(x), y)
    launches = jitind.metrics()["kernel_launches"]
    loss.backward()
    optimiser.step()
    return loss.detach(), jitind.metrics()["kernel_launches"] - launches


def assert_trains_alike(compiled, eager, batches):
    optimisers = [torch.optim.SGD(m.parameters(), 0.05, momentum=0.9) for m in (compiled, eager)]
    losses = []
    for index in range(STEPS):
        batch = batches[index % len(batches)]
        with on_jitind():
            loss, backward_launches = step(compiled, optimisers[0], *batch)
        assert backward_launches
        assert_same(loss, step(eager, optimisers[1], *batch)[0])
        losses.append(loss)
    assert sum(losses[-len(batches) :]) < sum(losses[: len(batches)])
    assert_same(*(list(m.state_dict().values()) for m in (compiled, eager)), 1e-3, 1e-4)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("make", [mlp, cnn, gpt2])
def test_training(make, dynamic):
    torch.manual_seed(0)
    model, make_batch = make()
    batches = [make_batch(n) for n in ((6, 9) if dynamic else (6, 6))]
    graphs = dynamo_graphs()
    assert_trains_alike(through_dynamo(copy.deepcopy(model), dynamic), model, batches)
    assert dynamo_graphs() == graphs + 1


def train_one_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    jitind.set_settings(cache=True, cache_dir=folder / "cache", threads=1)
    timeout = datetime.timedelta(minutes=2)
    meeting = (folder / "meeting").as_uri()
    distributed.init_process_group("gloo", meeting, timeout, world_size=2, rank=rank)
    torch.manual_seed(0)
    model, make_batch = mlp(width=600)
    torch.manual_seed(1 + rank)

    # The model fills more than one bucket, so Dynamo splits its graph.
    parallel = functools.partial(nn.parallel.DistributedDataParallel, bucket_cap_mb=1)
    eager, twin = (parallel(copy.deepcopy(model)) for _ in range(2))

    # Dynamo skips DistributedDataParallel's own code, which rules out fullgraph. Both ranks
    # compile the same graphs at once, and so race to store them.
    graphs = dynamo_graphs()
    assert_trains_alike(torch.compile(twin, backend="jitind"), eager, [make_batch(6)])
    assert dynamo_graphs() == graphs + 1

    # Each rank then finds in the cache what only the other has compiled.
    def run(size):
        through_dynamo(model, dynamic=False)(make_batch(size)[0]).sum().backward()

    run(7 + rank)
    distributed.barrier()
    before = jitind.metrics()
    run(8 - rank)
    assert jitind.metrics()["compiles"] == before["compiles"]
    assert jitind.metrics()["cache_hits"] == before["cache_hits"] + 2
    distributed.destroy_process_group()


def test_two_ranks_share_one_cache(tmp_path):
    torch.multiprocessing.spawn(train_one_rank, (tmp_path,), nprocs=2)
