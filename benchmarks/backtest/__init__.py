"""How often the bounds of ``backtest`` hold and how tight they are, on real trials and in simulations."""
