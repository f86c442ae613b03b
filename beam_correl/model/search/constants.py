"""Every number that tunes the search. They are the same for all data."""

# --- Chance, and the price of a cluster ---

# An unrelated stream's strength stays under this many standard errors.
CHANCE_ERRORS = 3
# The search's chance level goes no higher, so that it still tells smooth series apart.
HIGHEST_CHANCE = 0.5
# A pair is beyond chance when it beats the luckiest of all pairs by this many standard errors.
PAIR_MARGIN = 1.5
# A cluster costs this share of what the strongest direction of pure noise explains.
SHARE_OF_NOISE_EDGE = 0.6
# With fewer streams the price is eased, since gains shrink faster than the noise edge does.
FEW_STREAMS = 150
# The eased price still exceeds what the luckiest group of this size would gain.
LUCKY_GROUP = 4.0
# A distinct group pays this many times the log of the ways to pick it, per tick.
PICKING_PRICE = 6
# Two groups are unrelated when they correlate under this share of the smaller one's cohesion.
UNRELATED = 0.2
# That share grows by this multiple of the chance level, as some groups correlate by luck.
UNRELATED_PER_CHANCE = 1.2
# It grows no further than this.
MOST_UNRELATED = 0.6
# A cluster whose strength is this many times the chance level can carry streams that follow nothing.
FIRM_HOST = 2
# Such streams may add this much misfit for each of its members before they are split off.
TOLERATED_DILUTION = 0.15

# --- k-means ---

# k-means stops after this many rounds, even if streams still move.
MAX_ROUNDS = 30
# The cost counts no strength above this, or exact copies would gain without limit.
HIGHEST_STRENGTH = 0.9995
# A correlation within chance takes no stream into a cluster this many times smaller than its own.
MUCH_SMALLER = 4
# A firmly held stream is checked again once the centres have drifted by at least this much.
FIRM_MARGIN = 0.05

# --- Splits, merges and births ---

# k is reconsidered at least this often in a horizon. It cannot change much faster.
LOOKS_PER_HORIZON = 8
# A move must win by this share of its price, so that k does not flicker.
WINNING_MARGIN = 0.1
# A split that is estimated to gain this many times its price needs no trial.
PLAIN_SPLIT = 3.0
# A merge that is estimated to lose under this share of its price needs no trial.
PLAIN_MERGE = 0.5
# A quick look calls for a search if a split would gain this share of its price.
PROMISING_SPLIT = 0.5
# A merge gets a trial if its estimated loss is under this many times what it would save.
PROMISING_MERGE = 4
# To reach a given k, clusters that spread this share as much as the widest are split along with it.
ALIKE_SPREAD = 0.5
# A trial gets this many rounds of k-means.
TRIAL_ROUNDS = 8
# One search makes at most this many rounds of moves.
MAX_MOVES = 100
# A split's direction is found by this many steps of the power method.
POWER_STEPS = 5
# Its two halves then get this many rounds of 2-means.
POLISH_ROUNDS = 2
# Before those steps, the last direction is shaken by this share of its size.
SHAKE = 0.3
# A direction that has shrunk to nothing is still shaken by this much.
LEAST_SHAKE = 0.001
# Only the cheapest merges are considered at once: this many for each cluster.
MERGES_PER_CLUSTER = 8
# A stream with a lower strength may belong in a cluster that does not exist yet.
LOOSE = 0.5
# At most this many loose streams are compared with one another.
BIRTH_SAMPLE = 1024
# Two loose streams are linked if they beat chance plus this share of what their clusters explain.
EXPLAINED_SHARE = 0.5

# --- Copies ---

# Streams that correlate less are never copies.
LOOSEST_COPY = 0.96
# Streams that correlate more always are.
EXACT_COPY = 0.9999
# Copies are looked for among this many streams of nearly equal strength at a time.
COPY_BLOCK = 256
# If most streams are in sets of at least this many copies, those sets are the clusters.
TIGHT_CLUSTER = 4
# Copies whose original is in a cluster no larger than this get a cluster of their own.
SCANT_COMPANY = 3
# So do those whose original has under this share of its cluster's typical strength.
LOOSE_ORIGINAL = 0.5

# --- The common mode ---

# Damping comes in as the mode's share of the variance rises from the first to the second.
STRONG_MODE = 0.18, 0.25
# At most this share of the mode is taken out.
MOST_DAMPING = 0.7
# Less damping than this is not worth a pass over the data.
LEAST_DAMPING = 0.3
# One stream in this many may ignore the mode without making it less common.
DISSENTERS = 10
# Damping begins once all the others have this share of the average loading on the mode.
UNANIMITY_FROM = 0.2
# It is full once that share is higher by this much.
UNANIMITY_SPAN = 0.3
