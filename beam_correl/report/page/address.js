// What the reader has chosen is kept in the page's address, by names and dates, so that it outlasts a reload or a rerun.

const CHOSEN = ["group", "window", "stream", "with", "kind", "involving", "order", "theme"];

/** Each is a text, which is empty for the default: the first group, the latest window, no stream. */
const chosen = {};

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of CHOSEN) chosen[key] = given.get(key) ?? "";
}

/** A `step` is one that the browser's Back button undoes. */
function choose(changes, { isStep = false } = {}) {
  Object.assign(chosen, changes);
  steadily(show);
  const text = new URLSearchParams(Object.entries(chosen).filter(([, value]) => value)).toString();
  // A notebook's frame has no address of its own.
  if (location.protocol !== "about:") {
    globalThis.history[isStep ? "pushState" : "replaceState"](null, "", `#${text.replaceAll("%3A", ":")}`);
  }
}

/** A window's end. While the input pauses several share one, and the later of those are numbered. */
function addressOf(choice) {
  const { history } = state;
  if (choice === history.lastChoice) return "";
  const alike = range(choice).filter((other) => history.endOf(other) === history.endOf(choice)).length;
  return history.endOf(choice) + (alike ? `~${alike}` : "");
}

/** The window at that address; failing that, as in another group or a later run, the nearest. */
function choiceAt(address) {
  const { history } = state;
  const [end, later = 0] = address.split("~");
  if (!end || Number.isNaN(positionOfTime(end))) return history.lastChoice;
  const exact = range(history.choices.length).filter((choice) => history.endOf(choice) === end);
  return exact[later] ?? history.choiceNear(positionOfTime(end));
}

function chooseWindow(choice) {
  if (choice >= 0 && choice <= state.history.lastChoice) choose({ window: addressOf(choice) });
}

function visitStream(stream, choice) {
  const window = choice === undefined ? chosen.window : addressOf(choice);
  choose({ stream: state.history.names[stream], with: "", window }, { isStep: true });
  reveal(byId("stream-panel"), byId("stream-name"));
}

function visitCluster(id, choice) {
  const rank = state.history.clustersIn[state.history.choices[choice]].findIndex(
    (cluster) => cluster.id === id,
  );
  state.opened.set("cards", Math.max(rank + 1, state.opened.get("cards") ?? 0));
  choose({ window: addressOf(choice) }, { isStep: true });
  if (rank >= 0 && !cardOf(id)) showGroups();
  reveal(cardOf(id) ?? byId("groups"));
}
