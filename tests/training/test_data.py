import numpy as np
import pytest

import tinygrad_lite as tg

ROWS = np.arange(10)


def test_a_split_keeps_pairs_together_and_loses_no_row():
    (x, y), (held_x, held_y) = tg.split(ROWS, (-ROWS).tolist(), test=0.3)
    assert (len(x), len(held_x)) == (7, 3)
    assert sorted([*x, *held_x]) == ROWS.tolist()
    assert [*y, *held_y] == [*-x, *-held_x]


def test_splits_and_batches_follow_the_seed():
    def draw(library_seed, **own):
        tg.seed(library_seed)
        return tg.split(ROWS, **own)[0].tolist(), next(
            tg.batches(ROWS, batch_size=9, **own)
        ).tolist()

    assert draw(1) == draw(1) != draw(2)
    assert draw(1, seed=5) == draw(2, seed=5) != draw(1, seed=6)


def test_batches_cover_each_row_once():
    pairs = list(tg.batches(ROWS, -ROWS, batch_size=4))
    assert [len(x) for x, _ in pairs] == [4, 4, 2]
    assert all((x == -y).all() for x, y in pairs)
    assert sorted(np.concatenate([x for x, _ in pairs])) == ROWS.tolist()


def test_batches_in_order_without_the_short_one():
    parts = tg.batches(ROWS, batch_size=4, shuffle=False, drop_last=True)
    assert [part.tolist() for part in parts] == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.split(ROWS, test=0.01), "one part empty"),
        (lambda: tg.split(ROWS, test=20), "from 0 to 1"),
        (lambda: tg.split(ROWS, 0.2), "a row for each sample"),
        (lambda: tg.batches(ROWS, ROWS[1:], batch_size=2), "10 and 9 rows"),
        (lambda: tg.batches(ROWS, batch_size=-1), "batch_size"),
    ],
)
def test_bad_input_is_refused_at_the_call(call, message):
    with pytest.raises(ValueError, match=message):
        call()
