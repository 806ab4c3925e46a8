import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trackweave.io.formats.printing import print_rows


def test_numbers_are_short():
    numbers = np.array([0, -0.0000001, -0.5, 1000, 1000000.05, 0.9999999, 0.000001, 12.00034, 2**53 - 1])
    assert print_rows([numbers, " "]) == b"0 0 -0.5 1000 1000000.05 1 0.000001 12.00034 9007199254740991 "


@given(st.lists(st.floats(-1e6, 1e6) | st.floats(), min_size=1))
def test_any_number_reads_back_to_six_decimals(numbers):
    printed = [float(cell) for cell in print_rows([np.array(numbers), " "]).split()]
    np.testing.assert_allclose(printed, numbers, rtol=1e-15, atol=5.01e-7)
