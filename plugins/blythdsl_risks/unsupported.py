"""How a reduction or a method declines a problem."""

from __future__ import annotations

from blythdsl.decisions import Setting
from blythdsl.errors import Unverified


class Unsupported(Unverified):
    """The problem is for another backend. The table gives the message as the reason."""


def require_one_parameter(setting: Setting) -> None:
    """For the methods that integrate along one parameter, and search along one action."""
    if len(setting.parameters) != 1:
        raise Unsupported("the model has several parameters")
    if setting.action.size is not None:
        raise Unsupported("the action is a list")


def require_one_observation(setting: Setting) -> None:
    """For those of them that also work along the line of one observation."""
    require_one_parameter(setting)
    if len(setting.observations) != 1:
        raise Unsupported("the model has several observations")


def require_several(setting: Setting) -> None:
    """For the methods that cut a problem down to single integrals: they would only repeat one."""
    if len(setting.parameters) == len(setting.observations) == 1 and setting.action.size is None:
        raise Unsupported("one parameter and one observation leave nothing to reduce")
