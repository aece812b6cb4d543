"""Where the browser may connect: wherever `browser_navigate` could go with all that the browser holds."""

from __future__ import annotations

from camel_deep.labels import Label, Origin, Part, Trust, join
from camel_deep.policy import Policy, Request, ToolFacts
from camel_deep.policy.match import argument_of
from camel_deep.tools.web.urls import Url, parse_url


class Reach:
    """It never changes, so the proxy's thread can use it."""

    def __init__(self, policy: Policy, navigation: Request, held: Label, permitted: tuple[str, ...]) -> None:
        """`navigation` is the last one that ran. The gate has let `held` go to the hosts in `permitted`."""
        self._policy = policy
        self._navigation = navigation
        self._laden = carrying(navigation, secrecy(held))
        self._permitted = permitted
        self._given: str = navigation.arguments["url"].value
        self._origin = parse_url(self._given).origin

    def admits(self, url: Url) -> bool:
        """Say whether the browser may connect to the scheme, host and port of `url`."""
        address = self._address(url)
        if not self._policy._reaches(self._navigation, address):
            return False
        # `reaches` takes its request as approved, and nobody was asked about this one.
        named = {"url": Part(address, self._laden.arguments["url"].label)}
        verdict = self._policy._decide(self._laden._replace(arguments=named, hosts=(url.host,)), {}).verdict
        if verdict == "ask":
            return url.host in self._permitted
        return verdict == "allow" and self._policy._reaches(self._laden, address)

    def is_named(self, url: Url) -> bool:
        """Say whether a rule that admits `url` spells out its host."""
        address = self._address(url)
        return all(self._policy._names_host(request, address) for request in (self._navigation, self._laden))

    def _address(self, url: Url) -> str:
        """The proxy sees no path inside TLS, so it judges a site by its root or by the page asked for."""
        return self._given if url.origin == self._origin else url.origin + "/"


def secrecy(label: Label) -> Label:
    """Return the classes and readers of `label`, without its loss of trust."""
    return Label.make(Trust.TRUSTED, label.classes, label.readers, label.origins, label.more_origins)


def carrying(request: Request, label: Label) -> Request:
    """Return `request` with `label` among its conditions."""
    arguments = {name: Part(value, join(own, label)) for name, (value, own) in request.arguments.items()}
    return request._replace(arguments=arguments, conditions=join(request.conditions, label))


def starting_label(policy: Policy, navigate: ToolFacts, agent: str) -> Label:
    """Return the label of a browser that has done nothing yet, which bounds the conditions of its first call.

    It has those classes of the browser's source that close no host, so starting with them costs nothing.
    """
    classes = policy._origin(navigate.name, None, None).classes
    for rule in policy._document.rules:
        if not rule.selects(navigate, agent):
            continue
        if rule.grants:
            url = argument_of(rule, "url") or rule
            classes = frozenset(c for c in classes if rule.flow.accepts.has(c) and url.flow.accepts.has(c))
        elif rule.carrying is not None:
            classes = frozenset(c for c in classes if not rule.carrying.has(c))
    return Label.of(Origin("the browser", classes=classes))
