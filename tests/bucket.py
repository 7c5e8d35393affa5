"""Google Cloud Storage's emulator on loopback, and a process whose clients can reach no other."""

import contextlib
import http.server
import json
import logging
import os
import socket
import sys
import threading
import urllib.parse
import urllib.request
from unittest import mock

NAME = "runs"
REACHED_OUT = 99  # The exit code of a process that tried to.
_HOST = "127.0.0.1"


def free_address():
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        return probe.getsockname()


class _Server(http.server.ThreadingHTTPServer):
    """The emulator's own serves one connection at a time, so one that stays idle stops all."""

    request_queue_size = 256


@contextlib.contextmanager
def emulated():
    from gcp_storage_emulator import server
    from gcp_storage_emulator.handlers import objects

    def in_turn(*request, handle=server.Router.handle):  # Its storage has no lock.
        with turn, contextlib.suppress(BrokenPipeError):  # A client may leave after the headers.
            handle(*request)

    def with_generation(request, response, storage, download=objects.download):
        """As the real service does. Without it, TensorStore cannot replace a file that it has read.

        It does that to a database's manifest whenever a save takes more than one commit.
        """
        download(request, response, storage)
        if response.status < 300:
            found = storage.get_file_obj(NAME, request.params["object_id"])
            response["x-goog-generation"] = found["generation"]

    logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)  # It logs every 404.
    (host, port), turn = free_address(), threading.Lock()
    with (
        mock.patch.object(http.server, "HTTPServer", _Server),
        mock.patch.object(server.Router, "handle", in_turn),
        mock.patch.object(objects, "download", with_generation),
        server.create_server(host, port, in_memory=True, default_bucket=NAME),
    ):
        yield Bucket(f"http://{host}:{port}")


class Bucket:
    """By plain HTTP, so that the tests' own process starts no client of Google's."""

    def __init__(self, url):
        self.url = url
        self._open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    def write(self, name, text):
        address = f"{self.url}/{NAME}/{urllib.parse.quote(name)}"
        self._open(urllib.request.Request(address, text.encode(), method="PUT")).close()

    def download(self, folder):
        for item in json.load(self._open(f"{self.url}/storage/v1/b/{NAME}/o"))["items"]:
            (path := folder / item["name"]).parent.mkdir(parents=True, exist_ok=True)
            address = f"{self.url}/{NAME}/{urllib.parse.quote(item['name'])}"
            path.write_bytes(self._open(address).read())
        return folder


def confine(url):
    """Call it before any client is imported. None then seeks credentials or a metadata server."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(
        STORAGE_EMULATOR_HOST=url,  # For gcsfs, and google-cloud-storage, which is then anonymous.
        FSSPEC_GCS_TOKEN="anon",
        GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",  # It would ask Google for the kind of bucket,
        GCSFS_NO_TELEMETRY="true",  # and this a metadata server for the kind of machine.
        NO_GCE_CHECK="true",
        EPATH_USE_TF="false",
        TENSORSTORE_GCS_BACKEND="gcs",
        TENSORSTORE_GCS_HTTP_URL=url,
        GOOGLE_AUTH_TOKEN_FOR_TESTING="none",  # TensorStore takes it, and looks no further.
    )
    # This client knows no emulator. Without it, Orbax asks google-cloud-storage.
    sys.modules["google.cloud.storage_control_v2"] = None

    def refuse(*what, **_):
        print("It reached beyond the emulator:", what, file=sys.stderr, flush=True)
        os._exit(REACHED_OUT)  # A client would swallow an exception.

    def audit(event, arguments):
        if event == "socket.getaddrinfo" and arguments[0] != _HOST:
            refuse(event, arguments)
        if event == "socket.connect" and arguments[1][0] != _HOST:
            refuse(event, arguments)

    sys.addaudithook(audit)
    import google.auth

    google.auth.default = refuse
    import gcsfs.retry

    gcsfs.retry.errs.discard(501)  # The emulator cannot move a file. Copy it with no more tries.
