"""What each command does, as a keyword function in a module of the command's name."""

from pkgutil import iter_modules

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, [each.name for each in iter_modules(__path__)])
