"""The PyTorch front end. Nothing imports it until a source or `torch.compile` asks for it.

Every kind of source becomes a `Program`, by way of `torch.export`, and `convert` builds its graph.
"""
