"""Storing the requests and responses of `httpx` and `requests`, which an API's errors carry."""

import sys
from typing import Any

from ._native import Captured
from ._values import TAG, Fields

_CLIENTS = ("httpx", "httpx2", "requests")
# The stored body is decoded, so the headers about its encoding no longer apply.
_DROPPED_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


def tag_http(value: Any) -> Fields | None:
    """Returns the tagged map for an HTTP client's request or response, or None for any other object.

    Of a request it keeps only the method and the URL, since its headers hold credentials.
    """
    client = type(value).__module__.partition(".")[0]
    if client not in _CLIENTS:
        return None
    match type(value).__name__:
        case "Request" | "PreparedRequest":
            return {TAG: f"request {client}", "method": value.method, "url": Captured(str(value.url), True)}
        case "Response":
            headers = {
                name: text for name, text in value.headers.items() if name.lower() not in _DROPPED_HEADERS
            }
            # The public attributes raise, or read from the network, if the value is not there yet.
            body = vars(value).get("_content")
            return {
                TAG: f"response {client}",
                "status_code": value.status_code,
                "headers": Captured(headers, True),
                "body": _as_text_if_it_is(body) if isinstance(body, bytes) else None,
                "request": vars(value).get("_request") or vars(value).get("request"),
                "reason": vars(value).get("reason"),
            }
    return None


def _as_text_if_it_is(body: bytes) -> str | bytes:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return body


def build_request(client: str, fields: Fields) -> object:
    request = _loaded(client).Request(fields["method"], fields["url"])
    return request.prepare() if client == "requests" else request


def build_response(client: str, fields: Fields) -> object:
    module, request = _loaded(client), fields["request"]
    body = fields["body"].encode() if isinstance(fields["body"], str) else fields["body"] or b""
    if type(body) is not bytes:
        raise TypeError("its body is not text or bytes")
    headers = {
        name: text if isinstance(text, str) else "[credential]" for name, text in fields["headers"].items()
    }
    if client != "requests":
        encoded = [(name.encode(), text.encode()) for name, text in headers.items()]
        return module.Response(fields["status_code"], headers=encoded, content=body, request=request)
    response = module.Response()
    response.headers.update(headers)
    vars(response).update(
        status_code=fields["status_code"],
        reason=fields["reason"],
        request=request,
        url=request and request.url,
        encoding=module.utils.get_encoding_from_headers(response.headers),
        _content=body,
        _content_consumed=True,
    )
    return response


def _loaded(client: str) -> Any:
    if client not in _CLIENTS or client not in sys.modules:
        raise LookupError(f"import {client} first")
    return sys.modules[client]
