"""The estimators, by family. In a family's package, a module `name` holds a method and `_name` a helper.

The families' `__init__.py` files import nothing, so that a run's source checksum covers only the method that it uses.
"""
