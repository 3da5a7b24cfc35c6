"""Writes one object to Cloud Storage, as the service account of the job's machine or pod.

JAX's own exporter can't be told what to call its file, so two processes with one host name would
overwrite each other. The variables are those that Google's libraries read.
"""

import json
import os
import time
import urllib.error
import urllib.parse
import urllib.request

from .._errors import Error

ATTEMPTS = 4
_TOKEN_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"


def write(location: str, data: bytes) -> None:
    bucket, _, name = location.removeprefix("gs://").partition("/")
    server = os.environ.get("STORAGE_EMULATOR_HOST") or "https://storage.googleapis.com"
    server = server.rstrip("/") if "://" in server else f"http://{server}"
    query = urllib.parse.urlencode({"uploadType": "media", "name": name})
    url = f"{server}/upload/storage/v1/b/{urllib.parse.quote(bucket, safe='')}/o?{query}"
    headers = {"Content-Type": "application/octet-stream", **_authorization()}
    for attempt in range(1, ATTEMPTS + 1):
        try:
            request = urllib.request.Request(url, data, headers)
            urllib.request.build_opener().open(request, timeout=120).close()
            return
        except OSError as error:
            if attempt == ATTEMPTS or not _is_transient(error):
                raise
            time.sleep(0.25 * 2**attempt)


def _is_transient(error: OSError) -> bool:
    status = error.code if isinstance(error, urllib.error.HTTPError) else None
    return status is None or status >= 500 or status in (408, 429)


def _authorization() -> dict[str, str]:
    if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        raise Error("unauthorized", "only JAX can use the key in GOOGLE_APPLICATION_CREDENTIALS")
    host = os.environ.get("GCE_METADATA_HOST")
    if not host and os.environ.get("STORAGE_EMULATOR_HOST"):
        return {}
    url = f"http://{host or 'metadata.google.internal'}{_TOKEN_PATH}"
    request = urllib.request.Request(url, headers={"Metadata-Flavor": "Google"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=5) as response:
        return {"Authorization": f"Bearer {json.load(response)['access_token']}"}
