"""How far a call that is already running may go: which entries it lists, and which hosts it goes on to.

It gets to a place only if it would have run, with no more approval than it had, had it named that place.
"""

from __future__ import annotations

from collections.abc import Callable

from camel_deep.labels import Part
from camel_deep.paths import canonical_address, canonical_host
from camel_deep.policy.decide import ToolRules
from camel_deep.policy.match import catches, faults
from camel_deep.policy.request import Request
from camel_deep.policy.schema import Document, Rule


def hides(
    document: Document, rules: ToolRules, request: Request, path: str, borrowed: tuple[Rule, ...]
) -> bool:
    """Say whether a listing must leave out the entry at `path`.

    `borrowed` are restrictions on another tool that bind the entries, though they had no part in
    deciding the call.
    """
    request = _unspent(document, request)
    entry = request._replace(paths=(path,))
    named = {n: Part(path, p.label) for n, p in request.arguments.items() if n in request.tool.paths}
    renamed = entry._replace(arguments=request.arguments | named)
    caught = [rule for rule in rules.denies + rules.always + borrowed if catches(rule, renamed)]
    return not _extends(
        document, rules, request, caught, lambda rule: not any(faults(document, rule, entry, {}, entry=True))
    )


def reaches(document: Document, rules: ToolRules, request: Request, address: str, *, by_name: bool) -> bool:
    """Say whether a call may go on to a host or URL. With `by_name`, no wildcard will do."""
    try:
        host, address = canonical_host(address), canonical_address(address)
    except ValueError:
        return False
    request = _unspent(document, request)
    if by_name and address == host:
        onward = request._replace(hosts=(*request.hosts, host))
    else:
        onward = _redirected(request, address, host)

    def covers(rule: Rule) -> bool:
        named = rule.hosts is not None and host in rule.hosts.include
        return (named or not by_name) and not any(faults(document, rule, onward, {}))

    caught = [rule for rule in rules.denies + rules.always if catches(rule, onward)]
    return _extends(document, rules, request, caught, covers)


def _redirected(request: Request, address: str, host: str) -> Request:
    moved = {
        name: Part(address, part.label)
        for name, part in request.arguments.items()
        if name in request.tool.hosts and part.value is not None and not _spells(part.value, address)
    }
    sources = {name: found for name, found in request.sources.items() if name not in moved}
    return request._replace(arguments=request.arguments | moved, hosts=(host,), sources=sources)


def _spells(value: object, address: str) -> bool:
    """Say whether an argument is this address already, or a URL at this bare host."""
    try:
        return isinstance(value, str) and address in (value, canonical_host(value))
    except ValueError:
        return False


def _unspent(document: Document, request: Request) -> Request:
    """Forget all earlier calls, so that where this one gets to cannot tell of them."""
    sources = dict.fromkeys(request.arguments, document.cited_sources) if document.cited_sources else {}
    return request._replace(sources=sources, spent={}, repeated=frozenset())


def _extends(
    document: Document, rules: ToolRules, request: Request, caught: list[Rule], covers: Callable[[Rule], bool]
) -> bool:
    """`caught` are the restrictions on the new place, and `covers` tests a granting rule against it."""
    running = [rule for rule in rules.grants if not any(faults(document, rule, request, {}))]
    if not running:
        return False
    answered = [rule for rule in rules.always if catches(rule, request)]
    approved = bool(answered) or all(rule.kind == "ask" for rule in running)
    for rule in caught:
        if rule.kind == "deny" or not approved or (rule.limits_approval and rule not in answered):
            return False
    covering = list(filter(covers, rules.grants))
    for rule in covering:
        if not rule.is_stateful and (rule.kind == "allow" or (approved and not rule.limits_approval)):
            return True
    # The other rules may be used up, or want another approver. They count only if it makes no
    # difference which rule let the call run.
    return all(rule in covering for rule in running)
