"""Scripts import this without using it. Trivet has no tensor expressions."""

from trivet.tvm._advice import advise

__getattr__ = advise(__name__)
