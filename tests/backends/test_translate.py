"""A translated kernel gives what Python gives for the same function."""

import itertools

import pytest

from serrate.backends.cpu.kernel import Kernel, entry_points
from serrate.backends.cpu.strided import words
from serrate.backends.cpu.translate import translate


def compiled(function, *constants):
    text, parameters = translate(function, constants)
    text += entry_points("kernel", parameters)
    return Kernel("test", text, lambda: text).call


def _ordered(a, b):
    if a <= b:
        return a, b
    return b, a


def _first_divisor(n):
    for divisor in range(2, n):
        if n % divisor == 0:
            return divisor
    return -1


def expressions(begin, end, scale, a, b):
    low, high = _ordered(a, b)
    a, b = b, a
    mixed = ((a and b) or end) + (not a) + (a > b) - -low * scale + (high << 2 ^ low >> 1 & 5 | 8)
    return mixed + min(a, 2) * max(b, -1) + (a if b != 0 else 7) + (scale or a)


def control(begin, end, scale, a, b):
    total = steps = 0
    for i in range(a, end, 2):
        while True:
            steps += 1
            if steps > i + b:
                break
            elif scale:
                total += steps // 2
        end -= 1  # the range was fixed when the loop began
        total += _first_divisor(i)
    half = 0.0
    while half < 2:
        half += 0.5
        total -= 1
    return total * 100 + end


@pytest.mark.parametrize("scale", [0, 3])
@pytest.mark.parametrize("function", [expressions, control])
def test_equals_python(function, scale):
    run = compiled(function, scale)
    for end, a, b in itertools.product([0, 11], range(-3, 4), range(-3, 4)):
        assert run(words(end, a, b)) == function(0, end, scale, a, b)


def unsupported(begin, end):
    return [begin, end]


def mistyped(begin, end):
    total = 0
    total += 0.5
    return total


def half_returning(begin, end):
    if end:
        return None
    return 7


def downward(begin, end):
    for i in range(end, 0, -1):
        begin += i
    return begin


def too_wide(begin, end):
    return end < 1 << 63


def dividing(begin, end):
    return end / 2


def calling(begin, end):
    return abs(end)


@pytest.mark.parametrize(
    "function", [unsupported, mistyped, half_returning, downward, too_wide, dividing, calling]
)
def test_what_it_cannot_translate_is_refused(function):
    with pytest.raises((SyntaxError, TypeError), match=r"a kernel|every path"):
        compiled(function)
