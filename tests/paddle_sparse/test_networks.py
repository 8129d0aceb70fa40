"""The convolutions, pooling and batch norms of `serrate.paddle.sparse`, and networks of them."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from serrate.sparse import neighbours
from tests.support.paddle_sparse import (
    assert_close,
    check_against_dense,
    check_against_paddle,
    dense,
    drawn,
    leaf,
    ours,
    paddle,
    structure,
    theirs,
)

pytestmark = pytest.mark.filterwarnings("ignore")  # Paddle's own

F, DENSE = ours.nn.functional, paddle.nn.functional
CLOUD = drawn((2, 5, 6, 7, 3), 4, share=0.2)
IMAGE = drawn((2, 6, 7, 3), 3, share=0.3)


def operands(dims, kernel=3):
    weight = drawn((*[kernel] * dims, 3, 4), seed=1, share=1)
    x = CLOUD if dims == 3 else IMAGE
    return (x, dims + 1), (weight, "dense"), (drawn((4,), seed=2, share=1), "dense")


def dense_conv(x, weight, bias, **options):
    dims = x.ndim - 2
    weight = weight.transpose([dims + 1, dims, *range(dims)])
    y = getattr(DENSE, f"conv{dims}d")(x.moveaxis(-1, 1), weight, bias, **options)
    return y.moveaxis(1, -1)


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("conv", {}),
        ("conv", {"stride": 2, "padding": 1}),
        ("conv", {"dilation": 2, "padding": "valid"}),
        ("subm_conv", {}),
        ("subm_conv", {"padding": 2, "key": "level"}),
    ],
)
def test_convolutions_equal_paddles(name, options, dims):
    def call(s, *tensors):
        return getattr(s.nn.functional, f"{name}{dims}d")(*tensors, **options)

    check_against_paddle(call, *operands(dims))


@pytest.mark.parametrize(
    ("options", "padding"),
    [
        ({"padding": "SAME"}, "SAME"),
        ({"padding": "same", "stride": 2}, "SAME"),
        ({"padding": "SAME", "dilation": 2}, 2),
        ({"padding": [0, 1, 2, 0]}, [0, 1, 2, 0]),
        ({"padding": [[0, 0], [0, 1], [2, 0], [0, 0]]}, [0, 1, 2, 0]),
    ],
)
def test_paddings_that_paddle_misreads_equal_dense_ones(options, padding):
    check_against_dense(
        lambda s, *xs: F.conv2d(*xs, **options),
        lambda *xs: dense_conv(*xs, **options | {"padding": padding}),
        *operands(2),
        stored_only=True,
    )


@pytest.mark.parametrize(
    ("name", "kernel", "dilation"),
    [
        ("subm_conv2d", 3, 2),
        ("subm_conv2d", 2, 1),
        ("subm_conv2d_igemm", 3, 1),
        ("subm_conv3d_igemm", 3, 1),
    ],
)
def test_a_submanifold_convolution_is_centred_and_keeps_its_sites(name, kernel, dilation):
    dims, sides = 2 + ("3d" in name), [kernel // 2 * dilation, (kernel - 1) // 2 * dilation]
    y = check_against_dense(
        lambda s, *xs: getattr(F, name)(*xs, dilation=dilation),
        lambda *xs: dense_conv(*xs, dilation=dilation, padding=sides * dims),
        *operands(dims, kernel),
        stored_only=True,
    )
    assert structure(y)[2] == structure(leaf(*operands(dims)[0]))[2]


@pytest.mark.parametrize("options", [{}, {"stride": [1, 2, 1], "padding": 1}])
def test_pooling_equals_paddles(options):
    check_against_paddle(lambda s, x: s.nn.functional.max_pool3d(x, 2, **options), (CLOUD, 4))
    check_against_paddle(lambda s, x: s.nn.MaxPool3D([3, 2, 2], **options)(x), (CLOUD, 4))


@pytest.mark.parametrize("options", [{"ceil_mode": True}, {"padding": "SAME"}])
def test_pooling_options_that_paddle_ignores(options):
    check_against_dense(
        lambda s, x: s.nn.MaxPool3D(2, **options)(x),
        lambda x: DENSE.max_pool3d(x.moveaxis(-1, 1), 2, **options).moveaxis(1, -1),
        (abs(CLOUD), 4),
    )


def network(sparse):
    nn = sparse.nn
    return paddle.nn.Sequential(
        *(nn.SubmConv3D(3, 8, 3, key="fine"), nn.BatchNorm(8), nn.ReLU()),
        *(nn.SubmConv3D(8, 8, 3, key="fine", bias_attr=False), nn.BatchNorm(8), nn.ReLU()),
        nn.MaxPool3D(2),
        *(nn.SubmConv3D(8, 8, 3), nn.BatchNorm(8), nn.ReLU()),
        nn.Conv3D(8, 4, 2, padding=1),
    )


def step(model, optimizer):
    y = model(x := leaf(CLOUD, 4))
    (y.values() - 1).square().mean().backward()
    gradients = [dense(x.grad), *(p.grad.numpy() for p in model.parameters() if p.grad is not None)]
    with paddle.utils.unique_name.guard():  # its state has names too
        optimizer.step()
    optimizer.clear_grad()
    return y, gradients


def test_a_network_goes_on_from_paddles_checkpoint_as_paddles_does(tmp_path):
    def built(sparse):
        with paddle.utils.unique_name.guard():  # as in a new process
            model = network(sparse)
            return model, paddle.optimizer.Momentum(0.01, parameters=model.parameters())

    paddle.seed(0)
    peer, own = built(theirs), built(ours)
    step(*peer)
    for saved, loaded in zip(peer, own):
        paddle.save(saved.state_dict(), str(tmp_path / "state"))
        loaded.set_state_dict(paddle.load(str(tmp_path / "state")))
    losses = []
    for _ in range(3):
        (y, found), (z, expected) = step(*own), step(*peer)
        assert structure(y) == structure(z)
        for pair in zip([dense(y), *found], [dense(z), *expected], strict=True):
            assert_close(*pair)
        losses.append((y.values() - 1).square().mean().item())
    assert losses == sorted(losses, reverse=True)
    state, served = own[0].state_dict(), network(theirs)
    assert list(state) == list(peer[0].state_dict())
    for name, value in peer[0].state_dict().items():
        assert_close(state[name].numpy(), value.numpy())
    served.set_state_dict(state)  # Paddle's batch norm keeps the mode of its first call
    models = copy.deepcopy(own[0]), served
    for model in models:
        model.eval()
    assert_close(*(dense(model(leaf(CLOUD, 4))) for model in models))


@pytest.mark.parametrize("name", ["Conv2D", "SubmConv2D", "Conv3D", "SubmConv3D"])
def test_a_layer_starts_as_paddles_does(name):
    def call(s, x):
        paddle.seed(1)
        return getattr(s.nn, name)(3, 2, 3, padding=1)(x)

    check_against_paddle(call, (CLOUD, 4) if "3D" in name else (IMAGE, 3))


def test_a_residual_block_equals_paddles():
    def block(s, x, weight):
        y = s.nn.functional.subm_conv3d(x, weight)
        return s.add(y, s.nn.functional.subm_conv3d(s.add(s.tanh(y), x), weight))

    check_against_paddle(block, (CLOUD, 4), (drawn((3, 3, 3, 3, 3), share=1) / 4, "dense"))


@pytest.fixture
def maps(monkeypatch):
    """An item for each neighbour map that is built."""
    kind, built = neighbours.Neighbours, []
    monkeypatch.setattr(neighbours, "Neighbours", lambda *parts: built.append(1) or kind(*parts))
    return built


def test_layers_and_steps_share_their_neighbour_maps(maps):
    model, x = network(ours), leaf(CLOUD[:1], 4)
    for _ in range(2):
        model(x).values().sum().backward()
    assert len(maps) == 4  # of 5 layers that need one
    y = model[0](x)
    for z in (
        theirs.sin(y),
        y.detach(),
        ours.sparse_coo_tensor(y.indices().clone(), y.values(), y.shape),
    ):
        model[3](z)
    assert len(maps) == 4
    del x, y, z
    model(leaf(CLOUD[:1], 4))
    assert len(maps) == 8  # they went with their tensors


def test_a_map_serves_only_equal_indices(maps):
    def cloud(*places):
        return ours.sparse_coo_tensor([[0, 0], [0, 0], places], [[1.0], [2.0]], [1, 1, 4, 1])

    def sums(x):
        return F.subm_conv2d(x, paddle.ones([3, 3, 1, 1])).values().flatten().tolist()

    near, far = cloud(0, 1), cloud(0, 3)
    assert [sums(x) for x in (near, far, near, far)] == [[3, 3], [1, 2]] * 2
    assert len(maps) == 2
    near.indices()[2, 1] = 2
    assert sums(near) == [1, 2]


@pytest.mark.parametrize("kind", ["BatchNorm", "SyncBatchNorm"])
def test_a_batch_norm_follows_train_and_eval_as_the_dense_one_does(kind):
    layer, model, x = getattr(ours.nn, kind)(3), paddle.nn.BatchNorm1D(3), leaf(CLOUD, 4)
    for mode in ("train", "eval", "train", "eval"):
        getattr(layer, mode)(), getattr(model, mode)()
        assert_close(layer(x).values().numpy(), model(x.values()).numpy())


@pytest.mark.parametrize("use_global_stats", [False, True])
def test_batch_norms_options_equal_paddles(use_global_stats):
    def call(s, x):
        return s.nn.BatchNorm(3, 0.5, 0.1, data_format="NHWC", use_global_stats=use_global_stats)(x)

    check_against_paddle(call, (IMAGE, 3))


def test_synchronised_statistics_are_those_of_all_the_samples(monkeypatch):
    """Two threads stand for the processes."""
    barrier, terms = threading.Barrier(2, timeout=60), []

    def all_reduce(x):
        terms.append(x.numpy().copy())
        barrier.wait()
        x.set_value(sum(terms))
        if not barrier.wait():
            terms.clear()
        barrier.wait()

    def passes(layer, cloud):
        y = layer(x := leaf(cloud, 4))
        (y.values() ** 3).sum().backward()
        return dense(y), dense(x.grad), layer._mean.numpy(), layer._variance.numpy()

    expected = passes(ours.nn.BatchNorm(3), CLOUD)
    monkeypatch.setattr(paddle.distributed, "all_reduce", all_reduce)
    monkeypatch.setattr(paddle.distributed, "get_world_size", lambda: 2)
    with ThreadPoolExecutor(2) as pool:
        layers = [ours.nn.SyncBatchNorm(3) for _ in range(2)]
        found = list(zip(*pool.map(passes, layers, np.split(CLOUD, 2))))
    for pair in zip([*map(np.concatenate, found[:2]), found[2][0], found[3][1]], expected):
        np.testing.assert_allclose(*pair, atol=1e-4)


def test_conversion_to_synchronised_norms_keeps_their_state():
    model = network(ours)
    before = model.parameters()
    for _ in range(2):
        model = ours.nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert [type(model[i]) for i in (1, 4, 8)] == [ours.nn.SyncBatchNorm] * 3
    assert list(map(id, model.parameters())) == list(map(id, before))


def test_an_empty_cloud_is_ordinary():
    model = network(ours)
    y = model(ours.sparse_coo_tensor([[]] * 4, [], [1, 4, 4, 4, 3]))
    y.values().sum().backward()
    assert (y.shape, y.nnz()) == ([1, 3, 3, 3, 4], 0)
    assert not any(p.grad.numpy().any() for p in model.parameters() if p.trainable)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ours.nn.SubmConv3D(3, 3, 3, stride=2)(x), "SubmConv3D: stride must be 1 .* 2"),
        (lambda x: ours.nn.Conv3D(4, 3, 3)(x), "as x has 3 channels"),
        (lambda x: ours.nn.Conv2D(3, 3, 3)(x), r"x must be NHWC, .* \(2, 5, 6, 7, 3\)"),
        (lambda x: F.max_pool3d(leaf(CLOUD, 5), 2), "only the channels dense"),
        (lambda x: F.max_pool3d(x, 2, data_format="NCDHW"), "data_format must be 'NDHWC'"),
        (lambda x: F.conv3d(x, paddle.ones([3, 3])), r"weight must be .* \(3, 3\)"),
        (lambda x: F.conv3d(x, paddle.ones([1, 1, 1, 3, 3]), padding="full"), "Unknown padding"),
        (lambda x: ours.nn.BatchNorm(4)(x), "BatchNorm: x must have 4 channels"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(leaf(CLOUD, 4))
