"""Exceptions and warning categories."""


class InputError(ValueError):
    """Invalid user input. The command line prints its message without a traceback."""


class DataError(InputError):
    """A data file is missing, damaged or ambiguous."""


class DataWarning(UserWarning):
    """The data is usable, but was adjusted or looks suspicious."""


class ConstantModelWarning(UserWarning):
    """The fitted model gives every input the same score."""


class ChanceWarning(DataWarning):
    """The fitted model ranks its held-out training bags no better than chance."""


class ShortcutWarning(DataWarning):
    """The bag size, or a column that is not a feature, predicts the label."""
