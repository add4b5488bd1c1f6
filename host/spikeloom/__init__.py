"""A spiking neural network accelerator that learns on the chip."""

import lazy_loader

# The public names are in __init__.pyi, where editors and type checkers find them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
