"""Citation-kNN compared with a naive implementation."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import mil
from tests.methods.sharing import assert_search_equals_separate_fits
from tests.samples import shifted


def compute_naive_score(bags, y, query, references, citers):
    distances = [cdist(query, bag).min() for bag in bags]
    voters = list(np.argsort(distances)[:references])
    for i, bag in enumerate(bags):
        nearer = sum(cdist(bag, other).min() < distances[i] for j, other in enumerate(bags) if j != i)
        voters += [i] * int(nearer < citers)
    return np.mean(2 * y[voters] - 1)


@pytest.mark.parametrize(("references", "citers"), [(1, 1), (2, None), (5, 3), (3, 13), (3, 14), (40, 40)])
@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")
def test_scores_match_naive_votes(references, citers):
    (bags, y), (new, _) = shifted(references, 6, 8, 2), shifted(99, 4, 4, 2)
    model = mil.CitationKNN(n_references=references, n_citers=citers).fit(bags, y)
    expected = [compute_naive_score(bags, y, query, references, citers or references + 2) for query in new]
    np.testing.assert_allclose(model.decision_function(new), expected, atol=1e-11)


@pytest.mark.parametrize(("labels", "pos_label", "negative"), [([0, 0, 1, 1], None, 0), ([1, 1, 0, 0], 0, 1)])
def test_tied_vote_is_negative(labels, pos_label, negative):
    model = mil.CitationKNN(n_citers=1, pos_label=pos_label).fit([[[0.0]], [[1.0]], [[9.0]], [[10.0]]], labels)
    assert model.predict([[[5.0]]]).tolist() == [negative]


def test_tied_bags_divide_votes_in_any_order():
    bags, y = [[[0.0], [10.0 * k]] for k in (1, 2, 3)] + [[[50.0]], [[51.0]]], np.array([1, 1, 0, 0, 0])
    for order in ([0, 1, 2, 3, 4], [4, 2, 3, 1, 0]):
        model = mil.CitationKNN(n_references=1, n_citers=1).fit([bags[k] for k in order], y[order])
        assert model.decision_function([[[0.0]]]) == pytest.approx([1 / 3])


def test_search_matches_separate_fits():
    assert_search_equals_separate_fits(mil.CitationKNN(), {"n_references": [1, 4], "n_citers": [None, 2]})
