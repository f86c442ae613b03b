"""How often events are false, how soon planted changes are reported, and what real data gives.

    python benchmarks/events.py DATA [false] [planted] [broken] [history] [incidents]

DATA holds sp500/, server-metrics/ and incidents/. docs/quality.md says where they come from.
"""

from pathlib import Path

import currency_converter
import labelled
import numpy as np
import pandas as pd
from labelled import load, print_row, run_sections, transformed
from scipy.signal import lfilter
from sklearn.metrics import average_precision_score

import beam_correl

DAYS = {"horizon": 252, "segment": 21, "transform": "none"}
MINUTES = {"horizon": 720, "segment": 60, "transform": "none"}
TRIALS = 20


def later_events(frame: pd.DataFrame, **options: object) -> pd.DataFrame:
    """All but the first window's births."""
    result = beam_correl.cluster(frame, **options)
    return result.events[(result.events.as_of > result.windows.as_of.min()) | (result.events.kind != "born")]


def false(data: Path) -> None:
    returns = transformed(load(data, "sp500")[0], "log-return")[1:].dropna(axis=1)
    factor = (returns - returns.mean()) / len(returns) ** 0.5

    def steady(rng: np.random.Generator) -> pd.DataFrame:
        return labelled.planted(rng, [15] * 4, 1218)

    def heavy(rng: np.random.Generator) -> pd.DataFrame:
        return (
            0 * steady(rng) + rng.standard_t(3, (1218, 4)).repeat(15, axis=1) + rng.standard_t(3, (1218, 60))
        )

    def restless(rng: np.random.Generator) -> pd.DataFrame:
        return steady(rng) * np.exp(lfilter([0.15], [1, -0.95], rng.standard_normal(1218)))[:, None]

    cases = {
        "the S&P 500's covariance": lambda rng: (
            pd.DataFrame(rng.standard_normal((1218, len(factor))), columns=factor.index) @ factor
        ),
        "normal": steady,
        "heavy tails": heavy,
        "volatility that comes and goes": restless,
        "smooth": lambda rng: steady(rng).ewm(alpha=0.2).mean(),
        "a fifth missing": lambda rng: steady(rng).mask(rng.random((1218, 60)) < 0.2),
        "independent random walks": lambda rng: labelled.planted(rng, [60], 1218, 0).cumsum(),
    }
    print_row("data", "events in 47 windows", "most", "of whole clusters", "most", "scoring over 3")
    for name, make in cases.items():
        runs = [later_events(make(np.random.default_rng(seed)), **DAYS) for seed in range(10)]
        every, whole = [len(run) for run in runs], [run.stream.isna().sum() for run in runs]
        sure = np.mean([(run.score > 3).sum() for run in runs])
        print_row(name, np.mean(every), max(every), np.mean(whole), max(whole), sure)
    many = labelled.planted(np.random.default_rng(0), [2500] * 40, 180)
    print("100,000 streams in 7 windows:", len(later_events(many, horizon=120, segment=10, transform="none")))


def switched(rng: np.random.Generator, loading: float, market: float) -> np.ndarray:
    frame = labelled.planted(rng, [20, 25, 20], 1008, loading) + market * rng.standard_normal((1008, 1))
    frame.iloc[630:, :5] = frame.iloc[630:, 20:25].to_numpy()
    events, outcomes = later_events(frame.drop(columns=frame.columns[20:25]), **DAYS), []
    for stream in frame.columns[:5]:
        own = events[events.stream == stream].sort_values("as_of")
        has_moved = own.kind.tolist()[-1:] == ["moved"]
        outcomes.append(
            ((own.as_of < 630 + 63).any(), has_moved, has_moved and abs(own.onset.iloc[-1] - 630) <= 21)
        )
    return np.mean(outcomes, axis=0)


def crisis(rng: np.random.Generator) -> bool:
    frame, start = labelled.planted(rng, [15] * 4, 756), rng.integers(600, 660)
    frame.iloc[start:] += 1.45 * rng.standard_normal((756 - start, 1))
    events = later_events(frame, **DAYS)
    return bool((events.kind.eq("shifted") & events.as_of.between(start, start + 41)).any())


def outage(rng: np.random.Generator, minutes: int, value: float, kind: str, segments: int) -> bool:
    frame = 50 + 5 * labelled.planted(rng, [8] * 3, 1440)
    frame += 10 * np.sin(frame.index.to_numpy()[:, None] * 2 * np.pi / 1440)
    start = 1200 + rng.integers(60 - minutes if minutes < 60 else 60)
    frame.iloc[start : start + minutes, 3] = value
    events = later_events(frame, **MINUTES)
    events = events[(events.stream == frame.columns[3]) & (events.kind == kind)]
    return bool(events.as_of.between(start, 1200 + 60 * segments).any())


def planted(_: Path) -> None:
    def share(trial, *arguments) -> str:
        shares = np.mean([trial(np.random.default_rng(seed), *arguments) for seed in range(TRIALS)], axis=0)
        return ", ".join(f"{one:.0%}" for one in np.atleast_1d(shares))

    print_row("a crisis, within two segments", share(crisis))
    for loading, market in (0.8, 0), (0.7, 0), (0.6, 0), (0.6, 0.6):
        title = f"switches at loading {loading}, market {market}: named within three, moved, onset within one"
        print_row(title, share(switched, loading, market))
    for minutes in 5, 15, 40:
        print_row(f"{minutes} minutes at zero, in that segment", share(outage, minutes, 0, "detached", 1))
    print_row("a silence, within two segments", share(outage, 240, np.nan, "silent", 2))


def broken(data: Path) -> None:
    """Break each well-attached server metric by itself for an hour, at ten moments."""
    frame = load(data, "server-metrics")[0].reset_index(drop=True)
    clean, alarms = beam_correl.cluster(frame, **MINUTES), ["detached", "stuck"]
    print(f"Untouched: {clean.events.kind.isin(alarms).sum()} alerts in {len(clean.assignments)} rows")
    rng, caught = np.random.default_rng(0), {"scrambled": [], "frozen": []}
    for end in clean.windows.as_of.iloc[np.linspace(15, len(clean.windows) - 2, 10).astype(int)]:
        before = clean.assignments[(clean.assignments.as_of == end) & clean.assignments.alert.isna()]
        for stream in before.stream[before.strength > 0.6]:
            values = frame.loc[end + 1 : end + 60, stream]
            if values.count() < 30:
                continue
            for fault, replacement in (
                ("scrambled", rng.permutation(values)),
                ("frozen", values.dropna().iloc[0]),
            ):
                faulty = frame.loc[end + 1 - 26 * 60 : end + 60].copy()  # a horizon, and a history
                faulty.loc[values.index, stream] = replacement
                latest = beam_correl.cluster(faulty, **MINUTES).latest
                caught[fault].append(latest.alert[latest.stream == stream].isin(alarms).any())
    for fault, outcomes in caught.items():
        print(f"{fault}: {sum(outcomes)} of {len(outcomes)} under an alert at the end of that hour")


def history(data: Path) -> None:
    """Where two famous days rank among the events of their four years, however the segments happen to fall."""
    rates = pd.read_csv(currency_converter.CURRENCY_FILE, index_col=0, parse_dates=True).sort_index()
    shocks = [
        (rates.dropna(axis=1, how="all"), pd.Timestamp("2015-01-15"), "stream == 'CHF'"),
        (load(data, "sp500")[0], pd.Timestamp("2015-08-24"), "kind == 'shifted'"),
    ]
    print_row("day", "ticks left out at the start", "events in four years", "its rank", "its score")
    for prices, day, which in shocks:
        for skipped in 0, 5, 10, 15:
            events = later_events(prices[skipped:], horizon=252, segment=21)
            events = events.assign(days=(events.window_end - day).dt.days).query("-730 <= days <= 730")
            events = events.sort_values("score", ascending=False, ignore_index=True)
            found = events.query(f"{which} and 0 <= days <= 31")
            figures = (found.index[0] + 1, f"{found.score.iloc[0]:.1f}") if len(found) else ("missed", "")
            print_row(day.date(), skipped, len(events), *figures)


def plain_z(frame: pd.DataFrame, ends: pd.Index) -> pd.DataFrame:
    """A segment's peak distance from the horizon's mean, over its standard deviation and 1% of the range so far."""

    def of(end: int) -> pd.Series:
        past, so_far = frame.loc[end - 779 : end - 60], frame.loc[:end]
        scale = past.std(ddof=0) + 0.01 * (so_far.max() - so_far.min())
        return (frame.loc[end - 59 : end] - past.mean()).abs().max() / scale

    return pd.DataFrame(map(of, ends), ends)


def incidents(data: Path) -> None:
    figures: dict[str, list[tuple[float, ...]]] = {"surprise": [], "plain z-score": []}
    alerts = []
    for machine, known in pd.read_csv(data / "incidents" / "incidents.csv").groupby("machine"):
        frame = pd.read_parquet(data / "incidents" / f"{machine}.parquet").drop(
            columns="time", errors="ignore"
        )
        result = beam_correl.cluster(frame, horizon=720, segment=60)
        surprise = result.assignments.pivot(index="window_end", columns="stream", values="surprise")
        ends = surprise.index
        during = np.array(
            [(ends >= one.first_tick) & (ends - 59 <= one.last_tick) for one in known.itertuples()]
        )
        for name, scores in (
            ("surprise", surprise.fillna(0)),
            ("plain z-score", plain_z(frame, ends).fillna(0)),
        ):
            precision = average_precision_score(
                during.any(axis=0), np.sort(scores, axis=1)[:, -3:].mean(axis=1)
            )
            named = [
                scores[segments].max().nlargest(3).index.isin(streams.split()).mean()
                for segments, streams in zip(during, known.streams, strict=True)
                if segments.any()
            ]
            figures[name].append((precision, np.mean(named)))
        raised = ends.isin(
            result.events.window_end[result.events.kind.isin(["detached", "stuck", "shifted"])]
        )
        alerts.append(
            (
                (during & raised).any(axis=1).mean(),
                during.any(axis=0)[raised].mean(),
                during.any(axis=0).mean(),
            )
        )
    print_row("score", "average precision", "of the top three streams, involved")
    for name, rows in figures.items():
        print_row(name, *np.mean(rows, axis=0).round(3))
    print("Events: incidents found, precision, and that of random alarms:", np.mean(alerts, axis=0).round(2))


if __name__ == "__main__":
    run_sections(__doc__, false, planted, broken, history, incidents)
