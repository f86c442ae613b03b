// Can I trust it? What was left out, by the run and by this page.

function showLeftOut() {
  const { history, choice, report } = state;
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
    const streams = history.streamsWith("status", status, choice);
    if (!streams.length) return [];
    const title = bold(`${whole(streams.length)} ${name}`);
    return [paragraph(title, `: ${reason}.`), shortList(name, streams, 8, (stream) => streamButton(stream))];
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
  const { options, notes, labelsNote, rejected } = state.report;
  const rows = Object.entries(options).map(([flag, value]) => [
    element("code", {}, flag),
    value === true ? "yes" : String(value),
  ]);
  fill("options", rows.length ? table(null, rows) : help("Not known: this folder has no checkpoint."));
  fill(
    "notes",
    bullets([labelsNote, ...(notes ?? [])].map((note) => shortened(note, 700))),
    !notes?.length && help("The run left no notes in this folder."),
    rejected && paragraph(`${counted(rejected.count, "live record")} rejected; see below.`),
  );
  byId("rejected").hidden = !rejected;
  if (!rejected) return;
  fill(
    "rejected",
    element(
      "div",
      { className: "heading" },
      element("h3", {}, "Rejected records"),
      span(
        "saving",
        tableButton("Rejected records", () => [rejected.columns, ...rejected.rows]),
      ),
    ),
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
  const { totals, names, choices, windows, events, eventCount, sketches, values } = history;
  const all = totals.windows + history.isProvisional;
  const some = (count, total, what) => count < total && `${whole(count)} of ${whole(total)} ${what}`;
  const isSampled = (choice) =>
    !(values?.first[choice] >= 0) &&
    sketches[choice]?.streams.length < sumOf(history.clustersIn[choices[choice]], (cluster) => cluster.size);
  const sampled = range(choices.length).filter(isSampled).length;
  const bare = range(choices.length).filter(
    (choice) => !sketches[choice] && !(values?.first[choice] >= 0),
  ).length;
  fill(
    "thinning",
    bullets([
      some(
        report.groups.length,
        report.groupCount,
        "groups are here. “beam-correl report --group” shows any one.",
      ),
      some(
        choices.length,
        all,
        "windows can be chosen: those of the strongest events, and evenly spaced ones.",
      ),
      some(windows.end.length, all, "windows are in the charts over time."),
      some(names.length, totals.streams, "streams are listed and counted. Clusters' sizes count them all."),
      some(
        events.length,
        eventCount,
        "events are listed: those of whole clusters first, then the highest scores.",
      ),
      history.clustersIn.some((clusters) => clusters.length > MOST_BANDS) &&
        `Beyond a window's ${MOST_BANDS} largest, clusters share one grey band.`,
      sampled &&
        `In ${counted(sampled, "window")}, curves and correlations are known for a sample of the streams only.`,
      sketches.some((sketch) => sketch && !sketch.isPairwise) &&
        "In the windows that release 0.1.0 sketched, correlations count a gap as the stream's mean.",
      bare === choices.length
        ? "There are no curves and no heat map: they are kept in a checkpoint, and this folder has none."
        : [
            "The clusters' curves are averaged down to fewer than a hundred points.",
            bare && ` There are no curves and no heat map for ${counted(bare, "window")}.`,
          ],
    ]),
    help("The result tables hold every window, stream and event."),
  );
}
