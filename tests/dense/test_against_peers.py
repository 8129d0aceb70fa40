"""ONNX's node cases, and OpenCV's own Slice layer."""

import warnings

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import assert_same, on
from tests.support.peers import need


def _chunks(size, chunk):
    return [min(chunk, size - start) for start in range(0, size, chunk)]


def onnx_split(outputs, x, sizes=None, *, axis=0, num_outputs=None):
    if sizes is not None:
        return sr.split(x, axis=axis, sizes=sizes)
    return sr.split(x, outputs, axis, uneven=True)


def onnx_split_to_sequence(outputs, x, sizes=None, *, axis=0, keepdims=1):
    if sizes is None:
        pieces = sr.split(x, x.shape[axis], axis)
        return pieces if keepdims else [piece.squeeze(axis) for piece in pieces]
    return sr.split(x, axis=axis, sizes=sizes if sizes.ndim else _chunks(x.shape[axis], int(sizes)))


def onnx_slice(outputs, x, starts, ends, axes=None, steps=None):
    return [sr.strided_slice(x, starts=starts, ends=ends, axes=axes, steps=steps)]


ADAPTERS = {
    "Split": onnx_split,
    "SplitToSequence": onnx_split_to_sequence,
    "Slice": onnx_slice,
    "Concat": lambda outputs, *xs, axis: [sr.concat(xs, axis)],
}


@pytest.fixture(scope="module")
def onnx_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = need("onnx.backend.test.case.node").collect_testcases(None)
    return [
        case
        for case in cases
        if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in ADAPTERS
    ]


def test_onnx_node_cases(onnx_cases, host):
    value_of = need("onnx.helper").get_attribute_value
    assert len(onnx_cases) >= 39
    for case in onnx_cases:
        (node,) = case.model.graph.node
        attributes = {attribute.name: value_of(attribute) for attribute in node.attribute}
        for inputs, expected in case.data_sets:
            given = [on(host, np.array(x)) for x in inputs]
            results = ADAPTERS[node.op_type](len(node.output), *given, **attributes)
            pieces = expected[0] if node.op_type == "SplitToSequence" else expected
            for ours, theirs in zip(results, pieces, strict=True):
                assert_same(ours, theirs)


@pytest.mark.parametrize("count", range(1, 7))
def test_uneven_parts_are_onnx_runtimes(count):
    helper, runtime = need("onnx.helper"), need("onnxruntime")
    names = ["x", *(f"y{i}" for i in range(count))]
    x, *ys = (helper.make_tensor_value_info(name, 1, None) for name in names)
    node = helper.make_node("Split", names[:1], names[1:], num_outputs=count)
    graph, opsets = helper.make_graph([node], "split", [x], ys), [helper.make_opsetid("", 18)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
    session, layer = runtime.InferenceSession(model), sr.SliceLayer(0, uneven=True)
    for size in range(count, 20):
        x = np.arange(size, dtype="float32")
        try:
            expected = session.run(None, {"x": x})
        except Exception:
            with pytest.raises(ValueError, match=f"sections = {count} cannot cut the axis"):
                sr.split(x, count, uneven=True)
            continue
        filled = layer.forward(x, layer.allocate(x, count))
        for pieces in (sr.split(x, count, uneven=True), layer(x, count), filled):
            for ours, theirs in zip(pieces, expected, strict=True):
                assert_same(ours, theirs)


def opencv_slice(x, **parameters):
    cv2 = need("cv2")
    net = cv2.dnn.Net()
    net.addLayerToPrev("slice", "Slice", cv2.CV_32F, parameters)
    net.setInput(x)
    return net.forwardAndRetrieve(["slice"])[0]


@pytest.mark.parametrize("axis", [0, 1, 2, 3, -1])
def test_equals_opencvs_slice_layer(axis, rng):
    x = rng.standard_normal((6, 12, 6, 18), np.float32)
    comparisons = [(sr.SliceLayer(axis)(x, n), {"num_split": n}) for n in (2, 3, 6)]
    comparisons += [(sr.SliceLayer(axis, [n])(x), {"slice_point": n}) for n in (1, 4, 5)]
    for pieces, parameters in comparisons:
        for ours, theirs in zip(pieces, opencv_slice(x, axis=axis, **parameters), strict=True):
            assert_same(ours, theirs)
