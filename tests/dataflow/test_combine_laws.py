"""The laws that Beam relies on in a CombineFn, on random blocks with gaps and changing streams."""

import pickle

import numpy as np
import pytest

from beam_correl import Block, CcrCombineFn, InputError, Options
from beam_correl.core.block import concatenate
from beam_correl.model.ccr.window import Window
from beam_correl.store.codec import encode
from tests.reference import pearson

pytestmark = pytest.mark.parametrize("form", ["dense", "factor"])
SEEDS = range(15)


def random_blocks(rng):
    blocks, start = [], 0
    for _ in range(rng.integers(2, 7)):
        names = tuple(sorted(rng.choice(list("abcdef"), rng.integers(3, 7), replace=False).tolist()))
        ticks = int(rng.integers(1, 30))
        values = rng.standard_normal((len(names), ticks)) + rng.choice([0, 1e9])
        values[rng.random(values.shape) < rng.choice([0, 0.3])] = np.nan
        blocks.append(Block(start + np.arange(ticks), names, values))
        start += ticks
    return blocks


def combiner(form):
    return CcrCombineFn(Options(horizon=120, attenuation=0.97), form)


def accumulate(fn, blocks, rng):
    """Combine in a random tree, through the coder, with empty accumulators thrown in."""
    if len(blocks) > 1 and rng.random() < 0.8:
        cut = rng.integers(len(blocks) + 1)
        parts = [
            accumulate(fn, blocks[:cut], rng),
            fn.create_accumulator(),
            accumulate(fn, blocks[cut:], rng),
        ]
        return fn.merge_accumulators(part for part in parts)
    accumulator, coder = fn.add_inputs(fn.create_accumulator(), blocks), fn.get_accumulator_coder()
    return coder.decode(coder.encode(fn.compact(accumulator)))


@pytest.mark.parametrize("seed", SEEDS)
def test_order_and_grouping_change_no_bit(form, seed):
    rng, fn = np.random.default_rng(seed), pickle.loads(pickle.dumps(combiner(form)))
    blocks = random_blocks(rng)
    before = encode(blocks)
    expected = encode(fn.apply(blocks))
    for _ in range(4):
        shuffled = [blocks[i] for i in rng.permutation(len(blocks))]
        assert encode(fn.extract_output(accumulate(fn, shuffled, rng))) == expected
    assert encode(blocks) == before


@pytest.mark.parametrize("seed", SEEDS)
def test_the_ccr_holds_every_pairs_correlation(form, seed):
    blocks = random_blocks(np.random.default_rng(seed))
    whole, window = concatenate(blocks), Window([combiner(form).apply(blocks)])
    rows, weights = dict(zip(whole.streams, whole.values, strict=True)), 0.97 ** np.arange(len(whole))[::-1]
    left, right = np.triu_indices(len(window.streams), 1)
    expected = [
        pearson(rows[window.streams[i]], rows[window.streams[j]], weights)
        for i, j in zip(left, right, strict=True)
    ]
    np.testing.assert_allclose(window.correlations(left, right), expected, rtol=0, atol=1e-6)


def test_nothing_combines_to_none(form):
    assert combiner(form).apply([]) is None


def test_overlapping_blocks_are_refused(form):
    block = Block(np.arange(5), ("a",), np.arange(5.0)[None])
    with pytest.raises(InputError, match="overlap"):
        combiner(form).apply([block, block])
