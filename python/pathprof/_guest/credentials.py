"""Takes credentials out of the job's text, and leaves the rest of it as it is."""

import os
import re
import urllib.parse
from collections.abc import Iterator

MARK = "***"
MOST_CHARACTERS = 1 << 15  # Far more than is ever sent. A search holds the GIL.

# Names are compared in snake_case. A model has tokens and keys too, so most of those don't count.
_SECRET_NAME = re.compile(
    r"secret(_|$)|passw(or)?d|passphrase|(^|_)(auth|cookie|sig|signature)$|_(pass|pwd|pat)$"
    r"|(token|credentials?)(_?\d+)?$"
    r"|(api|access|account|private|secret|signing|encryption|license|subscription)_?key"
)
_SECRET_CAPITALS = re.compile(r"(^|_)TOKEN_|_KEY(_|$)")
_HARMLESS_NAME = re.compile(
    r"_(file|path|dir|name|type|ids?|len|length|size|count|limit)$"
    r"|(^|_)(bos|eos|pad|unk|sep|cls|mask|next|per)_token$"
    r"|^(use|no)_auth$|(^|_)(function|input|type|call)_signature$"
)

_QUOTE = r"""\\?["']"""
_QUOTED = rf"(?P<open>b?(?P<quote>{_QUOTE}))(?:\\.|.)*?(?P<close>(?P=quote)|$)"
_NAME = r"(?<![\w-])(?P<name>[\w-]{1,128})"
# Each of these ends where a value begins.
_LEADS = re.compile(
    rf"{_NAME}(?:(?:{_QUOTE}\]?)?[ \t]*(?:=(?!=)|:(?![:/]))"  # NAME=, 'name':
    rf"|(?P<pair>{_QUOTE},(?= ?b?{_QUOTE}))"  # ('name', 'value'), ['--name', 'value']
    r"|(?P<word>[ \t](?!-)))[ \t]*"  # --name value
)
_VALUE = re.compile(rf"""{_QUOTED}|[^\s"'(\[{{<,)\]}}][^\s"']*?(?=[,;.:)\]}}]*(?:[\s"']|$))""")
_HEADER_VALUE = re.compile(
    rf"""{_QUOTED}|(?:[A-Za-z][\w-]*[ ](?![ ]*\())?"""  # The scheme, such as Basic.
    r"""(?:(?:[\w-]+=(?:"[^"]*"|[^\s"',;]*)[,;][ ]?)*[\w-]+=(?:"[^"]*"|[^\s"',;)}]*)"""
    r"""|[^\s"',;)}]+)"""
)
_PROSE = re.compile(r"[A-Z]?[a-z]{1,12}")

_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        # A URL's password, though not its port, and a token in the place of its user.
        r"""(://[^\s/:@"']*:)(?!\d{1,5}(?:[/?#,"']|\s))(?:(?!://)\S){1,4096}(?=@)""",
        r"""(https?://)[^\s/:@"']+(?=@)""",
        # Its query. Some libraries quote only the path.
        r"""(://(?:(?!://)[^\s?"'])*\?|(?<=[\w/])\?(?=[\w.%-]{1,128}=))[^\s"'<>]*[^\s"'<>.,;:)\]}]""",
        r"(\b[Bb]earer )(?![a-z]{1,14}\b(?![-.~+/]\w))[\w.~+/-]+=*",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:(?!-----END)[\s\S])+",
    )
]


def remove(text: str) -> str:
    """Call it before the text is cut to length: half a secret can't be recognised."""
    if len(text) > MOST_CHARACTERS:
        text = text[:MOST_CHARACTERS].rpartition(" ")[0] or text[: MOST_CHARACTERS // 2]
    for secret in sorted(_secrets_in_environment(), key=len, reverse=True):
        # A short one may well be part of an ordinary word.
        edge = r"(?<![^\W_])" if len(secret) < 8 else ""
        if secret in text:
            text = re.sub(edge + re.escape(secret) + edge.replace("<", ""), MARK, text)
    for pattern in _PATTERNS:
        # A template would be compiled by the job's copy of `re`, which may not be ours.
        text = pattern.sub(lambda found: found[1] + MARK, text)
    return "".join(_without_named_values(text))


def _is_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name.lstrip("-")).lower()
    is_suspect = _SECRET_NAME.search(words) or _SECRET_CAPITALS.search(name)
    return bool(is_suspect) and not _HARMLESS_NAME.search(words)


def _secrets_in_environment() -> Iterator[str]:
    """Each as it is, and as a `repr` and a URL would have it."""
    for name in filter(_is_secret, list(os.environ)):
        value = os.environ.get(name, "").strip()
        if not re.fullmatch(r"(?is).{0,3}|\d{4,5}|true|false|none", value):
            yield from {value, repr(value)[1:-1], urllib.parse.quote(os.fsencode(value), safe="")}


def _without_named_values(text: str) -> Iterator[str]:
    done = 0
    for lead in _LEADS.finditer(text):
        if lead.start() >= done and (value := _secret_after(lead)):
            yield text[done : value.start()] + f"{value['open'] or ''}{MARK}{value['close'] or ''}"
            done = value.end()
    yield text[done:]


def _secret_after(lead: re.Match[str]) -> re.Match[str] | None:
    name, text = lead["name"], lead.string
    is_flag, opens_pair = (
        name.startswith("--"),
        "(" in text[max(lead.start() - 3, 0) : lead.start()],
    )
    if not is_flag and (lead["word"] or (lead["pair"] and not opens_pair)):
        return None
    if name.lower().endswith(("authorization", "cookie")):
        return _HEADER_VALUE.match(text, lead.end())
    value = _VALUE.match(text, lead.end()) if _is_secret(name) else None
    # As in "could not refresh the token: connection refused".
    is_prose = lead[0].endswith(("token: ", "credentials: ", "signature: ")) and name.isalpha()
    return None if value and is_prose and _PROSE.fullmatch(value[0]) else value
