"""Mathematics that knows nothing of trials. Outcome types may use the names in __init__.pyi."""

import lazy_loader

# Each is imported when it is first used, so that recording an outcome does not wait for SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
