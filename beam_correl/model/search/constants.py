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

# --- Splits, merges and births ---

# k is reconsidered at least this often in a horizon. It cannot change much faster.
LOOKS_PER_HORIZON = 8
# A window of over this many values, in which a look is dear, gets half as many.
LARGE_WINDOW = 1_000_000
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

# --- Which windows are plain ---

# A window with fewer ticks has no usual values to tell a wild one from.
FEWEST_TO_TAME = 12
# A stream is smooth if its lag-1 autocorrelation is clearly above this.
SMOOTH = 0.1
# That, or a stream's number of gaps, is clearly unusual at this many standard errors.
PLAIN_ERRORS = 5
# Gaps that fall at random do no harm up to this share of the values.
FEW_GAPS = 0.06
# A value is wild if it is this many standard deviations beyond the luckiest of all normal values.
WILD_MARGIN = 1.0

# --- Taming ---

# Values are limited to this many robust standard deviations from the stream's median.
LIMIT = 2.5
# In judging how wild a tick is, no value counts for more robust standard deviations than this.
FARTHEST_VALUE = 8
# A tick at which the average value is over this many times its usual size is scaled down to that.
WILD_TICK = 1.5
# That is not done if the streams' lag-1 autocorrelation is above this.
SWINGING = 0.5
# That usual size counts as at least this many robust standard deviations.
CALM_SIZE = 0.5
# A stream's median and scale are taken from about this many of its ticks.
SCALE_TICKS = 96
# A tick's size is taken from at most this many streams.
SCALE_STREAMS = 512
# A stream that lacks no more than this share of the ticks is not filled in.
HARMLESS_GAPS = 0.01
# Gaps are filled from at most this many streams.
DONORS = 384

# --- A stream's own evidence ---

# Streams may be filtered ones if every squared lag-1 autocorrelation is above this.
FILTERED = 0.5
# It takes this many streams for their typical correlation to show how far chance goes.
FEWEST_TO_SHOW_CHANCE = 20
# That is believed only if it makes the window worth this many times more.
LEAST_ALLOWANCE = 1.5
# The t test cuts the window into this many stretches.
STRETCHES = 12
# A stretch needs this many ticks.
SHORTEST_STRETCH = 5
# The t statistic must exceed this, which chance does once in 400 times.
STRETCH_ERRORS = 3.5
# A cluster is worth having if this share of its members follow it beyond chance.
SUPPORT = 0.5
# Members need more evidence for that, by this share divided by their number, as a lucky few are easy to pick.
PICKED_STRICTNESS = 1.0
# A stream that is worth this share of the window's ticks is spared that.
ORDINARY_WORTH = 0.4
# It counts as support with this share of the evidence that `ok` needs.
ORDINARY_STRICTNESS = 0.7
# Two clusters that exist already are merged for lack of support only under this share.
LOST_SUPPORT = 0.2

# --- Evidence for a change ---

# A move needs a lead within this many standard errors of the luckiest of all streams', as few are near a border.
MOVE_DISCOUNT = 1.0
# It never needs fewer standard errors than this.
FEWEST_MOVE_ERRORS = 2.0
# A lead in the newest ticks alone needs this many more.
RECENT_MARGIN = 1.5
# Each of the two newest stretches is one of this many parts of the window.
RECENT_PARTS = 6
# It has at least this many ticks, if the window has twice as many.
SHORTEST_RECENT = 10
# A new cluster must stand apart by this many standard errors in both stretches.
SPLIT_ERRORS = 2.0
# A stretch that is worth fewer ticks can seldom show that, so the whole window may show it in its place.
TELLING_STRETCH = 30
# Two clusters may merge if they stand apart by fewer than this in both.
MERGE_ERRORS = 1.0

# --- The neighbour graph ---

# Fewer streams than this have too few neighbours for a graph.
FEWEST_IN_GRAPH = 24
# With more, comparing every pair costs too much, and adjust_k works alone.
MOST_IN_GRAPH = 3000
# At most this many streams are searched for a partner that the clusters do not explain.
CONTINUUM_PROBES = 128
# Such a partner beats the luckiest of all streams by this many standard errors.
PARTNER_MARGIN = 0.5
# What is left of the two also correlates by this much: a long window makes any trifle significant.
FAINTEST_PARTNER = 0.2
# The streams form a continuum if more than this share of them have one.
CONTINUUM_SHARE = 0.15
# The graph is drawn at least this often in a horizon.
GRAPH_LOOKS_PER_HORIZON = 4
# Each stream is linked to this many of its nearest.
NEIGHBOURS = 10
# It has at most one link for every so many streams.
STREAMS_PER_NEIGHBOUR = 6
# A link needs a correlation of this many standard errors.
LINK_ERRORS = 2.0
# Communities part where they have under this many times the links that chance would give them.
RESOLUTION = 1.25
# The members of a smaller community join the nearest cluster.
SMALLEST_COMMUNITY = 3
# Louvain's method goes from single streams to whole communities this many times.
LOUVAIN_ROUNDS = 2
# The first window takes the best of this many tries.
FIRST_TRIES = 8
# Communities are merged unless they stand apart by this many standard errors.
APART_ERRORS = 4.0
# A cluster splits only if its parts have under this share of the links at which they would part.
LOOSE_TIE = 0.4
# Two clusters merge only if they have this many times those links.
TIGHT_TIE = 2.0

# --- Lags ---

# The shifts are reviewed at least this often in a horizon.
LAG_LOOKS_PER_HORIZON = 4
# Two streams found a family if they beat the luckiest of all pairs and lags by this many standard errors.
FOUNDING_MARGIN = 0.7
# A stream joins one if it beats the luckiest of the families and lags that it tried by this many.
JOINING_MARGIN = 1.3
# A stream that follows something at its present lag takes another only with a lead of this many.
LAG_ERRORS = 1.5
# A review links families in at most this many rounds.
LINK_ROUNDS = 12
# In one round, lone streams are tried as partners until about this many multiplications are spent.
LINK_WORK = 1_500_000_000
# At least this many are tried.
FEWEST_SEEDS = 24
# A review looks at about this many values; the first window's last review looks at all.
REVIEWED_VALUES = 1_000_000
# It looks at this many streams, however long the window.
FEWEST_REVIEWED = 500
# In a larger window, this many members stand for each cluster.
STAND_INS = 24
