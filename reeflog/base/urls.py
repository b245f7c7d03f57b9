"""URLs that users give. Providers put API keys in them, so only scheme and host are ever shown."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote, quote_plus, unquote, unquote_to_bytes, urlsplit

HTTP = ("http", "https")
WEBSOCKET = ("ws", "wss")
SECRET_MIN_CHARS = 6

_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f:.]+:[0-9a-f:.]*")
_SHOWN = re.compile(r"([A-Za-z][A-Za-z0-9+]{0,15}:/{0,2})?(?:[^/]*@)?([\w.\[\]:-]*)(.*)", re.DOTALL)
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*)(:[0-9]+)?")


def check(url: str, schemes: tuple[str, ...]) -> str:
    """The URL with its scheme in lower case. Raises ValueError if it cannot be dialled as is."""
    if not url.isprintable() or " " in url or "\\" in url:
        raise ValueError("it holds a space, a backslash or a control character; percent-encode it")
    scheme, separator, rest = url.partition("://")
    if not separator or scheme.lower() not in schemes:
        raise ValueError(f"it must start with {' or '.join(f'{each}://' for each in schemes)}")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise ValueError("its host or port is malformed; a port is 1 to 65535") from None
    if not _HOST.fullmatch(parts.hostname or ""):
        raise ValueError("it names no valid host")
    if port == 0 or parts.netloc.endswith(":"):
        raise ValueError("its port must be 1 to 65535")
    if "#" in url:
        raise ValueError("what follows # would never be sent; write it as %23")
    return f"{scheme.lower()}://{rest}"


def redact(url: str) -> str:
    """Works on text that is no valid URL too, since a refusal has to name it."""
    head, *query = re.split(r"[?#]", url, maxsplit=1)
    match = _SHOWN.fullmatch(head)
    assert match
    scheme, host, path = match.groups("")
    # This @ may end a password that was not percent-encoded, or be part of a key in the path.
    if "@" in path or ("@" in "".join(query) and not _HOST_AND_PORT.fullmatch(host)):
        return f"{scheme}..."
    return f"{scheme}{host}{'/...' if query or path.strip('/') else path}"


def mask(text: str) -> str:
    """Text that was typed in the wrong place, and may be a URL."""
    return redact(text) if "://" in text or "?" in text else text


def fingerprint(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()


def socket_for(rpc_url: str) -> str:
    """The WebSocket that a node serves beside its HTTP endpoint."""
    parts = urlsplit(rpc_url)
    return parts._replace(
        scheme=parts.scheme.replace("http", "ws"), netloc=re.sub(r":8899$", ":8900", parts.netloc)
    ).geturl()


def scrub(text: str, urls: Iterable[str], *secrets: str | None) -> str:
    """Take the secrets of these URLs, and any others, out of what a server or a library said."""
    found = set(filter(None, secrets))
    for url in urls:
        text = text.replace(url, redact(url))
        found |= _secrets_in(url)
    spellings = found.union(*(_encodings(s) for s in found if len(s) >= SECRET_MIN_CHARS))
    for secret in sorted(spellings, key=len, reverse=True):  # One may be a part of another.
        text = re.sub(re.escape(secret), "...", text, flags=re.IGNORECASE)
    return text


def _encodings(secret: str) -> set[str]:
    raw, escaped = secret.encode(), json.dumps(secret)[1:-1]
    quoted = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    in_json = {escaped, escaped.replace("/", r"\/")}
    return {*quoted, *in_json, html.escape(secret), raw.hex(), *_in_base64(raw)}


def _in_base64(raw: bytes) -> set[str]:
    return {each(raw).decode().rstrip("=") for each in (base64.b64encode, base64.urlsafe_b64encode)}


def _secrets_in(url: str) -> set[str]:
    """The pieces of a URL that may be a key, as a server might quote them back."""
    parts = urlsplit(url)
    pieces = [*parts.path.split("/"), *re.split("[&=]", parts.query)]
    pieces += [value for _, value in parse_qsl(parts.query)]
    pieces += [parts.username or "", parts.password or ""]
    if parts.username or parts.password:  # Clients differ in how they make the Basic header.
        pair = f"{parts.username or ''}:{parts.password or ''}"
        pieces.append(pair)
        for raw in (
            pair.encode(),
            unquote_to_bytes(pair),
            unquote(pair).encode("latin-1", "replace"),
        ):
            pieces += _in_base64(raw)
    return {
        form
        for piece in pieces
        for form in (piece, unquote(piece))
        if len(form) >= SECRET_MIN_CHARS
    }
