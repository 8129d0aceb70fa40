"""Sparse convolution and pooling as loops, and their rows for `programs.py`."""

import numpy as np

import serrate as sr

s = sr.sparse


def random_sites(rng, sizes, count):
    """Sorted indices of `[len(sizes), count]`, or of all cells if they are fewer."""
    cells = np.sort(rng.permutation(int(np.prod(sizes)))[:count])
    return np.array(np.unravel_index(cells, sizes))


def pairs(indices, sizes, kernel, stride=1, padding=0, dilation=1):
    """Each `(entry, tap, output site)` of a dense convolution. `padding` may be `[dims, 2]`."""
    sides = np.broadcast_to(np.transpose(padding), (2, len(kernel)))
    last = np.array(sizes[1:]) + sides.sum(0) - (np.array(kernel) - 1) * dilation - 1
    for entry, (sample, *site) in enumerate(np.transpose(indices).tolist()):
        for tap in np.ndindex(*kernel):
            corner = site + sides[0] - np.multiply(tap, dilation)
            if ((corner >= 0) & (corner <= last) & (corner % stride == 0)).all():
                yield entry, tap, (sample, *(corner // stride).tolist())


def _sorted(by_site, ndim, width):
    sites = sorted(by_site)
    values = np.array([by_site[site] for site in sites]).reshape(len(sites), width)
    return np.array(sites, np.int64).reshape(len(sites), ndim).T, values


def conv(indices, x, sizes, weight, bias=0, *, groups=1, submanifold=False, **window):
    """The result's indices and values."""
    kernel, sums = weight.shape[:-2], {}
    if submanifold:
        gaps = np.broadcast_to(window.get("dilation", 1), len(kernel))
        window["padding"] = [(k // 2 * d, (k - 1) // 2 * d) for k, d in zip(kernel, gaps)]
    for entry, tap, site in pairs(indices, sizes, kernel, **window):
        parts = zip(np.split(x[entry], groups), np.split(weight[tap], groups, 1))
        sums[site] = sums.get(site, bias) + np.concatenate([a @ b for a, b in parts])
    if submanifold:
        sums = {site: sums[site] for site in map(tuple, indices.T.tolist())}
    return _sorted(sums, len(sizes), weight.shape[-1])


def conv_transpose(indices, x, like, sizes, weight, bias=0, **window):
    """The values at the sites `like`, which are within `sizes`."""
    stored = dict(zip(map(tuple, indices.T.tolist()), x))
    sums = np.zeros((like.shape[1], weight.shape[-1]), np.result_type(x, weight)) + bias
    for entry, tap, site in pairs(like, sizes, weight.shape[:-2], **window):
        if site in stored:
            sums[entry] += stored[site] @ weight[tap]
    return sums


def max_pool(indices, x, sizes, kernel, **window):
    greatest = {}
    for entry, _, site in pairs(indices, sizes, kernel, **window):
        greatest[site] = np.maximum(greatest.get(site, x[entry]), x[entry])
    return _sorted(greatest, len(sizes), x.shape[1])


SIZES = 2, 4, 5


def convolutions(rng, dtype):
    """A level of a U-Net: along with groups, down by a convolution and by pooling, and up."""
    sites, shapes = random_sites(rng, SIZES, 12), [(12, 4), (3, 3, 2, 4), (4,), (2, 2, 4, 4)]
    x, along, bias, across = inputs = [rng.standard_normal(n).astype(dtype) / 2 for n in shapes]

    def arguments(x, *weights):
        return sr.Coo(sites, x, (*SIZES, 4)), *weights

    def call(x, along, bias, across):
        fine = s.conv(x, along, bias, groups=2, submanifold=True)
        coarse = s.conv(fine, across, stride=2, padding=1)
        back = s.conv_transpose(coarse, across, bias, like=x, stride=2, padding=1)
        return [back.values, s.max_pool(x, 3, stride=2).values]

    fine = conv(sites, x, SIZES, along, bias, groups=2, submanifold=True)
    coarse = conv(*fine, SIZES, across, stride=2, padding=1)
    back = conv_transpose(*coarse, sites, SIZES, across, bias, stride=2, padding=1)
    return inputs, (), call, list, [back, max_pool(sites, x, SIZES, (3, 3), stride=2)[1]], arguments


ROWS = [convolutions]
