"""Who may call the gateway, and which of their headers go on to the upstream."""

import hmac
from urllib.parse import urlsplit

from aiohttp import web
from multidict import CIMultiDict

from smoothguard.gateway.exchange import Exchange, Rejected
from smoothguard.models.http_endpoint import Endpoint, is_loopback

API_KEY_VARIABLE = "SMOOTHGUARD_API_KEY"
OWN_KEY_HEADER = "x-smoothguard-key"
KEY_HEADERS = ("authorization", "x-api-key", "api-key")
HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te"}
    | {"trailer", "transfer-encoding", "upgrade"}
)
_NOT_FORWARDED = (
    HOP_BY_HOP
    | {"host", "content-length", "content-encoding", "content-type", "expect", OWN_KEY_HEADER}
    # Some servers route by these, which would lead around the list of routes.
    | {"x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"}
)
_NOT_FOR_PROBES = ("x-request-id", "x-client-request-id", "idempotency-key", "x-idempotency-key", "accept")


def same_secret(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode(errors="replace"))


def _key_of(header_value: str) -> str:
    return header_value[7:].strip() if header_value[:7].lower() == "bearer " else header_value


class Access:
    def __init__(self, api_key: str | None, endpoint: Endpoint | None) -> None:
        self._api_key = api_key
        self._endpoint = endpoint

    def admit(self, request: web.BaseRequest) -> None:
        if self._api_key is None:
            if (origin := request.headers.get("origin")) and not _is_local_page(origin):
                raise Rejected(
                    403, "foreign_origin", "a gateway without an API key takes no calls from web pages"
                )
        elif not any(self._is_ours(request.headers.get(name, "")) for name in (OWN_KEY_HEADER, *KEY_HEADERS)):
            raise Rejected(401, "invalid_api_key", "the gateway's API key is missing or wrong")

    def client_key(self, request: web.BaseRequest) -> str:
        return next((_key_of(request.headers[name]) for name in KEY_HEADERS if name in request.headers), "")

    def upstream_headers(self, exchange: Exchange) -> CIMultiDict[str]:
        """The client's headers. The gateway's own key is never among them."""
        assert self._endpoint is not None
        given, named_key = exchange.request.headers, self._endpoint.named_key
        per_hop = given.get("connection", "").lower().replace(" ", "").split(",")
        headers: CIMultiDict[str] = CIMultiDict()
        for name, value in given.items():
            lower = name.lower()
            replaced = lower in KEY_HEADERS and (named_key or self._is_ours(value))
            if not (replaced or lower in _NOT_FORWARDED or lower in per_hop):
                headers.add(name, value)
        has_key = any(name in headers for name in KEY_HEADERS)
        for name, value in exchange.dialect.headers(None if has_key else self._endpoint.key).items():
            headers.setdefault(name, value)
        if exchange.raw:
            # Under any other type or charset, the upstream could read other text than we did.
            headers["content-type"] = "application/json"
        headers.setdefault("accept-encoding", "identity")
        return headers

    def _is_ours(self, header_value: str) -> bool:
        return self._api_key is not None and same_secret(_key_of(header_value), self._api_key)


def for_probes(headers: CIMultiDict[str]) -> CIMultiDict[str]:
    headers = headers.copy()
    for name in (*_NOT_FOR_PROBES, "accept-encoding", "content-type"):
        headers.popall(name, None)
    return headers


def _is_local_page(origin: str) -> bool:
    """Any site can make a browser post to loopback, but the browser then says which site it was."""
    try:
        url = urlsplit(origin)
    except ValueError:
        return False
    return is_loopback(url.hostname) or url.scheme not in ("", "http", "https")
