from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trackweave.core.data.table import Column, State, TrackTable

OWNER = SimpleNamespace(name="stage")


@given(st.lists(st.tuples(st.integers(0, 90), st.sets(st.integers(0, 150))), max_size=8))
def test_columns_stay_with_their_tracks_through_growth_and_removal(changes):
    table, living, born = TrackTable(), set(), 0
    table.declare(OWNER, flag=Column((), bool), values=Column((3, 2), np.float32))
    for births, ends in changes:
        first = len(table)
        table.grow(births)
        assert not table[OWNER].values[first:].any()
        table.serials[first:] = range(born + 1, born + births + 1)
        table[OWNER].values[first:] = table.serials[first:, None, None]
        table[OWNER].flag[first:] = table.serials[first:] % 2
        living, born = (living | set(table.serials[first:])) - ends, born + births
        table.states[np.isin(table.serials, list(ends))] = State.ENDED
        table.remove_ended()
        assert sorted(table.serials) == sorted(living)
        assert (table[OWNER].values == table.serials[:, None, None]).all()
        assert (table[OWNER].flag == table.serials % 2).all()


def test_a_column_declared_late_starts_at_zero_and_keeps_the_others():
    table = TrackTable()
    table.declare(OWNER, early=Column())
    table.grow(2)
    table[OWNER].early[:] = 7
    table.declare(OWNER, early=Column(), late=Column((2,)))
    assert (table[OWNER].early.tolist(), table[OWNER].late.tolist()) == ([7, 7], [[0, 0], [0, 0]])
