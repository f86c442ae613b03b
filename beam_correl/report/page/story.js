// A stream's history: its own events, those of the clusters that carried it, and its changes of company.

const NEW_COMPANY = 1 / 3; // the share of its companions that must have come or gone
const OWN_WORDS = {
  detached: "It detached from its cluster",
  stuck: "It got stuck at one value",
  silent: "It went silent",
  recovered: "It recovered",
};

function eventWords({ kind, cluster, previous, window }, wasIn, isIn) {
  const [one, other] = [cluster, previous].map((id) => id >= 0 && clusterName(id, window));
  if (kind === "moved") return ["It moved from ", other, " to ", one];
  if (kind === "born") return ["It was among those that formed ", one];
  if (kind === "ended") return ["Its ", one, " ended"];
  if (kind === "split") {
    return isIn === cluster
      ? ["It split from ", other, " with ", one]
      : ["Its ", other, " lost ", one, " in a split"];
  }
  if (kind === "merged") {
    return wasIn === previous ? ["Its ", other, " merged into ", one] : ["Its ", one, " took in ", other];
  }
  return [OWN_WORDS[kind] ?? kind];
}

/** For a change of cluster that no event on the page accounts for. */
function stepWords(wasIn, isIn, status, window) {
  if (isIn < 0) return [`It was left out, as ${LEFT_OUT[status]}`];
  const to = clusterName(isIn, window);
  return wasIn < 0 ? ["It joined ", to] : ["It went from ", clusterName(wasIn, window - 1), " to ", to];
}

/** Entries in order of time. One that begins a new stay, in another cluster or company, says who came and who went. */
function storyOf(stream) {
  const { history } = state;
  const [clusters, statuses] = [history.track("cluster", stream), history.track("status", stream)];
  const events = range(clusters.length).map(() => []);
  for (const event of history.events) {
    if (event.stream === stream || event.stream < 0) events[history.choiceFrom(event.window)].push(event);
  }
  const companyAt = (choice) => new Set(history.streamsWith("cluster", clusters[choice], choice));
  let company = null; // as it was when its stay began
  return clusters.flatMap((isIn, choice) => {
    const [wasIn, window] = [clusters[choice - 1] ?? isIn, history.choices[choice]];
    const concerns = ({ kind, cluster, previous }) =>
      ({
        born: isIn === cluster,
        ended: wasIn === cluster,
        split: isIn === cluster || (wasIn === previous && isIn === previous),
        merged: wasIn === previous || (wasIn === cluster && isIn === cluster),
      })[kind];
    const entries = events[choice]
      .filter((event) => event.stream === stream || concerns(event))
      .map((event) => ({ ...event, choice, words: eventWords(event, wasIn, isIn) }));
    const added = (kind, words) =>
      entries.at(entries.push({ kind, onset: history.endOf(choice), choice, words }) - 1);
    let turn = entries.findLast((entry) => !OWN_WORDS[entry.kind]);
    if (wasIn !== isIn) turn ??= added("cluster", stepWords(wasIn, isIn, statuses[choice], window));
    const now = isIn < 0 ? null : companyAt(choice);
    if (now && company) {
      const before = turn && wasIn >= 0 ? companyAt(choice - 1) : company;
      const [came, went] = [
        [...now].filter((one) => !before.has(one)),
        [...before].filter((one) => !now.has(one)),
      ];
      if (came.length + went.length > NEW_COMPANY * (now.size + went.length)) {
        turn ??= added("company", ["Its company in ", clusterName(isIn, window), " had changed"]);
      }
      if (turn) Object.assign(turn, { came, went });
    }
    if (turn) turn.beginsStay = true;
    if (turn || !company) company = now;
    return entries;
  });
}

function showStory() {
  const { history, stream } = state;
  if (history.story?.stream !== stream) history.story = { stream, entries: storyOf(stream) };
  const { entries } = history.story;
  const line = (entry) => {
    const key = `story ${entries.indexOf(entry)}`;
    const some = (name, streams) => {
      const list =
        streams?.length &&
        shortList(`${key} ${name}`, streams, isNarrow() ? 3 : 6, (one) => streamButton(one));
      return list && element("div", { className: "company" }, span("help", name), list);
    };
    const details = [some("Now with", entry.came), some("No longer", entry.went)];
    return eventLine(key, entry, entry.words, () => chooseWindow(entry.choice), details);
  };
  const where = history.events.length < history.eventCount ? " among the events on this page" : "";
  const newestFirst = [...entries].reverse();
  fill(
    "story",
    entries.length
      ? shortList("story", newestFirst, 8, line, "lines")
      : help(`Nothing has happened to it${where}.`),
  );
  drawStory(entries);
  const rows = () => [
    ["onset", "window_end", "kind", "score", "what", "now_with", "no_longer_with"],
    ...entries.map(({ onset, choice, kind, score, words, came = [], went = [] }) => [
      ...[
        onset,
        history.endOf(choice),
        kind,
        score,
        words
          .flat(Infinity)
          .map((word) => word.textContent ?? word)
          .join(""),
      ],
      ...[came, went].map((streams) => streams.map((one) => history.names[one]).join("; ")),
    ]),
  ];
  const title = `History of ${history.brief(stream)}`;
  fill(
    "story-saving",
    pictureButton(byId("stream-chart"), title),
    entries.length && tableButton(title, rows),
  );
}

/** Above the lines: a block for each stay, which an alert also breaks, and a red mark for each alert. */
function storyMarks(entries, edges) {
  const { history, stream } = state;
  const [clusters, alerts] = [history.track("cluster", stream), history.track("alert", stream)];
  const pixels = (byId("stream-chart").clientWidth - 50) / (edges.at(-1) - edges[0]);
  const [shapes, annotations] = [[], []];
  const block = (name, from, to, y0, y1, fillcolor, line) =>
    shapes.push({
      type: "rect",
      name,
      x0: onAxis(from),
      x1: onAxis(to),
      yref: "paper",
      y0,
      y1,
      fillcolor,
      line,
    });
  const raised = entries.filter(({ kind }) => ALERTS.includes(kind)).map(({ choice }) => choice);
  const turns = entries.filter((entry) => entry.beginsStay).map(({ choice }) => choice);
  const starts = [...new Set([0, ...turns, ...raised, clusters.length])].sort((a, b) => a - b);
  starts.slice(1).forEach((stop, i) => {
    const [id, from, to] = [clusters[starts[i]], edges[starts[i]], edges[stop]];
    if (id < 0) return;
    block("stay", from, to, 1.1, 1.23, colourOf(id), {
      color: tone("panel"),
      width: (to - from) * pixels > 6 ? 2 : 0.5,
    });
    if ((to - from) * pixels >= 8 * String(id).length + 2) {
      const place = { x: onAxis((from + to) / 2), yref: "paper", y: 1.165, yanchor: "middle" };
      annotations.push({
        text: String(id),
        ...place,
        showarrow: false,
        font: { color: ON_COLOUR, size: 11 },
      });
    }
  });
  const alarm = tone("alarm");
  for (const choice of range(alerts.length).filter((one) => alerts[one] || raised.includes(one))) {
    block("alert", edges[choice], edges[choice + 1], 1.02, 1.07, alarm, { color: alarm, width: 1 });
  }
  return { shapes: [chosenLine(), ...shapes], annotations };
}

function drawStory(entries) {
  const { history, stream } = state;
  const [strengths, recents] = ["strength", "recent"].map((name) =>
    history.track(name, stream).map(fromHundredths),
  );
  const positions = strengths.map((_, choice) => history.positionOf(choice));
  const { extent } = extentOf(positions);
  const edges = [extent[0], ...positions.slice(1).map((next, i) => (positions[i] + next) / 2), extent[1]];
  const [x, mode] = [positions.map(onAxis), positions.length > 20 ? "lines" : "lines+markers"];
  const yRange = [Math.min(0, ...[...strengths, ...recents].filter(Number.isFinite)) - 0.05, 1.05];
  const traces = [
    { name: "Newest segment", x, y: recents, mode, line: { color: tone("faint"), width: 1 } },
    { name: "Strength", x, y: strengths, mode, line: { color: tone("ink"), width: 2 } },
  ];
  draw(byId("stream-chart"), traces, {
    height: 280,
    margin: { ...TIME_MARGIN, t: 44, b: 66 },
    xaxis: timeAxis({ range: extent.map(onAxis) }),
    yaxis: axis({ range: yRange }),
    showlegend: true,
    legend: {
      orientation: "h",
      x: 0,
      y: -0.24,
      yanchor: "top",
      font: { size: 11 },
      traceorder: "reversed",
    },
    ...storyMarks(entries, edges),
  });
  const describe = (point) => {
    const choice = history.choiceNear(point.x);
    const [id, status, alert] = ["cluster", "status", "alert"].map(
      (column) => history.row(column, choice)[stream],
    );
    const window = history.choices[choice];
    return [
      paragraph(
        id < 0
          ? capitalised(LEFT_OUT[status])
          : [clusterName(id, window, "Cluster"), `, strength ${decimal(strengths[choice])}`],
      ),
      alert && paragraph(bold(capitalised(ALERTS[alert]))),
      whenTip(window, point.x),
    ];
  };
  onPointer(byId("stream-chart"), extent, yRange, describe, chooseWindowNear);
}
