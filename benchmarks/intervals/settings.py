"""What the simulations share: the sets that a setting names, and its row of the table."""

import numpy as np

import fdro_cvx as fd


def ball(kind, sizes):
    if kind == "ratio":
        return fd.RatioBound(upper=sizes[0])
    return (fd.ChiSquareBall if kind == "chi" else fd.KLBall)(list(sizes))


def report(name, truth, runs):
    """Print the range of coverage over the radii, among the runs that gave an interval."""
    lower, upper, delta = np.moveaxis(np.array(runs), 1, 0)
    given = ~np.isnan(lower)
    covered, held = (
        (hit & given).sum(axis=0) / given.sum(axis=0)
        for hit in ((lower <= truth) & (truth <= upper), lower <= truth)
    )
    width = np.nanmedian(upper - lower, axis=0) / np.nanmedian(np.where(given, delta, np.nan), axis=0)
    widths = "" if np.isnan(width).all() else f"{width.min():.2f}-{width.max():.2f}"
    refused = 1 - given.mean(axis=0).min()
    print(
        f"| {name} | {covered.min():.3f}-{covered.max():.3f} | {held.min():.3f} | {widths} | {refused:.3f} |",
        flush=True,
    )
    return width
