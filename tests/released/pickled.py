"""What is pickled, and what a program then does with it. A call may write in the working folder.

Recorded results depend on these rows, so add new ones and leave the old ones as they are.
"""

import importlib
from pathlib import Path

import numpy as np

import serrate as sr

r, s = sr.ragged, sr.sparse


def rows():
    return sr.Ragged(np.array([0.5, -2.0, 3.0, 3.0, 0.25]), np.array([0, 2, 2, 5]))


def tokens():
    return sr.Ragged.from_rows([[4, 7], [], [9], [1, 2, 3, 5, 8]], "int32")


def dense():
    return np.array([[0.5, 0.0, -0.25], [0.0, 0.0, 0.0], [0.0, 0.75, 0.125]])


def csr():
    return sr.Csr.from_dense(dense())


def coo():
    return sr.Coo.from_dense(dense())


def edges():
    return sr.graph.Edges([2, 0, 2, 1], [1, 1, 0, 1], 3)


def _graph_model():
    return importlib.import_module("torch_geometric.nn").GCN(2, 2, 1)


def _sampler(kind=None):
    ends = importlib.import_module("torch").tensor([[2, 0, 2, 1], [1, 1, 0, 1]])
    data = importlib.import_module("torch_geometric.data").Data(edge_index=ends, num_nodes=3)
    return (kind or importlib.import_module("serrate.pyg").Sampler)(data, [-1, 5])


def _sampled(sampler, method=None, kind="Node"):
    seeds = [importlib.import_module("torch").tensor([1])] * (1 if kind == "Node" else 2)
    index = getattr(importlib.import_module("torch_geometric.sampler"), f"{kind}SamplerInput")
    drawn = (method or type(sampler).sample_from_nodes)(sampler, index(None, *seeds))
    return drawn.node, drawn.row, drawn.col, drawn.edge


def packed(host="numpy"):
    return r.pack(tokens().to(host), 4, fill=-1, overlong="split")


def gate(x):
    """A function of the user's, which the pickle of a fused one may name."""
    return s.tanh(s.relu(x) * 3) + s.leaky_relu(x, 0.5) ** 3 / 4


def _dask():
    return importlib.import_module("serrate.dask")


def _lazy_rows():
    return _dask().from_ragged(tokens(), 2).map_partitions(r.reverse)


def _lazy_csr():
    return _dask().from_sparse(csr(), 2).map_partitions(s.relu)


def _after_use(x):
    """With all that it caches."""
    assert all(array is not None for array in (x.positions, x.segments, x.row_ids, x.cu_seqlens))
    return x


def _text(name, text):
    Path(name).write_text(text)
    return name


def _libsvm():
    return _text("in.libsvm", "1 qid:3 1:0.5 3:2\n0 qid:4 2:-1\n")


def _parquet():
    sr.io.write_ragged("in.parquet", tokens())
    return "in.parquet"


def _scipy():
    """With int64 indices, which 8a5eaaf's `to_native` gave."""
    x, scipy = csr(), importlib.import_module("scipy.sparse")
    return scipy.csr_array(
        (x.values, x.columns.astype("int64"), x.offsets.astype("int64")), x.shape
    )


def _forcing(use_backend):
    with use_backend("portable"):
        return r.sum(rows())


def _on_each_host(name, make):
    hosts = ("numpy", "torch", "jax", "paddle")
    return {f"{name} on {host}": lambda host=host: make(host) for host in hosts}


# Each makes an object. Loaded, it must hold the same, and give the same if it can be called.
OBJECTS = {
    **_on_each_host("Ragged", lambda host: rows().to(host)),
    **_on_each_host("Coo", lambda host: coo().to(host)),
    **_on_each_host("Csr", lambda host: csr().to(host)),
    **_on_each_host("Edges", lambda host: edges().to(host)),
    **_on_each_host("Packed", packed),
    **_on_each_host("Packed after use", lambda host: _after_use(packed(host))),
    "Packed with no empty or split row": lambda: r.pack([[1, 2], [3]], 3),
    "Packed with a cut row": lambda: r.pack(tokens(), 3, overlong="keep_last"),
    "Packed of two levels": lambda: r.pack([[[1, 2], []], [[3]]], 2),
    "Ragged of two levels": lambda: sr.Ragged.from_rows([[[1, 2], []], [], [[3]]]),
    "Coo with a trailing axis": lambda: sr.Coo.from_dense(dense(), 1),
    "Csr with a batch axis": lambda: sr.Csr.from_dense(np.stack([dense(), -dense().T])),
    "SliceLayer": lambda: sr.SliceLayer(0, [1]),
    "SliceLayer into equal parts": lambda: sr.SliceLayer(-1),
    "TopK": lambda: r.topk(rows(), 2),
    "Sample": lambda: sr.graph.sample(edges(), [0], [-1]),
    "Sampler": _sampler,
    "Libsvm": lambda: sr.io.read_libsvm(_libsvm()),
    "Totals": lambda: _lazy_rows().pack_to_parquet("totals", 4, overlong="keep_first"),
    "a fused function": lambda: s.fuse(gate),
    "a fused public function": lambda: s.fuse(s.tanh),
    "dask.Ragged": _lazy_rows,
    "dask.Ragged padded": lambda: _lazy_rows().pad(5),
    "dask.Csr": _lazy_csr,
    "dask.Csr times a vector": lambda: _lazy_csr() @ np.arange(3.0),
}


def used(obj):
    if isinstance(obj, sr.SliceLayer):
        return obj, obj(dense(), None if obj.slice_indices else 3)
    if isinstance(obj, r.Packed):
        return obj, obj.labels(shifted=True), obj.attention_mask()
    if hasattr(obj, "sample_from_nodes"):
        return _sampled(obj)
    return obj(csr()) if callable(obj) else obj


def _bag(kind=None):
    """With a gradient."""
    torch = importlib.import_module("torch")
    bag = (kind or importlib.import_module("serrate.nn").EmbeddingBag)(3, 3, sparse=True).double()
    bag.load_state_dict({"weight": torch.from_numpy(dense())})
    bag([[0, 2, 2], []]).sum().backward()
    return bag


def _stepped(kind):
    kind((bag := _bag()).parameters(), 0.5).step()
    return bag.weight.detach()


def _heads():
    return sr.Ragged(dense()[:, None], [0, 2, 3])


def _sites():
    values = importlib.import_module("torch").from_numpy(dense())
    return sr.Coo([[0, 0, 0], [0, 1, 4]], values, (1, 5, 3))


def _layer(name, kind=None):
    """With weights of 1."""
    torch, kind = importlib.import_module("torch"), kind or getattr(_nn(), name)
    if name == "OnValues":
        return kind(torch.nn.ReLU())
    layer = kind(2) if name == "SparseMaxPool" else kind(3, 2, 3, dims=1, padding=1).double()
    for parameter in layer.parameters():
        torch.nn.init.ones_(parameter)
    return layer


def _nn():
    return importlib.import_module("serrate.nn")


def _layer_methods(name):
    def given():
        return [_sites()] * (2 if "Transpose" in name else 1)

    calls = {
        f"nn.{name}": lambda f: _layer(name, f)(*given()).detach(),
        f"nn.{name}.forward": lambda f: f(_layer(name), *given()).detach(),
    }
    if name != "OnValues":
        calls[f"nn.{name}.extra_repr"] = lambda f: f(_layer(name))
    if "Conv" in name:
        calls[f"nn.{name}.reset_parameters"] = lambda f: f(_layer(name))
    return calls


def _language_model():
    library = importlib.import_module("transformers")
    config = library.GPT2Config(n_layer=1, n_head=1, n_embd=4, attn_implementation="serrate")
    return library.GPT2LMHeadModel(config)


def _each(prefix, names, call):
    return {f"{prefix}.{name}": call for name in names.split()}


def _optimizer_methods(name):
    def made():
        return getattr(importlib.import_module("serrate.optim"), name)(_bag().parameters())

    return {
        f"optim.{name}.add_param_group": lambda f: f(made(), {"params": _bag().parameters()}),
        f"optim.{name}.load_state_dict": lambda f: f(made(), made().state_dict()),
        f"optim.{name}.step": lambda f: f(made(), lambda: 7),
    }


def _sparse_methods(kind, make):
    return {
        f"{kind}.from_dense": lambda f: f(dense()),
        f"{kind}.to": lambda f: f(make(), "torch"),
        f"{kind}.with_values": lambda f: f(make(), np.arange(4)),
        f"{kind}.astype": lambda f: f(make(), "float32"),
        **_each(kind, "matvec rmatvec", lambda f: f(make(), [1, 2, 3])),
        **_each(kind, "detach pin_memory to_coo to_csr to_dense to_native", lambda f: f(make())),
    }


def _lazy_methods(kind, make, function):
    return {
        f"{kind}.map_partitions": lambda f: f(make(), function),
        f"{kind}.to_delayed": lambda f: f(make()),
    }


_POOLING = "sum mean var std logsumexp argmax argmin"
_WITHIN = "softmax log_softmax cumsum reverse positions sort argsort pad mask"
_UNARY = "abs asin asinh atan atanh deg2rad expm1 isnan log1p neg rad2deg relu relu6 sin sinh"

# A call of each public function, class and method, by its name after `serrate.`
CALLS = {
    "Coo": lambda f: f([[1, 0, 1]], [1.0, 2.0, 4.0], (3,)),
    "Csr": lambda f: f([0, 1, 1], [2], [5], (2, 3)),
    "Csr.from_edges": lambda f: f([1, 0, 1], [0, 1, 0], shape=(2, 2), return_inverse=True),
    **_sparse_methods("Coo", coo),
    **_sparse_methods("Csr", csr),
    "Ragged": lambda f: f([1, 2, 3], [1, 1, 3]),
    "Ragged.from_rows": lambda f: f([[1], [2, 3]]),
    "Ragged.from_lengths": lambda f: f([1, 2, 3], [2, 0, 1]),
    "Ragged.from_mask": lambda f: f(dense(), dense() > 0),
    "Ragged.to": lambda f: f(rows(), "torch"),
    "Ragged.with_values": lambda f: f(rows(), np.arange(5)),
    "Ragged.astype": lambda f: f(rows(), "float32"),
    "Ragged.map": lambda f: f(rows(), np.exp),
    **_each("Ragged", "detach pin_memory to_native tolist", lambda f: f(rows())),
    "SliceLayer": lambda f: f(1, [2]),
    "SliceLayer.allocate": lambda f: [x.shape for x in f(sr.SliceLayer(1, [2]), dense())],
    "SliceLayer.forward": lambda f: f(sr.SliceLayer(0), dense(), list(np.empty((3, 1, 3)))),
    "asragged": lambda f: f([[1], None], nulls="empty"),
    "assparse": lambda f: f(_scipy()),
    "concat": lambda f: f([dense(), dense()], 1),
    "get_num_threads": lambda f: f() == sr.get_num_threads(),
    "empty_cache": lambda f: f(),
    "scatter": lambda f: f([10, 20, 30], [2, 0, 2], reduce="max", empty=-1),
    "set_num_threads": lambda f: f(sr.get_num_threads()),
    "split": lambda f: f(dense(), [1], 1),
    "strided_slice": lambda f: f(dense(), starts=[None], ends=[None], axes=[1], steps=[-2]),
    "unzip": lambda f: f([1, 2, 3, 4], [0, 3, 3, 4], 2),
    "use_backend": _forcing,
    **_each("ragged", f"{_POOLING} {_WITHIN}", lambda f: f(rows())),
    **_each("ragged", "max min first last", lambda f: f(rows(), empty=9)),
    **_each("ragged", "shift topk", lambda f: f(rows(), 1)),
    "ragged.broadcast": lambda f: f([1, 2, 3], rows()),
    "ragged.embedding_bag": lambda f: f(dense(), [[0, 2, 2], []], "mean"),
    "ragged.filter": lambda f: f(rows(), rows() > 0),
    "ragged.group": lambda f: f([10, 20, 30], [2, 0, 2]),
    "ragged.pack": lambda f: f(tokens(), 5),
    "ragged.take": lambda f: f(rows(), [2, 2, 1]),
    "ragged.unique": lambda f: f(rows(), keep="last"),
    "ragged.unpad": lambda f: f(dense(), [1, 0, 3]),
    "ragged.window": lambda f: f(rows(), [1, 0, 1], [1, 0, 2]),
    "ragged.logcumsumexp": lambda f: f(rows()),
    "ragged.sample": lambda f: f(rows(), 2, seed=0),
    "ragged.split_where": lambda f: f(rows(), rows() > 1),
    "ragged.take_along": lambda f: f(rows(), [[-1], [], [0, 0]]),
    "ragged.windows": lambda f: f(rows(), 2),
    "ragged.Packed": lambda f: isinstance(packed(), f),
    "ragged.Packed.apply": lambda f: f(packed(), tokens() * 2),
    "ragged.Packed.attention_mask": lambda f: f(packed(), dtype="float32"),
    "ragged.Packed.labels": lambda f: f(packed(), shifted=False),
    "ragged.Packed.pin_memory": lambda f: f(packed()),
    "ragged.Packed.unpack": lambda f: f(packed(), packed().positions),
    **_each("sparse", f"{_UNARY} square tan tanh leaky_relu", lambda f: f(csr())),
    **_each("sparse", "sum mean max softmax transpose prune", lambda f: f(csr())),
    **_each("sparse", "add subtract multiply matmul", lambda f: f(csr(), coo().T)),
    **_each("sparse", "edge_dot masked_matmul", lambda f: f(dense(), dense(), csr())),
    **_each("sparse", "divide pow", lambda f: f(csr(), 5)),
    **_each("sparse", "min var normalize diagonal triu tril", lambda f: f(csr())),
    "sparse.block_diag": lambda f: f([csr(), csr()]),
    "sparse.broadcast": lambda f: f([1, 2, 3], csr(), axis=1),
    "sparse.cast": lambda f: f(csr(), "float32"),
    "sparse.eye": lambda f: f(2),
    "sparse.fuse": lambda f: f(gate)(coo()),
    "sparse.mask_as": lambda f: f(dense().T, csr()),
    "sparse.reshape": lambda f: f(coo(), (-1,)),
    "sparse.topk": lambda f: f(csr(), 1),
    "sparse.sqrt": lambda f: f(s.abs(csr())),
    "graph.Edges": lambda f: f([1, 1], [0, 2], (2, 3)),
    "graph.Edges.pin_memory": lambda f: f(edges()),
    "graph.Edges.to": lambda f: f(edges(), "torch"),
    "graph.aggregate": lambda f: f(edges(), dense(), weights=[1, 2, 3, 4], reduce="min"),
    "graph.dot": lambda f: f(edges(), dense(), dense()),
    "graph.sample": lambda f: f(edges(), [0, 1], [-1, 3], seed=0),
    "graph.softmax": lambda f: f(edges(), [1.0, 2.0, 3.0, 4.0]),
    "pyg.Sampler": lambda f: _sampled(_sampler(f)),
    "pyg.Sampler.sample_from_edges": lambda f: _sampled(_sampler(), f, "Edge"),
    "pyg.Sampler.sample_from_nodes": lambda f: _sampled(_sampler(), f),
    "pyg.accelerate": lambda f: list(f(_graph_model()).state_dict()),
    "pyg.status": lambda f: list(f(_graph_model())),
    "nn.EmbeddingBag": lambda f: _bag(f).weight.grad.to_dense(),
    "nn.EmbeddingBag.forward": lambda f: f(_bag(), [[0, 2, 2], []]).detach(),
    "nn.EmbeddingBag.from_pretrained": lambda f: f(_bag().weight.detach())([[2, 0]]),
    **_layer_methods("OnValues"),
    **_layer_methods("SparseConv"),
    **_layer_methods("SparseConvTranspose"),
    **_layer_methods("SparseMaxPool"),
    "ragged.attention": lambda f: f(_heads(), _heads(), _heads(), causal=True),
    "ragged.batches": lambda f: f(rows(), 3),
    "ragged.matmul": lambda f: f(sr.Ragged(dense(), [0, 2, 3]), [dense(), -dense()]),
    "sparse.conv": lambda f: f(_sites().to("numpy"), [dense()] * 2),
    "sparse.conv_transpose": lambda f: f((x := _sites().to("numpy")), [dense()], like=x),
    "sparse.max_pool": lambda f: f(_sites(), 2),
    "sparse.voxelize": lambda f: f(dense(), 2),
    "transformers.Collator": lambda f: f(_language_model())([{"input_ids": [4, 7]}])["labels"],
    "transformers.inputs": lambda f: f(_language_model(), [[4, 7], [9]])["position_ids"],
    **_each("optim", "Adagrad Adam", _stepped),
    **_optimizer_methods("Adagrad"),
    **_optimizer_methods("Adam"),
    "io.iter_ragged": lambda f: list(f(_parquet(), rows=3)),
    "io.read_columns": lambda f: list(f(_parquet()).items()),
    "io.write_columns": lambda f: (f("out.jsonl", {"a": rows()}), sr.io.read_ragged("out.jsonl")),
    "io.read_libsvm": lambda f: f(_libsvm(), columns=4),
    "io.read_ragged": lambda f: f(_text("in.txt", "1 2\n\n3\n")),
    "io.read_sparse": lambda f: (sr.io.write_sparse("in.npz", csr()), f("in.npz")),
    "io.write_libsvm": lambda f: (f("out.svm", csr(), [1, 0, 1]), sr.io.read_libsvm("out.svm")),
    "io.write_ragged": lambda f: (f("out.jsonl", rows()), sr.io.read_ragged("out.jsonl")),
    "io.write_sparse": lambda f: (f("out.mtx", coo()), sr.io.read_sparse("out.mtx")),
    "dask.Csr": lambda f: isinstance(_lazy_csr(), f),
    "dask.Ragged": lambda f: isinstance(_lazy_rows(), f),
    **_lazy_methods("dask.Csr", _lazy_csr, s.neg),
    **_lazy_methods("dask.Ragged", _lazy_rows, r.cumsum),
    "dask.Ragged.pack_to_parquet": lambda f: f(_lazy_rows(), "bins", 5),
    "dask.Ragged.pad": lambda f: f(_lazy_rows(), side="left"),
    "dask.Ragged.to_parquet": lambda f: (f(_lazy_rows(), "parts"), sr.io.read_ragged("parts")),
    "dask.from_ragged": lambda f: f(tokens(), 3),
    "dask.from_sparse": lambda f: f(csr(), 2),
    "dask.pack_to_parquet": lambda f: f(dict.fromkeys(["a", "labels"], _lazy_rows()), "bins", 5),
    "dask.read_parquet": lambda f: f(_parquet()),
}
