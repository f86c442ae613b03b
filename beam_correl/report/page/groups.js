// What are the clusters? A card for each one of the chosen window.

const MOST_CURVES = 15; // on a card whose window has no sketch

const cardOf = (id) => byId("cards").querySelector(`[data-cluster="${id}"]`);

function showGroups() {
  const { history, choice, clusters, pairs } = state;
  const end = readable(history.endOf(choice));
  const hasCurves = clusters.some((cluster) => pairs.has(cluster.medoid));
  fill(
    "groups-title",
    choice === history.lastChoice ? "What are the clusters now?" : `What were the clusters at ${end}?`,
  );
  fill(
    "groups-help",
    ["Streams in a cluster rise and fall together. The ", bold("medoid"), " is its most typical member. "],
    [bold("Cohesion"), " is the mean correlation between members: 1 is lockstep, 0 is unrelated. "],
    ["A ", bold("weak"), " member is no closer than chance. "],
    hasCurves && `${curveWords(clusters[0].medoid)} The strong line is the medoid's. `,
    pairs.lags && "Curves are drawn as they happened, and correlations are of the streams moved into step.",
  );
  const notice = groupsNotice(hasCurves);
  fill("groups-notice", notice);
  byId("groups-notice").hidden = !notice;
  fill("groups-saving", tableButton(`Members at ${end}`, memberRows));

  for (const chart of byId("cards").querySelectorAll(".curves")) Plotly.purge(chart);
  const cards = shortList("cards", clusters, isNarrow() ? 4 : 6, clusterCard, "cards");
  fill("cards", cards);
  drawCards();
  cards.onclick = drawCards; // a click may have brought more
}

function curveWords(stream) {
  const transform = state.history.transformOf(stream);
  return ["diff", "log-return"].includes(transform)
    ? "A line is a stream's path over the window, standardised and without its trend."
    : `A line is a stream's ${SERIES[transform] ?? "values"}, standardised.`;
}

function memberRows() {
  const { history, choice, pairs } = state;
  const row = (stream) => {
    const [cluster, status, alert, ...figures] = [
      "cluster",
      "status",
      "alert",
      "correlation",
      "strength",
      "recent",
    ].map((column) => history.row(column, choice)[stream]);
    return [
      ...[
        history.endOf(choice),
        history.names[stream],
        cluster < 0 ? null : cluster,
        history.names[pairs.medoidOf(stream)],
      ],
      ...figures.map(fromHundredths),
      ...[
        ["ok", "weak", "constant", "sparse", "absent"][status],
        ALERTS[alert],
        cluster < 0 ? null : pairs.lags?.[stream],
      ],
      ...[history.transformOf(stream), history.labels?.names[history.labels.codes[stream]]],
    ];
  };
  const headings =
    "window_end stream cluster medoid correlation strength recent status alert lag transform label";
  return [headings.split(" "), ...range(history.names.length).map(row)];
}

function groupsNotice(hasCurves) {
  const count = (status) => state.history.streamsWith("status", status, state.choice).length;
  if (!state.clusters.length)
    return "This window has no clusters: every stream is constant or has too few values.";
  if (count(WEAK) > count(OK)) {
    return (
      "Most streams here are weak: chance alone could bring them this close to their clusters. " +
      "See “Can I trust it?” below."
    );
  }
  return hasCurves
    ? ""
    : "No curves were kept for this window. “Can I trust it?”, below, says what the page leaves out.";
}

const drawnMembers = ({ members }) =>
  state.pairs.sketch
    ? members.filter((stream) => state.pairs.sketchRows.has(stream))
    : members.filter((stream) => state.pairs.has(stream)).slice(0, MOST_CURVES);

function clusterCard(cluster) {
  const { history, choice, pairs } = state;
  const { id, members } = cluster;
  const [status, alert] = [history.row("status", choice), history.row("alert", choice)];
  const figure = (name, value) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  const member = (stream) => {
    const chip = streamButton(
      stream,
      `chip ${alert[stream] ? "alert" : status[stream] === WEAK ? "weak" : ""}`,
    );
    const lag = pairs.lagOf(stream);
    const remarks = [ALERTS[alert[stream]], lag && `${lag < 0 ? "−" : "+"}${Math.abs(lag)}`].filter(Boolean);
    if (remarks.length) chip.append(span("help", ` ${remarks.join(" ")}`));
    return chip;
  };
  const [drawn, weak] = [
    drawnMembers(cluster).length,
    members.filter((stream) => status[stream] === WEAK).length,
  ];
  const remarks = [
    drawn && drawn < cluster.size && `${whole(drawn)} of ${whole(cluster.size)} curves drawn.`,
    weak && `${whole(weak)} weak (dashed, listed last).`,
  ].filter(Boolean);
  const chart =
    drawn && element("div", { className: "curves", role: "img", ariaLabel: `Curves of cluster ${id}` });
  const listed = [...members].sort((a, b) => !alert[a] - !alert[b] || status[a] - status[b]);
  const commonest = history.commonestLabel(members);
  const card = element(
    "article",
    { className: "panel card" },
    element(
      "div",
      { className: "heading" },
      element("h3", {}, "Cluster ", badge(id)),
      chart && span("saving", pictureButton(chart, `Cluster ${id} at ${readable(history.endOf(choice))}`)),
    ),
    commonest &&
      element(
        "p",
        { className: "make-up" },
        `${shortened(commonest.label, 80)}, ${whole(commonest.count)} of ${whole(members.length)}`,
      ),
    element(
      "dl",
      { className: "figures" },
      figure("Streams", whole(cluster.size)),
      figure("Cohesion", decimal(cluster.cohesion)),
      figure("Medoid", history.brief(cluster.medoid)),
    ),
    chart,
    pairs.lags && leaderWords(members.filter((stream) => status[stream] === OK)),
    shortList(`members ${id}`, listed, isNarrow() ? 6 : 10, member),
    remarks.length && help(remarks.join(" ")),
  );
  card.dataset.cluster = id;
  card.style.borderTopColor = colourOf(id);
  return card;
}

/** `members` are those that are not weak, as a weak one's lag is chance. */
function leaderWords(members) {
  const { history, pairs } = state;
  const [first, last] = [1, -1].map((side) =>
    leastBy([...members].reverse(), (one) => side * pairs.lagOf(one)),
  );
  if (first === undefined) return null;
  const ahead = pairs.lagOf(last) - pairs.lagOf(first);
  const peers = members.filter((stream) => pairs.lagOf(stream) === pairs.lagOf(first)).length - 1;
  const words = [
    [bold(history.brief(first)), peers ? ` and ${whole(peers)} more lead` : " leads"],
    `, ${counted(ahead, "tick")} ahead of the last. Each number is the ticks by which a stream follows the medoid.`,
  ];
  return element("p", { className: "leader" }, ahead ? words : "The members are in step.");
}

/** A chart needs its width, so it is drawn once its card is on the page. */
function drawCards() {
  const { clusters, pairs, report } = state;
  for (const chart of byId("cards").querySelectorAll(".curves:empty")) {
    const cluster = clusters.find(({ id }) => id === Number(chart.parentNode.dataset.cluster));
    // With --absolute a member may be its medoid's mirror image, and is then drawn upside down.
    const curve = (stream) => {
      const { x, y } = pairs.sketch ? pairs.sketchedCurve(stream) : pairs.curve(stream);
      const isMirror = report.options["--absolute"] && pairs.correlation(stream, cluster.medoid) < 0;
      return { stream, x, y: isMirror ? y.map((value) => -value) : y };
    };
    const curves = drawnMembers(cluster).map(curve);
    const [others, medoid] = [false, true].map((is) =>
      curves.filter(({ stream }) => (stream === cluster.medoid) === is),
    );
    const styled = [
      {
        curves: others,
        line: { color: colourOf(cluster.id), width: 1 },
        opacity: others.length > 12 ? 0.6 : 0.9,
      },
      { curves: medoid, line: { color: tone("ink"), width: 1.6 } },
    ];
    drawCurves(chart, styled, 172);
  }
}
