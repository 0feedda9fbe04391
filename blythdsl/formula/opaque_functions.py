"""Functions with no closed form, and all that they can tell the rest of the core."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from blythdsl.formula.nodes import Formula
from blythdsl.numerics.arrays import EPSILON


class Opaque:
    """The function of an `opaque` node. It must be hashable, and gives NaN where it has no value.

    A subclass defines `__call__` or `with_error`. Each default below claims nothing, so what is
    left out can cost speed or an answer, or lower its evidence.
    """

    name: str = "f"
    """For messages."""
    selects: bool = False
    """Whether its value is always that of one argument, whose ties it then keeps."""
    is_cheap: ClassVar[bool] = False
    """Whether it costs about what lgamma does, and so is worth evaluating at every node."""
    watch: Any = None
    """Of an expression with queries in it: the record of what they have compared so far."""

    def __call__(self, *args: Any) -> Any:
        """The values on arrays, element by element."""
        if not self.states_errors:
            raise NotImplementedError("an opaque function defines `__call__` or `with_error`")
        return self.with_error(*args)[0]

    def with_error(self, *args: Any) -> tuple[Any, Any]:
        """The values and their absolute errors, for a function that finds both together."""
        values = np.asarray(self(*args))
        return values, self.error(values, args, [0.0] * len(args))

    def error(self, values: Any, args: Sequence[Any], errors: Sequence[Any]) -> Any:
        """Otherwise the error of the values, given the arguments and their errors."""
        return 2 * EPSILON * abs(values) if values.dtype == float else 0.0

    @property
    def is_indicator(self) -> bool:
        """Whether it is 0 or 1, with an error of 1 where that is in doubt."""
        return False

    @property
    def log(self) -> Callable[..., Any] | None:
        """Of a positive function: its logarithm, which does not underflow."""
        return None

    @property
    def complement(self) -> Opaque | None:
        """Of a probability that has a `log`: one less it, without the cancellation."""
        return None

    @property
    def edges(self) -> Any:
        """Its kinks and jumps in its first argument, or None if they are not known."""
        return None

    @property
    def inverses(self) -> Sequence[Opaque]:
        """Functions from a value to the first arguments that give it, or to NaN."""
        return ()

    @property
    def unrounded(self) -> Callable[..., Any] | None:
        """Of a function with whole values: a continuous one, of which it is the ceiling."""
        return None

    def look_closer(self) -> bool:
        """Add to `edges` what the values so far have stepped over, and say if there was any."""
        return False

    def parts(self) -> Sequence[Formula]:
        """Formulas inside it, whose features may be its own."""
        return ()

    def outline(self, *args: Formula) -> Formula | None:
        """An equal formula, with a variable of its own for each part that has none."""
        return None

    def textbook(self, *args: Any) -> Formula | None:
        """An equal formula for analysis, which would lose digits if it were evaluated."""
        return None

    def slope(self, args: Sequence[Formula], slopes: Sequence[Formula]) -> Formula | None:
        """Its derivative, from its arguments and theirs."""
        return None

    def tail(self, *args: Any) -> Formula | None:
        """`tail(point, side, *args)`: a formula that it is asymptotic to at a first argument.

        Without one, convergence is judged from its values at many scales.
        """
        return None

    def enclose(self, *args: Any) -> Any:
        """Its interval `Bounds`, from those of its arguments."""
        raise NotImplementedError

    # Callers ask these first, where even preparing the arguments has a cost.

    @property
    def states_errors(self) -> bool:
        return type(self).with_error is not Opaque.with_error

    @property
    def has_bounds(self) -> bool:
        return type(self).enclose is not Opaque.enclose

    @property
    def has_tail(self) -> bool:
        return type(self).tail is not Opaque.tail

    @property
    def has_inverses(self) -> bool:
        return type(self).inverses is not Opaque.inverses


@dataclass(frozen=True)
class PlainFunction(Opaque):
    """A callable of which nothing else is known."""

    function: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)
