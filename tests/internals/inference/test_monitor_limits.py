"""A population on the edge of a limit is taken for one outside it no more often than stated."""

import numpy as np
import pytest
from scipy.special import rel_entr

from fdro_cvx._inference.monitoring.limits import CressieRead, Ratio, Sample, TotalVariation

DRAWS = 400
ERROR = 0.05


@pytest.mark.parametrize(("cells", "rows", "fit_rows"), [(2, 500, 10**6), (5, 10**6, 200), (30, 40, 300)])
def test_the_edge_of_every_limit_is_safe_and_a_tighter_limit_is_not(cells, rows, fit_rows):
    random = np.random.default_rng(0)
    p, q = random.dirichlet(np.full(cells, 2.0), 2)

    def sample(share, size):
        counts = random.multinomial(size, share, DRAWS)
        return Sample(counts / size, np.full((DRAWS, 1), size), np.full((DRAWS, 1), ERROR / 2))

    def exact(share):
        return Sample(share[None], np.array([[1e9]]), np.array([[ERROR / 2]]))

    def limits(scale):
        return [
            CressieRead(scale * rel_entr(q, p).sum()),
            CressieRead(scale * rel_entr(p, q).sum(), 0.0),
            CressieRead(scale * ((q - p) ** 2 / p).sum(), 2.0, 2.0),
            TotalVariation(scale * np.abs(q - p).sum() / 2),
            Ratio((q / p).max() ** scale, 1.0),
            Ratio((q / p).min() ** scale, -1.0),
        ]

    samples = sample(q, rows), sample(p, fit_rows)
    assert max(limit.is_broken(*samples).mean() for limit in limits(1.0)) <= ERROR
    assert all(limit.is_broken(exact(q), exact(p)) for limit in limits(0.95))
