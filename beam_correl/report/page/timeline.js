// How did they change? Clusters as bands over time, and the trends below them.

const MOST_BANDS = 40; // in one window; smaller clusters share the band OTHERS
const OTHERS = -1;
const TIMELINE_MARGIN = { l: 40, r: 12 };

function showTimeline() {
  const { history } = state;
  const { position } = history.windows;
  const step = (position.at(-1) - position[0]) / (position.length - 1) || 1000;
  const span = [position[0] - step / 2, position.at(-1) + step / 2];
  drawBands(layOutBands(history), span, step);
  drawTrends(span);
  const isThinned = history.choices.length < history.totals.windows + history.isProvisional;
  fill("timeline-thinning", isThinned && `${counted(history.choices.length, "window")} can be chosen.`);
}

function markTimeline() {
  for (const id of ["bands", "trends"]) Plotly.relayout(byId(id), { shapes: [chosenLine()] });
}

/** Each cluster's place in every window, stacked so that relatives lie side by side. */
function layOutBands(history) {
  const [parents, heirs, bands, order] = [new Map(), new Map(), new Map(), []];
  for (const { kind, cluster, previous } of history.eventList) {
    if (kind === "split") parents.set(cluster, previous);
    if (kind === "merged") heirs.set(previous, cluster);
  }
  const stacks = history.clustersIn.map((clusters) => {
    const stack = clusters.slice(0, MOST_BANDS);
    const size = clusters.slice(MOST_BANDS).reduce((sum, cluster) => sum + cluster.size, 0);
    return size ? [...stack, { id: OTHERS, size }] : stack;
  });
  for (const { id } of stacks.flat()) {
    if (bands.has(id)) continue;
    bands.set(id, { id, places: new Map() });
    const relative = [parents.get(id), heirs.get(id)].find((other) => bands.has(other));
    order.splice(relative === undefined ? order.length : order.indexOf(relative) + 1, 0, id);
  }
  const rank = new Map(order.map((id, i) => [id, id === OTHERS ? Infinity : i]));
  const most = Math.max(1, ...stacks.map((stack) => stack.reduce((sum, cluster) => sum + cluster.size, 0)));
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
    return position[window] + side * (Number.isNaN(distance) ? step / 2 : distance / 5);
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

function drawBands({ bands, height, deepest }, span, step) {
  const { windows, names } = state.history;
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
    hoverinfo: "skip",
  }));
  const places = bands.flatMap((band) => [...band.places.values()]);
  const describe = ({ id, size, medoid, window }) =>
    (id === OTHERS ? "<b>Smaller clusters</b>" : `<b>Cluster ${id}</b>, around ${plain(names[medoid])}`) +
    `<br>${counted(size, "stream")} at ${readable(windows.end[window])}`;
  const middles = (some) => ({
    x: some.map((place) => onAxis(windows.position[place.window])),
    y: some.map((place) => (place.top + place.bottom) / 2),
  });
  const customdata = places.map((place) => windows.position[place.window]);
  traces.push({
    ...middles(places),
    customdata,
    text: places.map(describe),
    mode: "none",
    hoverinfo: "text",
  });

  const pixels = {
    height: Math.max(isNarrow() ? 300 : 380, 13 * deepest),
    width: byId("bands").clientWidth - 50,
  };
  const labelled = bands.flatMap((band) =>
    labelPlace(band, height / pixels.height, (span[1] - span[0]) / pixels.width),
  );
  const text = labelled.map((place) => (place.id === OTHERS ? "others" : String(place.id)));
  traces.push({
    ...middles(labelled),
    text,
    mode: "text",
    textfont: { color: INK, size: 11 },
    hoverinfo: "skip",
  });
  draw(byId("bands"), traces, {
    height: pixels.height + 49,
    margin: { ...TIMELINE_MARGIN, t: 6, b: 43 },
    xaxis: timeAxis({ range: span.map(onAxis) }),
    yaxis: axis({
      range: [height, 0],
      showgrid: false,
      showticklabels: false,
      title: { text: "Streams", standoff: 4 },
    }),
    hovermode: "closest",
    hoverdistance: -1,
  });
  chooseOnClick(byId("bands"));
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
  const total = (value) => known.reduce((sum, cluster) => sum + value(cluster), 0);
  return total((cluster) => cluster.size * cluster.cohesion) / total((cluster) => cluster.size);
}

function drawTrends(span) {
  const { windows, clustersIn, labels, choices } = state.history;
  const line = (name, values, style, at = range(values.length)) => ({
    name,
    x: at.map((window) => onAxis(windows.position[window])),
    y: Array.from(values),
    customdata: at.map((window) => windows.position[window]),
    mode: values.length > 20 ? "lines" : "lines+markers",
    line: { color: INK, width: 1.5, ...style },
    hovertemplate: `${name}: %{y:.3~r}<extra></extra>`,
  });
  const wholeStep = Math.ceil(Math.max(1, ...windows.k) / 4);
  const panels = [
    ["Number of clusters, k", [line("Clusters", windows.k, { shape: "hvh" })], { dtick: wholeStep }],
    [
      "Cohesion, and mean of all pairs (dotted)",
      [
        line("Cohesion", clustersIn.map(meanCohesion)),
        line("All pairs", windows.meanCorrelation, { color: MUTED, dash: "dot" }),
      ],
    ],
    labels && [
      "Agreement with your labels (0 is chance)",
      [line("Adjusted Rand index", labels.agreement, {}, Array.from(choices))],
    ],
  ].filter(Boolean);
  const layout = {
    height: 125 * panels.length + 40,
    margin: { ...TIMELINE_MARGIN, t: 4, b: 43 },
    xaxis: timeAxis({ range: span.map(onAxis), anchor: `y${panels.length}` }),
    hovermode: "x unified",
    annotations: [],
  };
  const traces = panels.flatMap(([text, lines, settings], i) => {
    const [suffix, bottom] = [i ? i + 1 : "", 1 - (i + 1) / panels.length];
    const top = bottom + 0.72 / panels.length;
    layout[`yaxis${suffix}`] = axis({ domain: [bottom, top], rangemode: "tozero", nticks: 5, ...settings });
    const place = { xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom" };
    layout.annotations.push({ text, ...place, showarrow: false, font: { color: INK } });
    return lines.map((one) => ({ ...one, yaxis: `y${suffix}` }));
  });
  draw(byId("trends"), traces, layout);
  chooseOnClick(byId("trends"));
}
