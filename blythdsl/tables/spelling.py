"""Names and labels that are nearly the same, and so probably meant to be."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from blythdsl.errors import spelling_hint
from blythdsl.formula import Formula, const, substitute, var, walk
from blythdsl.formula.labels import by_value, label_of
from blythdsl.objects.context import Context
from blythdsl.tables.codes import Coded
from blythdsl.tables.columns import Frame
from blythdsl.tables.dates import has_later_times, looks_like_date, moments

_LABELS_SEARCHED = 500


def spelling_key(label: str) -> str:
    """What labels share that differ only in case, spacing, width or a last point."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def column_meant(context: Context, name: str, columns: Iterable[str]) -> str:
    """The name itself, unless exactly one column has it, in another letter case."""
    matches = [column for column in columns if column.casefold() == name.casefold()]
    if len(matches) != 1 or matches[0] == name:
        return name
    context.note(f"`{name}` is taken to be the column `{matches[0]}`")
    return matches[0]


class Spellings:
    """The labels of a whole column as it was read, whichever of its rows a table still has."""

    def __init__(self, column: str, coded: Coded | None) -> None:
        self.column = column
        self._levels, self._date_order = (coded.levels, coded.date_order) if coded else ((), None)

    @cached_property
    def _by_lower_case(self) -> dict[str, str]:
        """Empty if case matters in this column, as with the genotypes AA, Aa and aa."""
        texts = {level for level in self._levels if isinstance(level, str)}
        folded = {text.casefold(): text for text in texts}
        return folded if len(folded) == len(texts) else {}

    def own(self, label: Any) -> Any:
        """The label as the column spells it."""
        if not isinstance(label, str):
            return self._by_value.get(label, label)
        if not self._levels:
            return by_value(label)
        if label in self._known:
            return label
        if label.endswith(".0") and by_value(label) is not label:
            return by_value(label)
        return self._by_lower_case.get(label.casefold()) or self._as_date(label)

    def _as_date(self, label: str) -> str:
        """A date in the file's spelling, as its column now has it."""
        if not looks_like_date(label):
            return label
        found = moments([label], self._date_order)
        return own if found.known[0] and (own := found.labels()[0]) in self._known else label

    @cached_property
    def _known(self) -> frozenset[Any]:
        return frozenset(self._levels)

    @cached_property
    def _by_value(self) -> dict[Any, str]:
        """Labels such as "0.50", under their numbers, where no other label has that value."""
        padded = [level for level in self._levels if by_value(level) is not level]
        uses = Counter(by_value(label_of(x)) for x in self._levels if padded and x is not None)
        return {by_value(level): level for level in padded if uses[by_value(level)] == 1}

    def note(self, context: Context, written: Iterable[Any]) -> None:
        changed = [label for label in dict.fromkeys(written) if self.own(label) != label]
        if changed:
            more = f", and so for {len(changed) - 1:,} more" if changed[1:] else ""
            first, own = changed[0], self.own(changed[0])
            context.note(f'"{first}" is taken to be the label "{own}" of `{self.column}`{more}')


def with_labels_meant(
    context: Context, formula: Formula, spellings: Callable[[Formula], Spellings]
) -> Formula:
    """The formula with each label that is compared with a column spelled as that column has it."""
    tests: dict[Formula, list[tuple[Formula, str]]] = {}
    for node in walk(formula):
        if node.op in ("eq", "ne"):
            side, label = sorted(node.args, key=lambda arg: arg.is_constant)
            if label.is_constant and isinstance(label.value, str) and side.op in ("var", "if"):
                tests.setdefault(side, []).append((node, label.value))
    changes: dict[Formula, Formula] = {}
    for side, compared in tests.items():
        known, written = spellings(side), {label for _, label in compared}
        # Beside "North" itself, "north" can only be meant as another label.
        others = [(node, label) for node, label in compared if known.own(label) not in written]
        others = [(node, label) for node, label in others if not looks_like_date(label)]
        known.note(context, [label for _, label in others])
        changes |= {
            node: Formula(node.op, (side, const(known.own(label)))) for node, label in others
        }
    return substitute(formula, changes) if changes else formula


def labels_meant(
    context: Context | None, labels: Iterable[Any], columns: Sequence[Spellings]
) -> list[Any]:
    """Labels, or joint labels, as the columns spell them. One that is written twice stays."""
    written, width = dict.fromkeys(labels), len(columns)
    parts = {label: label if isinstance(label, tuple) else (label,) for label in written}
    meant = {
        label: tuple(map(Spellings.own, columns, own)) if len(own) == width else own
        for label, own in parts.items()
    }
    uses = Counter(meant.values())
    changed = dict.fromkeys(k for k in written if uses[meant[k]] == 1 and meant[k] != parts[k])
    if context:
        for place, column in enumerate(columns):
            column.note(context, [parts[label][place] for label in changed])
    return [(meant[k] if width > 1 else meant[k][0]) if k in changed else k for k in written]


class ByLabel(dict[Any, Any]):
    """A map from the labels of some `columns`. It knows them in another letter case too."""

    columns: Sequence[Spellings] = ()

    def __missing__(self, label: Any) -> Any:
        (own,) = labels_meant(None, [label], self.columns)
        if own not in self:
            raise KeyError(label)
        return self[own]

    def spelled_like(self, context: Context, written: Iterable[Any]) -> dict[Any, Any]:
        labels = list(written)
        if all(label in self for label in labels):
            return self
        spelling = dict(zip(labels_meant(context, labels, self.columns), labels, strict=True))
        return {spelling.get(label, label): value for label, value in self.items()}

    @staticmethod
    def names(entries: dict[Any, Any]) -> list[str]:
        """A name for each part of a map's labels: that of its column, if it came from a table."""
        if isinstance(entries, ByLabel) and entries.columns:
            return [each.column for each in entries.columns]
        first = next(iter(entries), None)
        return (
            [f"label_{k + 1}" for k in range(len(first))] if isinstance(first, tuple) else ["label"]
        )


def spelling_notes(frame: Frame, formulas: Sequence[Formula]) -> Iterator[str]:
    """Sentences on the near misses among the labels that the formulas use."""
    tests = [node.args for node in walk(*formulas) if node.op in ("eq", "ne")]
    yield from _midnights(frame, formulas)
    used = {name for formula in formulas for name in formula.variables}
    for name in sorted(used & frame.columns.keys()):
        column = frame.columns[name]
        if not isinstance(column.content, Coded) or len(column.content.levels) > _LABELS_SEARCHED:
            continue
        levels = [level for level in column.content.levels if isinstance(level, str)]
        compared = [sides for sides in tests if var(name) in sides]
        written = [side.value for sides in compared for side in sides if side.is_constant]
        unwritten = [level for level in levels if level not in written]
        for label in written:
            is_absent = (
                isinstance(label, str) and label not in levels and not looks_like_date(label)
            )
            if is_absent and (hint := spelling_hint(label, unwritten)):
                yield f'no row of `{name}` is "{label}"; ' + hint.replace("`", '"')
        # In a column from a file, `read` has already settled these.
        if not column.from_file:
            yield from _clashes(name, levels)


def _midnights(frame: Frame, formulas: Sequence[Formula]) -> Iterator[str]:
    """Comparisons that would change if a date stood for its whole day."""
    for node in walk(*formulas):
        sides = {"lt": [node.args[::-1]], "le": [node.args]}.get(node.op, [])
        for column, day in [node.args, node.args[::-1]] if node.op in ("eq", "ne") else sides:
            if column.op == "var" and day.is_constant and looks_like_date(day.value):
                content = (
                    frame.columns[column.value].content if column.value in frame.columns else None
                )
                if isinstance(content, Coded) and has_later_times(content, day.value):
                    yield (
                        f"{day} is the midnight that starts that day, and `{column}` has later "
                        "times on it; to take the whole day, compare with the next one"
                    )


def _clashes(name: str, levels: Sequence[str]) -> Iterator[str]:
    first: dict[str, str] = {}
    for level in levels:
        if (other := first.setdefault(spelling_key(level), level)) != level:
            yield f'`{name}` has both "{other}" and "{level}", which count as different labels'
