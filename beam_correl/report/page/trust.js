// Can I trust it? What was left out, by the run and by this page.

function showLeftOut() {
  const { history, choice, report } = state;
  const statuses = history.row("status", choice);
  const coverage = report.options["--min-coverage"];
  const reasons = [
    [
      SPARSE,
      "sparse",
      `too few values${coverage ? ` (under ${Math.round(100 * coverage)}% of the window)` : ""}`,
    ],
    [CONSTANT, "constant", "the value never changes, so there is no correlation"],
    [ABSENT, "absent", "no values in this window, though some in others"],
    [WEAK, "weak", "in a cluster, but no closer to it than chance would bring them"],
  ];
  const lists = reasons.flatMap(([status, name, reason]) => {
    const streams = range(statuses.length).filter((stream) => statuses[stream] === status);
    if (!streams.length) return [];
    const title = element("b", {}, `${whole(streams.length)} ${name}`);
    return [paragraph(title, `: ${reason}.`), shortList(streams, 12, (stream) => streamButton(stream))];
  });
  fill(
    "left-out",
    lists.length ? lists : paragraph("None in this window: every stream is firmly in a cluster."),
  );
}

const bullets = (items) =>
  element(
    "ul",
    {},
    items.filter(Boolean).map((item) => element("li", {}, item)),
  );

function showRun() {
  const { options, notes, rejected } = state.report;
  const rows = Object.entries(options).map(([flag, value]) => [
    element("code", {}, flag),
    value === true ? "yes" : String(value),
  ]);
  fill("options", rows.length ? table(null, rows) : help("Not known: this folder has no checkpoint."));
  fill(
    "notes",
    notes?.length ? bullets(notes) : help("Not known: the run left no notes in this folder."),
    rejected && paragraph(`${counted(rejected.count, "live record")} rejected; see below.`),
  );
  byId("rejected").hidden = !rejected;
  if (!rejected) return;
  fill(
    "rejected",
    element("h3", {}, "Rejected records"),
    table(
      ["Reason", "Records"],
      rejected.reasons.map(([reason, count]) => [reason, whole(count)]),
    ),
    element(
      "details",
      {},
      element("summary", {}, `The last ${whole(rejected.rows.length)}`),
      table(rejected.columns, rejected.rows),
    ),
  );
}

function showThinning() {
  const { history, report } = state;
  const { totals, names, choices, windows, eventList: events } = history;
  const all = totals.windows + history.isProvisional;
  const some = (count, total, what) => count < total && `${whole(count)} of ${whole(total)} ${what}`;
  const isSampled = range(choices.length).some((choice) => {
    const clustered = history.clustersIn[choices[choice]].reduce((sum, cluster) => sum + cluster.size, 0);
    return history.sketches[choice]?.streams.length < clustered;
  });
  fill(
    "thinning",
    bullets([
      some(
        report.groups.length,
        report.groupCount,
        "groups are here. “beam-correl report --group” shows any one.",
      ),
      some(choices.length, all, "windows can be chosen, and make up a stream's history."),
      some(windows.end.length, all, "windows are in the charts over time."),
      some(names.length, totals.streams, "streams are listed and counted. Clusters' sizes count them all."),
      some(
        events.length,
        totals.events,
        "events are listed: those of whole clusters first, then the newest.",
      ),
      history.clustersIn.some((clusters) => clusters.length > MOST_BANDS) &&
        `Beyond a window's ${MOST_BANDS} largest, clusters share one grey band.`,
      isSampled &&
        "Curves and the heat map show a sample: the largest clusters' medoids and some of their members.",
      history.sketches.some(Boolean)
        ? "Curves are averaged down to fewer than a hundred points. The heat map counts a gap as the stream's mean."
        : "There are no curves and no heat map: only a local run keeps them, beside its checkpoint.",
    ]),
    help("The result tables hold every window, stream and event."),
  );
}
