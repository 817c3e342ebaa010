"""The fermenter's instruments."""

from offnorm.sim.plant import Tag

MONITORED = (
    Tag("aeration_rate", "L/h", "Aeration rate", (0, 20), "supplies"),
    Tag("agitator_power", "W", "Agitator power", (0, 60), "supplies"),
    Tag("feed_temperature", "K", "Glucose feed temperature", (273, 323), "supplies"),
    Tag("dissolved_oxygen", "%", "Dissolved oxygen, of saturation", (-5, 120), "broth"),
    Tag("culture_volume", "L", "Broth volume", (0, 150), "broth"),
    Tag("co2_conc", "mmol/L", "Carbon dioxide", (-1, 10), "broth"),
    Tag("ph", "pH", "Broth pH", (0, 14), "broth"),
    Tag("temperature", "K", "Broth temperature", (273, 323), "broth"),
    Tag("generated_heat", "kcal/h", "Heat released by the culture", (0, 200), "broth"),
    Tag("cooling_water_flow", "L/h", "Cooling water flow", (0, 500), "supplies"),
)
"""The ten of the published benchmark. The feed rate is not among them."""

OTHERS = (
    Tag("substrate_feed_rate", "L/h", "Glucose feed rate", (0, 0.2), "supplies"),
    Tag("substrate_conc", "g/L", "Glucose", (0, 30), "laboratory"),
    Tag("biomass_conc", "g/L", "Biomass", (0, 30), "laboratory"),
    Tag("penicillin_conc", "g/L", "Penicillin", (0, 3), "laboratory"),
    Tag("acid_flow", "L/h", "Acid flow", (0, 1e-5), "supplies"),
    Tag("base_flow", "L/h", "Base flow", (0, 0.1), "supplies"),
    Tag("heating_water_flow", "L/h", "Heating water flow", (0, 500), "supplies"),
)

NAMES = tuple(tag.name for tag in MONITORED + OTHERS)

NOISE = {"dissolved_oxygen": 0.17, "co2_conc": 0.058, "ph": 0.005, "temperature": 0.01}
"""Standard deviations. The controllers see the true values."""

EMPTY_VESSEL = {"feed_temperature": 296, "dissolved_oxygen": 100, "ph": 7, "temperature": 295}
"""What the instruments read between batches, where that is not zero."""
