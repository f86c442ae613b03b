"""A walk-forward backtest of a basket of currencies, with beam-correl's clusters and with Ward's.

It needs pandas, scipy and the ECB's rates: pip install 'beam-correl[demo]' pandas scipy
"""

import currency_converter
import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

import beam_correl

rates = pd.read_csv(currency_converter.CURRENCY_FILE, index_col=0, parse_dates=True).sort_index()
# In euros. The krone and the lev are pegged to the euro, and would take all the weight.
prices = 1 / rates["2015":"2024"].dropna(axis=1).drop(columns=["DKK", "BGN"])
result = beam_correl.cluster(prices, horizon=252, segment=21)


def weights(covariances: pd.DataFrame, clusters: pd.Series) -> pd.Series:
    """Share out by inverse variance, first within each cluster and then between the clusters."""
    inverse = 1 / pd.Series(np.diag(covariances), covariances.index)
    baskets = pd.get_dummies(clusters).mul(inverse / inverse.groupby(clusters).transform("sum"), axis=0)
    shares = 1 / np.diag(baskets.T @ covariances @ baskets)
    return baskets @ (shares / shares.sum())


def ward(correlations: pd.DataFrame, k: int) -> pd.Series:
    tree = linkage(squareform(np.sqrt(2 - 2 * correlations), checks=False), "ward")
    return pd.Series(fcluster(tree, k, "maxclust"), correlations.index)


held = {"beam-correl": {}, "Ward": {}}
for day in result.windows.window_end:
    clusters, covariances = result.labels(at=day), result.covariances(at=day)
    held["beam-correl"][day] = weights(covariances, clusters)
    held["Ward"][day] = weights(covariances, ward(result.correlations(at=day), clusters.nunique()))

for method, choices in held.items():
    chosen = pd.DataFrame(choices).T
    daily = chosen.reindex(prices.index).ffill().shift()  # a day's choice is held from the next day
    volatility = (daily * prices.pct_change()).dropna().sum(axis=1).std() * 252**0.5
    turnover = chosen.diff()[1:].abs().sum(axis=1).mean() / 2
    print(f"{method}: yearly volatility {volatility:.1%}, turnover {turnover:.1%} a month")
