// Events, in plain words.

function eventWords({ kind, cluster, previous, stream, window }) {
  const { names, clustersIn, totals } = state.history;
  const name = stream >= 0 && streamButton(stream, "link");
  const known = (id, at) => {
    // If windows were thinned, the one at hand may not be the event's own.
    const found = clustersIn.length >= totals.windows && clustersIn[at]?.find((one) => one.id === id);
    return found && ` (${counted(found.size, "stream")} around ${names[found.medoid]})`;
  };
  switch (kind) {
    case "born":
      return [clusterName(cluster, "Cluster"), known(cluster, window), " formed."];
    case "ended":
      return [clusterName(cluster, "Cluster"), known(cluster, window - 1), " broke up."];
    case "split":
      return [
        clusterName(cluster, "Cluster"),
        known(cluster, window),
        " split off from ",
        clusterName(previous),
      ];
    case "merged":
      return [
        clusterName(previous, "Cluster"),
        known(previous, window - 1),
        " merged into ",
        clusterName(cluster),
      ];
    case "moved":
      return [name, " moved from ", clusterName(previous), " to ", clusterName(cluster)];
    case "detached":
      return [name, " stopped following ", cluster < 0 ? "its cluster." : clusterName(cluster)];
    case "stuck":
      return [name, " got stuck at one value."];
    case "recovered":
      return name ? [name, " went back to normal."] : ["The input resumed."];
    case "silent":
      return name ? [name, " stopped reporting."] : ["All the input stopped."];
    case "shifted":
      return cluster < 0
        ? ["The mean correlation of all streams shifted."]
        : ["The cohesion of ", clusterName(cluster), " shifted."];
    default:
      return [name, ` ${kind}`];
  }
}

/** Newest first; within a window, those of whole clusters first. */
function eventList(events, first, otherwise) {
  if (!events.length) return help(otherwise);
  const { dates } = state.history.events;
  const rank = new Map(dates.map((date, i) => [date, i]));
  const ordered = [...events].sort(
    (a, b) => rank.get(b.date) - rank.get(a.date) || (a.stream >= 0) - (b.stream >= 0),
  );
  const line = (event) =>
    element(
      "div",
      { className: "event" },
      element("time", {}, readable(event.date)),
      element("span", {}, eventWords(event)),
    );
  return shortList(ordered, first, line, "events");
}

function showEvents() {
  const { history, choice } = state;
  const withStreams = byId("stream-events").checked;
  const events = history.eventList.filter(
    (event) => event.window <= history.choices[choice] && (withStreams || event.stream < 0),
  );
  const nothing = withStreams ? "Nothing had changed" : "No cluster had formed, split, merged or broken up";
  const end = readable(history.windows.end[history.choices[choice]]);
  fill("events-title", `What happened up to ${end}`);
  fill("events", eventList(events, 10, `${nothing} by this window.`));
}
