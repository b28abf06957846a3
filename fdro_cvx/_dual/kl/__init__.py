from .in_memory import solve_kl as solve_kl
