"""Solves a Poisson problem in one call, and then takes implicit steps of the heat equation on one Solver."""

import numpy as np
from cakrylov import Solver, cg
from scipy import sparse

line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(64, 64))
A = sparse.kronsum(line, line)
b = np.ones(64 * 64)

u, info = cg(A, b, rtol=1e-8)
residual = np.linalg.norm(b - A @ u) / np.linalg.norm(b)
print(f"info {info}, relative residual {residual:.1e}")
assert info == 0 and residual <= 1e-8

identity = sparse.identity(64 * 64)
solver = Solver(identity + A)
for dt in (1, 10, 100):
    solver.update(identity + dt * A)
    u = solver.solve(u, x0=u)
    print(f"dt {dt}: peak {u.max():.2f}")
