"""What natjax raises. Each message says what was found, where, and what to do."""


class NatjaxError(Exception):
    """The base of every error that natjax raises on purpose."""


class DataError(NatjaxError, ValueError):
    """Rows or evidence that cannot be read as states of the variables."""


class ModelError(NatjaxError, ValueError):
    """A network or a local model that is not a probability distribution."""


class OptionError(NatjaxError, ValueError):
    """An argument that is out of range, misspelt or in conflict with another."""


class FormatError(NatjaxError, ValueError):
    """A model file that cannot be read, or a network that a format cannot hold."""


class LimitError(NatjaxError, ValueError):
    """Work past a stated limit, refused before it is begun."""


class ImpossibleEvidenceError(NatjaxError, ValueError):
    """Evidence to which the network gives probability 0."""


class NotConvergedError(NatjaxError, RuntimeError):
    """An iterative answer that cannot be trusted."""


class NatjaxWarning(UserWarning):
    """Something that natjax did on the user's behalf, such as leaving a column out."""
