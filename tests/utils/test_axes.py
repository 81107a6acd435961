import numpy as np
import pytest
import torch

from utils.axes import expand_new_dim, remove_dim, split_dim
from utils.errors import WorldletError

BOTH = pytest.mark.parametrize("make", [np.asarray, torch.as_tensor])
BLOCK = np.arange(120).reshape(2, 3, 4, 5)


@BOTH
@pytest.mark.parametrize(
    ("dim", "shape"),
    [
        (1, (6, 4, 5)),
        (2, (2, 12, 5)),
        (-2, (2, 12, 5)),
        ((1, 2), (24, 5)),
        ((1, 3), (6, 20)),
        ((3, 1), (6, 20)),
        ((1, -1), (6, 20)),
        ((2, 3), (2, 60)),
    ],
)
def test_an_axis_merges_into_the_one_before(make, dim, shape):
    assert np.array_equal(remove_dim(make(BLOCK), dim), BLOCK.reshape(shape))


@pytest.mark.parametrize("dim", [0, -4, (1, 1), (3, -1), 4, -5])
def test_the_first_axis_a_repeat_and_a_missing_axis_are_refused(dim):
    with pytest.raises(WorldletError, match="axis"):
        remove_dim(BLOCK, dim)


@pytest.mark.parametrize("sizes", [(3, 2), (-1, -1), (3, -1), (0, -1), (-2, -2)])
def test_sizes_that_do_not_fit_are_refused(sizes):
    with pytest.raises(WorldletError, match="axis of 4"):
        split_dim(BLOCK, 2, *sizes)


@BOTH
@pytest.mark.parametrize("seed", range(25))
def test_splitting_undoes_removing_and_a_new_axis_repeats(make, seed):
    rng = np.random.default_rng(seed)
    array = make(rng.random(rng.integers(1, 5, rng.integers(2, 6))))
    axis = int(rng.integers(1, array.ndim))
    sizes = list(array.shape[axis - 1 : axis + 1])
    sizes[rng.integers(2)] = -1
    merged = remove_dim(array, axis - array.ndim * int(rng.integers(2)))
    assert np.array_equal(split_dim(merged, axis - 1, sizes), array)
    place = int(rng.integers(-array.ndim - 1, array.ndim + 1))
    assert np.array_equal(expand_new_dim(array, place, 3), np.stack([array] * 3, axis=place))
