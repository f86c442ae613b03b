// What changed? The alerts that are open now, and the changes as `beam-correl show --changes` gathers them.

const KINDS = {
  detached: "Detached",
  stuck: "Stuck",
  silent: "Silent",
  moved: "Moved",
  shifted: "Shifted",
  split: "Split",
  merged: "Merged",
  born: "Formed",
  ended: "Ended",
  recovered: "Recovered",
};
const OF_CLUSTERS = "clusters";
const SERIOUS_SCORE = 3;

function showNow() {
  const { history } = state;
  const { lastChoice, openAlerts } = history;
  const open = new Map(openAlerts.map((event) => [event.stream, event]));
  const status = history.row("status", lastChoice);
  const line = (name, className, streams, kind) => {
    const since = (stream) => (open.get(stream)?.kind === kind ? open.get(stream).onset : "");
    const newest = (stream) => (since(stream) ? positionOfTime(since(stream)) : Number.MAX_VALUE);
    const chip = (stream) => {
      const node = streamButton(stream, `chip ${className}`, className ? lastChoice : undefined);
      if (since(stream)) node.append(span("help", ` since ${readable(since(stream))}`));
      return node;
    };
    streams.sort((a, b) => newest(b) - newest(a));
    const chips = shortList(`now ${name}`, streams, className ? (isNarrow() ? 3 : 8) : 2, chip);
    return (
      streams.length &&
      element("div", { className: "alerts" }, bold(`${whole(streams.length)} ${name}`), chips)
    );
  };
  const lines = ALERTS.map(
    (kind, code) => code && line(kind, "alert", history.streamsWith("alert", code, lastChoice), kind),
  );
  const gone = openAlerts.filter(({ kind, stream }) => kind === "silent" && status[stream] === ABSENT);
  const pause = open.get(-1);
  const isCalm = !pause && !lines.some(Boolean);
  const calm = history.hasAlerts
    ? "no stream of the latest window is detached, stuck or silent."
    : "these results do not record which streams are detached, stuck or silent.";
  fill(
    "now",
    paragraph(bold(`Now, at ${readable(history.endOf(lastChoice))}`), isCalm && `, ${calm}`),
    pause && paragraph(bold(`All the input has been silent since ${readable(pause.onset)}.`)),
    lines,
    line(
      "long silent",
      "",
      gone.map((event) => event.stream),
      "silent",
    ),
  );
  byId("now").classList.toggle("troubled", !isCalm);
}

function listKinds() {
  const { changes } = state.history;
  const option = (value, name) => {
    const count = changes.filter((change) => isOfKind(change, value)).length;
    return (
      (count || !value || value === chosen.kind) && element("option", { value }, `${name} (${whole(count)})`)
    );
  };
  const kinds = { "": "All kinds", [OF_CLUSTERS]: "Of whole clusters", ...KINDS };
  fill(
    "kind",
    Object.entries(kinds).map((pair) => option(...pair)),
  );
}

/** A change counts as of every kind among its events, so that an alert is found even if it ended in a move. */
const isOfKind = (change, kind) =>
  !kind || change.kinds.includes(kind) || (kind === OF_CLUSTERS && change.isOfClusters);

/** Each with the streams that were asked for first. */
function wantedChanges() {
  const { history } = state;
  const streams = chosen.involving.trim() && new Set(streamsMatching(history, chosen.involving, true));
  const isAsked = (stream) => streams.has(stream);
  const byScore = (a, b) => b.score - a.score;
  const byTime = (a, b) => positionOfTime(b.onset) - positionOfTime(a.onset);
  return history.changes
    .filter((change) => isOfKind(change, chosen.kind) && (!streams || change.streams.some(isAsked)))
    .map((one) =>
      streams ? { ...one, streams: [...one.streams].sort((a, b) => isAsked(b) - isAsked(a)) } : one,
    )
    .sort((a, b) =>
      chosen.order === "newest" ? byTime(a, b) || byScore(a, b) : byScore(a, b) || byTime(a, b),
    );
}

function showChanges() {
  const { history } = state;
  const { changes: all, windows, totals, isProvisional } = history;
  const changes = wantedChanges();
  listKinds();
  for (const id of ["kind", "order", "involving"]) byId(id).value = chosen[id];
  const nothing = all.length ? "No change fits these filters." : "Nothing has changed.";
  fill(
    "change-list",
    changes.length
      ? shortList("changes", changes, isNarrow() ? 5 : 7, changeLine, "lines")
      : paragraph(nothing),
  );
  fill(
    "changes-help",
    totals.windows > 0 &&
      `These are the changes up to ${readable(windows.end.at(isProvisional ? -2 : -1))}. `,
    isProvisional && "Those of the provisional window are not reported until its segment is complete. ",
    `A score is the evidence in standard errors: take one over ${SERIOUS_SCORE} seriously, and one under 2 as a hint. `,
    "The date is when the change began. Click a change to see the window that showed it.",
  );
  const scored = changes.filter((change) => change.score !== null);
  byId("scores").hidden = !scored.length;
  if (scored.length) drawScores(scored);
  const rows = () => [
    ["onset", "window_end", "kind", "score", "cluster", "change", "streams"],
    ...changes.map(({ onset, date, kind, score, cluster, words, streams }) => {
      const names = Array.from(streams, (stream) => history.names[stream]);
      return [onset, date, kind, score, cluster, words, names.join("; ")];
    }),
  ];
  fill(
    "changes-saving",
    scored.length && pictureButton(byId("scores"), "Scores of the changes"),
    changes.length && tableButton("Changes", rows),
  );
}

const isOfOneStream = (change) => !change.isOfClusters && change.size === 1 && change.streams.length === 1;

/** The command's words, with the names of their clusters, and of a lone stream. */
function changeWords(change) {
  const { words, window, cluster, streams } = change;
  const pieces = capitalised(words).split(/([Cc]luster) (\d+)/);
  const named = pieces.map(
    (piece, i) => [piece, null, i % 3 === 2 && clusterName(+piece, window, pieces[i - 1])][i % 3],
  );
  if (isOfOneStream(change))
    named[0] = [bold(state.history.brief(streams[0])), pieces[0].replace("1 stream", "")];
  return [named, pieces.length === 1 && cluster !== null && [", in ", clusterName(cluster, window)]];
}

function visitChange({ window, cluster, isOfClusters, streams }) {
  const choice = state.history.choiceFrom(window);
  if (isOfClusters || !streams.length) visitCluster(cluster, choice);
  else visitStream(streams[0], choice);
}

function scoreMark(score) {
  const text = Number.isFinite(score) ? score.toFixed(score < 100 ? 1 : 0) : "";
  return element(
    "span",
    { className: score >= SERIOUS_SCORE ? "score serious" : "score", title: "Score" },
    text,
  );
}

/** A line of a list of changes or events. Its first part is a button. */
function eventLine(name, { score, onset }, words, onclick, details) {
  const lead = button(
    name,
    "event",
    onclick,
    scoreMark(score),
    element("time", {}, readable(onset)),
    span("", words),
  );
  return element("div", { className: "line" }, lead, details);
}

function changeLine(change) {
  const { kind, window, onset, streams } = change;
  const [key, choice] = [`change ${kind} ${onset} ${streams[0]}`, state.history.choiceFrom(window)];
  const chip = (stream) => streamButton(stream, "chip", choice);
  const names =
    !isOfOneStream(change) && streams.length && shortList(key, [...streams], isNarrow() ? 3 : 8, chip);
  const end = state.history.endOf(choice);
  const instead =
    end !== change.date && span("help", ` Its window is not on this page, so it leads to ${readable(end)}.`);
  return eventLine(key, change, [changeWords(change), instead], () => visitChange(change), names);
}

function drawScores(changes) {
  const { windows } = state.history;
  const points = changes.map((change) => ({ change, x: positionOfTime(change.onset), y: change.score }));
  const first = points.reduce((least, { x }) => Math.min(least, x), windows.position[0]);
  const spare = (windows.position.at(-1) - first) / 100 || 1;
  const extent = [first - spare, windows.position.at(-1) + spare];
  const highest = points.reduce((most, { y }) => Math.max(most, y), SERIOUS_SCORE);
  const yRange = [-0.05 * highest, 1.1 * highest];
  const dots = (isSerious, color, size) => {
    const some = points.filter(({ y }) => y >= SERIOUS_SCORE === isSerious);
    return {
      x: some.map(({ x }) => onAxis(x)),
      y: some.map(({ y }) => y),
      mode: "markers",
      marker: { color, size },
    };
  };
  draw(byId("scores"), [dots(false, tone("faint"), 5), dots(true, tone("accent"), 8)], {
    height: 150,
    margin: { ...TIME_MARGIN, t: 6, b: 43 },
    xaxis: timeAxis({ range: extent.map(onAxis) }),
    yaxis: axis({ range: yRange, nticks: 4, title: { text: "Score", standoff: 4 } }),
  });
  const changeAt = ({ x, y, xScale, yScale }) => {
    const distance = (point) => Math.hypot((point.x - x) * xScale, (point.y - y) * yScale);
    const nearest = leastBy(points, distance);
    return distance(nearest) < 20 ? nearest.change : null;
  };
  const describe = (point) => {
    const change = changeAt(point);
    return (
      change && [
        paragraph(changeWords(change)),
        help(`From ${readable(change.onset)}, score ${change.score.toFixed(1)}`),
      ]
    );
  };
  onPointer(
    byId("scores"),
    extent,
    yRange,
    describe,
    (point) => changeAt(point) && visitChange(changeAt(point)),
  );
}
