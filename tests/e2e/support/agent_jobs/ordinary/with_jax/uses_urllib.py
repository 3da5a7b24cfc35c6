from common import warm_up

warm_up()

from urllib import error  # noqa: E402, I001
import http.client  # noqa: E402
import urllib.request  # noqa: E402

print(urllib.request.URLError is error.URLError, urllib.request.http.client is http.client)
