"""Numbers, with `math`, `decimal` and `statistics`."""

from __future__ import annotations

import builtins
import decimal
import math
import statistics
from decimal import Decimal
from typing import Any

from camel_deep.plan.heap import Value
from camel_deep.plan.library.operators import power_cost, scan_cost, series_cost
from camel_deep.plan.library.table import (
    class_members,
    constructor,
    function,
    members,
    native,
    native_functions,
    native_methods,
    properties,
)
from camel_deep.plan.machine import Machine
from camel_deep.plan.site import Site
from camel_deep.plan.values import Does

for _kind in (int, float, complex, range):
    constructor(_kind)(native(_kind))
native_functions(builtins, "abs divmod bin oct hex")


@constructor(slice, Does.SLICES)
def _slice(site: Site, /, *bounds: Value) -> Value:
    return site.computed(slice(*site.plain_each(bounds)))


def _pow_cost(vm: Machine, base: Any = None, exp: Any = None, mod: Any = None) -> None:
    if isinstance(exp, int) and isinstance(mod, int):
        vm.expect_work((exp.bit_length() + mod.bit_length()) * (mod.bit_length() // 12) ** 2)
    else:
        power_cost(vm, base, exp)


def _round_cost(vm: Machine, number: Any = None, ndigits: Any = None) -> None:
    if isinstance(number, int) and isinstance(ndigits, int):
        vm.check_bits(-ndigits * 4)


native_functions(builtins, "pow", _pow_cost)
native_functions(builtins, "round", _round_cost)


def _to_bytes_cost(vm: Machine, number: int, length: Any = 1, *_: Any, **__: Any) -> None:
    vm.reserve(length if isinstance(length, int) else 0)


native_methods(int, "bit_length bit_count as_integer_ratio conjugate is_integer")
native_methods(int, "to_bytes", _to_bytes_cost)
native_methods(float, "is_integer as_integer_ratio hex conjugate")
native_methods(complex, "conjugate")
class_members(int, "from_bytes", iterates=True)
class_members(float, "fromhex")
properties(int, "real imag numerator denominator")
properties(float, "real imag")
properties(complex, "real imag")
properties(range, "start stop step")
properties(slice, "start stop step")


native_methods(range, "index count", scan_cost)

native_functions(
    math,
    """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh degrees erf erfc exp exp2 expm1 fabs
    floor fmod frexp gamma gcd hypot isclose isfinite isinf isnan isqrt ldexp lgamma log log10 log1p log2 modf
    pow radians remainder sin sinh sqrt tan tanh trunc""",
)
native_functions(math, "fsum dist", iterates=True)
members("math").update(pi=math.pi, e=math.e, tau=math.tau, inf=math.inf, nan=math.nan)


def _factorial_cost(vm: Machine, n: Any = None, k: Any = None) -> None:
    if isinstance(n, int) and n > 2:
        vm.check_bits((min(k, n) if isinstance(k, int) else n) * max(1, n.bit_length() - 3))


def _comb_cost(vm: Machine, n: Any = None, k: Any = None) -> None:
    if isinstance(n, int) and isinstance(k, int) and 0 < k < n:
        fewer = min(k, n - k)
        vm.check_bits(fewer * max(1, (n // fewer).bit_length() - 1))


def _product_cost(vm: Machine, factors: Any, start: Any = 1) -> None:
    factors = [start, *factors]
    if any(isinstance(factor, str | bytes) or hasattr(factor, "__len__") for factor in factors):
        raise TypeError("math.prod() takes numbers")
    bits = sum(math.log2(abs(factor)) for factor in factors if isinstance(factor, int) and factor)
    vm.check_bits(bits)
    vm.expect_work(len(factors) * int(bits) // 8)


def _lcm(vm: Machine, *numbers: Any) -> None:
    result = 1
    for number in numbers:
        result = math.lcm(result, number)
        vm.check_bits(result.bit_length())
        vm.check_clock()


native_functions(math, "factorial perm", _factorial_cost)
native_functions(math, "comb", _comb_cost)
native_functions(math, "prod", _product_cost, iterates=True)
native_functions(math, "lcm", _lcm)

constructor(Decimal)(native(Decimal))
class_members(Decimal, "from_float")
native_methods(
    Decimal,
    """adjusted as_integer_ratio as_tuple compare copy_abs copy_negate copy_sign is_finite is_infinite
    is_nan is_signed is_zero max min normalize quantize scaleb to_integral to_integral_value""",
)
native_methods(Decimal, "exp ln log10 sqrt", series_cost)
members("decimal").update({name: name for name in dir(decimal) if name.startswith("ROUND_")})
for _error in (decimal.DecimalException, decimal.InvalidOperation, decimal.DivisionByZero):
    constructor(_error)(native(_error))


def _statistic(name: str) -> None:
    def cost(vm: Machine, *arguments: Any, n: Any = 0, **named: Any) -> None:
        parts = n if isinstance(n, int) and n > 0 else 0
        vm.spend(4 * parts)
        given = [part if hasattr(part, "__len__") else [part] for part in (*arguments, *named.values())]
        samples = [sample for sample in given if sample not in ([None], "inclusive", "exclusive")]
        vm.spend(2 * sum(map(len, samples)))
        _sample_cost(vm, name, [number for sample in samples for number in sample], parts)

    function(f"statistics.{name}", Does.NESTS if name in _ORDINAL else Does.NOTHING)(
        native(getattr(statistics, name), cost, iterates=True)
    )


def _sample_cost(vm: Machine, name: str, sample: list[Any], parts: int) -> None:
    """Pay for exact fractions, which are slow, and far slower for long numbers."""
    bits = 0
    for number in sample:
        if isinstance(number, Decimal):
            bits = max(bits, 4 * abs(number.adjusted()), 4 * len(number.as_tuple().digits))
        elif isinstance(number, int):
            bits = max(bits, number.bit_length())
        elif not isinstance(number, float) and name not in _ORDINAL:
            raise TypeError(f"{name}() takes numbers")
    vm.expect_work((len(sample) + parts) * (2000 + (bits // 8) ** 2))
    if name in ("mode", "multimode"):
        vm.expect_hashing(sample)


_ORDINAL = ("median", "median_low", "median_high", "mode", "multimode")
_MOMENTS = ("mean", "fmean", "geometric_mean", "stdev", "pstdev", "variance", "pvariance")
for _name in (*_ORDINAL, *_MOMENTS, "quantiles", "correlation", "covariance"):
    _statistic(_name)
members("statistics")["StatisticsError"] = statistics.StatisticsError
