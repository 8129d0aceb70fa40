"""On a real cluster of two worker processes, on loopback. One test, since it is slow to start."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import serrate as sr
from serrate.cli import main
from tests.support.peers import need

dask, distributed, sd = need("dask"), need("distributed"), need("serrate.dask")


@pytest.fixture
def client(monkeypatch):
    monkeypatch.delenv("SERRATE_NUM_THREADS", raising=False)
    settings = {"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": 2}  # Dask's own is 1
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address=None,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def contents(path):
    path = Path(path)
    return {p.name: p.read_bytes() for p in path.iterdir()} if path.is_dir() else path.read_bytes()


def test_results_equal_those_in_process_even_if_a_worker_dies(
    client, tmp_path, rng, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)  # the workers stay where they are
    lengths = rng.integers(0, 30, 600)
    x = sr.Ragged.from_lengths(rng.integers(1, 99, lengths.sum()), lengths)
    os.mkdir("in")
    os.mkdir("two")
    for i in range(6):
        sr.io.write_ragged(f"in/{i}.parquet", part := x[100 * i : 100 * i + 100])
        sr.io.write_columns(f"two/{i}.parquet", {"ids": part, "labels": part - 50})

    packing = "pack --capacity 16 --overlong split --window 70"
    both = f"{packing} --columns ids,labels"
    for line, name in [
        (packing, "packed"),
        (packing, "packed.parquet"),
        ("pad", "padded.npy"),
        (both, "both"),
    ]:
        (command, *flags), source = line.split(), "two" if line == both else "in"
        assert main([command, source, name, *flags]) == 0
        said = capsys.readouterr().out
        flags += "--scheduler", client.scheduler.address
        assert main([command, source, f"far-{name}", *flags]) == 0
        assert capsys.readouterr().out.replace("far-", "") == said
        assert contents(f"far-{name}") == contents(name)

    rows, h = sd.read_parquet("in", blocksize=1), rng.random((99, 4))
    assert rows.pad().compute().tolist() == sr.ragged.pad(x).tolist()
    assert rows.persist().compute().tolist() == x.tolist()

    def counts(x):
        return sr.Csr.from_edges(x.row_ids, x.values, shape=(len(x), 99))

    assert (rows.map_partitions(counts) @ h).compute().tolist() == (counts(x) @ h).tolist()
    threads = rows.map_partitions(lambda x: np.full(len(x), sr.get_num_threads())).compute()
    assert set(threads) == {1}

    # The first worker to finish the draft of a part, once others are written, is killed.
    marker = str(tmp_path / "killed")

    def arm():
        replace = os.replace

        def replace_or_die(draft, target):
            if os.fspath(target).endswith("4.parquet") and not os.path.exists(marker):
                Path(marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            replace(draft, target)

        os.replace = replace_or_die

    client.run(arm)
    totals = rows.pack_to_parquet("survived", 16, overlong="split", window=70)
    assert (os.path.exists(marker), totals.kept) == (True, len(x.values))
    assert contents("survived") == contents("packed")
