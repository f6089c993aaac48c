"""Requests to a host that a stranger has named, which must never reach an internal address."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address, ip_address, ip_network

import httpx2

_DNS_THREADS = 8
_MAX_ADDRESSES = 4
# Outside it lie the forms that wrap an IPv4 address, but for 6to4.
_GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` passes these: protocol assignments, Azure's host services, and 6to4.
_ALSO_INTERNAL = tuple(map(ip_network, ("192.0.0.0/24", "168.63.129.16/32", "2002::/16")))


def is_public(text: str) -> bool:
    address = ip_address(text)
    is_unicast = isinstance(address, IPv4Address) or address in _GLOBAL_UNICAST
    is_listed = any(address in network for network in _ALSO_INTERNAL)
    return address.is_global and is_unicast and not (address.is_multicast or is_listed)


def addresses_of(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class PublicWeb:
    """It uses a bare transport, which has no redirects, proxies or cookies."""

    def __init__(self) -> None:
        # Connections are pooled by address, so a kept one would vouch for another host's name.
        self._transport = httpx2.AsyncHTTPTransport(
            limits=httpx2.Limits(max_keepalive_connections=0)
        )
        # A slow look-up cannot be cancelled, so it gets no thread that other work needs.
        self._dns = ThreadPoolExecutor(_DNS_THREADS, "dns")

    async def get(self, host: str, path: str, headers: dict[str, str]) -> httpx2.Response:
        """Over HTTPS, with the body unread. The caller sets the time limit.

        It connects to the address that it has checked, as a second look-up could give another.
        """
        found = await asyncio.get_running_loop().run_in_executor(self._dns, addresses_of, host)
        for address in list(filter(is_public, found))[:_MAX_ADDRESSES]:
            request = httpx2.Request(
                "GET",
                httpx2.URL(scheme="https", host=address, path=path),
                headers=headers | {"Host": host},
                extensions={"sni_hostname": host},
            )
            with suppress(httpx2.ConnectError):
                return await self._transport.handle_async_request(request)
        raise httpx2.ConnectError(f"{host} has no public address that answers")
