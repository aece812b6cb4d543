"""Who asked for a run, and whether an answer comes from someone who may give it."""

from __future__ import annotations

import json
import os
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from camel_deep.policy import Policy
    from camel_deep.runtime.run import Setup

UNNAMED = "on_ask"
"""Stands in the record for an `on_ask` that did not say who answered."""
_ADK = "adk:"


class Account(str):
    """The account that this process runs as. `claimed` is recorded beside it, and grants nothing."""

    login: str
    claimed: str | None

    def __new__(cls, claimed: str | None = None) -> Account:
        login = _login()
        account = super().__new__(cls, f"{claimed} ({login})" if claimed else login)
        account.login, account.claimed = login, claimed
        return account


def _login() -> str:
    """Not from USER, which anyone can set."""
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


def requesters_of(setup: Setup) -> list[str]:
    """Return every name of whoever starts a run, or none if a program does not say whom it acts for."""
    names = [] if setup.principal is None else [setup.principal]
    if setup.owner is not None:
        with suppress(ValueError, TypeError, KeyError):
            return [*names, _ADK + json.loads(setup.owner)["user"]]
        return [*names, setup.owner]
    return [*names, _login()] if names or isinstance(setup.approver, Account) else []


class People(NamedTuple):
    """The people of one run."""

    answering: str = UNNAMED
    """Who answers through `on_ask`, unless its answer names someone."""
    requesters: Sequence[str] = ()

    @property
    def is_known(self) -> bool:
        """Whether it is certain who answers through `on_ask`."""
        return isinstance(self.answering, Account)

    def refusal(self, policy: Policy, asks: Sequence[str], approver: str, waited: float) -> str | None:
        """Say why `approver` cannot approve a call that `asks` matched `waited` seconds ago."""
        terms = policy._approval(asks)
        name, aliases = None if approver == UNNAMED else approver, [approver]
        if isinstance(approver, Account):
            name, aliases = approver.login, [approver.login, approver.claimed or approver.login]
        is_requester = not set(map(_folded, aliases)).isdisjoint(map(_folded, self.requesters))
        return terms.refusal(name, name if is_requester else next(iter(self.requesters), None), waited)


def _folded(name: str) -> str:
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return unicodedata.normalize("NFKC", visible).casefold().strip().removeprefix(_ADK)
