// What about my stream? The search, and one stream's history and company.

const MOST_COMPANIONS = 10;
const LEFT_OUT = {
  [CONSTANT]: "constant: its value never changes",
  [SPARSE]: "sparse: it has too few values",
  [ABSENT]: "absent: it has no values",
};

function showMatches() {
  const { names, totals } = state.history;
  const wanted = byId("search").value.trim().toLowerCase();
  if (!wanted) {
    const medoids = state.clusters.slice(0, 5).map((cluster) => streamButton(cluster.medoid));
    return fill("matches", medoids.length && element("span", { className: "help" }, "For example"), medoids);
  }
  const found = range(names.length).filter((stream) => names[stream].toLowerCase().includes(wanted));
  const exact = found.find((stream) => names[stream].toLowerCase() === wanted);
  const among = names.length < totals.streams ? ` among the ${whole(names.length)} on this page` : "";
  fill(
    "matches",
    found.length
      ? shortList(found, 12, (stream) => streamButton(stream))
      : help(`No stream${among} has that in its name.`),
  );
  chooseStream(exact ?? (found.length === 1 ? found[0] : -1));
}

function showStream() {
  const { history, stream, choice } = state;
  byId("stream-panel").hidden = stream < 0;
  if (stream < 0) return;
  const [clusters, statuses] = [history.track("cluster", stream), history.track("status", stream)];
  const [strengths, recents] = ["strength", "recent"].map((name) =>
    history.track(name, stream).map(fromHundredths),
  );
  const label = history.labels?.names[history.labels.codes[stream]];
  fill("stream-name", history.names[stream], label && ` (${label})`);
  fill(
    "stream-now",
    `At ${readable(history.windows.end[history.choices[choice]])} it is `,
    clusters[choice] < 0
      ? `left out, as ${LEFT_OUT[statuses[choice]]} in this window.`
      : [
          "in ",
          clusterName(clusters[choice]),
          standing(strengths[choice], recents[choice], statuses[choice]),
        ],
  );
  drawStream(clusters, statuses, strengths, recents);
  showCompany(clusters);
  const events = history.eventList.filter((event) => event.stream === stream);
  const isThinned = history.eventList.length < history.totals.events;
  fill(
    "stream-history",
    eventList(events, 8, `It has no events of its own${isThinned ? " among those on this page" : ""}.`),
  );
}

function standing(strength, recent, status) {
  if (Number.isNaN(strength)) return ", by itself.";
  return (
    `. Its strength, the correlation with the rest of that cluster, is ${decimal(strength)}` +
    (Number.isNaN(recent) ? "." : `, and ${decimal(recent)} over the newest segment alone.`) +
    (status === WEAK ? " That is weak: chance could explain it." : "")
  );
}

function drawStream(clusters, statuses, strengths, recents) {
  const { history } = state;
  const customdata = clusters.map((_, choice) => history.positionOf(choice));
  const x = customdata.map(onAxis);
  const step = (customdata.at(-1) - customdata[0]) / (x.length - 1) || 1000;
  const edge = (choice) =>
    (customdata[choice - 1] + customdata[choice]) / 2 ||
    (choice ? customdata.at(-1) + step / 2 : customdata[0] - step / 2);
  const pixels = (byId("stream-chart").clientWidth - 50) / (edge(x.length) - edge(0));

  // A strip above the lines, with a block for each stay in a cluster.
  const [shapes, annotations] = [[chosenLine()], []];
  const changes = range(x.length + 1).filter((choice) => clusters[choice] !== clusters[choice - 1]);
  changes.slice(1).forEach((stop, i) => {
    const [id, from, to] = [clusters[changes[i]], edge(changes[i]), edge(stop)];
    if (id < 0) return;
    shapes.push({
      type: "rect",
      x0: onAxis(from),
      x1: onAxis(to),
      yref: "paper",
      y0: 1.03,
      y1: 1.16,
      fillcolor: colourOf(id),
      line: { color: "#fff", width: 0.5 },
    });
    if ((to - from) * pixels >= 7 * String(id).length) {
      annotations.push({
        text: String(id),
        x: onAxis((from + to) / 2),
        yref: "paper",
        y: 1.095,
        yanchor: "middle",
        showarrow: false,
        font: { color: INK, size: 11 },
      });
    }
  });
  const text = clusters.map(
    (id, choice) =>
      `${readable(history.windows.end[history.choices[choice]])}<br>` +
      (id < 0 ? LEFT_OUT[statuses[choice]] : `Cluster ${id}, strength ${decimal(strengths[choice])}`),
  );
  const mode = x.length > 20 ? "lines" : "lines+markers";
  draw(
    byId("stream-chart"),
    [
      {
        name: "Newest segment alone",
        x,
        y: recents,
        mode,
        line: { color: "#b3bcc7", width: 1 },
        hoverinfo: "skip",
      },
      {
        name: "Strength",
        x,
        y: strengths,
        mode,
        line: { color: INK, width: 2 },
        customdata,
        text,
        hoverinfo: "text",
      },
    ],
    {
      height: 270,
      margin: { ...TIMELINE_MARGIN, t: 34, b: 66, autoexpand: false },
      xaxis: timeAxis({ range: [edge(0), edge(x.length)].map(onAxis) }),
      yaxis: axis({
        range: [
          Math.min(0, ...strengths.filter(Number.isFinite), ...recents.filter(Number.isFinite)) - 0.05,
          1.05,
        ],
      }),
      showlegend: true,
      legend: { orientation: "h", x: 0, y: -0.22, yanchor: "top", traceorder: "reversed" },
      hovermode: "x",
      shapes,
      annotations,
    },
  );
  chooseOnClick(byId("stream-chart"));
}

/** The streams that have shared its cluster most often. Among equals, the closest now come first. */
function showCompany(clusters) {
  const { history, stream, choice } = state;
  const shared = new Int32Array(history.names.length);
  clusters.forEach((id, when) => {
    if (id >= 0) history.row("cluster", when).forEach((other, i) => (shared[i] += other === id));
  });
  const [sketch, strength] = [history.sketchAt(choice), history.row("strength", choice)];
  const hasCorrelations = sketch?.has(stream);
  const correlation = (other) =>
    hasCorrelations && sketch.has(other) ? sketch.correlation(stream, other) : NaN;
  const companions = range(shared.length)
    .filter((other) => other !== stream && shared[other])
    .sort(
      (a, b) =>
        shared[b] - shared[a] || (correlation(b) || -2) - (correlation(a) || -2) || strength[b] - strength[a],
    );
  const rows = companions
    .slice(0, MOST_COMPANIONS)
    .map((other) => [
      streamButton(other, "link"),
      `${shared[other]} of ${shared[stream]}`,
      ...(hasCorrelations ? [decimal(correlation(other))] : []),
    ]);
  const headings = ["Stream", "Windows shared", ...(hasCorrelations ? ["Correlation"] : [])];
  fill(
    "company",
    rows.length ? table(headings, rows) : help("It shares no cluster in these windows."),
    rows.length &&
      hasCorrelations &&
      help("Correlations are in the chosen window, for the streams in the heat map."),
  );
}
