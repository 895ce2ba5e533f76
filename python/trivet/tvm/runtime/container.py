"""Scripts import this without using it. Several outputs come as a plain tuple."""

from trivet.tvm._advice import advise

__getattr__ = advise(__name__)
