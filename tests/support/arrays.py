"""Random arrays of any dtype, layout and host."""

import numpy as np

from tests.support import devices
from tests.support.peers import need

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]


def numpy_dtype(name):
    return np.dtype(need("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def random_array(rng, shape, dtype):
    """Integers use their whole range, so that a trip through a float would show."""
    dtype = numpy_dtype(dtype)
    if dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        return rng.integers(bounds.min, bounds.max, shape, dtype, endpoint=True)
    if dtype.kind == "b":
        return rng.random(shape) < 0.7
    x = rng.standard_normal(shape)
    return (x + 1j * rng.standard_normal(shape) if dtype.kind == "c" else x).astype(dtype)


def random_offsets(rng, rows, longest=7):
    lengths = rng.integers(0, longest + 1, rows) * (rng.random(rows) < 0.8)
    return np.concatenate([[0], lengths.cumsum()]).astype(rng.choice(["int32", "int64"]))


def scattered(rng, array, host="numpy"):
    """The same elements in a new, randomly strided place: gapped, permuted or reversed."""
    if rng.random() < 0.4:
        return on(host, array.copy())
    steps = rng.choice([1, 1, 2, 3, -1] if "torch" not in host else [1, 1, 2, 3], array.ndim)
    order = rng.permutation(array.ndim) if rng.random() < 0.5 else np.arange(array.ndim)
    room = np.zeros([(array.shape[i] + 1) * abs(steps[i]) for i in order], array.dtype)
    view = room.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
    view = view[tuple(slice(size) for size in array.shape)]
    view[...] = array
    return on(host, view)


def on(host, array):
    if host == "numpy":
        return np.asarray(array)
    if host == "jax":
        return need("jax").device_put(np.array(array))
    if host == "paddle":  # it takes uint16 for bfloat16
        array = np.array(array)
        return need("paddle").to_tensor(array.view("u2") if "bfloat" in array.dtype.name else array)
    if host != "torch":
        return devices.on(host, np.asarray(array))
    torch, array = need("torch"), np.asarray(array)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def host_of(array):
    if hasattr(array, "queue"):
        return "pyopencl"
    library = type(array).__module__.partition(".")[0].removesuffix("lib")
    return "torch:cuda" if library == "torch" and array.is_cuda else library


def moved(container, like):
    """`container` on the host and device of the array `like`."""
    is_placed = host_of(like) not in ("jax", "paddle")
    place = (getattr(like, "queue", None) or like.device) if is_placed else None
    return container.to(host_of(like).partition(":")[0], place)


def to_numpy(array):
    if isinstance(array, np.ndarray):
        return array
    if host_of(array) in ("pyopencl", "cupy"):
        return devices.fetched(array)
    if host_of(array) == "jax":
        return np.asarray(array)
    if host_of(array) == "paddle":
        return array.numpy().view(numpy_dtype(str(array.dtype).removeprefix("paddle.")))
    array = array.detach().cpu()
    if str(array.dtype) == "torch.bfloat16":
        return array.view(need("torch").int16).numpy().view(numpy_dtype("bfloat16"))
    return array.numpy()


def assert_same(actual, expected):
    """The same dtype, shape and bits."""
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), f"\n{actual}\nis not\n{expected}"
