"""Controllable text generation with PPVAE (Duan et al., ACL 2020). docs/api.md shows the way in.

`__init__.pyi` lists the public API. Each name is imported on first use, since JAX is slow to.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
