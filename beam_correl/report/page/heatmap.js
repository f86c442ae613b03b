// How strong is the structure? Correlations between streams, ordered by cluster.

const CORRELATION_COLOURS = [
  [0, "#b4531a"],
  [0.25, "#eeb487"],
  [0.5, "#fafafa"],
  [0.75, "#8fb6da"],
  [1, "#17497e"],
];

function showStructure() {
  const { history, choice, clusters } = state;
  const sketch = history.sketchAt(choice);
  showStructureFigures();
  byId("heatmap").hidden = !sketch?.size;
  if (!sketch?.size) {
    fill(
      "structure-help",
      "There is no heat map, as no correlations between streams were kept for this window.",
    );
    return;
  }
  const clustered = clusters.reduce((sum, cluster) => sum + cluster.size, 0);
  fill(
    "structure-help",
    "Each cell is the correlation of two streams: blue if they move together, orange if in opposite ways. " +
      "Real clusters show as dark squares on the diagonal, with pale cells between them. ",
    sketch.size < clustered &&
      `This is a sample: ${whole(sketch.size)} of ${whole(clustered)} clustered streams.`,
  );
  const blocks = clusters.map(({ id, members }) => ({ id, streams: members.filter(sketch.has) }));
  drawHeatmap(
    blocks.filter((block) => block.streams.length),
    sketch,
  );
}

function drawHeatmap(blocks, sketch) {
  const streams = blocks.flatMap((block) => block.streams);
  const names = streams.map((stream) => plain(state.history.names[stream]));
  const z = streams.map((one) => streams.map((other) => sketch.correlation(one, other)));
  const text = z.map((row, i) =>
    row.map((value, j) => `${names[i]}<br>${names[j]}<br><b>${decimal(value)}</b>`),
  );
  const width = byId("heatmap").clientWidth;
  const labels = streams.map((stream) => shortened(state.history.names[stream], isNarrow() ? 16 : 30));
  const labelWidth = 10 + 6 * Math.max(...labels.map((label) => label.length));
  const hasNames = (width - labelWidth) / streams.length >= 9;
  const left = hasNames ? labelWidth : 4;
  const side = Math.min(width - left - 4, 580);

  const [shapes, annotations] = [[], []];
  let start = -0.5;
  for (const { id, streams: members } of blocks) {
    const stop = start + members.length;
    shapes.push(
      { type: "rect", x0: start, x1: stop, y0: start, y1: stop, line: { color: INK, width: 1 } },
      {
        type: "rect",
        x0: start,
        x1: stop,
        yref: "paper",
        y0: 1 + 3 / side,
        y1: 1 + 21 / side,
        fillcolor: colourOf(id),
        line: { color: "#fff", width: 1 },
      },
    );
    if ((members.length * side) / streams.length >= 6 * String(id).length + 1) {
      annotations.push({
        text: String(id),
        x: (start + stop) / 2,
        yref: "paper",
        y: 1 + 12 / side,
        yanchor: "middle",
        showarrow: false,
        font: { color: INK, size: 11 },
      });
    }
    start = stop;
  }
  const colorbar = {
    orientation: "h",
    y: 0,
    yanchor: "top",
    thickness: 10,
    len: 0.7,
    outlinewidth: 0,
    dtick: 0.5,
  };
  const ticks = { tickvals: range(streams.length), ticktext: labels.map(plain), tickfont: { size: 10 } };
  draw(
    byId("heatmap"),
    [
      {
        type: "heatmap",
        z,
        text,
        hoverinfo: "text",
        zmin: -1,
        zmax: 1,
        colorscale: CORRELATION_COLOURS,
        colorbar,
      },
    ],
    {
      height: side + 80,
      margin: { l: left, r: width - left - side, t: 24, b: 56, autoexpand: false },
      xaxis: axis({ visible: false, range: [-0.5, start] }),
      yaxis: axis({ visible: hasNames, showgrid: false, ticks: "", range: [start, -0.5], ...ticks }),
      shapes,
      annotations,
    },
  );
}

function showStructureFigures() {
  const { history, choice, clusters } = state;
  const [window, { meanCorrelation, ticks, effectiveTicks }] = [history.choices[choice], history.windows];
  const figure = (name, value, meaning, shown = decimal(value)) =>
    !Number.isNaN(value) &&
    element("div", {}, element("dt", {}, name), element("dd", {}, shown, help(meaning)));
  // The provisional window's own figures are not stored, so those of the complete one before it stand in.
  const known = Number.isNaN(ticks[window]) ? window - 1 : window;
  const when = known < window ? ", in the last complete window" : "";
  fill(
    "structure-figures",
    figure(
      "Within clusters",
      meanCohesion(clusters),
      "Mean cohesion, with larger clusters counting for more.",
    ),
    known >= 0 && [
      figure(
        "Between all streams",
        meanCorrelation[known],
        `Mean correlation of all pairs${when}. The farther below the cohesion, the more the clusters matter.`,
      ),
      figure(
        "Independent ticks",
        effectiveTicks[known],
        `What the ticks are worth${when}. With few, smooth streams correlate by chance.`,
        `${whole(Math.round(effectiveTicks[known]))} of ${whole(ticks[known])}`,
      ),
    ],
    history.labels &&
      figure(
        "Agreement with your labels",
        history.labels.agreement[choice],
        "Adjusted Rand index: 1 is the same grouping, 0 is chance.",
      ),
  );
}
