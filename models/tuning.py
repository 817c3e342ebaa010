"""The numbers that set control limits. docs/methods.md gives the principle behind them.

`benchmarks/parts.py` switches each part off in turn, and shows what it earns.
"""

# Control limits: a limit must have held on rows that came later.
ROWS_PER_EVENT = 25
"""Samples above 1 that a false alarm is reckoned to cost. It turns `false_rate` into events."""
BLOCK_ROWS = 50
"""Excursions within a block of so many rows, or within one batch, are one event."""
RECURRENCE_BLOCKS, MOST_RECURRENCES = 60, 4
"""A peak must have recurred once in so many blocks to set a limit, up to so many times."""
MARGIN = 1.65
"""How far beyond that peak a limit lies, at the default `false_rate`."""
FEW_BATCHES = 12
"""Batches are independent trials, so their margin shrinks with their number. It is 2 at so many."""
FORWARD_FOLDS, MOST_WIDENING = 4, 3.0
"""The forward run: its steps, and the most that it may widen all of a statistic's limits."""

# What the history has not shown: limits widen as its effective sample size shrinks.
DEGREES_OF_FREEDOM = 2.0
"""What each effective sample is worth in Student's bound."""
SHORT_HISTORY_ROWS = 500
"""In a history of so many rows, a fitted relation errs by as much as its noise."""
SHORT_CONTRAST_ROWS = 1000
"""In a history of so many rows, the contrasts' limits are doubled."""
STEADY_SAMPLE_SIZE = 16
"""A tag whose effective sample size is smaller has not shown its range: it wanders."""
DRIFT_SD, MOST_DRIFT_SD = 2.5, 8.0
"""How far one with half that size may yet drift, and any one, in its standard deviations."""
RESIDUAL_DRIFT_SD = 3.0
"""The same for a relation that has plainly drifted, in the standard deviations of that drift."""
LONE_DRIFT = 0.5
"""The share of that drift that a tag may make without the tags that have moved with it."""
PROVEN_SAMPLE_SIZE = 500
"""It may not, if its relation to the others has held for this effective sample size."""
SLOPE_DRIFT = 10.0
"""How far the slope of a tag that has gone in a straight line may yet change, as a multiple."""
UNSEEN_SD = 3.0
"""The EWMAs allow for so many standard deviations of a misfit, and of those drifts."""
CAMPAIGN_MARGIN = 0.6
"""The most that a batch envelope widens, where each batch resembles the one before."""
STEADY_MEMORY, MOST_WANDER = 4, 30
"""The rows that a steady plant remembers, and the most that a longer memory widens a limit."""
LAGGED_WANDER = 0.4
"""The share of that widening that a residual needs, given the rows before or its partners."""

# The innovations monitor.
ROWS_FOR_CURVATURE = 900
"""From so many rows, a residual that follows the square of its tag's level is straightened."""

# The contrasts monitor.
STRIDE = 5
"""Rows to each median. It outlasts a glitch of two rows."""
WINDOWS = ((1, 1, 2), (3, 7, 5))
"""For a step and a ramp: the medians in the present window, in the gap, and in the baseline."""
BRIDGED_ROWS = 15
"""The longest gap across which a contrast is taken."""
VOLATILITY_MEDIANS, VOLATILITY_POWER = 48, 0.5
"""A contrast is divided by its own recent size to this power."""
CONTRAST_RIDGE = 0.01
"""Added to each contrast's variance, as a share of it, so that no relation is taken as exact."""
MIXTURE_COMPONENTS = 8
"""The most straight pieces that a curved relation is made of."""
LEAST_CURVED_LIMIT = 3.0
"""In standard deviations of a curved relation's residual."""
NOISE_MARGIN = 1.25
"""Noise comes in bursts, so its limit lies so much further out."""
LEAST_DIGITS = 1.5
"""No limit is less than so many steps of a tag's last digit."""

# Holds.
LEAST_RETURN = 0.1
"""A held tag is back once it is within its control limit, or this share of its move."""
WANDER_REACH_SD = 4.0
"""The furthest that a held tag could have wandered by itself, in its standard deviations."""

# What recurs is normal.
RECURRENCES = 5
"""An upset that came so many times, throughout the history, is learned."""
WOLF_ALARMS = 3
"""From so many alarms that cleared with no verdict, retraining may learn from them."""
BRIEF_ROWS, TAG_ALARMS = 150, 2
"""It takes those no longer than so many rows, and those whose tag has led so many."""
