"""A non-default parameter must have an effect at some point of a search."""

import pytest

import mil
from mil.methods.base.parameter_checks import check_parameter_effects


class FixedDegreeSVRSVM(mil.SVRSVM):
    def __init__(self):
        super().__init__(degree=2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (mil.SVRSVM(degree=2), "degree=2 of SVRSVM has no effect with kernel='rbf'. Set kernel to 'poly'"),
        (mil.SVRSVM(bound="hard", beta=1.0), "beta=1.0 .* bound='hard'"),
        (mil.SVRSVM(init="ones"), "init='ones' .* solver='smo'"),
        (mil.SVRSVM(n_components=50), "Set solver to 'linear' or 'nystroem', or remove n_components"),
        (mil.CHFD(kernel="linear", coef0=1.0), "coef0=1.0 of CHFD"),
        (mil.MICA(kernel="linear", n_basis=10), "n_basis=10 of MICA"),
        (mil.MInD(gamma=0.5), "gamma=0.5 of MInD"),
        (mil.OneVsRest(mil.KISVM(degree=2)), "degree=2 of KISVM"),
    ],
)
def test_parameter_without_effect_raises(model, message):
    with pytest.raises(mil.InputError, match=message):
        check_parameter_effects([model])


@pytest.mark.parametrize(
    "candidates",
    [
        [mil.SVRSVM()],
        [mil.SVRSVM(kernel="linear", bound="hard", degree=3, coef0=0)],
        [mil.SVRSVM(solver="alternation", init="ones", max_rounds=6)],
        [mil.SVRSVM(kernel=kernel, degree=degree) for kernel in ("rbf", "poly") for degree in (2, 3)],
        [mil.MILES()],
        [FixedDegreeSVRSVM()],
    ],
)
def test_default_or_effective_parameter_is_accepted(candidates):
    check_parameter_effects(candidates)
