// The page's data, as report/document.py packed it, and the questions that the sections ask of it.
// The scripts are joined into one module, so each may use what the others declare.

const ARRAYS = { int8: Int8Array, int32: Int32Array, float32: Float32Array, float64: Float64Array };
const [OK, WEAK, CONSTANT, SPARSE, ABSENT] = [0, 1, 2, 3, 4];
const GAP = -128;
const STEPS_PER_SIGMA = 25;

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const inflated = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(inflated).arrayBuffer();
  const arrays = 4 + new DataView(buffer).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(buffer.slice(4, arrays)), (_, value) =>
    value?.$array ? new ARRAYS[value.$array](buffer.slice(arrays + value.start, arrays + value.stop)) : value,
  );
}

const range = (count) => Array.from({ length: count }, (_, i) => i);
const fromHundredths = (value) => (value === GAP ? NaN : value / 100);

/** One group's results. A `window` indexes the charted windows, and a `choice` those that can be chosen. */
class History {
  constructor(content) {
    Object.assign(this, content);
    this.lastChoice = this.choices.length - 1;
    this.clustersIn = this.windows.end.map(() => []);
    const { window, id, size, cohesion, medoid } = this.clusters;
    id.forEach((_, i) =>
      this.clustersIn[window[i]].push({ id: id[i], size: size[i], cohesion: cohesion[i], medoid: medoid[i] }),
    );
    for (const clusters of this.clustersIn) clusters.sort((a, b) => b.size - a.size || a.id - b.id);
    const events = this.events;
    this.eventList = Array.from(events.window, (window, i) => ({
      window,
      date: events.dates[events.date[i]],
      kind: events.kinds[events.kind[i]],
      cluster: events.cluster[i],
      previous: events.previous[i],
      stream: events.stream[i],
    }));
  }

  /** Every stream's cluster, strength, recent or status in a chosen window. */
  row(column, choice) {
    const count = this.names.length;
    return this.members[column].subarray(choice * count, (choice + 1) * count);
  }

  /** One stream's, over all the choices. */
  track(column, stream) {
    return Array.from(this.choices, (_, choice) => this.members[column][choice * this.names.length + stream]);
  }

  /** The clusters, largest first, each with its listed members: the medoid, then the strongest first. */
  clustersAt(choice) {
    const clusters = this.clustersIn[this.choices[choice]].map((cluster) => ({ ...cluster, members: [] }));
    const byId = new Map(clusters.map((cluster) => [cluster.id, cluster]));
    const strength = this.row("strength", choice);
    this.row("cluster", choice).forEach((id, stream) => byId.get(id)?.members.push(stream));
    for (const cluster of clusters) {
      const rank = (stream) => (stream === cluster.medoid ? 1000 : strength[stream]);
      cluster.members.sort((a, b) => rank(b) - rank(a));
      cluster.makeUp = this.makeUp(cluster.members);
    }
    return clusters;
  }

  /** The commonest of the user's labels among some streams: "Utilities, 26 of 28". */
  makeUp(streams) {
    if (!this.labels) return "";
    const counts = new Map();
    for (const stream of streams) {
      const code = this.labels.codes[stream];
      if (code >= 0) counts.set(code, (counts.get(code) ?? 0) + 1);
    }
    const [commonest] = [...counts].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
    return commonest
      ? `${this.labels.names[commonest[0]]}, ${whole(commonest[1])} of ${whole(streams.length)}`
      : "";
  }

  /** The chosen window's curves and correlations, for the streams that have them; null if none were kept. */
  sketchAt(choice) {
    const sketch = this.sketches[choice];
    if (!sketch) return null;
    const rows = new Map(Array.from(sketch.streams, (stream, row) => [stream, row]));
    const points = sketch.positions.length;
    return {
      positions: Array.from(sketch.positions),
      size: rows.size,
      has: (stream) => rows.has(stream),
      curve: (stream) =>
        Array.from(
          sketch.curves.subarray(rows.get(stream) * points, (rows.get(stream) + 1) * points),
          (value) => (value === GAP ? null : value / STEPS_PER_SIGMA),
        ),
      correlation(one, other) {
        const [low, high] = [rows.get(one), rows.get(other)].sort((a, b) => a - b);
        return low === high ? 1 : sketch.correlations[(high * (high - 1)) / 2 + low] / 100;
      },
    };
  }

  positionOf(choice) {
    return this.windows.position[this.choices[choice]];
  }

  choiceNear(position) {
    const distance = (choice) => Math.abs(this.positionOf(choice) - position);
    return range(this.choices.length).reduce((best, choice) =>
      distance(choice) <= distance(best) ? choice : best,
    );
  }
}
