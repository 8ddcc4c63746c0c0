# SPDX-License-Identifier: BSD-3-Clause
"""Usage: check_icrc.py FILE.pcap. Fails unless it has RoCE frames and every ICRC is right."""
import struct
import sys
import zlib

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether  # noqa: F401 (so that rdpcap knows the link type)
from scapy.utils import rdpcap


def ipv6_icrc(packet):
    """Scapy masks only IPv4, so this follows annex A17 of the InfiniBand specification."""
    data = bytearray(packet[:-4])
    data[0] |= 0x0F
    for at in (1, 2, 3, 7, 46, 47, 52):
        data[at] = 0xFF
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + data))


def main(path):
    frames = [frame for frame in rdpcap(path) if BTH in frame]
    for frame in frames:
        packet = frame[IP if IP in frame else IPv6].original
        icrc = frame[BTH].compute_icrc(None) if IP in frame else ipv6_icrc(packet)
        if icrc != packet[-4:]:
            return f"ICRC {packet[-4:].hex()} should be {icrc.hex()}: {frame.summary()}"
    print(len(frames), "frames")
    return 0 if frames else "no RoCE frames"


sys.exit(main(sys.argv[1]))
