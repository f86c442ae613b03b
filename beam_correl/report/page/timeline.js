// How did they change? Clusters as bands over time, and the trends below them.

const MOST_BANDS = 40; // in one window; smaller clusters share the band OTHERS
const OTHERS = -1;

function showTimeline() {
  const { history } = state;
  const { extent, step } = extentOf(history.windows.position);
  drawBands(layOutBands(history), extent, step);
  drawTrends(extent);
  const isThinned = history.choices.length < history.totals.windows + history.isProvisional;
  fill("timeline-thinning", isThinned && `${counted(history.choices.length, "window")} can be chosen.`);
  fill(
    "history-saving",
    pictureButton(byId("bands"), "Clusters over time", "Bands PNG"),
    pictureButton(byId("trends"), "Trends over time", "Trends PNG"),
    tableButton("Clusters over time", clusterRows),
  );
}

function clusterRows() {
  const { clustersIn, windows, names } = state.history;
  const rows = clustersIn.flatMap((clusters, window) =>
    clusters.map(({ id, size, medoid, cohesion }) => [
      windows.end[window],
      id,
      size,
      names[medoid],
      cohesion,
    ]),
  );
  return [["window_end", "cluster", "size", "medoid", "cohesion"], ...rows];
}

function markTimeline() {
  for (const id of ["bands", "trends"]) Plotly.relayout(byId(id), { shapes: [chosenLine()] });
}

function windowNear(position) {
  const all = state.history.windows.position;
  return leastBy(range(all.length), (window) => Math.abs(all[window] - position));
}

/** The last line of a tip: its window, and the one that a click would choose if that is another. */
function whenTip(window, position) {
  const { history } = state;
  const choice = history.choiceNear(position);
  const other = history.choices[choice] !== window && ` A click chooses ${readable(history.endOf(choice))}.`;
  return help(`Window to ${readable(history.windows.end[window])}.`, other);
}

const chooseWindowNear = ({ x }) => chooseWindow(state.history.choiceNear(x));

/** Each cluster's place in every window, stacked so that relatives lie side by side. */
function layOutBands(history) {
  const [parents, heirs, bands, order] = [new Map(), new Map(), new Map(), []];
  for (const { kind, cluster, previous } of history.events) {
    if (kind === "split") parents.set(cluster, previous);
    if (kind === "merged") heirs.set(previous, cluster);
  }
  const stacks = history.clustersIn.map((clusters) => {
    const stack = clusters.slice(0, MOST_BANDS);
    const size = sumOf(clusters.slice(MOST_BANDS), (cluster) => cluster.size);
    return size ? [...stack, { id: OTHERS, size }] : stack;
  });
  for (const { id } of stacks.flat()) {
    if (bands.has(id)) continue;
    bands.set(id, { id, places: new Map() });
    const relative = [parents.get(id), heirs.get(id)].find((other) => bands.has(other));
    order.splice(relative === undefined ? order.length : order.indexOf(relative) + 1, 0, id);
  }
  const rank = new Map(order.map((id, i) => [id, id === OTHERS ? Infinity : i]));
  const most = Math.max(1, ...stacks.map((stack) => sumOf(stack, (cluster) => cluster.size)));
  const deepest = Math.max(...stacks.map((stack) => stack.length));
  const gap = most * Math.min(0.02, 0.25 / deepest);
  let height = 1;
  stacks.forEach((stack, window) => {
    let top = 0;
    for (const cluster of stack.sort((a, b) => rank.get(a.id) - rank.get(b.id))) {
      bands.get(cluster.id).places.set(window, { ...cluster, window, top, bottom: top + cluster.size });
      height = Math.max(height, top + cluster.size);
      top += cluster.size + gap;
    }
  });
  for (const band of bands.values()) {
    Object.assign(band, { parent: bands.get(parents.get(band.id)), heir: bands.get(heirs.get(band.id)) });
  }
  return { bands: [...bands.values()], height, deepest };
}

/** A band's outlines, as [position, top, bottom]. It grows out of its parent and runs into its heir. */
function outlines(band, step) {
  const { position } = state.history.windows;
  const reach = (window, side) => {
    const distance = Math.abs(position[window + side] - position[window]);
    return position[window] + side * (Number.isNaN(distance) ? step / 2 : 0.4 * distance);
  };
  const joint = (place, side, relative) => {
    const [window, middle] = [place.window + side, (place.top + place.bottom) / 2];
    if (position[window] === undefined) return [];
    const other = relative?.places.get(window);
    if (!other) return [[reach(window, -side), middle, middle]];
    const size = Math.min(place.size, other.size);
    const top = place.top + place.bottom > other.top + other.bottom ? other.bottom - size : other.top;
    return [[reach(window, -side), top, top + size]];
  };
  const result = [];
  for (const place of band.places.values()) {
    if (!band.places.has(place.window - 1)) result.push(joint(place, -1, band.parent));
    result.at(-1).push(...[-1, 1].map((side) => [reach(place.window, side), place.top, place.bottom]));
    if (!band.places.has(place.window + 1)) result.at(-1).push(...joint(place, 1, band.heir));
  }
  return result;
}

function drawBands({ bands, height, deepest }, extent, step) {
  const { windows } = state.history;
  const shapes = new Map(); // one trace for each colour
  for (const band of bands) {
    const colour = colourOf(band.id);
    if (!shapes.has(colour)) shapes.set(colour, []);
    for (const outline of outlines(band, step)) {
      const lower = outline.map(([x, , bottom]) => [x, bottom]).reverse();
      shapes.get(colour).push(...outline, ...lower, [null, null]);
    }
  }
  const traces = [...shapes].map(([colour, points]) => ({
    x: points.map(([x]) => onAxis(x)),
    y: points.map(([, y]) => y),
    mode: "none",
    fill: "toself",
    fillcolor: colour,
  }));
  const middles = (some) => ({
    x: some.map((place) => onAxis(windows.position[place.window])),
    y: some.map((place) => (place.top + place.bottom) / 2),
  });
  const pixels = {
    height: Math.max(isNarrow() ? 300 : 380, 13 * deepest),
    width: byId("bands").clientWidth - 50,
  };
  const labelled = bands.flatMap((band) =>
    labelPlace(band, height / pixels.height, (extent[1] - extent[0]) / pixels.width),
  );
  const text = labelled.map((place) => (place.id === OTHERS ? "others" : String(place.id)));
  traces.push({
    ...middles(labelled),
    text,
    mode: "text",
    textfont: { color: ON_COLOUR, size: 11 },
  });
  draw(byId("bands"), traces, {
    height: pixels.height + 49,
    margin: { ...TIME_MARGIN, t: 6, b: 43 },
    xaxis: timeAxis({ range: extent.map(onAxis) }),
    yaxis: axis({
      range: [height, 0],
      showgrid: false,
      showticklabels: false,
      title: { text: "Streams", standoff: 4 },
    }),
  });
  const describe = ({ x, y }) => {
    const window = windowNear(x);
    const place = bands
      .map((band) => band.places.get(window))
      .find((one) => one?.top <= y && y <= one.bottom);
    const name =
      place && (place.id === OTHERS ? "Smaller clusters" : clusterName(place.id, window, "Cluster"));
    return [place && paragraph(bold(name), `: ${counted(place.size, "stream")}`), whenTip(window, x)];
  };
  onPointer(byId("bands"), extent, [height, 0], describe, chooseWindowNear);
}

/** Where a band has most room for its number, as a list of one; or nowhere. */
function labelPlace(band, streamsPerPixel, timePerPixel) {
  const { position } = state.history.windows;
  const half = Math.floor(
    (10 * timePerPixel * position.length) / (position.at(-1) - position[0] || Infinity),
  );
  const places = [...band.places.values()];
  const room = (place) => {
    const near = range(2 * half + 1).map((i) => band.places.get(place.window - half + i));
    if (near.includes(undefined)) return 0;
    const middle = (place.top + place.bottom) / 2;
    return (
      (2 * Math.min(...near.flatMap((one) => [middle - one.top, one.bottom - middle]))) / streamsPerPixel
    );
  };
  // Thin neighbours would write over each other if all chose their middle.
  const wanted = places.length * (0.2 + 0.15 * ((2 * Math.abs(band.id)) % 5));
  const scored = places.map((place, i) => ({
    place,
    room: Math.min(4 * Math.floor(room(place) / 4), 16),
    off: Math.abs(i - wanted),
  }));
  const [best] = scored.sort((a, b) => b.room - a.room || a.off - b.off);
  return best.room >= 8 ? [best.place] : [];
}

function meanCohesion(clusters) {
  const known = clusters.filter((cluster) => !Number.isNaN(cluster.cohesion));
  return sumOf(known, (one) => one.size * one.cohesion) / sumOf(known, (one) => one.size);
}

function drawTrends(extent) {
  const { windows, clustersIn, labels, choices } = state.history;
  const line = (name, values, style, at = range(values.length)) => ({
    name,
    x: at.map((window) => onAxis(windows.position[window])),
    y: Array.from(values),
    meta: { at },
    mode: values.length > 20 ? "lines" : "lines+markers",
    line: { color: tone("ink"), width: 1.5, ...style },
  });
  const wholeStep = Math.ceil(Math.max(1, ...windows.k) / 4);
  const panels = [
    ["Number of clusters, k", [line("Clusters", windows.k, { shape: "hvh" })], { dtick: wholeStep }],
    [
      "Cohesion, and mean of all pairs (dotted)",
      [
        line("Cohesion", clustersIn.map(meanCohesion)),
        line("All pairs", windows.meanCorrelation, { color: tone("muted"), dash: "dot" }),
      ],
    ],
    labels?.agreement.some(Number.isFinite) && [
      "Agreement with your labels (0 is chance)",
      [line("Adjusted Rand index", labels.agreement, {}, Array.from(choices))],
    ],
  ].filter(Boolean);
  const layout = {
    height: 125 * panels.length + 40,
    margin: { ...TIME_MARGIN, t: 4, b: 43 },
    xaxis: timeAxis({ range: extent.map(onAxis), anchor: `y${panels.length}` }),
    annotations: [],
  };
  const traces = panels.flatMap(([text, lines, settings], i) => {
    const [suffix, bottom] = [i ? i + 1 : "", 1 - (i + 1) / panels.length];
    const top = bottom + 0.72 / panels.length;
    layout[`yaxis${suffix}`] = axis({ domain: [bottom, top], rangemode: "tozero", nticks: 5, ...settings });
    const place = { xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom" };
    layout.annotations.push({ text, ...place, showarrow: false, font: { color: tone("ink") } });
    return lines.map((one) => ({ ...one, yaxis: `y${suffix}` }));
  });
  draw(byId("trends"), traces, layout);
  const describe = ({ x }) => {
    const window = windowNear(x);
    const figures = traces.map(({ name, y, meta }) => {
      const value = y[meta.at.indexOf(window)];
      return (
        Number.isFinite(value) &&
        paragraph(`${name}: `, bold(name === "Clusters" ? whole(value) : decimal(value)))
      );
    });
    return [figures, whenTip(window, x)];
  };
  onPointer(byId("trends"), extent, [0, 1], describe, chooseWindowNear);
}
