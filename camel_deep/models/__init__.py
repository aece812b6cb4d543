"""The planner, the quarantined model and the providers behind them. Importing this loads no SDK."""

from camel_deep.models.errors import ModelError, NotEnoughInformation
from camel_deep.models.model import Model, Usage
from camel_deep.models.specs import open_model

__all__ = ["Model", "ModelError", "NotEnoughInformation", "Usage", "open_model"]
