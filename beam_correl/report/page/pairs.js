// Curves and correlations in one window: from the tables, its sketch (report/sketch.py) or strips (report/strips.py).

const STEPS_PER_SIGMA = 25;

/** Each stream's values at all the strips' ticks, with NaN in its gaps. */
function decodeStrips({ strips, positions }) {
  const [rows, bits] = [new Map(), new Uint32Array(1)];
  const float = new Float32Array(bits.buffer);
  let start = 0;
  for (const { streams, centres, high, low } of strips) {
    const ticks = high.length / streams.length;
    streams.forEach((stream, row) => {
      if (!rows.has(stream)) rows.set(stream, new Float64Array(positions.length).fill(NaN));
      const values = rows.get(stream);
      for (let tick = 0; tick < ticks; tick++) {
        bits[0] = (high[row * ticks + tick] << 24) | (low[row * ticks + tick] << 16);
        values[start + tick] = centres[row] + float[0];
      }
    });
    start += ticks;
  }
  return rows;
}

/** Weighted, over the ticks that both have. */
function pearson(x, y, weights) {
  let [count, total, meanX, meanY, xx, yy, xy] = [0, 0, 0, 0, 0, 0, 0];
  for (let i = 0; i < x.length; i++) {
    const [dx, dy] = [x[i] - meanX, y[i] - meanY];
    if (Number.isNaN(dx + dy) || !weights[i]) continue;
    const share = weights[i] / (total + weights[i]);
    xx += total * share * dx * dx;
    yy += total * share * dy * dy;
    xy += total * share * dx * dy;
    meanX += share * dx;
    meanY += share * dy;
    total += weights[i];
    count += 1;
  }
  return count < 3 ? NaN : xy / Math.sqrt(xx) / Math.sqrt(yy);
}

function standardised(values) {
  const known = values.filter(Number.isFinite);
  const mean = sumOf(known, (value) => value) / known.length;
  const spread = Math.sqrt(sumOf(known, (value) => (value - mean) ** 2) / known.length) || 1;
  return values.map((value) => (value - mean) / spread);
}

/** With `--max-lag`, correlations are of the streams moved into step, as in the tables. Curves are never moved. */
class Pairs {
  constructor(history, choice, clusters) {
    const { values, sketches, members } = history;
    Object.assign(this, { history, sketch: sketches[choice], moved: new Map() });
    this.sketchRows = new Map(Array.from(this.sketch?.streams ?? [], (stream, row) => [stream, row]));
    this.medoids = new Map(clusters.map(({ id, medoid }) => [id, medoid]));
    this.clusterOf = history.row("cluster", choice);
    this.withMedoid = history.row("correlation", choice);
    this.lags = members.lag && history.row("lag", choice);
    this.rows = new Map();
    if (values?.first[choice] >= 0) {
      this.rows = history.decoded ??= decodeStrips(values);
      this.ticks = [values.first[choice], values.stop[choice]];
      const logs = values.logWeights.subarray(...this.ticks);
      this.weights = logs.map((log) => Math.exp(log - logs.at(-1)));
    }
  }

  /** Whether its curve is known, and its correlation with every other stream of which that is true. */
  has(stream) {
    return this.rows.has(stream) || this.sketchRows.has(stream);
  }

  medoidOf(stream) {
    return this.medoids.get(this.clusterOf[stream]);
  }

  lagOf(stream) {
    return this.lags?.[stream] ?? 0;
  }

  /** NaN if it is not known, or not defined. */
  correlation(one, other) {
    if (one === other) return 1;
    if (this.medoidOf(one) === other) return fromHundredths(this.withMedoid[one]);
    if (this.medoidOf(other) === one) return fromHundredths(this.withMedoid[other]);
    const [a, b] = [this.sketchRows.get(one), this.sketchRows.get(other)];
    const hasValues = this.rows.has(one) && this.rows.has(other);
    if (a >= 0 && b >= 0 && (this.sketch.isPairwise || !hasValues)) {
      const [low, high] = [Math.min(a, b), Math.max(a, b)];
      return fromHundredths(this.sketch.correlations[(high * (high - 1)) / 2 + low]);
    }
    return hasValues ? pearson(this.inStep(one), this.inStep(other), this.weights) : NaN;
  }

  /** How alike two streams are to the search, for which a mirror image may count. */
  closeness(one, other) {
    const correlation = this.correlation(one, other);
    return state.report.options["--absolute"] ? Math.abs(correlation) : correlation;
  }

  /** The clustered streams whose correlation with one is known, nearest first. */
  nearest(stream) {
    const others = range(this.clusterOf.length).filter(
      (other) => other !== stream && this.clusterOf[other] >= 0,
    );
    return others
      .map((other) => [other, this.closeness(stream, other)])
      .filter(([, closeness]) => !Number.isNaN(closeness))
      .sort((a, b) => b[1] - a[1])
      .map(([other]) => other);
  }

  inStep(stream) {
    const [values, lag] = [this.rows.get(stream).subarray(...this.ticks), this.lagOf(stream)];
    if (lag && !this.moved.has(stream))
      this.moved.set(
        stream,
        values.map((_, tick) => values[tick + lag] ?? NaN),
      );
    return this.moved.get(stream) ?? values;
  }

  /** Averaged down, for the streams of the sketch. */
  sketchedCurve(stream) {
    const { positions, curves } = this.sketch;
    const start = this.sketchRows.get(stream) * positions.length;
    const points = curves.subarray(start, start + positions.length);
    return {
      x: Array.from(positions),
      y: Array.from(points, (value) => (value === GAP ? NaN : value / STEPS_PER_SIGMA)),
    };
  }

  /** Tick by tick, where the values are known. Changes are added up, less their mean, as in a sketch. */
  curve(stream) {
    if (!this.rows.has(stream)) return this.sketchedCurve(stream);
    const x = Array.from(this.history.values.positions.subarray(...this.ticks));
    const y = standardised(Array.from(this.rows.get(stream).subarray(...this.ticks)));
    if (!["diff", "log-return"].includes(this.history.transformOf(stream))) return { x, y };
    let total = 0;
    return { x, y: standardised(y.map((change) => (Number.isNaN(change) ? NaN : (total += change)))) };
  }
}
