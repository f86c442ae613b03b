// Finding a stream by parts of its name, in any group.

/** Those with every word of the text in their name. One with just that name is first or, if `isEnough`, alone. */
function streamsMatching(group, text, isEnough = false) {
  const wanted = text.trim().toLowerCase();
  const words = wanted.split(/\s+/);
  group.spellings ??= group.names.map((name, i) =>
    [name, group.shortNames?.[i] ?? name].map((one) => one.toLowerCase()),
  );
  const fits = (name) => words.every((word) => name.includes(word));
  const found = range(group.names.length).filter((stream) => group.spellings[stream].some(fits));
  const exact = found.filter((stream) => group.spellings[stream].includes(wanted));
  exact.sort((a, b) => (group.names[b] === text.trim()) - (group.names[a] === text.trim()));
  return isEnough && exact.length ? exact.slice(0, 1) : [...new Set([...exact, ...found])];
}

/** The name of the one stream that a text picks out, if there is one. */
function soleMatch(text) {
  const found = text.trim() ? streamsMatching(state.history, text, true) : [];
  return found.length === 1 ? state.history.names[found[0]] : "";
}

function noMatch() {
  const { groups, groupCount } = state.report;
  const isWhole =
    groups.length === groupCount && groups.every(({ names, totals }) => names.length === totals.streams);
  return help(`No stream${isWhole ? "" : " on this page"} has that in its name.`);
}

function showMatches() {
  const { history, report, clusters } = state;
  const text = byId("search").value;
  if (!text.trim()) {
    const medoids = clusters.slice(0, isNarrow() ? 3 : 5).map((cluster) => streamButton(cluster.medoid));
    return fill(
      "matches",
      medoids.length && element("div", { className: "chips" }, span("help", "For example"), medoids),
    );
  }
  const groups = [history, ...report.groups.filter((group) => group !== history)];
  const found = groups.flatMap((group) => streamsMatching(group, text).map((stream) => [group, stream]));
  const chip = ([group, stream]) => {
    if (group === history) return streamButton(stream);
    const visit = () => {
      choose({ group: group.name, stream: group.names[stream], with: "" }, { isStep: true });
      reveal(byId("stream-panel"), byId("stream-name"));
    };
    return button("", "chip", visit, group.brief(stream), span("help", ` in ${shortened(group.name, 40)}`));
  };
  fill("matches", found.length ? shortList(`matches ${text}`, found, 12, chip) : noMatch());
}

function showPartners() {
  const { history } = state;
  const text = byId("partner").value;
  if (!text.trim()) return fill("partners");
  const found = streamsMatching(history, text);
  const chip = (other) =>
    button(`stream ${other}`, "chip", () => choose({ with: history.names[other] }), history.brief(other));
  fill(
    "partners",
    found.length
      ? shortList(`partners ${text}`, found, 6, chip)
      : help("No stream of this group has that in its name."),
  );
}
