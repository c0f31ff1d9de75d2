"""NumPy's and SciPy's own tests, with our functions in the place of theirs."""

import upstream

CLASSES = {
    "numpy.linalg.tests.test_linalg": "TestSolve TestInv TestDet TestLstsq TestQR TestCholesky test_matmul",
    "scipy.linalg.tests.test_basic": "TestSolveTriangular",
    "scipy.linalg.tests.test_decomp_lu": "TestLUFactor TestLUSolve",
    "scipy.linalg.tests.test_decomp_cholesky": "TestChoFactor TestOverwrite::test_cho_factor TestOverwrite::test_cho_solve",
}

# The start of each failing test's name, and why we differ.
DIFFERENCES = {
    "TestSolve::test_0_size": "a result is a plain array, whatever subclass an operand has",
    "TestInv::test_0_size": "the same",
    "TestLstsq::test_nonsq_cases": "float32 is solved in float32, as in SciPy, where NumPy takes float64",
    "TestQR::test_mode_all_but_economic": "the same",
    "TestLstsq::test_rcond": "it counts a singular value that is rounding alone",
    "TestLUFactor::test_hrectangular": "it compares a pivot that is rounding alone",
    "TestLstsq::test_incompatible_dims": "shapes that do not agree raise ValueError, in our own words",
}


def test_only_the_listed_differences_remain(tmp_path):
    selection = [f"{module}::{name}" for module, names in CLASSES.items() for name in names.split()]
    passed, failed, text = upstream.run(selection, tmp_path, options=["-p", "upstream"])
    assert [name for name in failed if not name.startswith(tuple(DIFFERENCES))] == [], text
    assert [start for start in DIFFERENCES if not any(name.startswith(start) for name in failed)] == []
    assert passed > 240
