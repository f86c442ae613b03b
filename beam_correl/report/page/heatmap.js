// How strong is the structure? Correlations between streams, in the order of their tree.

const [FEWEST_ROWS_OF_CLUSTER, NEAREST_ROWS, MOST_ROWS] = [3, 8, 120];
const APART = 4; // more than any distance, so that no cluster is joined to another before it is whole

function showStructure() {
  const { history, choice, clusters, pairs, stream } = state;
  showStructureFigures();
  const most = state.opened.get("heatmap") ?? (isNarrow() ? 36 : 54);
  const streams = heatmapStreams(most);
  byId("heatmap").hidden = !streams.length;
  if (!streams.length) {
    fill(
      "structure-help",
      "There is no heat map, as no correlations between streams were kept for this window.",
    );
    return ["structure-sample", "structure-saving"].forEach((id) => fill(id));
  }
  const clustered = sumOf(clusters, (cluster) => cluster.size);
  const known = sumOf(clusters, ({ members }) => members.filter((one) => pairs.has(one)).length);
  const showMore = () => {
    state.opened.set("heatmap", MOST_ROWS);
    steadily(showStructure);
  };
  fill(
    "structure-help",
    "Each cell is the correlation of two streams, over the ticks that both have: blue if they move together, orange " +
      "if in opposite ways. Real clusters show as strong squares. In the tree, the sooner two branches join, the more " +
      "alike they are. Click a cell to compare its pair.",
    pairs.lags && " Each stream is moved by its lag, into step with its medoid.",
  );
  fill(
    "structure-sample",
    streams.length < clustered &&
      `This is a sample: ${whole(streams.length)} of ${whole(clustered)} clustered streams. `,
    stream >= 0 && !streams.includes(stream) && `${history.brief(stream)} is not in it, in this window. `,
    streams.length < known && most < MOST_ROWS && button("more", "link", showMore, "Show more"),
  );
  const tree = treeOf(streams);
  const matrix = tree.leaves.map((one) => tree.leaves.map((other) => pairs.correlation(one, other)));
  drawHeatmap(tree, matrix);
  const [title, names] = [
    `Correlations at ${readable(history.endOf(choice))}`,
    tree.leaves.map((one) => history.names[one]),
  ];
  fill(
    "structure-saving",
    pictureButton(byId("heatmap"), title),
    tableButton(title, () => [["stream", ...names], ...matrix.map((row, i) => [names[i], ...row])]),
  );
}

/** About `most` streams from the largest clusters, and always the chosen pair and the streams nearest to the first. */
function heatmapStreams(most) {
  const { pairs, clusters, stream, partner } = state;
  const isKnown = (one) => pairs.has(one) && pairs.clusterOf[one] >= 0;
  const lists = clusters.map(({ members }) => members.filter(isKnown)).filter((members) => members.length);
  if (sumOf(lists, (members) => members.length) <= most) return lists.flat();
  const largest = lists.slice(0, most / FEWEST_ROWS_OF_CLUSTER);
  const spare =
    (most - FEWEST_ROWS_OF_CLUSTER * largest.length) / sumOf(largest, (members) => members.length);
  const sample = largest.flatMap((members) => {
    const quota = Math.min(members.length, FEWEST_ROWS_OF_CLUSTER + Math.floor(spare * members.length));
    return range(quota).map((i) => members[Math.floor((i * members.length) / quota)]);
  });
  const asked = isKnown(stream) ? [stream, partner, ...pairs.nearest(stream).slice(0, NEAREST_ROWS)] : [];
  return [...new Set([...sample, ...asked.filter(isKnown)])];
}

/** Average linkage within each cluster and then between them, in the order that `result.linkage` merges. */
function treeOf(streams) {
  const { pairs } = state;
  const isApart = (one, other) => pairs.clusterOf[one] !== pairs.clusterOf[other];
  const distances = streams.map((one) =>
    streams.map((other) => 1 - (pairs.closeness(one, other) || 0) + APART * isApart(one, other)),
  );
  const nodes = streams.map((stream) => ({ leaves: [stream], height: 0, branches: [] }));
  for (let open = range(streams.length); open.length > 1;) {
    let [a, b] = open;
    for (const i of open)
      for (const j of open) if (i < j && distances[i][j] < distances[a][b]) [a, b] = [i, j];
    const [branches, sizes] = [
      [nodes[a], nodes[b]],
      [nodes[a].leaves.length, nodes[b].leaves.length],
    ];
    const height = Math.max(distances[a][b] % APART, nodes[a].height, nodes[b].height);
    for (const i of open) {
      distances[a][i] = distances[i][a] =
        (sizes[0] * distances[a][i] + sizes[1] * distances[b][i]) / (sizes[0] + sizes[1]);
    }
    nodes[a] = { leaves: branches.flatMap((branch) => branch.leaves), height, branches };
    open = open.filter((i) => i !== b);
  }
  return nodes[0];
}

/** A trace for each cluster's branches, and a grey one for those between clusters. */
function treeTraces(tree) {
  const { clusterOf } = state.pairs;
  const lines = new Map();
  const rowOf = ({ leaves, height, branches }) => {
    if (!branches.length) return tree.leaves.indexOf(leaves[0]);
    const [top, bottom] = branches.map(rowOf);
    const id = clusterOf[leaves[0]];
    const color = id === clusterOf[leaves.at(-1)] ? colourOf(id) : tone("faint");
    if (!lines.has(color))
      lines.set(color, { x: [], y: [], xaxis: "x2", mode: "lines", line: { color, width: 1.5 } });
    lines.get(color).x.push(branches[0].height, height, height, branches[1].height, null);
    lines.get(color).y.push(top, top, bottom, bottom, null);
    return (top + bottom) / 2;
  };
  rowOf(tree);
  return [...lines.values()];
}

/** A frame around each cluster, with its number above, and around the row and column of each chosen stream. */
function heatmapMarks(streams, cell, height) {
  const { pairs, stream, partner } = state;
  const [shapes, annotations, ids] = [[], [], streams.map((one) => pairs.clusterOf[one])];
  const above = (pixels) => 1 + pixels / height;
  for (const id of new Set(ids)) {
    const [x0, x1] = [ids.indexOf(id) - 0.5, ids.lastIndexOf(id) + 0.5];
    const label = { yref: "paper", y0: above(3), y1: above(21), fillcolor: colourOf(id) };
    shapes.push(
      { type: "rect", x0, x1, y0: x0, y1: x1, line: { color: tone("ink"), width: 1 } },
      { type: "rect", x0, x1, ...label, line: { color: tone("panel"), width: 1 } },
    );
    if ((x1 - x0) * cell > 6 * String(id).length) {
      const place = { x: (x0 + x1) / 2, yref: "paper", y: above(12), yanchor: "middle" };
      annotations.push({
        text: String(id),
        ...place,
        showarrow: false,
        font: { color: ON_COLOUR, size: 11 },
      });
    }
  }
  for (const row of [stream, partner].map((one) => streams.indexOf(one)).filter((row) => row >= 0)) {
    const [line, end] = [{ color: tone("alarm"), width: 1.5 }, streams.length - 0.5];
    const isOwn = streams[row] === stream;
    const [along, across] = isOwn ? ["x", "y"] : ["y", "x"];
    const sides = {
      [`${along}0`]: -0.5,
      [`${along}1`]: end,
      [`${across}0`]: row - 0.5,
      [`${across}1`]: row + 0.5,
    };
    shapes.push({ type: "rect", name: isOwn ? "stream" : "partner", ...sides, line });
  }
  return { shapes, annotations };
}

function drawHeatmap(tree, matrix) {
  const { history, stream, partner } = state;
  const [chart, streams, count] = [byId("heatmap"), tree.leaves, tree.leaves.length];
  const labels = streams.map((one) => history.brief(one, isNarrow() ? 16 : 44));
  const labelWidth = 8 + widthOf(labels, 11); // with room for one in bold
  const treeWidth = isNarrow() ? 40 : 170;
  const side = Math.min(chart.clientWidth - labelWidth - treeWidth, 44 * count, Math.max(680, 8 * count));
  const left = (chart.clientWidth + labelWidth - side - treeWidth) / 2;
  const height = Math.max(side, 12 * count); // every row has room for its name
  const ticktext = labels.map((label, row) =>
    [stream, partner].includes(streams[row])
      ? `<b><span style="color:${tone("alarm")}">${plain(label)}</span></b>`
      : plain(label),
  );
  const colorscale = ["opposite", "apart", "unrelated", "near", "together"].map((name, i) => [
    i / 4,
    tone(name),
  ]);
  const colorbar = {
    orientation: "h",
    y: 0,
    yanchor: "top",
    thickness: 10,
    len: 0.8,
    outlinewidth: 0,
    dtick: 1,
  };
  const [ends, share] = [[-0.5, count - 0.5], side / (side + treeWidth)];
  draw(
    chart,
    [{ type: "heatmap", z: matrix, zmin: -1, zmax: 1, colorscale, colorbar }, ...treeTraces(tree)],
    {
      height: height + 80,
      margin: { l: left, r: chart.clientWidth - left - side - treeWidth, t: 24, b: 56 },
      xaxis: axis({ visible: false, range: ends, domain: [0, share] }),
      xaxis2: axis({ visible: false, range: [0, 1.03 * tree.height || 1], domain: [share + 0.004, 1] }),
      yaxis: axis({
        showgrid: false,
        range: [...ends].reverse(),
        tickvals: range(count),
        ticktext,
        tickfont: { size: 10 },
      }),
      ...heatmapMarks(streams, side / count, height),
    },
  );
  const pairAt = ({ x, y }) => [streams[Math.round(y)], streams[Math.round(x)]];
  const describe = (point) => {
    const pair = pairAt(point);
    if (pair.includes(undefined)) return pair[0] !== undefined && history.brief(pair[0], 160);
    return [
      bold(decimal(state.pairs.correlation(...pair))),
      pair.map((one) => paragraph(history.brief(one, 160))),
    ];
  };
  const compare = (point) => {
    const [one, other] = pairAt(point).map((each) => history.names[each]);
    if (one !== undefined) choose({ stream: one, with: other === one ? "" : (other ?? "") });
  };
  onPointer(chart, [-0.5, count / share - 0.5], [...ends].reverse(), describe, compare);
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
  const agreement = history.labels?.agreement[choice];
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
        0,
        Number.isNaN(agreement)
          ? "Too few of the clustered streams have a label to tell."
          : "Adjusted Rand index: 1 is the same grouping, 0 is chance.",
        decimal(agreement),
      ),
  );
}
