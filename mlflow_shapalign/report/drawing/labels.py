"""Short labels for long names. Different names get different labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby, takewhile

# After a separator, and before a capital inside a word.
_WORD_END = re.compile(r"(?<=[\s_/])(?=[^\s_/])|(?<=[a-z]{2}\.)|(?<=[a-z]{2})(?=[A-Z])")


def words_of(name: str) -> list[str]:
    """The parts of a name, with their separators."""
    return list(filter(None, _WORD_END.split(name)))


def labels_of(names: Iterable[str], characters: int) -> dict[str, str]:
    unique = list(dict.fromkeys(names))
    return dict(zip(unique, distinct(unique, characters), strict=True))


def with_labels(sentence: str, labels: Mapping[str, str]) -> str:
    """The sentence with each quoted name replaced by its label."""
    for name, label in labels.items():
        if label != name:
            sentence = sentence.replace(repr(name), repr(label))
    return sentence


def distinct(names: list[str], characters: int) -> list[str]:
    """Shorten each name, keeping what tells it from the others. Number any that still match."""
    uses = Counter(word for name in names if len(name) > characters for word in set(words_of(name)))
    plain = [_telling_words(name, uses, characters) for name in names]
    names_of = defaultdict(set)
    for name, label in zip(names, plain, strict=True):
        names_of[label].add(name)
    labels = []
    for name, label in zip(names, plain, strict=True):
        twins = names_of[label] - {name}
        shared = max((_shared_start(name, twin) for twin in twins), default=0)
        labels.append(_around(name, shared, characters) if twins else label)
    counts = Counter(labels)
    return [
        label if counts[label] == 1 else f"{_ends(label, characters - 3)} #{row}"
        for row, label in enumerate(labels, 1)
    ]


def _telling_words(name: str, uses: Counter[str], characters: int) -> str:
    """Shorten a name to its rarest words, its first word and their neighbours, or to its ends."""
    words = words_of(name)
    if len(name) <= 1.5 * characters or len({uses[word] for word in words}) == 1:
        return _ends(name, characters)
    places, commonest = range(len(words)), max(uses[word] for word in words)
    rarest = min(places, key=lambda at: uses[words[at]])
    label, kept = _ends(name, characters), set()
    for at in sorted(
        places, key=lambda at: (uses[words[at]] == commonest, at > 0, abs(at - rarest))
    ):
        kept.add(at)
        runs = groupby(places, kept.__contains__)
        longer = "".join("".join(words[i] for i in run) if keep else "…" for keep, run in runs)
        if len(longer) > characters:
            break
        label = longer
    return label


def _shared_start(a: str, b: str) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))))


def _ends(name: str, characters: int) -> str:
    if len(name) <= characters:
        return name
    head = characters // 2
    return f"{name[:head]}…{name[len(name) - (characters - head - 1) :]}"


def _around(name: str, position: int, characters: int) -> str:
    """The start of the name, and the part around `position`."""
    head = characters // 3
    length = characters - head - 2
    start = max(head, position - length // 2)
    stop = start + length
    return f"{name[:head]}…{name[start:stop]}{'…' if stop < len(name) else ''}"
