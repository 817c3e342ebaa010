from itertools import groupby, islice

import numpy as np
import pytest

from offnorm.sim.penicillin.broth import Broth, Charge, Inputs
from offnorm.sim.penicillin.faults import disturb
from offnorm.sim.penicillin.plant import Fermenter
from offnorm.sim.penicillin.tags import NAMES
from offnorm.sim.settings import Setup

NOMINAL_COLUMNS = (
    "substrate_conc dissolved_oxygen biomass_conc penicillin_conc culture_volume co2_conc ph "
    "temperature generated_heat cooling_water_flow"
)
NOMINAL = {
    10: "14.6220 99.44 0.2758 0.0000 99.751 0.5261 4.9964 298.0002 1.053 0.12",
    30: "10.5027 95.98 2.0473 0.0006 99.256 0.7815 4.9770 298.0029 11.622 2.95",
    40: "3.1626 91.52 5.1434 0.0028 99.010 1.2252 4.9636 298.0101 30.035 11.94",
    50: "0.1096 96.69 6.7522 0.0912 99.020 1.4563 4.9998 298.0021 39.590 18.27",
    100: "0.0696 96.23 9.2791 0.5170 99.912 1.8228 5.0007 298.0014 54.672 29.97",
    200: "0.0294 95.82 11.6777 1.0153 101.663 2.1762 5.0003 298.0005 69.172 43.26",
    300: "0.0146 95.73 12.3094 1.2758 103.370 2.2771 5.0001 298.0001 73.069 47.14",
    399: "0.0101 95.74 12.3459 1.3553 105.018 2.2927 5.0078 298.0000 73.317 47.39",
}
FAULT_COLUMNS = (
    "dissolved_oxygen biomass_conc penicillin_conc culture_volume generated_heat cooling_water_flow"
)
FAULT_ENDS = {
    1: ("aeration_rate", "9.0300 95.84 12.3459 1.3553 105.018 73.317 47.39"),
    2: ("aeration_rate", "8.9984 95.83 12.3459 1.3553 105.018 73.317 47.39"),
    3: ("agitator_power", "31.200 95.81 12.3459 1.3553 105.018 73.317 47.39"),
    4: ("agitator_power", "29.502 95.71 12.3459 1.3553 105.018 73.317 47.39"),
    5: ("substrate_feed_rate", "0.04643 95.38 13.3212 1.4378 105.944 79.315 53.61"),
    6: ("substrate_feed_rate", "0.05057 95.06 13.8691 1.3394 105.987 82.807 57.36"),
}
SPREADS = {
    30: [0.059, 0.070, 0.30, 0.20, 1.15, 0.063, 0.005, 0.010, 0.34, 0.12],
    200: [0.059, 0.070, 0.30, 0.21, 1.12, 0.075, 0.005, 0.010, 1.7, 1.7],
}


def nominal_batch(onsets):
    broth = Broth(Charge())
    return [broth.run_hour(disturb(Inputs(), hour, onsets, 1.0)) for hour in range(400)]


def assert_to_the_last_digit(outputs, names, figures):
    for name, figure in zip(names.split(), figures.split(), strict=True):
        unit = 10.0 ** -len(figure.partition(".")[2])
        assert outputs[name] == pytest.approx(float(figure), abs=unit), name


def batches(count, fault=None, **setup):
    rows = Fermenter(Setup(**setup)).benchmark(count, fault)
    return np.array([row.values for row in rows if row.labels["batch"]]).reshape(count, 400, -1)


@pytest.fixture(scope="module")
def normal():
    return batches(200)


def test_the_nominal_batch_has_the_check_values():
    batch = nominal_batch({})
    for hour, figures in NOMINAL.items():
        assert_to_the_last_digit(batch[hour], NOMINAL_COLUMNS, figures)
    assert [bool(row["substrate_feed_rate"]) for row in batch] == [False] * 44 + [True] * 356


@pytest.mark.parametrize("fault", FAULT_ENDS)
def test_each_fault_ends_at_its_check_values(fault):
    disturbed, figures = FAULT_ENDS[fault]
    last = nominal_batch({fault: 150})[-1]
    assert_to_the_last_digit(last, f"{disturbed} {FAULT_COLUMNS}", figures)


def test_random_batches_spread_as_they_should(normal):
    for hour, spreads in SPREADS.items():
        np.testing.assert_allclose(normal[:, hour, :10].std(axis=0), spreads, rtol=0.2)
    feed_starts = (normal[:, :, NAMES.index("substrate_feed_rate")] > 0).argmax(axis=1)
    assert set(feed_starts) <= {43, 44, 45}
    assert 0.75 < (feed_starts == 44).mean() < 0.95


@pytest.mark.parametrize("fault", range(1, 7))
def test_the_faults_are_about_as_hard_for_mpca_as_in_the_paper(normal, fault):
    train = normal[:36, :, :10]
    mean, spread = train.mean(axis=0), train.std(axis=0)
    spread[spread < 1e-9] = 1
    scaled = ((train - mean) / spread).reshape(-1, 10)
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(np.cov(scaled.T)))
    kept = np.searchsorted(np.cumsum(variances) / variances.sum(), 0.85) + 1

    def statistics(rows):
        scores = (rows.reshape(-1, 10) @ axes) ** 2
        return np.c_[(scores / variances)[:, :kept].sum(axis=1), scores[:, kept:].sum(axis=1)]

    faulty = ((batches(20, fault, seed=fault)[:, :, :10] - mean) / spread)[:, 150:]
    detected = (statistics(faulty) > np.quantile(statistics(scaled), 0.99, axis=0)).mean(0).max()
    assert detected > 0.95 if fault in (1, 3) else 0.2 < detected < 0.8


def test_stepping_gives_the_same_rows_as_batches_side_by_side():
    setup = Setup(seed=3, uneven=True)
    together = list(Fermenter(setup).benchmark(2, None))
    plant = Fermenter(setup)
    stepped = [plant.step() for _ in together]
    assert [row.labels for row in stepped] == [row.labels for row in together]
    np.testing.assert_allclose(
        [r.values for r in stepped], [r.values for r in together], 1e-6, 1e-9
    )

    runs = [
        (key, len(list(rows))) for key, rows in groupby(tuple(r.labels.values()) for r in stepped)
    ]
    assert [key for key, _ in runs] == [
        ("1", "growth"), ("1", "production"), ("", "idle"),
        ("2", "growth"), ("2", "production"), ("", "idle"),
    ]  # fmt: skip
    assert runs[0][1] + runs[1][1] != runs[3][1] + runs[4][1]


def test_a_fault_acts_on_the_next_row_and_until_it_is_cleared(normal):
    plant = Fermenter(Setup(severity=2))
    aeration = iter(lambda: plant.step().values[0], None)
    seen = list(islice(aeration, 5))
    plant.start_fault(1)
    seen += islice(aeration, 3)
    plant.clear_fault(1)
    seen += islice(aeration, 2)
    np.testing.assert_allclose(seen / normal[0, :10, 0], [1] * 5 + [1.1] * 3 + [1] * 2)
