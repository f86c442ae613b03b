// What about my stream? Its standing in the chosen window, its nearest streams, and its curve beside another's.

const FIRST_NEAREST = 8;
const LEFT_OUT = {
  [CONSTANT]: "constant: its value never changes",
  [SPARSE]: "sparse: it has too few values",
  [ABSENT]: "absent: it has no values",
};

function showStream() {
  const { history, stream, pairs } = state;
  byId("stream-panel").hidden = stream < 0;
  if (stream < 0) return;
  const label = history.labels?.names[history.labels.codes[stream]];
  fill("stream-name", history.names[stream], label && ` (${label})`);
  fill("stream-now", standing());
  const nearest = pairs.nearest(stream);
  showNearest(nearest);
  showPair(state.partner < 0 ? nearest[0] : state.partner);
  showStory();
}

function standing() {
  const { history, stream, choice, pairs } = state;
  const [id, status, alert] = ["cluster", "status", "alert"].map(
    (column) => history.row(column, choice)[stream],
  );
  const [strength, recent] = ["strength", "recent"].map((column) =>
    fromHundredths(history.row(column, choice)[stream]),
  );
  const [medoid, series] = [pairs.medoidOf(stream), SERIES[history.transformOf(stream)]];
  return [
    `At ${readable(history.endOf(choice))} it is `,
    alert && [span("tag alarm", ALERTS[alert]), ", and "],
    id < 0
      ? `left out, as ${LEFT_OUT[status]} in this window`
      : ["in ", clusterName(id, history.choices[choice])],
    id >= 0 && Number.isNaN(strength) && ", by itself",
    ". ",
    !Number.isNaN(strength) && [
      `Its strength, the correlation with the rest of that cluster, is ${decimal(strength)}`,
      Number.isNaN(recent) ? ". " : `, and ${decimal(recent)} over the newest segment alone. `,
      status === WEAK && "That is weak: chance could explain it. ",
    ],
    pairs.lags && id >= 0 && medoid !== stream && `It ${lagWords(pairs.lagOf(stream), "the medoid")}. `,
    series && `Its ${series} are what is correlated.`,
  ];
}

/** For each stream, in how many of the windows that can be chosen it shares a cluster with this one. */
function windowsShared(stream) {
  const { history } = state;
  const shared = new Int32Array(history.names.length);
  history.track("cluster", stream).forEach((id, choice) => {
    if (id >= 0) history.row("cluster", choice).forEach((other, i) => (shared[i] += other === id));
  });
  return shared;
}

/** Where few correlations are known, the streams that are most often in its cluster follow. */
function showNearest(nearest) {
  const { history, stream, choice, clusters, pairs } = state;
  const [shared, strength, listed] = [
    windowsShared(stream),
    history.row("strength", choice),
    new Set(nearest),
  ];
  const companions = range(shared.length).filter(
    (other) => other !== stream && shared[other] && !listed.has(other),
  );
  companions.sort((a, b) => shared[b] - shared[a] || strength[b] - strength[a]);
  const others = nearest.length < FIRST_NEAREST ? [...nearest, ...companions] : nearest;
  const line = (other) => {
    const [id, correlation] = [pairs.clusterOf[other], decimal(pairs.correlation(stream, other))];
    const compare = button(
      `compare ${other}`,
      "link",
      () => choose({ with: history.names[other] }),
      correlation,
    );
    compare.title = "Compare the two";
    const often = `${whole(shared[other])} of ${whole(shared[stream])}`;
    return element(
      "div",
      { className: "row" },
      streamButton(other, "link"),
      compare,
      span("", id >= 0 && badge(id)),
      span("", often),
    );
  };
  const headings = ["Stream", "Correlation", "Cluster", "Together"].map((text) => span("help", text));
  const all = sumOf(clusters, (cluster) => cluster.size) - (pairs.clusterOf[stream] >= 0);
  const isSample =
    clusters.some(({ members }) => members.some((other) => !pairs.has(other))) || !pairs.has(stream);
  fill(
    "nearest",
    others.length
      ? [
          element("div", { className: "row" }, headings),
          shortList("nearest", others, FIRST_NEAREST, line, "rows"),
        ]
      : help("No correlation with another stream is known."),
    others.length && help("“Together” counts the windows in which the two share a cluster."),
    isSample &&
      pairs.clusterOf[stream] >= 0 &&
      nearest.length < all &&
      element(
        "p",
        { className: "notice" },
        `For this window, the page knows its correlation with only ${whole(nearest.length)} of ${whole(all)} streams, ` +
          "so there may be nearer ones. If the folder has a checkpoint, “beam-correl show --stream NAME --neighbours” " +
          "compares it with all, in the latest window.",
      ),
  );
  const rows = () => [
    ["stream", "neighbour", "correlation", "windows_together"],
    ...others.map((other) => [
      history.names[stream],
      history.names[other],
      pairs.correlation(stream, other),
      shared[other],
    ]),
  ];
  fill("nearest-saving", others.length && tableButton(`Nearest to ${history.brief(stream)}`, rows));
}

function showPair(other) {
  const { history, stream, choice, pairs } = state;
  const colours = [tone("ink"), tone("accent")];
  const both = [stream, other].filter((one) => one !== undefined);
  const names = both.map((one, i) => {
    const name = bold(history.brief(one));
    name.style.color = colours[i];
    return name;
  });
  const correlation = both.length > 1 ? pairs.correlation(stream, other) : NaN;
  const isOneCluster = pairs.clusterOf[stream] >= 0 && pairs.clusterOf[stream] === pairs.clusterOf[other];
  const lag = pairs.lagOf(stream) - pairs.lagOf(other);
  const styled = both
    .map(
      (one, i) =>
        pairs.has(one) && {
          curves: [{ stream: one, ...pairs.curve(one) }],
          line: { color: colours[i], width: 1.5 },
        },
    )
    .filter(Boolean);
  fill(
    "pair",
    both.length > 1 && [
      [names[0], " and ", names[1]],
      Number.isNaN(correlation)
        ? " have no known correlation in this window. "
        : [" correlate at ", bold(decimal(correlation)), ". "],
      pairs.lags &&
        isOneCluster &&
        `The first ${lagWords(lag, "the second")}, and the correlation is at that lag. `,
      !isOneCluster &&
        lag !== 0 &&
        `That is with each moved by its own lag, ${counted(Math.abs(lag), "tick")} apart. `,
    ],
    span(
      "help",
      styled.length && `${curveWords(stream)} `,
      both.map((one) => !pairs.has(one) && `There is no curve of ${history.brief(one)} in this window. `),
    ),
  );
  byId("pair-chart").hidden = !styled.length;
  if (styled.length) drawCurves(byId("pair-chart"), styled.reverse(), 230);
  const title = `${both.map((one) => history.brief(one, 24)).join(" and ")} at ${readable(history.endOf(choice))}`;
  fill("pair-saving", styled.length && pictureButton(byId("pair-chart"), title));
}
