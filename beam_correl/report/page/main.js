// Load the data, and redraw whatever a choice affects.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (chosen.theme ? chosen.theme === "dark" : prefersDark.matches);
const drawnFor = new Map();

/** Does some work unless it was last done for the same things. */
function whenChanged(things, work) {
  const key = JSON.stringify(things);
  if (drawnFor.get(work) !== key) work();
  drawnFor.set(work, key);
}

/** Brings the page into line with what is chosen. */
function show() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  byId("theme").ariaPressed = String(isDark());
  const { groups } = state.report;
  if (!groups.length) return;
  const group = Math.max(
    0,
    groups.findIndex(({ name }) => name === chosen.group),
  );
  byId("group").selectedIndex = group;
  whenChanged([group], openGroup);
  state.choice = choiceAt(chosen.window);
  [state.stream, state.partner] = [chosen.stream, chosen.with].map((name) =>
    name ? state.history.names.indexOf(name) : -1,
  );
  whenChanged([group, state.choice], openWindow);

  const look = [group, isDark(), byId("changes").clientWidth];
  whenChanged([...look, chosen.kind, chosen.order, chosen.involving], showChanges);
  whenChanged(look, showTimeline);
  whenChanged([...look, state.choice], markTimeline);
  whenChanged([...look, state.choice], showGroups);
  whenChanged([group, state.choice, byId("search").value], showMatches);
  whenChanged([group, byId("partner").value], showPartners);
  for (const section of [showStructure, showStream]) {
    whenChanged([...look, state.choice, state.stream, state.partner], section);
  }
}

function openGroup() {
  const history = state.report.groups[byId("group").selectedIndex];
  Object.assign(state, { history, colours: chooseColours(history) });
  byId("window").max = history.lastChoice;
  showSummary();
  showNow();
  showThinning();
}

function openWindow() {
  const { history, choice } = state;
  state.clusters = history.clustersAt(choice);
  state.pairs = new Pairs(history, choice, state.clusters);
  const [text, isLatest] = [spanOf(history.choices[choice]), choice === history.lastChoice];
  const title = "The newest segment is incomplete, so this answer may still change.";
  fill(
    "window-name",
    bold(text),
    isLatest && history.isProvisional && element("span", { className: "tag", title }, "provisional"),
  );
  Object.assign(byId("window"), { value: choice, ariaValueText: text });
  // A button that was truly disabled would drop the focus.
  byId("earlier").ariaDisabled = String(choice === 0);
  byId("later").ariaDisabled = byId("latest").ariaDisabled = String(isLatest);
  showLeftOut();
}

/** Only streams that are closer to others than chance would bring them count as moving together. */
function headline() {
  const { history } = state;
  const status = history.row("status", history.lastChoice);
  const clusters = history.clustersAt(history.lastChoice);
  const firm = clusters
    .map(({ members }) => members.filter((stream) => status[stream] === OK).length)
    .filter((count) => count > 1);
  const [together, all] = [sumOf(firm, (count) => count), sumOf(clusters, ({ members }) => members.length)];
  if (!all) return bold("every stream is constant or has too few values");
  if (!together)
    return [bold("no streams move together"), ` more than chance would explain, among ${whole(all)}`];
  const some =
    together === all ? whole(all) : `${2 * together < all ? "only " : ""}${whole(together)} of ${whole(all)}`;
  const isSample = history.names.length < history.totals.streams;
  return bold(
    `${some} ${isSample ? "listed " : ""}streams move together, in ${counted(firm.length, "cluster")}`,
  );
}

function showSummary() {
  const { history, report } = state;
  const { windows, totals, names } = history;
  const series = [...new Set(names.map((_, stream) => SERIES[history.transformOf(stream)]))].filter(Boolean);
  const labelled = history.labels?.codes.filter((code) => code >= 0).length ?? 0;
  fill(
    "summary",
    ["In the latest window", history.name && ` of ${shortened(history.name, 60)}`, ", ", headline(), ". "],
    span(
      "help",
      `The history covers ${counted(totals.windows, "window")}, `,
      `from ${readable(windows.start[0]).replace(" UTC", "")} to ${readable(windows.end.at(-1))}.`,
      series.length && ` What is correlated is the streams' ${series.join(" or ")}.`,
      report.labelsNote && ` ${whole(labelled)} of ${counted(names.length, "stream")} have a label.`,
    ),
  );
}

function showNoWindow() {
  const why = state.report.notes?.find((note) => note.includes("not fill one horizon"));
  fill("summary", bold("There is no window yet. "), why ?? "The data does not fill one horizon.");
  for (const node of document.querySelectorAll(".of-windows")) node.hidden = true;
}

/** At most one redraw a frame, however fast the events come. */
function oncePerFrame(work) {
  let frame = 0;
  return () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(work);
  };
}

function listen() {
  const redraw = () => steadily(show);
  byId("theme").onclick = () => choose({ theme: isDark() ? "light" : "dark" });
  byId("group").onchange = () => choose({ group: state.report.groups[byId("group").selectedIndex].name });
  byId("window").oninput = oncePerFrame(() => chooseWindow(byId("window").valueAsNumber));
  byId("earlier").onclick = () => chooseWindow(state.choice - 1);
  byId("later").onclick = () => chooseWindow(state.choice + 1);
  byId("latest").onclick = () => chooseWindow(state.history.lastChoice);
  for (const id of ["kind", "order"]) byId(id).onchange = () => choose({ [id]: byId(id).value });
  byId("involving").oninput = () => choose({ involving: byId("involving").value });
  byId("search").oninput = () => choose({ stream: soleMatch(byId("search").value), with: "" });
  byId("partner").oninput = () => choose({ with: soleMatch(byId("partner").value) });
  for (const [input, list] of [
    ["search", "matches"],
    ["partner", "partners"],
  ]) {
    byId(input).onkeydown = ({ key }) => key === "Enter" && byId(list).querySelector("button")?.click();
  }
  // Following "#section" would replace the address or, in a notebook's frame, load the notebook itself.
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      const section = document.querySelector(link.getAttribute("href"));
      reveal(section, section.id === "stream" ? byId("search") : section.querySelector("h2"));
    };
  }
  for (const type of ["pointerdown", "focusin"])
    addEventListener(type, ({ target }) => (state.touched = target), true);
  addEventListener("scroll", hideTip);
  addEventListener("pointerdown", hideTip);
  onhashchange = () => {
    readAddress();
    redraw();
  };
  onresize = oncePerFrame(redraw);
  prefersDark.onchange = redraw;
  const clearBar = () =>
    (document.documentElement.style.scrollPaddingTop = `${byId("bar").offsetHeight + 12}px`);
  new ResizeObserver(clearBar).observe(byId("bar"));
  clearBar();
}

state.report = await unpack(byId("data").textContent);
state.report.groups = state.report.groups.map((group) => new History(group));
fill(
  "group",
  state.report.groups.map((group) => element("option", {}, shortened(group.name ?? "", 60))),
);
byId("group").hidden = typeof state.report.groups[0]?.name !== "string";
if (!state.report.groups.length) showNoWindow();
readAddress();
showRun();
show();
listen();
// A link that names a stream or a window opens there. After a reload, the browser itself returns to its place.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate" && state.history) {
  if (state.stream >= 0) byId("stream-panel").scrollIntoView();
  else if (chosen.window) byId("groups").scrollIntoView();
}
document.body.dataset.ready = "yes";
