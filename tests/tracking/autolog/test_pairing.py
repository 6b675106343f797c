"""In a script, a word is a model and a number is a hold-out.

The hold-outs 1 to 7 share a context and a name, and 8 and 9 each have another.
"""

from itertools import product

import pytest

from mlflow_shapalign.tracking.autolog.pairing import HoldOutEvent, ModelEvent, pair


def paired(script):
    """Each model's hold-out. As in the hook, a model keeps the first that it is given."""
    models, hold_outs, given = [], [], {}
    for step in [*script.split(), None]:
        if step and step.isdigit():
            hold_outs.append(HoldOutEvent(max(step, "7"), step))
        elif step:
            models.append(ModelEvent(step, len(hold_outs)))
        for number, found in enumerate(pair(models, hold_outs, finished=step is None)):
            if isinstance(found, int):
                given.setdefault(number, hold_outs[found].digest)
    return " ".join(given.get(number, "-") for number in range(len(models)))


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("a", "-"),
        ("a b 1 2", "1 1"),
        ("1 2 a b 3", "2 2"),
        ("a 1 a", "1 1"),
        ("a 1 b", "1 1"),
        ("a 1 b 2 c 3", "1 2 3"),
        ("1 a 2 b 3 c", "1 2 3"),
        ("1 m 2 m 3 m 4", "1 2 3"),
        ("1 a b 2 a b 3 a b", "1 1 2 2 3 3"),
        ("a b 1 a b 2 a b 3", "1 1 2 2 3 3"),
        ("1 m 2 m 3 m final", "1 2 3 -"),
        ("1 m 2 m 3 m 9 final", "1 2 3 9"),
        ("1 m 2 m 3 m final 9", "1 2 3 9"),
        ("m 1 m 2 m 3 final", "1 2 3 -"),
        ("m 1 m 2 m 3 final 9", "1 2 3 9"),
        ("m 1 m 2 m 3 9 final", "1 2 3 9"),
        ("base 1 m 2 m 3 m", "1 1 2 3"),
        ("base 9 1 m 2 m 3 m", "9 1 2 3"),
        ("base 9 m 1 m 2 m 3", "9 1 2 3"),
        ("9 base 1 m 2 m 3 m", "9 1 2 3"),
        ("9 m 1 m 2 m 3", "9 2 3"),
        ("m 1 m 1 m", "1 1 1"),
        ("1 m m 2 m m", "1 1 2 2"),
        ("1 m 2 m 3 m m", "1 2 3 -"),
        # Each of these is also what the other order of loop would log.
        ("m 1 m 2 m 3 m", "1 - - -"),
        ("base 1 m 2 m 3 m 4", "1 - - -"),
        ("a 1 b 2 c", "1 - -"),
        ("1 m m 2 m 3 m", "1 1 - -"),
    ],
)
def test_a_model_gets_its_own_hold_out_or_none(script, expected):
    assert paired(script) == expected


@pytest.mark.parametrize("fold", ["{} m", "m {}", "{} m n", "m n {}"])
def test_whatever_surrounds_a_loop_no_fold_gets_the_hold_out_of_another(fold):
    openings = ["", "base", "8", "8 base", "base 8"]
    closings = ["", "final", "9", "9 final", "final 9"]
    for opening, closing, folds in product(openings, closings, ["12", "12345"]):
        script = " ".join([opening, *map(fold.format, folds), closing])
        names = [step for step in script.split() if not step.isdigit()]
        found = list(zip(names, paired(script).split(), strict=True))
        own = [number for number in folds for _ in fold.split()[1:]]
        given = [hold_out for name, hold_out in found if name in "mn"]
        # The first fold may get a general hold-out that was logged just before it.
        assert [hold_out.replace("8", "1") for hold_out in given] == own, script
        assert dict(found).get("final", "-") in ("9", "-"), script
