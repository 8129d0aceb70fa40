"""The torch modules of a sparse network."""

import copy
import io
import pickle

import pytest

import serrate as sr
from tests.support import networks
from tests.support.peers import need

torch, nn = need("torch"), need("serrate.nn")
SIZES = 2, 7, 6


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        options = {"dims": 2, "dtype": torch.float64}
        self.along = nn.SparseConv(4, 8, 3, groups=2, dilation=2, submanifold=True, **options)
        self.norm = nn.OnValues(torch.nn.BatchNorm1d(8, dtype=torch.float64))
        self.down = nn.SparseMaxPool((3, 2), stride=2, padding=1)
        self.up = nn.SparseConvTranspose(8, 4, (3, 2), stride=2, padding=1, bias=False, **options)

    def forward(self, x):
        return self.up(self.down(self.norm(self.along(x))), x)


@pytest.fixture
def x(rng):
    values = torch.tensor(rng.standard_normal((30, 4)))
    return sr.Coo(networks.random_sites(rng, SIZES, 30), values, (*SIZES, 4))


def test_a_network_equals_the_loops(x):
    torch.manual_seed(0)
    model, sites = Network(), x.indices.numpy()
    along, bias, *_, up = (parameter.detach().numpy() for parameter in model.parameters())
    assert 0.9 < abs(along).max() * 18**0.5 <= 1
    options = {"groups": 2, "dilation": 2, "submanifold": True}
    _, fine = networks.conv(sites, x.values.numpy(), SIZES, along, bias, **options)
    fine = (fine - fine.mean(0)) / (fine.var(0) + 1e-5) ** 0.5
    coarse = networks.max_pool(sites, fine, SIZES, (3, 2), stride=2, padding=1)
    expected = torch.tensor(networks.conv_transpose(*coarse, sites, SIZES, up, stride=2, padding=1))
    torch.testing.assert_close(model(x).values, expected)
    torch.testing.assert_close(model(x.to_native()).values(), expected)


def test_it_saves_loads_and_copies(x):
    model, file, loaded = Network(), io.BytesIO(), Network()
    model(x).values.sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    torch.save(model.eval().state_dict(), file)
    loaded.eval().load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    stored = pickle.dumps(model)
    assert b"serrate.nn.convolution" not in stored
    for other in (loaded, copy.deepcopy(model), pickle.loads(stored)):
        assert torch.equal(other(x).values, model(x).values)
    assert "SparseConv(4, 8, kernel=(3, 3), bias=True, stride=1" in repr(model)


@pytest.mark.filterwarnings("ignore:.*prototype")
def test_on_values_takes_any_container():
    layer, rows = nn.OnValues(torch.nn.ReLU()), sr.Ragged(torch.tensor([-1.0, 2, -3]), [0, 1, 3])
    assert layer(sr.Ragged(rows, [0, 0, 2])).tolist() == [[], [[0], [2, 0]]]
    assert [row.tolist() for row in layer(rows.to_native())] == [[0], [2, 0]]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.SparseConv(4, 6, 3, groups=4), ValueError, "out_channels = 6, but is 4"),
        (lambda: nn.SparseConv(4, 4, 3, stride=2, submanifold=True), ValueError, "but is 2"),
        (lambda: nn.SparseConv(4, 4, (3, 3)), ValueError, "kernel must be one int, or 3"),
        (lambda: nn.SparseConvTranspose(4, 4, 3, dims=4), ValueError, "dims must be 1, 2 or 3"),
        (lambda: nn.OnValues(torch.relu), TypeError, "must be a torch.nn.Module"),
        (lambda: nn.OnValues(torch.nn.ReLU())(torch.ones(2)), TypeError, "sparse or ragged"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
