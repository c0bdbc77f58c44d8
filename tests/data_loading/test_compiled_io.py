"""Reading data and files inside a compiled function must happen on every call, not once."""

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import io


def first_of(loader):
    for (batch,) in loader:
        return batch


READERS = {
    "for": lambda data, loader, batches: first_of(loader),
    "iter": lambda data, loader, batches: next(iter(loader))[0],
    "call": lambda data, loader, batches: next(loader())[0],
    "next": lambda data, loader, batches: next(batches)[0],
    "new loader": lambda data, loader, batches: first_of(io.DataLoader(data, shuffle=True)),
    "sampler": lambda data, loader, batches: jg.to_tensor(list(loader.batch_sampler)[0]),
}


@pytest.mark.parametrize("name", READERS)
def test_loading_falls_back(name):
    def run(compile):
        np.random.seed(0)
        data = io.TensorDataset([jg.arange(100)])
        loader = io.DataLoader(data, shuffle=True)
        read, batches = compile(READERS[name]), iter(loader)
        return [read(data, loader, batches).item() for _ in range(3)]

    with pytest.warns():
        assert run(jg.to_static) == run(lambda function: function)


def test_a_dataset_is_read_anew():
    data = io.Subset(io.TensorDataset([jg.arange(5)]), [1, 2])
    read = jg.to_static(lambda: data[0][0] + len(data))
    with pytest.warns(match="Subset"):
        assert read().item() == 3
    data.indices = [4]
    assert read().item() == 5


def test_save_and_load_run_on_every_call(tmp_path):
    path = str(tmp_path / "number")
    whole = jg.to_static(full_graph=True)
    write, read = whole(lambda: jg.save(1, path)), whole(lambda x: x + jg.load(path))
    for number in (2, 3):
        jg.save(number, path)
        assert read(jg.zeros([])).item() == number
        write()
        assert jg.load(path) == 1
