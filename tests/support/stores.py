"""An S3 server and a web server on localhost. Import the fixtures `s3` and `web` where needed.

S3 is moto's, unless `SERRATE_TEST_S3` has the endpoint of another store on this machine, which
must accept `KEY` and `SECRET`. Every client gets that endpoint, so that none can reach AWS.
"""

import contextlib
import functools
import http.server
import logging
import os
import re
import threading
import urllib.parse
import uuid
from typing import NamedTuple

import pytest

from tests.support.peers import need

KEY = os.environ.get("SERRATE_TEST_S3_KEY", "serrate-test-key")
SECRET = os.environ.get("SERRATE_TEST_S3_SECRET", "serrate-test-secret")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@functools.cache
def endpoint():
    if given := os.environ.get("SERRATE_TEST_S3"):
        host = urllib.parse.urlsplit(given).hostname
        assert host in ("127.0.0.1", "localhost"), f"SERRATE_TEST_S3 must be local, not {host}"
        return given
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = need("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()  # its thread is a daemon
    return f"http://127.0.0.1:{server._server.server_port}"


def options_for(endpoint):
    """With one attempt, so that a test of a failure need not wait."""
    once = {"retries": {"total_max_attempts": 1}, "region_name": "us-east-1"}
    return {"endpoint_url": endpoint, "key": KEY, "secret": SECRET, "config_kwargs": once}


class Bucket(NamedTuple):
    url: str  # s3://name
    options: dict  # as `storage_options`
    environment: dict  # the same for a process that is given no options
    fs: object

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def names(self):
        """Every object, hidden ones too."""
        return sorted(key.partition("/")[2] for key in self.fs.find(self.url))

    def uploads(self):
        """Those that were begun, and neither completed nor aborted."""
        return self.fs.list_multipart_uploads(self.url.removeprefix("s3://"))


@pytest.fixture
def s3(monkeypatch):
    """A new, empty bucket."""
    s3fs, options = need("s3fs"), options_for(endpoint())
    environment = {
        "AWS_ENDPOINT_URL": endpoint(),
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    fs = s3fs.S3FileSystem(use_listings_cache=False, **options)
    fs.call_s3("create_bucket", Bucket=(name := f"test-{uuid.uuid4().hex[:12]}"))
    yield (bucket := Bucket(f"s3://{name}", options, environment, fs))
    with contextlib.suppress(OSError):
        for key in bucket.names():
            fs.rm_file(bucket / key)
        fs.call_s3("delete_bucket", Bucket=name)


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send_head(self):
        site, path = self.server, self.translate_path(self.path)
        site.requests.append((self.command, self.path, dict(self.headers)))
        if site.status:
            return self.send_error(site.status)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (wanted and site.has_ranges and os.path.isfile(path)):
            return super().send_head()
        with open(path, "rb") as file:
            file.seek(start := int(wanted[1]))
            data = file.read(int(wanted[2]) + 1 - start)
        self.send_response(206)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self._send(data)
        return None

    def copyfile(self, source, _):
        self._send(source.read())

    def _send(self, data):
        data = data[: max(self.server.budget - self.server.sent, 0)]
        self.server.sent += len(data)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(data)

    do_PUT = do_POST = do_DELETE = send_head


class Site(http.server.ThreadingHTTPServer):
    has_ranges = True
    status = None  # of every answer, if it is set
    sent = 0  # bytes of files
    budget = 2**62  # once it has sent so many, it drops each connection

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.folder, self.url, self.requests = folder, f"http://127.0.0.1:{self.server_port}", []

    def __truediv__(self, name):
        return f"{self.url}/{name}"


@pytest.fixture
def web(tmp_path):
    """Serves the files in `tmp_path`."""
    need("fsspec.implementations.http")
    with Site(tmp_path) as site:
        threading.Thread(target=site.serve_forever, args=[0.005], daemon=True).start()
        yield site
        site.shutdown()
