"""Write the made-up data that the guides use into the current folder."""

import csv
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)


def write(path, header, rows):
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def followers(signal, count, noise):
    return signal + noise * rng.standard_normal((count, len(signal)))


def prices():
    """Three sectors and gold, over 300 trading days. BANK2 splits two for one, unadjusted."""
    days = np.busday_offset("2024-01-01", np.arange(301))
    market, returns = rng.standard_normal(len(days)), {"GOLD": rng.standard_normal(len(days))}
    for sector in "BANK", "OIL", "TECH":
        stocks = followers(0.6 * market + rng.standard_normal(len(days)), 5, 0.8)
        returns |= {f"{sector}{i}": stock for i, stock in enumerate(stocks, 1)}
    returns["BANK2"][200] -= 100 * np.log(2)
    rows = list(zip(days, *(50 * np.exp(r.cumsum() / 100).round(4) for r in returns.values()), strict=True))
    write("prices/history.csv", ["date", *returns], rows[:-1])
    write("today.csv", ["date", *returns], rows[-1:])


def servers():
    """Request counters of two pools, each host on its own clock. web-3 loses its traffic's pattern."""
    minutes, rows = 20 * 60, []
    for pool in "db", "web":
        for host, rate in enumerate(followers(rng.standard_normal(minutes), 5, 0.5), 1):
            if (pool, host) == ("web", 3):
                rate[17 * 60 :] = rng.standard_normal(3 * 60)
            total = (600 + 60 * rate).cumsum().round()
            total[500:] -= total[499]  # all hosts restart together
            times = np.datetime64("2024-05-01T00:00:00") + 60 * np.arange(minutes) + rng.integers(60)
            rows += [(f"{time}Z", f"{pool}-{host}", count) for time, count in zip(times, total, strict=True)]
    write("requests.csv", ["time", "host", "requests"], rows)


def sensors():
    """Two buildings with two heating zones each, every ten minutes. One sensor freezes."""
    times, rows = np.datetime64("2024-02-01T00:00") + 10 * np.arange(9 * 144 + 1), []
    for building in "east", "west":
        for zone in 1, 2:
            for room, changes in enumerate(followers(rng.standard_normal(len(times)), 4, 0.6), 1):
                degrees = (21 + np.convolve(changes, 0.99 ** np.arange(400))[: len(times)] / 10).round(2)
                if (building, zone, room) == ("west", 2, 4):
                    degrees[8 * 144 :] = degrees[8 * 144 - 1]
                rows += [(t, building, f"room-{zone}0{room}", d) for t, d in zip(times, degrees, strict=True)]
    write("rooms.csv", ["time", "building", "sensor", "celsius"], rows)


def load():
    """Two services in three regions, every five minutes for five days. Each region has its own busy hours."""
    times, columns = np.datetime64("2024-05-01T00:00") + 5 * np.arange(5 * 288 + 1), {}
    for service in "checkout", "search":
        hosts = followers(rng.standard_normal(len(times)), 6, 0.6)
        for host, own in enumerate(hosts):
            day = np.sin(2 * np.pi * (np.arange(len(times)) / 288 + host % 3 / 3))
            columns[f"{service}-{('eu', 'us', 'jp')[host % 3]}{host // 3 + 1}"] = (
                50 + 20 * day + 4 * own
            ).round(1)
    write("load.csv", ["time", *columns], zip(times, *columns.values(), strict=True))


if __name__ == "__main__":
    prices()
    servers()
    sensors()
    load()
