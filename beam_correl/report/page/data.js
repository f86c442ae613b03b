// The page's data, as report/document.py packed it, and the questions that the sections ask of it.
// The scripts are joined into one module, so each may use what the others declare.

const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};
const [OK, WEAK, CONSTANT, SPARSE, ABSENT] = [0, 1, 2, 3, 4];
const ALERTS = ["", "detached", "stuck", "silent"];
const GAP = -128;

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
const sumOf = (items, value) => items.reduce((sum, item) => sum + value(item), 0);

/** The item of the lowest cost; the last among equals. */
const leastBy = (items, cost) =>
  items.reduce((best, item) => (cost(item) <= cost(best) ? item : best), items[0]);

const eventsOf = (columns) =>
  Array.from(columns.window, (window, i) => ({
    window,
    date: columns.dates[columns.date[i]],
    onset: columns.dates[columns.onset[i]],
    kind: columns.kinds[columns.kind[i]],
    cluster: columns.cluster[i],
    previous: columns.previous[i],
    stream: columns.stream[i],
    score: columns.score[i],
  }));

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
    [this.events, this.openAlerts] = [this.events, this.openAlerts].map(eventsOf);
  }

  /** Every stream's cluster, status, alert, strength, recent, correlation or lag in a chosen window. */
  row(column, choice) {
    const count = this.names.length;
    return this.members[column].subarray(choice * count, (choice + 1) * count);
  }

  streamsWith(column, value, choice) {
    const row = this.row(column, choice);
    return range(row.length).filter((stream) => row[stream] === value);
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
    }
    return clusters;
  }

  /** The commonest of the user's labels among some streams, and how many of them have it. */
  commonestLabel(streams) {
    const counts = new Map();
    for (const stream of this.labels ? streams : []) {
      const code = this.labels.codes[stream];
      if (code >= 0) counts.set(code, (counts.get(code) ?? 0) + 1);
    }
    const [commonest] = [...counts].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
    return commonest && { label: this.labels.names[commonest[0]], count: commonest[1] };
  }

  /** What to call a cluster about the time of a window: the label of most of its members, or else its medoid. */
  titleOf(id, window) {
    const find = (at) => this.clustersIn[at]?.find((cluster) => cluster.id === id);
    for (let distance = 0; distance < this.clustersIn.length; distance++) {
      const at = [window - distance, window + distance].find(find);
      if (at === undefined) continue;
      const members = this.labels ? this.streamsWith("cluster", id, this.choiceFrom(at)) : [];
      const commonest = this.commonestLabel(members);
      return 2 * commonest?.count > members.length
        ? shortened(commonest.label, 40)
        : `around ${this.brief(find(at).medoid, 30)}`;
    }
    return "";
  }

  /** A name in at most so many characters. Of a long one, the words that tell it from the others are kept. */
  brief(stream, most = isNarrow() ? 32 : 56) {
    const name = this.shortNames?.[stream] ?? this.names[stream];
    if (name.length <= most) return name;
    const wordsOf = (text) => [...new Set(text.replace(/\w+="/g, " ").match(/[^{}",;|/\s]+/g))];
    if (!this.uses) {
      this.uses = new Map();
      for (const word of this.names.flatMap(wordsOf)) this.uses.set(word, (this.uses.get(word) ?? 0) + 1);
    }
    const words = wordsOf(name).filter((word) => this.uses.get(word) < this.names.length);
    if (!words.length) return shortened(name, most);
    const [first, ...rest] = words;
    rest.sort((a, b) => this.uses.get(a) - this.uses.get(b) || a.length - b.length);
    const second = rest.length ? shortened(rest[0], Math.max(most >> 1, most - first.length - 1)) : "";
    const kept = [shortened(first, most - second.length - 1), second];
    for (const word of rest.slice(1)) if ([...kept, word].join(" ").length <= most) kept.push(word);
    return kept.join(" ").trim();
  }

  /** A live job on an engine does not record it, but the options may tell. */
  transformOf(stream) {
    const { "--transform": usual, "--transform-for": others } = state.report.options;
    const given = usual === "auto" || others ? undefined : usual;
    return this.transforms.names[this.transforms.codes[stream]] ?? given;
  }

  endOf(choice) {
    return this.windows.end[this.choices[choice]];
  }

  positionOf(choice) {
    return this.windows.position[this.choices[choice]];
  }

  choiceNear(position) {
    return leastBy(range(this.choices.length), (choice) => Math.abs(this.positionOf(choice) - position));
  }

  /** The window itself if it can be chosen, or else the next that can. */
  choiceFrom(window) {
    return this.choices.findIndex((one) => one >= window);
  }
}
