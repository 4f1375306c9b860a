"""An upstream's address, its key, and the connections to it."""

import asyncio
import ipaddress
import os
import re
import urllib.request
from collections.abc import AsyncGenerator, Mapping
from functools import lru_cache

import aiohttp
from yarl import URL

from smoothguard.errors import ConfigError, ModelError
from smoothguard.models.http_settings import HttpSettings

KEY_VARIABLE = "SMOOTHGUARD_UPSTREAM_KEY"
_PROVIDERS = {"OPENAI": "api.openai.com", "ANTHROPIC": "api.anthropic.com"}
_ASKS_FOR_A_STREAM = re.compile(rb'"stream"\s*:\s*true')

_Keeper = AsyncGenerator[aiohttp.ClientSession, None]


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


class Endpoint:
    def __init__(self, url: str, protocol: str, settings: HttpSettings, api_key_env: str | None) -> None:
        self._base = _base_url(url)
        self.label = str(self._base.with_query(None))
        self.named_key = key_in(KEY_VARIABLE if api_key_env is None else api_key_env)
        """A key that the operator gave to smoothguard, and not just to the provider's own client."""
        self.key = self.named_key or _provider_key(self._base, protocol)
        self._proxy = _proxy_for(self._base)
        self.answer_timeout = aiohttp.ClientTimeout(
            connect=settings.connect_seconds, sock_read=settings.silence_seconds
        )
        self.call_timeout = aiohttp.ClientTimeout(settings.call_seconds, connect=settings.connect_seconds)
        self._sessions: dict[
            tuple[asyncio.AbstractEventLoop, bool], tuple[aiohttp.ClientSession, _Keeper]
        ] = {}

    async def send(
        self,
        method: str,
        path: str,
        *,
        query: str = "",
        headers: Mapping[str, str],
        body: bytes | None = None,
        timeout: aiohttp.ClientTimeout,
        decompress: bool = True,
    ) -> aiohttp.ClientResponse:
        """Returns once the status has come. The caller releases the response.

        A POST is never sent twice: a dropped connection may have delivered it, with its bill and its effects.
        """
        # llama-server hangs up unannounced after a stream, which would fail the connection's next request.
        # Without TLS, a connection for each stream costs little.
        pooled = self._base.scheme == "https" or not _ASKS_FOR_A_STREAM.search(body or b"")
        try:
            return await (await self._session(pooled)).request(
                method,
                _url(self._base, path, query),
                headers=headers,
                data=body,
                timeout=timeout,
                proxy=self._proxy,
                allow_redirects=False,
                auto_decompress=decompress,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> ModelError:
        """The library's own messages can quote a header or a reply, so only the kind is kept."""
        if isinstance(error, TimeoutError):
            return ModelError(f"the upstream {self.label} timed out", status=504)
        if isinstance(error, aiohttp.ClientConnectorError):
            return ModelError(
                f"cannot connect to the upstream {self.label} ({type(error).__name__}): "
                "check the URL, and that the server is running"
            )
        return ModelError(f"the upstream {self.label} broke off its reply ({type(error).__name__})")

    async def aclose(self) -> None:
        here = asyncio.get_running_loop()
        for (loop, _), (_, keeper) in list(self._sessions.items()):
            if loop is here:
                await keeper.aclose()
            elif loop.is_running():
                asyncio.run_coroutine_threadsafe(keeper.aclose(), loop)

    async def _session(self, pooled: bool) -> aiohttp.ClientSession:
        key = (asyncio.get_running_loop(), pooled)
        if key not in self._sessions:
            keeper = self._keep_session(*key)
            self._sessions[key] = (await anext(keeper), keeper)
        return self._sessions[key][0]

    async def _keep_session(self, loop: asyncio.AbstractEventLoop, pooled: bool) -> _Keeper:
        """A session belongs to one loop. A loop closes its generators as it ends, and so this session."""
        # Self-hosted servers drop a connection after 5 idle seconds.
        idle_seconds = 30 if self._base.scheme == "https" else 4
        # No pool limit, or held originals could starve probes. No cookies, or clients would share them.
        connector = aiohttp.TCPConnector(
            limit=0, force_close=not pooled, keepalive_timeout=idle_seconds if pooled else None
        )
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        try:
            yield session
        finally:
            self._sessions.pop((loop, pooled), None)
            await session.close()


@lru_cache(maxsize=64)
def _url(base: URL, path: str, query: str) -> URL:
    """`query` is already escaped. The base URL's own parameters win over it."""
    url = base.with_path(base.path + path)
    return URL(f"{url}?{query}", encoded=True).update_query(base.query)


def _base_url(text: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError("the upstream must be a base URL such as http://localhost:8080/v1")
    if url.user or url.password:
        raise ConfigError(f"the upstream URL must hold no password: put the key in {KEY_VARIABLE}")
    return url.with_path(url.path.rstrip("/") or "/v1", keep_query=True)


def key_in(variable: str) -> str | None:
    key = os.environ.get(variable, "").strip()
    if not key.isprintable():
        raise ConfigError(f"the key in {variable} holds a control character")
    return key or None


def _provider_key(url: URL, protocol: str) -> str | None:
    """A provider's usual variable goes only where its own client would send it, or to this machine."""
    for provider, host in _PROVIDERS.items():
        own_base = os.environ.get(f"{provider}_BASE_URL", "").rstrip("/")
        speaks_it = (provider == "ANTHROPIC") == (protocol == "anthropic")
        nearby = is_loopback(url.host) or f"{own_base}/".startswith(f"{url.origin()}/")
        if (url.scheme, url.host) == ("https", host) or (speaks_it and nearby):
            return key_in(f"{provider}_API_KEY")
    return None


def _proxy_for(url: URL) -> str | None:
    # Looked up once: aiohttp would do it in a thread for every request.
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.host or ""):
        return None
    return urllib.request.getproxies().get(url.scheme)
