"""The names of automatic groups."""

from collections.abc import Iterable, Mapping, Sequence

from mlflow_shapalign.analysis.groups.exact_dependencies import SEPARATOR

_NAMED_MEMBERS = 3


def group_names(
    groups: Iterable[list[str]], columns: Sequence[str], taken: Iterable[str]
) -> list[str]:
    """A name for each list of members, which is that of no column and no other group."""
    used, names = {*columns, *taken}, []
    for members in groups:
        name = _name(members, columns)
        while name in used:
            name += " (group)"
        used.add(name)
        names.append(name)
    return names


def after_leaders(
    groups: Mapping[str, list[str]],
    given: Iterable[str],
    columns: Sequence[str],
    importance: Mapping[str, float],
) -> dict[str, str]:
    """New names for the automatic groups, with the most important members first."""
    given = set(given)
    ranked = {
        name: sorted(members, key=lambda member: (-importance[member], member))
        for name, members in groups.items()
        if len(members) > 1 and name not in given
    }
    return dict(zip(ranked, group_names(ranked.values(), columns, given), strict=True))


def _name(members: list[str], columns: Sequence[str]) -> str:
    """The word that the members, and only they, start with. Otherwise a list of them."""
    for separator in reversed(list(SEPARATOR.finditer(members[0], 1))):
        prefix = members[0][: separator.end()]
        if {name for name in columns if name.startswith(prefix)} == set(members):
            return members[0][: separator.start()]
    if len(members) <= _NAMED_MEMBERS:
        return " + ".join(members)
    return f"{members[0]} + {members[1]} + {len(members) - 2} more"
