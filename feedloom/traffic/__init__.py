"""Seeded, invented traffic for the demo, the tests and the benchmarks."""

from feedloom.traffic.bursts import Burst
from feedloom.traffic.fanout import FanoutWorkload
from feedloom.traffic.network import Traffic

__all__ = ["Burst", "FanoutWorkload", "Traffic"]
