"""The tuning constants of `fit`'s search and diagnostics, each with its unit and its reason.

A *score* is −2 log evidence, so a difference of 2 is a factor e in probability. The *spread* of a
signal is its standard deviation. The groups follow the manual's page on the method.
"""

# Guards, which only keep the arithmetic finite

# Added to a divisor that may be 0.
TINY = 1e-300
# Relative: a difference this small is rounding.
ROUNDING = 1e-13
# In the parameter's natural scale: the step of a numerical derivative.
DIFFERENCE_STEP = 1e-5
# The share of the information about θ that unknown delays are taken to leave, at the least.
LEAST_INFORMATION = 1e-8
# In spreads of the output: sums of squares cannot resolve a smaller σ.
LEAST_NOISE = 1e-4
# The inverse tanh of a reflection coefficient. Beyond it, a pole rounds to 1.
MAX_REFLECTION = 9.0

# The share of a variance below which a part of it cannot be told from nothing.
RESOLVED_SHARE = 0.1
# Standard deviations: further into a tail, rounding spoils the truncated moments.
DEEPEST_TAIL = 1e3

# The data

# Interquartile ranges from the median beyond which an output is extreme; 4.7 σ if Gaussian.
EXTREME = 3.5
# The share of a typical extreme output that a fit may leave, if it is to count as explained.
EXTREME_LEFT = 0.75
# The share of an input's range that counts as a move, so that a meter's noise does not.
MOVE_SIZE = 0.05
# The share of the samples in which a still input may move. The input of a step test is still.
MOVE_SHARE = 0.1
# Samples: the longest gap in an input that is bridged. In a longer one it may have done anything.
LONGEST_BRIDGE = 5
# Samples on either side that a bridge rests on: past any such gap, and enough to average.
BRIDGE_REACH = 8
# Gaps of each input that get an unknown state of their own, since each costs a parameter.
MAX_GAPS = 64
# Outputs that the search uses. More would cost time, and rarely change the structure.
SEARCH_OUTPUTS = 1000
# Outputs for each parameter of a given model, where that makes more than the above.
OUTPUTS_PER_PARAMETER = 40
# Unbroken runs that make up such a sample, so that it shows both the noise and the whole record.
SAMPLE_RUNS = 8
# Outputs below which no choice of model means anything.
FEWEST_OUTPUTS = 8
# Outputs below which no check does.
FEWEST_HELD_BACK = 5

# The priors and penalties of the score

# In spreads of the output: a prior so wide that it does not shrink a given block.
FLAT_PRIOR = 1e4
# In spreads of the output: the prior of the offset. A wider one would cost the regression digits.
OFFSET_PRIOR = 100.0
# The prior spread of a reflection coefficient in an EM run: a factor e⁶ in a time constant.
REFLECTION_PRIOR = 3.0
# In spreads of the output: the prior sizes of an unknown state, from at rest to far from it.
STATE_SCALES = (1e-3, 0.03, 0.3, 1.0, 3.0, 10.0, 100.0)
# Score, beyond BIC's ln N for each parameter: of many extensions, one would win by chance.
EXTRA_PENALTY = 2.0
# Score: the penalty for a trend, and for a step test that does not begin at rest. Both are rare.
RARE_PENALTY = 8.0
# The share of the record beyond which a time constant can pass for a drift.
DRIFT_SHARE = 0.1

# The grid of candidate blocks

# Samples: the longest dead time, lag of a set point, or decay of a kernel. Time grows with it.
MAX_LAG = 200
# The share of the record within which a response must begin, or settle, to be seen well.
VISIBLE_SHARE = 1 / 3
# The ratio between neighbouring time constants. Gauss–Newton steps cover the rest.
LAG_RATIO = 2.5
# Damping ratio → the ratio between neighbouring periods. A resonance needs a finer grid.
PERIOD_RATIOS = {0.2: 1.6, 1.1: 2.2}
# Samples by which a richer block may begin before the best lag, which starts at the peak.
EARLIER = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# Free taps in a block. A longer response has poles, or is smooth.
MAX_TAPS = 48
# Time constants within which a response has died away, to under 1%.
SETTLING = 5
# Time constants for which a transient is followed. It may start far above the noise.
TRANSIENT = 20
# The ratio of a quarter of the longest period that is tried to the best lag's time constant.
RINGING = 15
# Decay times that given smooth taps are taken to span, until their kernel is learned.
GIVEN_DECAYS = 3
# Samples: the correlation lengths of a kernel, from independent taps to a slow curve.
KERNEL_WIDTHS = (0.1, 0.7, 2, 6, 20, 60)
# The ratio between neighbouring decay times of a kernel.
KERNEL_RATIO = 1.5
# Powers of 2, in spreads of the output: the sizes of a kernel.
KERNEL_SIZES = range(-12, 5)
# Knots between which a chosen smooth block is interpolated, if its width is at most 2, or more.
KERNEL_KNOTS = (64, 24)
# The AR(1) coefficients that the regression tries, about evenly spaced in their logit.
AR_GRID = (0.0, 0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.96, 0.98, 0.993, 0.999)
# The AR(1) coefficient that stands for a drift, before any is learned.
DRIFT_AR = 0.9
# Samples by which one Gauss–Newton step may also move a dead time.
DEAD_TIME_STEPS = (0, 1, -1, 2, -2, 4, -4, 10, -10)
# Gauss–Newton steps on the poles, at most. They converge in a few, or crawl along a ridge.
MAX_NEWTON_STEPS = 12
# The shares of a Gauss–Newton step that are tried in turn, until the score falls.
STEP_LENGTHS = (1.0, 0.3, 0.1)
# Sweeps over the inputs, at most. Later ones only trade gains between similar inputs.
MAX_SWEEPS = 4
# The share of a check's outputs that is held back, from the end.
HELD_BACK = 0.25
# The share of the held-back error of a plainer block that smooth taps may leave, under a drift.
SMOOTH_ERROR = 0.9

# An EM run

# Log posterior for each parameter: a smaller gain ends a run during the search.
SEARCH_TOLERANCE = 1e-3
# Log posterior: a smaller gain ends the last run, which then lies within 1% of a standard error.
FINAL_TOLERANCE = 5e-6
# Log posterior for each output, added to both, so that iterations do not grow with the record.
OUTPUT_TOLERANCE = 1e-9
# Rounds at its present pace in which a run must be able to catch up with the best, or it stops.
PATIENCE = 30
# The factor by which the longest SQUAREM step grows after a success, or shrinks after a failure.
SQUAREM_GROWTH = 3.0
# M-steps that fit poles to a guess at the delays, before the first E-step.
FIRST_STEPS = 3
# Multiplications. A curvature that takes more to form is used through its products alone.
MAX_FORMED = 3e7
# Taps beyond which a given smooth block is applied by FFT, as its matrix would be too large.
MAX_DENSE_TAPS = 200
# The relative residual at which conjugate gradients stop. The next E-step changes the problem.
CG_TOLERANCE = 0.05
# Iterations of conjugate gradients in one M-step, at most, for the same reason.
CG_ITERATIONS = 25
# Samples in a segment of the spectrum that preconditions them, and the least number of segments.
WELCH = (1024, 16)

# The search

# Score: two values this close are the same maximum.
SAME_SCORE = 0.2
# Score: a difference that Kass and Raftery's scale calls very strong evidence.
STRONG_EVIDENCE = 10.0
# Score: what other moves may still make up. A start or a block further behind is dropped.
PRUNING_MARGIN = 20.0
# Samples: the delay ranges that are started from. Moves widen or narrow each by one at a time.
DELAY_RANGES = (4, 12, 32)
# The share of the record that a chosen delay range may span.
DELAY_SHARE = 1 / 8
# In spreads of the output: with smaller innovations, no much better fit can be hiding.
CLOSE_FIT = 0.17
# In spreads of the output: wide jitter that is not modelled leaves larger innovations.
POOR_FIT = 0.4
# The AR(1) coefficient above which what is unexplained is a drift, since jitter looks white.
WHITE_AR = 0.6
# The share of a start's delays that moves may yet drop, with their penalty.
SPARE_DELAYS = 0.5
# Samples: a response this quick may need free taps, and jitter can blur it beyond recognition.
QUICK = 12
# Inputs whose second-best blocks get an EM run, since each run costs in proportion to all.
RUNNERS_UP = 3
# Samples: the least decay time of the free taps that a start under jitter is given.
LOOSE_DECAY = 3.3
# The outlier probability and the AR(1) coefficient with which a move adds them.
NEW_NOISE = {"outliers": 0.05, "correlation": 0.5}
# Outputs: a delay that is expected less often than this is dropped from the end of the range.
UNUSED_DELAY = 0.1
# The z-score of a weak sign: enough to try a move, or to decide for or against slight jitter.
TRY_Z = 1.5
# The z-score at which a test counts as evidence by itself.
EVIDENCE_Z = 3.0
# In σ: the most that one residual counts for in a test or a proposal, as in Huber's estimator.
HUBER = 4.0
# Restarts of one structure, at most.
MAX_RESTARTS = 40
# Times that the best maximum must come up again, before the restarts end.
REPEATS = 3
# Restarts, at least, where neighbouring delays look alike and so hide near ties.
TIE_RESTARTS = 20
# The variance of an input's changes over its own, below which they do. It is 2 for white noise.
SMOOTH_INPUT = 1.3
# Outputs for each parameter and delay, with which a close fit needs no restarts.
PLENTY = 4
# Restarts times the cells of the E-step's table. Large problems have few maxima.
RESTART_BUDGET = 1e6
# A restart whose σ is this many times the best one's is not worth an EM run.
FUTILE_NOISE = 1.5
# The p-value below which a sign of misfit is set against jitter or outliers.
MISFIT_P = 0.05
# The share of what jitter or outliers explain that misfit must explain, to displace them.
MISFIT_SHARE = 0.3
# Jitter that leaves this share of the innovations must show where the response moves.
SLIGHT_JITTER = 0.7

# Diagnostics and intervals

# The p-value at which a check fails, and so the rate at which it fails a sound fit.
FINDING_P = 1e-3
# The p-value for "these signals are related". It is strict, as many lags and starts were tried.
RELATED_P = 1e-5
# In spreads of a signal: the knots of the bends that the test of linearity looks for.
KNOTS = (-1.3, -0.45, 0.45, 1.3)
# Outputs, and later moves of an input, that a residual is compared with.
NEIGHBOURS = 3
# The share of the innovations that an input's later moves must show, for a controller to matter.
FEEDBACK_SHARE = 0.05
# The share of the outputs that may be set aside as outliers before that is a finding.
MANY_OUTLIERS = 0.05
# Time constants that a record must span to show that no much slower lag hides behind a block.
SEEN_SETTLED = 20
# The share of an immediate response below which its final value counts as none.
VANISHING = 0.1
# Batches of innovations whose means give their long-run variance.
BATCHES = 30
# The greatest autocorrelation that a correction of the form (1 + r)/(1 − r) allows for.
MAX_CORRELATION = 0.95
# The share of the record beyond which a time constant leaves the gain an extrapolation.
UNSETTLED_SHARE = 0.5
# Score: the lead by which a response that never settles must win, to be called an integrator.
INTEGRATOR_MARGIN = 40.0
# Score: the data cannot choose between maxima that are this close.
TIE = 4.0
# Score: maxima this close are one fit under two labellings, however alike their responses.
EXACT_TIE = 0.02
# In spreads of the response: tied maxima that differ by more are refused, not reported.
AMBIGUOUS = 0.2
# Times the variance that noise gives an estimated response, beyond which a tied maximum differs.
DISTINCT = 10.0
# Structures are weighed by exp(−score/this). With 2, one of them would have to be the plant.
TEMPERATURE = 10.0
# The share of the weight, or of the outputs, that is too rare to decide a spread or an onset.
TAIL = 0.05
# Parameters of a given model beyond which standard errors wait until they are asked for.
MAX_UNASKED = 300
# Samples × inputs beyond which a close fit with no finding gets no advice, which takes a search.
MAX_ADVISED = 100_000
# Rows that a regression on the inputs alone needs. More would change nothing.
INPUT_ROWS = 20_000
