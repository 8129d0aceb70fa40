"""OpenCV's UMat: in main memory here, and on an OpenCL device in a process of its own."""

from pathlib import Path

import numpy as np
import pytest

import serrate as sr
from tests.support import devices
from tests.support.arrays import assert_same
from tests.support.peers import ROOT, missing, need
from tests.support.process import output_of

cv2 = need("cv2")

# The dimensions, and the channels.
LAYOUTS = [((6, 4), 1), ((4, 6), 4), ((4, 2, 200), 1), ((2, 4, 6, 4), 1), ((2, 4, 2), 2), ((6,), 1)]


def umat(array, channels=1):
    return cv2.UMat(cv2.Mat(array, wrap_channels=channels > 1))


def drawn(sizes, channels, dtype="float32"):
    shape = (*sizes, *[channels] * (channels > 1))
    array = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    return umat(array, channels), array


def assert_hold(umats, arrays):
    for ours, theirs in zip(umats, arrays, strict=True):
        assert isinstance(ours, cv2.UMat)
        found = ours.get()  # which leaves out an axis of one channel
        assert_same(found[..., None] if found.ndim < theirs.ndim else found, theirs)


def check_every_axis(sizes, channels):
    x, array = drawn(sizes, channels)
    for axis in range(-1, array.ndim):
        layer, expected = sr.SliceLayer(axis, [1]), np.split(array, [1], axis)
        assert_hold(sr.split(x, 2, axis), np.split(array, 2, axis))
        assert_hold(layer(x), expected)
        outputs = layer.allocate(x)
        assert layer.forward(x, outputs) == outputs
        assert_hold(outputs, expected)
        key = {"starts": [None], "ends": [None], "axes": [axis], "steps": [-2]}
        out, expected = sr.strided_slice(x, **key), np.flip(array, axis)
        assert_hold([out], [expected.take(range(0, array.shape[axis], 2), axis)])
        assert sr.strided_slice(x, **key | {"steps": [2]}, out=out) is out
        assert_hold([out], [array.take(range(0, array.shape[axis], 2), axis)])
    assert_hold([x], [array])


def check_regions():
    (whole, array), (canvas, expected) = drawn((7, 8), 3), drawn((9, 9), 3)
    x = cv2.UMat(whole, (1, 6), (2, 7))
    outputs = [cv2.UMat(canvas, (0, 5), (0, 3)), cv2.UMat(canvas, (4, 9), (6, 8))]
    canvas.get()  # OpenCV must not go on trusting this copy
    sr.split(x, 2, 1, uneven=True, out=outputs)
    expected[:5, :3], expected[4:, 6:8] = array[1:6, 2:5], array[1:6, 5:7]
    assert_hold([canvas], [expected])
    whole, array = drawn((2, 4, 3, 5), 1)
    x = cv2.UMat(whole, [(0, 2), (1, 3), (2, 3), (1, 5)])
    assert_hold(sr.split(x, 2, 3), np.split(array[:, 1:3, 2:, 1:], 2, 3))


def check_depths():
    for sizes in [(4, 2), (2, 2, 2, 2)]:
        for dtype in ("bool", "uint8", "int16", "uint32", "float16", "float64"):
            x, array = drawn(sizes, 1, dtype)
            assert_hold(sr.split(x, 2), np.split(array, 2))
        array = drawn(sizes, 1, "int64")[1]
        array[0] += 2**62 + 1  # cv2 would take the other half as int32
        bfloat16 = cv2.multiply(drawn(sizes, 1)[0], -1, dtype=cv2.CV_16BF)
        for x, depth in ((umat(array), "CV_64S"), (bfloat16, "CV_16BF")):
            layer = sr.SliceLayer(0)
            cuts = [0, sizes[0] // 2]  # an empty piece rules out OpenCV's own copy
            halves = sr.split(x, cuts)[1:], layer.allocate(x, 2)
            sr.split(x, cuts, out=[sr.split(x, cuts)[0], *halves[1]])
            for pieces in (layer(x, 2), layer.forward(x, layer.allocate(x, 2)), *halves):
                assert_hold(pieces, np.split(x.get(), 2))
                assert all(depth in cv2.utils.dumpInputArray(piece) for piece in pieces)


def test_a_piece_of_one_int64_or_bfloat16():
    bfloat16 = cv2.multiply(drawn((6,), 1)[0], -1, dtype=cv2.CV_16BF)
    for x in (umat(np.array([2**62 + 1, 7, 8])), bfloat16):
        layer, array = sr.SliceLayer(0, [1]), x.get()
        assert_hold(layer.forward(x, layer.allocate(x)), np.split(array, [1]))
        backward = {"starts": [1], "ends": [0], "steps": [-1]}
        piece = sr.strided_slice(x, **backward)
        assert_hold([piece], [array[1:2]])
        assert_hold([sr.strided_slice(x, **backward, out=layer.allocate(x)[0])], [array[1:2]])


def check_empty_pieces():
    for layout in LAYOUTS:
        x, array = drawn(*layout)
        pieces = sr.split(x, [0])
        assert_hold(pieces, [array[:0], array])
        assert_hold(sr.split(x, [0], out=pieces), [array[:0], array])
        assert_hold(sr.split(pieces[0], 2), [array[:0]] * 2)


@pytest.mark.parametrize(("sizes", "channels"), LAYOUTS)
def test_every_axis_is_cut_as_numpys(sizes, channels):
    check_every_axis(sizes, channels)


@pytest.mark.parametrize("check", [check_regions, check_depths, check_empty_pieces])
def test_in_main_memory(check):
    check()


def test_in_main_memory_an_output_may_overlap_the_input():
    x, array = drawn((4, 4), 1)
    sr.split(x, 2, out=[cv2.UMat(x, (2, 4), (0, 4)), cv2.UMat(x, (0, 2), (0, 4))])
    assert_hold([x], [np.roll(array, 2, 0)])


def check_on_a_device():
    assert cv2.ocl.useOpenCL()
    need("serrate.peers.opencv").fetched = None  # no call may bring the data to main memory
    for layout in LAYOUTS:
        check_every_axis(*layout)
    check_regions()
    check_depths()
    x = drawn((4, 4), 1)[0]
    left, middle = cv2.UMat(x, (0, 4), (0, 2)), cv2.UMat(x, (0, 4), (1, 3))
    with pytest.raises(ValueError, match="out must not share memory with an input"):
        sr.strided_slice(left, starts=[], ends=[], out=middle)
    # OpenCV's own kernels follow ours on its queue.
    empty, _, right = sr.split(cv2.add(x, x), [0, 2], 1)
    assert_hold([empty, cv2.add(right, right)], [x.get()[:, :0], 4 * x.get()[:, 2:]])


def test_on_an_opencl_device():
    """OpenCV picks its device once, and by default only a GPU."""
    devices.queue()
    loaders = Path(need("pyopencl").__file__).parent.glob(".libs/libOpenCL*")
    loader = next(loaders, None) or missing("needs the OpenCL loader of PyOpenCL's wheel")
    code = f"""
        import sys; sys.path.insert(0, {str(ROOT)!r})
        from tests.dense.test_opencv import check_on_a_device
        check_on_a_device()
        print("checked")
    """
    printed = output_of(code, OPENCV_OPENCL_RUNTIME=loader, OPENCV_OPENCL_DEVICE=":CPU:")
    assert printed == "checked"


def _into(*outputs):
    return lambda x: sr.split(x, len(outputs), out=outputs)


def _half(depth="CV_8UC3", rows=2):
    return cv2.UMat(rows, 6, getattr(cv2, depth))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sr.split(cv2.UMat(), 1), ValueError, r"split: x must .* an empty UMat\(\)"),
        (lambda x: sr.split(x, [0], 2), ValueError, r"must have a channel, .* \(4, 6, 0\)"),
        (lambda x: sr.split(x, 1, 3), ValueError, "axis = 3 is out of range for a 3-D"),
        (lambda x: sr.split(x, 1, out=[x]), ValueError, r"out\[0\] must not share memory with x"),
        (lambda x: sr.split(x, 2, out=[_half()]), ValueError, "out must hold 2 arrays"),
        (lambda x: sr.split(x.get(), 1, out=[x]), TypeError, "must be a numpy array"),
        (_into(np.zeros((4, 6, 3), "u1")), TypeError, r"out\[0\] must be a UMat"),
        (_into(_half(), _half("CV_32FC3")), TypeError, r"out\[1\] must be CV_8U, .* is CV_32F"),
        (_into(_half(), _half("CV_8UC1")), ValueError, r"shape \(2, 6, 3\), but has \(2, 6, 1\)"),
        (_into(*[_half()] * 2), ValueError, r"out\[1\] must not share memory with out\[0\]"),
        (_into(umat(np.zeros((4, 6, 3), "u1"))), ValueError, "must have 2 dimensions"),
        (lambda x: sr.SliceLayer(0).forward(x, [_half()]), ValueError, "must sum to 4"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(drawn((4, 6), 3, "uint8")[0])
