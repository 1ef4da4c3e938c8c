"""The HTTP service: the public API, behind tokens."""

from trialalloc.service.app import create_app

__all__ = ["create_app"]
