"""Runs a command beside a new SeaweedFS store: `python tools/with_store.py WEED COMMAND...`.

The store listens on 127.0.0.1 alone, checks logins, and is deleted afterwards. The command finds
it in `SERRATE_TEST_S3`, `SERRATE_TEST_S3_KEY` and `SERRATE_TEST_S3_SECRET`.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

HOST, KEY, SECRET = "127.0.0.1", "serrate-test-key", "serrate-test-secret"
PARTS = ("master", "volume", "filer", "s3")
PORTS = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]
START_SECONDS = 120


def environment() -> dict[str, str]:
    """Without the user's logins and stores, so that a client can reach no other."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "FSSPEC_", "WEED_"))
    }
    return kept | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": ",".join(filter(None, [HOST, os.environ.get("no_proxy")])),
    }


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextlib.contextmanager
def store(weed: str, folder: Path) -> Iterator[str]:
    """Gives the endpoint."""
    login = {"accessKey": KEY, "secretKey": SECRET}
    users = {"identities": [{"name": "tests", "credentials": [login], "actions": ["Admin"]}]}
    (folder / "users.json").write_text(json.dumps(users))
    ports = dict(zip(PORTS, free_ports(len(PORTS))))
    flags = {
        **ports,
        "dir": folder,
        "ip": HOST,
        "ip.bind": HOST,
        "master.peers": "none",  # or it waits for an election
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 2000,  # each bucket takes several, and each test a bucket
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "users.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
    settings = environment() | {"HOME": str(folder), "TMPDIR": str(folder)}
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, cwd=folder, env=settings, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_listening(ports["s3.port"]):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"SeaweedFS did not start:\n{(folder / 'log').read_text()[-4000:]}")
                time.sleep(0.2)
            yield f"http://{HOST}:{ports['s3.port']}"
        finally:
            server.kill()
            for part in PARTS:  # no flag moves these
                socket_file = f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock"
                Path(socket_file).unlink(missing_ok=True)


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    weed, *command = sys.argv[1:]
    with (
        tempfile.TemporaryDirectory() as folder,
        store(os.path.abspath(weed), Path(folder)) as endpoint,
    ):
        login = {"SERRATE_TEST_S3_KEY": KEY, "SERRATE_TEST_S3_SECRET": SECRET}
        return subprocess.call(command, env=environment() | login | {"SERRATE_TEST_S3": endpoint})


if __name__ == "__main__":
    sys.exit(main())
