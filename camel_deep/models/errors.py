"""How a request to a model fails."""


class ModelError(Exception):
    """A model could not be reached, or gave no usable reply. The message names the cause and the fix.

    The message holds no key, but it can quote a provider, and a provider can echo the request. Show
    it to the person, never to the planner.
    """


class ReplyCutOff(ModelError):
    """The reply reached the token limit. None of it is used."""


class InputTooLong(ModelError):
    """The request does not fit in the model's window."""


class ModelDenied(ModelError):
    """The policy's `[[model]]` rules keep a request from a model. Nothing was sent."""


class NotEnoughInformation(Exception):
    """The data given to `extract` does not hold the answer."""
