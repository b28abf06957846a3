from .search import solve_kl_moments as solve_kl_moments
