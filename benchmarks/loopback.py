"""Linux's loopback interface, as the network of a local cluster."""

import ctypes
import fcntl
import socket
import struct
from pathlib import Path

_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1


def make_private() -> bool:
    """Gives this thread and all that it starts a network of just their own loopback.

    Nobody else can then reach TensorFlow's servers, which listen on every interface, or add to the
    traffic. It takes root's rights; without them, the result is False and nothing changes.
    """
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
        return False
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    return True


def bytes_sent() -> int:
    """Counts the bytes since the interface came up, packet headers included."""
    lines = Path("/proc/thread-self/net/dev").read_text().splitlines()
    return next(int(x.split(":")[1].split()[0]) for x in lines if x.strip().startswith("lo:"))
