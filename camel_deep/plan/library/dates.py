"""The `datetime` module."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any

from camel_deep.plan.heap import NONE, Value
from camel_deep.plan.library.table import (
    CLASS_MEMBERS,
    class_members,
    constructor,
    entry,
    members,
    native,
    native_methods,
    properties,
)
from camel_deep.plan.machine import Machine
from camel_deep.plan.site import Site

_LONGEST_PATTERN = 200
_LONGEST_ZONE_NAME = 64


def _strftime_cost(vm: Machine, moment: Any, format: Any = "") -> None:
    vm.reserve(1024 * len(format) if isinstance(format, str) else 0)


def _strptime_cost(vm: Machine, text: Any, format: Any) -> None:
    # Python reads dates with a regular expression of its own, which no limit could interrupt.
    if isinstance(text, str) and isinstance(format, str) and max(len(text), len(format)) > _LONGEST_PATTERN:
        raise ValueError(f"strptime() reads at most {_LONGEST_PATTERN} characters")


def _zone_cost(vm: Machine, offset: Any = None, name: Any = "") -> None:
    if isinstance(name, str) and len(name) > _LONGEST_ZONE_NAME:
        raise ValueError(f"the name of a time zone may have at most {_LONGEST_ZONE_NAME} characters")


constructor(timezone)(native(timezone, _zone_cost))
for _kind in (date, datetime, time, timedelta):
    constructor(_kind)(native(_kind))
for _kind in (date, datetime, time):
    native_methods(
        _kind,
        """isoformat replace weekday isoweekday isocalendar toordinal ctime date time timetz timestamp
        astimezone utcoffset tzname dst""",
    )
    native_methods(_kind, "strftime", _strftime_cost)
    class_members(_kind, "fromisoformat min max")
for _kind in (date, datetime):
    class_members(_kind, "fromordinal fromisocalendar fromtimestamp")
class_members(datetime, "combine")
class_members(datetime, "strptime", _strptime_cost)
class_members(timedelta, "min max")
class_members(timezone, "utc")
native_methods(timedelta, "total_seconds")
native_methods(timezone, "utcoffset tzname")
properties(date, "year month day")
properties(time, "hour minute second microsecond tzinfo")
properties(datetime, "hour minute second microsecond tzinfo")
properties(timedelta, "days seconds microseconds")
members("datetime")["UTC"] = UTC


def _now(site: Site, tz: Value = NONE) -> Value:
    zone = site.plain(tz)
    moment = site.vm.clock().astimezone(zone)
    return site.computed(moment if zone else moment.replace(tzinfo=None))


def _utcnow(site: Site) -> Value:
    return site.computed(site.vm.clock().astimezone(UTC).replace(tzinfo=None))


def _today(site: Site) -> Value:
    return site.computed(site.vm.clock().astimezone().date())


CLASS_MEMBERS[datetime].update(
    now=entry("now", _now), today=entry("now", _now), utcnow=entry("utcnow", _utcnow)
)
CLASS_MEMBERS[date].update(today=entry("today", _today))
