// What are the groups now? A card for each cluster of the chosen window.

const CURVES = {
  none: "standardised values",
  auto: "standardised values or rates, or its path without the trend if it drifts",
  rate: "standardised rates",
  diff: "path over the window, standardised and with its trend removed",
};
CURVES["log-return"] = CURVES.diff;

function showGroups(count = isNarrow() ? 6 : 9) {
  const { history, choice, clusters, report } = state;
  const sketch = history.sketchAt(choice);
  const end = readable(history.windows.end[history.choices[choice]]);
  fill(
    "groups-title",
    choice === history.lastChoice ? "What are the groups now?" : `What were the groups at ${end}?`,
  );
  fill(
    "groups-help",
    "Streams in a cluster rise and fall together. The ",
    element("b", {}, "medoid"),
    " is its most typical member. ",
    element("b", {}, "Cohesion"),
    " is the mean correlation between members: 1 is lockstep, 0 is unrelated. A ",
    element("b", {}, "weak"),
    " member is no closer than chance. ",
    sketch &&
      `Each line is a member's ${CURVES[report.options["--transform"]]}; the dark one is the medoid's.`,
  );
  const notice = groupsNotice(sketch);
  fill("groups-notice", notice);
  byId("groups-notice").hidden = !notice;

  for (const chart of byId("cards").querySelectorAll(".curves")) Plotly.purge(chart);
  const cards = clusters.slice(0, count).map((cluster) => clusterCard(cluster, sketch));
  fill("cards", cards);
  cards.forEach((card, i) => {
    const chart = card.querySelector(".curves");
    if (chart) drawCurves(chart, clusters[i], sketch);
  });
  Object.assign(byId("more-cards"), {
    hidden: count >= clusters.length,
    textContent: `Show more (${counted(clusters.length - count, "smaller cluster")})`,
    onclick: () => showGroups(count + 30),
  });
}

function groupsNotice(sketch) {
  const statuses = state.history.row("status", state.choice);
  const count = (status) => statuses.filter((one) => one === status).length;
  if (!state.clusters.length)
    return "This window has no clusters: every stream is constant or has too few values.";
  if (count(WEAK) > count(OK)) {
    return (
      "Most streams here are weak: chance alone could bring them this close to their clusters. " +
      "See “Can I trust it?” below."
    );
  }
  return sketch ? "" : "No curves were kept for this window: a local run keeps them, beside its checkpoint.";
}

function clusterCard(cluster, sketch) {
  const { history, choice } = state;
  const [status, strength] = [history.row("status", choice), history.row("strength", choice)];
  const drawn = sketch ? cluster.members.filter(sketch.has).length : 0;
  const figure = (name, value) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  const member = (stream) => {
    const button = streamButton(stream, status[stream] === WEAK ? "chip weak" : "chip");
    button.title = `Strength ${decimal(fromHundredths(strength[stream]))}`;
    return button;
  };
  const weak = cluster.members.filter((stream) => status[stream] === WEAK).length;
  const remarks = [
    sketch &&
      drawn < cluster.size &&
      `${drawn ? whole(drawn) : "None"} of ${whole(cluster.size)} curves drawn.`,
    weak && `${whole(weak)} weak (dashed, listed last).`,
  ].filter(Boolean);
  const card = element(
    "article",
    { className: "panel card" },
    element("h3", {}, clusterName(cluster.id, "Cluster")),
    cluster.makeUp && element("p", { className: "make-up" }, cluster.makeUp),
    element(
      "dl",
      { className: "figures" },
      figure("Streams", whole(cluster.size)),
      figure("Cohesion", decimal(cluster.cohesion)),
      figure("Medoid", history.names[cluster.medoid]),
    ),
    drawn &&
      element("div", { className: "curves", role: "img", ariaLabel: `Curves of cluster ${cluster.id}` }),
    shortList(cluster.members, 10, member),
    remarks.length && help(remarks.join(" ")),
  );
  card.style.borderTopColor = colourOf(cluster.id);
  return card;
}

function drawCurves(chart, cluster, sketch) {
  const x = sketch.positions.map(onAxis);
  const others = cluster.members.filter((stream) => sketch.has(stream) && stream !== cluster.medoid);
  // With --absolute a member may be its medoid's mirror image, and is then drawn upside down.
  const curve = (stream) => {
    const isMirror = state.report.options["--absolute"] && sketch.correlation(stream, cluster.medoid) < 0;
    return sketch.curve(stream).map((value) => (isMirror && value ? -value : value));
  };
  const lines = (streams, line, opacity) => ({
    x: streams.flatMap(() => [...x, null]),
    y: streams.flatMap((stream) => [...curve(stream), null]),
    text: streams.flatMap((stream) => Array(x.length + 1).fill(plain(state.history.names[stream]))),
    mode: x.length > 1 ? "lines" : "markers",
    hoverinfo: "text",
    line,
    opacity,
  });
  draw(
    chart,
    [
      lines(others, { color: colourOf(cluster.id), width: 1 }, others.length > 12 ? 0.6 : 0.9),
      lines([cluster.medoid], { color: INK, width: 1.6 }, 1),
    ],
    {
      height: 172,
      margin: { l: 30, r: 8, t: 4, b: 43 },
      xaxis: timeAxis({
        nticks: Math.max(4, Math.floor(chart.clientWidth / 70)),
        tickformatstops: [{ dtickrange: ["M1", "M11"], value: "%b\n%Y" }], // narrower than the default
      }),
      yaxis: axis({ nticks: 5, ticksuffix: "σ" }),
    },
  );
}
