"""Cloud Storage's JSON API, to read, upload and delete, and the metadata server's tokens."""

import base64
import collections
import gzip
import re
import secrets
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from .servers import HttpServer

_TOKEN_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"
_API_PATH = re.compile(r"(?:/download)?/storage/v1/b/([^/]+)(/o)?(?:/([^/]+))?")
_UPLOAD_PATH = re.compile(r"/upload/storage/v1/b/([^/]+)/o")
_REASONS = {400: "invalid", 401: "authError", 403: "forbidden", 404: "notFound"}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    status: int | None = None


class _Refusal(Exception):
    """A status and a message."""


class CloudStorage(HttpServer):
    """Serves `buckets`, which maps each name to its objects. To script it, set at any time:

    page_size      the most entries in a page of a listing
    needs_token    whether a request must bear a live token
    token_seconds  how long a new token lasts
    failures       what to do to the next requests, in order: a status, "cut" or None
    denied         buckets that answer 403
    forbidden      the methods that answer 403 in every bucket, such as POST and DELETE
    payers         for each requester-pays bucket, the projects that may be billed
    on_request     a function that is called with each request before it is answered

    It records `requests`, and counts the metadata server's in `tokens_served`.
    """

    def __init__(self, *buckets, needs_token=False):
        self.buckets = {name: {} for name in buckets or ["bucket"]}
        self.page_size = 1000
        self.needs_token = needs_token
        self.token_seconds = 3600
        self.failures = collections.deque()
        self.denied = set()
        self.forbidden = set()
        self.payers = {}
        self.on_request = lambda request: None
        self.requests = []
        self.tokens_served = 0
        self._expiry = {}
        self._encodings = {}
        self.start()

    @property
    def url(self):
        return f"http://{self.address}"

    @property
    def env(self):
        """The variables that point a program here."""
        return {"STORAGE_EMULATOR_HOST": self.url, "GCE_METADATA_HOST": self.address}

    def has_bucket(self, location):
        return _split(location)[0] in self.buckets

    def write(self, location, data, encoding=None):
        """`data` is stored as it is, so with the encoding "gzip" it should be gzipped."""
        bucket, name = _split(location)
        self.buckets[bucket][name] = data
        self._encodings[bucket, name] = encoding

    def read(self, location):
        bucket, name = _split(location)
        return self.buckets[bucket][name]

    def new_token(self):
        token = f"ya29.{secrets.token_hex(16)}"
        self._expiry[token] = time.monotonic() + self.token_seconds
        return token

    def revoke_tokens(self, but=None):
        self._expiry = {but: self._expiry[but]} if but else {}

    def _handle(self, exchange):
        url = urlsplit(exchange.path)
        if url.path == _TOKEN_PATH:
            return self._serve_token(exchange)
        query = dict(parse_qsl(url.query))
        request = Request(exchange.command, url.path, query, exchange.headers)
        self.requests.append(request)
        self.on_request(request)
        failure = self.failures.popleft() if self.failures else None
        try:
            if isinstance(failure, int):
                raise _Refusal(failure, "Please try again.")
            request.status, body, headers = self._answer(request, exchange.body)
        except _Refusal as refusal:
            request.status, body, headers = refusal.args[0], _error(*refusal.args), None
        exchange.reply(request.status, body, headers, cut=failure == "cut")

    def _serve_token(self, exchange):
        flavor = {"Metadata-Flavor": "Google"}
        if exchange.headers["Metadata-Flavor"] != "Google":
            return exchange.reply(403, b"Missing Metadata-Flavor:Google header.", flavor)
        self.tokens_served += 1
        token = {"access_token": self.new_token(), "expires_in": self.token_seconds}
        exchange.reply(200, token | {"token_type": "Bearer"}, flavor)

    def _answer(self, request, body):
        self._authenticate(request.headers["Authorization"])
        if request.method in self.forbidden:
            raise _Refusal(403, "The caller does not have that access to the bucket.")
        if match := _UPLOAD_PATH.fullmatch(request.path):
            return 200, self._upload(match[1], request.query, body), None
        if not (match := _API_PATH.fullmatch(request.path)):
            raise _Refusal(404, "Not Found")
        bucket, about_objects, name = match.groups()
        if bucket not in self.buckets:
            raise _Refusal(404, "The specified bucket does not exist.")
        self._bill(bucket, request.query.get("userProject"))
        if bucket in self.denied or not about_objects:  # No object role grants buckets.get.
            raise _Refusal(403, "The caller does not have access to the bucket.")
        if name is None:
            return 200, self._list(bucket, request.query), None
        if (name := unquote(name)) not in self.buckets[bucket]:
            raise _Refusal(404, f"No such object: {bucket}/{name}")
        if request.method == "DELETE":
            del self.buckets[bucket][name]
            return 204, b"", None
        if request.query.get("alt") == "media":
            serve = _gzipped_media if self._encodings.get((bucket, name)) else _media
            return serve(self.buckets[bucket][name], request.headers)
        return 200, self._describe(bucket, name), None

    def _upload(self, bucket, query, body):
        if query.get("uploadType") != "media" or not query.get("name"):
            raise _Refusal(400, "A simple upload takes uploadType=media and a name.")
        if bucket not in self.buckets:
            raise _Refusal(404, "The specified bucket does not exist.")
        if bucket in self.denied:
            raise _Refusal(403, "The caller does not have storage.objects.create access.")
        self.write(f"gs://{bucket}/{query['name']}", body)
        return self._describe(bucket, query["name"])

    def _bill(self, bucket, project):
        if bucket in self.payers and not project:
            raise _Refusal(400, "Bucket is a requester pays bucket but no user project provided.")
        if bucket in self.payers and project not in self.payers[bucket]:
            raise _Refusal(403, "The caller does not have serviceusage.services.use access.")

    def _authenticate(self, header):
        if header is None and not self.needs_token:
            return
        if self._expiry.get((header or "").removeprefix("Bearer "), 0) < time.monotonic():
            raise _Refusal(401, "Invalid Credentials")

    def _list(self, bucket, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        after = base64.b64decode(query.get("pageToken", ""), validate=True).decode()
        entries = {}  # Whether each name is an object, or else a folder.
        for name in list(self.buckets[bucket]):
            if name.startswith(prefix) and name >= query.get("startOffset", ""):
                end = name.find(delimiter, len(prefix)) if delimiter else -1
                entries[name if end < 0 else name[: end + len(delimiter)]] = end < 0
        names = sorted(name for name in entries if name > after)
        shown = names[: min(self.page_size, int(query.get("maxResults", 1000)))]
        page = {
            "kind": "storage#objects",
            "items": [self._describe(bucket, name) for name in shown if entries[name]],
            "prefixes": [name for name in shown if not entries[name]],
            "nextPageToken": names != shown and base64.b64encode(shown[-1].encode()).decode(),
        }
        return {key: value for key, value in page.items() if value}

    def _describe(self, bucket, name):
        size = str(len(self.buckets[bucket][name]))  # The API quotes 64-bit numbers.
        described = {"kind": "storage#object", "bucket": bucket, "name": name, "size": size}
        encoding = self._encodings.get((bucket, name))
        return described | ({"contentEncoding": encoding} if encoding else {})


def _split(location):
    bucket, _, name = location.removeprefix("gs://").partition("/")
    return bucket, name


def _error(status, message):
    detail = {"message": message, "reason": _REASONS.get(status, "backendError")}
    return {"error": {"code": status, "message": message, "errors": [detail]}}


def _gzipped_media(data, headers):
    """A range is ignored, and a client that does not take gzip gets the plain bytes."""
    stored = {"x-goog-stored-content-encoding": "gzip"}
    if "gzip" in headers.get("Accept-Encoding", ""):
        return 200, data, stored | {"Content-Encoding": "gzip"}
    return 200, gzip.decompress(data), stored


def _media(data, headers):
    if not (match := re.fullmatch(r"bytes=(\d+)-(\d*)", headers.get("Range", ""))):
        return 200, data, None
    first, last = int(match[1]), min(int(match[2] or len(data)), len(data) - 1)
    if first > last:
        raise _Refusal(416, "The requested range cannot be satisfied.")
    return 206, data[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
