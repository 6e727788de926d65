from itertools import permutations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sandi_sc._spatial.enrichment import join_counts


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 2), min_size=1, max_size=6), st.integers(0, 1000), st.floats(0, 1))
def test_moments_equal_those_over_every_permutation(types, seed, fullness):
    edges = np.random.default_rng(seed).random((len(types),) * 2) < fullness
    graph = sparse.csr_matrix(edges)
    np.fill_diagonal(edges, False)
    every = np.eye(3)[np.array(list(permutations(types)))]
    counts = np.einsum("pia,ij,pjb->pab", every, edges, every)

    found = join_counts(graph, np.array(types), 3)

    np.testing.assert_allclose(found, [counts[0], counts.mean(axis=0), counts.var(axis=0)], atol=1e-9)
