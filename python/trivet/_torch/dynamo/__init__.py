"""The back end of `torch.compile`, which finds it through the package's entry point."""

from trivet._torch.dynamo.compiled import backend

__all__ = ["backend"]
