"""Solve the problem on standard input with RSOME, in the peers' own environment, and print time and value."""

import json
import sys
import time

import numpy as np
from rsome import eco_solver, kldiv, ro

values, nominal, radius = map(np.array, json.load(sys.stdin))
start = time.perf_counter()
model = ro.Model()
p = model.dvar(len(values))
model.min(values @ p)
model.st(p >= 0, p.sum() == 1, kldiv(p, nominal, float(radius)))
model.solve(eco_solver, display=False)
print(json.dumps([time.perf_counter() - start, model.get() if model.optimal() else np.nan]))
