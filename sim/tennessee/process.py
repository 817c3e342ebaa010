"""The plant's equations: flows, heat transfer and the balances.

    A, D, E ──> mixer ──> reactor ──> condenser ──> separator ──> purge
                 ^  ^                                 │    │
                 │  └────────── compressor <──────────┘    │ underflow
                 └─────────────── overhead ── stripper <───┘
                                    A and C ───^   └──> product

A `_rate` is a total flow in lbmol/h. A stream is a mixture of flows. A `_duty` is heat into the
process, so that a cooler's is negative.
"""

from typing import NamedTuple

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee.components import (
    ENERGY,
    ZERO_CELSIUS,
    Properties,
    by_component,
)
from offnorm.sim.tennessee.faults import Conditions
from offnorm.sim.tennessee.reactions import react
from offnorm.sim.tennessee.runs import Runs, Value
from offnorm.sim.tennessee.state import (
    COOLANT_OUTLETS,
    MIXER,
    REACTOR,
    SEPARATOR,
    STRIPPER,
    VALVE_POSITIONS,
)
from offnorm.sim.tennessee.valves import Valves
from offnorm.sim.tennessee.vessels import Mixer, Sump, TwoPhase, Vessels

ATMOSPHERE = 760.0

A_FEED = by_component(0.9999, 0.0001, 0, 0, 0, 0, 0, 0)
D_FEED = by_component(0, 0.0001, 0, 0.9999, 0, 0, 0, 0)
E_FEED = by_component(0, 0, 0, 0, 0.9999, 0.0001, 0, 0)
_A_B_C = np.eye(9, 3)
_FEED_TEMPERATURE = 45.0

_REACTOR_VOLUME = 1300.0
_SEPARATOR_VOLUME = 3500.0

# The share of each component that the stripper sends overhead, or what it depends on.
_LIGHT_OVERHEAD = by_component(0.995, 0.991, 0.990, 0, 0, 0, 0, 0)
_VOLATILITY = by_component(0, 0, 0, 8.501, 11.402, 11.795, 0.048, 0.0242)
_DRY_OVERHEAD = _LIGHT_OVERHEAD + by_component(0, 0, 0, 0.9999, 0.999, 0.999, 0.99, 0.98)


class Snapshot(NamedTuple):
    """The plant at one instant, as far as instruments can see it."""

    reactor: TwoPhase
    separator: TwoPhase
    stripper: Sump
    mixer: Mixer
    a_feed_rate: Value
    d_feed_rate: Value
    e_feed_rate: Value
    ac_feed_rate: Value
    reactor_feed_rate: Value
    recycle_rate: Value
    purge_rate: Value
    underflow_rate: Value
    product_rate: Value
    reboiler_duty: Value
    compressor_power: Value
    reactor_coolant: Value
    condenser_coolant: Value


class Process:
    def __init__(self, runs: Runs, state: Floats, conditions: Conditions) -> None:
        self._runs = runs
        self.valves = Valves(runs, state[VALVE_POSITIONS])
        self._vessels = Vessels(runs, state)
        ambient = Properties.at(runs.spread(_FEED_TEMPERATURE), runs)
        self._a_feed = ambient.as_vapour(runs.spread(A_FEED))
        self._e_feed = ambient.as_vapour(runs.spread(E_FEED))
        self._d_feed = runs.spread(D_FEED)
        self._light_overhead = runs.spread(_LIGHT_OVERHEAD)
        self._volatility = runs.spread(_VOLATILITY)
        self._dry_overhead = runs.spread(_DRY_OVERHEAD)
        self.impose(conditions)

    def impose(self, conditions: Conditions) -> None:
        """Take on what the faults have made of the feeds, the utilities and the equipment."""
        self._conditions = conditions
        Properties.at(conditions.d_feed_temperature, self._runs).as_vapour(self._d_feed)
        a, b = conditions.ac_feed_a, conditions.ac_feed_b
        self._ac_feed = _A_B_C.dot(np.array((a, b, 1.0 - a - b)))
        Properties.at(conditions.ac_feed_temperature, self._runs).as_vapour(self._ac_feed)

    def evaluate(self, state: Floats) -> tuple[Floats, Snapshot]:
        """The state's rate of change per hour, and what there is to measure."""
        runs, vessels, conditions = self._runs, self._vessels, self._conditions
        (
            d_feed_valve,
            e_feed_valve,
            a_feed_valve,
            ac_feed_valve,
            recycle_valve,
            purge_valve,
            separator_valve,
            product_valve,
            steam_valve,
            reactor_coolant_valve,
            condenser_coolant_valve,
            agitator_speed,
        ) = runs.split(state[VALVE_POSITIONS])
        reactor_coolant, condenser_coolant = runs.split(state[COOLANT_OUTLETS])

        in_reactor, in_separator, in_stripper, in_mixer = vessels.temperatures(state)
        reactor = vessels.two_phase(state[REACTOR], in_reactor, _REACTOR_VOLUME)
        separator = vessels.two_phase(state[SEPARATOR], in_separator, _SEPARATOR_VOLUME)
        stripper = vessels.sump(state[STRIPPER], in_stripper)
        mixer = vessels.mixer(state[MIXER], in_mixer)

        a_feed_rate = a_feed_valve * conditions.a_feed_supply
        d_feed_rate = 4.0 * d_feed_valve
        e_feed_rate = 4.0 * e_feed_valve
        ac_feed_rate = 15.0 * ac_feed_valve * conditions.ac_feed_supply + 1e-10
        underflow_rate = 15.0 * separator_valve
        product_rate = 10.0 * product_valve
        reactor_feed_rate = 1937.6 * self._gas_flow(mixer, reactor.pressure)
        effluent_rate = (
            4574.21 * conditions.effluent_conductance * self._gas_flow(reactor, separator.pressure)
        )
        purge_rate = 0.151169 * purge_valve * self._gas_flow(separator, ATMOSPHERE)
        recycle_rate, compressor_power = self._compressor(separator, mixer, recycle_valve)

        feeds = self._a_feed * a_feed_rate + self._d_feed * d_feed_rate + self._e_feed * e_feed_rate
        reactor_feed = mixer.vapour * reactor_feed_rate
        effluent = reactor.vapour * effluent_rate
        purge = separator.vapour * purge_rate
        recycle = separator.vapour * recycle_rate
        # The model takes this work out of the separator too. Odd, but it is the benchmark.
        recycle[ENERGY] += compressor_power
        underflow = vessels.drain(state[SEPARATOR], separator, underflow_rate)
        stripper_feed = self._ac_feed * ac_feed_rate + underflow
        overhead = self._overhead(stripper, stripper_feed, ac_feed_rate, underflow_rate)
        product = stripper.liquid * product_rate

        reactor_duty = self._coil(reactor, agitator_speed) * (reactor_coolant - in_reactor)
        condenser_duty = self._condenser(effluent_rate) * (condenser_coolant - in_reactor)
        reboiler_duty = (
            0.0003
            * steam_valve
            * conditions.reboiler_transfer
            * runs.maximum(100.0 - in_stripper, 0.0)
        )

        into_reactor = reactor_feed - effluent + react(reactor, conditions, runs)
        into_reactor[ENERGY] += reactor_duty
        into_separator = effluent - recycle - purge - underflow
        into_separator[ENERGY] += condenser_duty
        into_stripper = stripper_feed - overhead - product
        into_stripper[ENERGY] += reboiler_duty
        into_mixer = feeds + overhead + recycle - reactor_feed
        coolant_warming = (
            _warming(
                reactor_coolant_valve * (conditions.reactor_coolant_inlet - reactor_coolant),
                reactor_duty,
                flow_per_percent=10,
                heat_capacity=7060,
            ),
            _warming(
                condenser_coolant_valve * (conditions.condenser_coolant_inlet - condenser_coolant),
                condenser_duty,
                flow_per_percent=12,
                heat_capacity=11138,
            ),
        )
        travel = self.valves.rates(state[VALVE_POSITIONS])

        rates = np.concatenate(
            (into_reactor, into_separator, into_stripper, into_mixer, coolant_warming, travel)
        )
        return rates, Snapshot(
            reactor,
            separator,
            stripper,
            mixer,
            a_feed_rate,
            d_feed_rate,
            e_feed_rate,
            ac_feed_rate,
            reactor_feed_rate,
            recycle_rate,
            purge_rate,
            underflow_rate,
            product_rate,
            reboiler_duty,
            compressor_power,
            reactor_coolant,
            condenser_coolant,
        )

    def _gas_flow(self, source: TwoPhase | Mixer, downstream: Value) -> Value:
        """Through a restriction of unit conductance. Nothing flows backwards."""
        drop = self._runs.maximum(source.pressure - downstream, 0.0)
        return self._runs.sqrt(drop) / source.molar_mass

    def _compressor(self, suction: TwoPhase, discharge: Mixer, valve: Value) -> tuple[Value, Value]:
        """The recycle that is left after the spill-back, and the power drawn."""
        runs = self._runs
        lift = discharge.pressure - suction.pressure
        ratio = runs.clip(discharge.pressure / suction.pressure, 1.0, 1.3)
        mass_flow = 280275 / 1.197 * (2.197 - ratio**3.0)
        kelvin = suction.temperature + ZERO_CELSIUS
        power = (
            1.8e-6 * 1.9872 * mass_flow * kelvin * lift / (suction.molar_mass * suction.pressure)
        )
        spill_back = 53.349 * valve * runs.sqrt(runs.maximum(lift, 0.0))
        return runs.maximum(mass_flow - spill_back, 0.001) / suction.molar_mass, power

    def _overhead(self, sump: Sump, feed: Floats, gas_rate: Value, liquid_rate: Value) -> Floats:
        """The column is a static split: the warmer, and the more gas to liquid, the more rises."""
        runs, temperature = self._runs, sump.temperature
        warmth = 363.744 / (177.0 - runs.minimum(temperature, 170.0)) - 2.22579488
        if runs.any((temperature < 5.292) | (temperature > 170.0)):
            warmth = runs.where(temperature < 5.292, 0.1, warmth)
            warmth = runs.where(temperature > 170.0, temperature - 120.262, warmth)
        stripping = self._volatility * (warmth * gas_rate / runs.maximum(liquid_rate, 0.1))
        share = self._light_overhead + stripping / (1.0 + stripping)
        if runs.any(dry := liquid_rate <= 0.1):
            share = runs.where(dry, self._dry_overhead, share)
        return sump.properties.as_vapour(share * feed)

    def _coil(self, reactor: TwoPhase, agitator_speed: Value) -> Value:
        """The reactor coil's heat transfer per degree."""
        wetted = self._runs.clip(reactor.liquid_volume / 312.0 - 0.25, 0.0, 1.0)
        agitation = (0.0125 - 5e-5 * agitator_speed) * agitator_speed + 0.5
        return 0.85549 * wetted * agitation * self._conditions.reactor_transfer

    def _condenser(self, effluent_rate: Value) -> Value:
        """The condenser's heat transfer per degree."""
        load = (effluent_rate / 3528.73) ** 4.0
        return 0.404655 * load / (1.0 + load) * self._conditions.condenser_transfer


def _warming(flushing: Value, duty: Value, flow_per_percent: float, heat_capacity: float) -> Value:
    """Of cooling water, in °C/h. `flushing` is its valve's opening times (inlet - outlet)."""
    return 500.53 * flow_per_percent / heat_capacity * flushing - 1e6 / 1.8 / heat_capacity * duty
