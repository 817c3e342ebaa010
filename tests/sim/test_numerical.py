import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from offnorm.sim.export import benchmark_rows
from offnorm.sim.numerical import NumericalProcess
from offnorm.sim.settings import Setup


def batches(count, fault=None):
    rows, _ = benchmark_rows(NumericalProcess(Setup()), fault, count)
    return np.array([row.values for row in rows if row.labels["batch"]]).reshape(count, 300, 5)


def test_the_inputs_follow_the_papers_recursion():
    c = np.array([[0.811, -0.226], [0.477, 0.415]])
    d = np.array([[0.193, 0.689], [-0.320, -0.749]])
    inputs = batches(20)[:, :, :2]
    before, after = inputs[:, :-1].reshape(-1, 2), inputs[:, 1:].reshape(-1, 2)
    np.testing.assert_allclose(np.linalg.lstsq(before, after)[0].T, c, atol=0.03)
    np.testing.assert_allclose(
        np.cov(after.T), solve_discrete_lyapunov(c, 0.01 * d @ d.T), atol=0.002
    )


def test_the_fault_ramps_l2_from_sample_151_of_each_batch_and_reaches_the_outputs():
    faulty = batches(2, fault=1)
    change = faulty - batches(2)
    assert not change[:, :150].any()
    np.testing.assert_allclose(change[:, 150:, 1], [0.08 * np.arange(1, 151)] * 2)
    np.testing.assert_allclose(change[:, 151, 2:] / change[:, 151, 4:], [[2, -4, 1]] * 2, 0.05)
