"""Requests and replies between processes, on authenticated connections."""

from connectors.rpc.connection import (
    MAX_REPLY_BYTES,
    PROTOCOL,
    Connection,
    connect,
    join_address,
    split_address,
)
from connectors.rpc.pool import ConnectionPool, Peer, Sent
from connectors.rpc.server import Listener, RpcServer

__all__ = [
    "MAX_REPLY_BYTES",
    "PROTOCOL",
    "Connection",
    "ConnectionPool",
    "Listener",
    "Peer",
    "RpcServer",
    "Sent",
    "connect",
    "join_address",
    "split_address",
]
