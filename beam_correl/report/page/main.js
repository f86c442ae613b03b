// Load the data, and redraw whatever a choice affects.

function chooseGroup(index) {
  const history = new History(state.report.groups[index]);
  Object.assign(state, { history, colours: chooseColours(history), stream: -1 });
  byId("window").max = history.lastChoice;
  byId("search").value = "";
  byId("stream-events").checked = history.eventList.every((event) => event.stream >= 0);
  showSummary();
  showThinning();
  showTimeline();
  chooseWindow(history.lastChoice);
  showMatches();
}

function chooseWindow(choice) {
  const { history } = state;
  Object.assign(state, { choice, clusters: history.clustersAt(choice) });
  const [window, isLatest] = [history.choices[choice], choice === history.lastChoice];
  const span = `${readable(history.windows.start[window]).replace(" UTC", "")} to ${readable(history.windows.end[window])}`;
  const title = "The newest segment is incomplete, so this answer may still change.";
  fill(
    "window-name",
    element("b", {}, span),
    isLatest && history.isProvisional && element("span", { className: "tag", title }, "provisional"),
  );
  Object.assign(byId("window"), { value: choice, ariaValueText: span });
  byId("earlier").disabled = choice === 0;
  byId("later").disabled = byId("latest").disabled = isLatest;
  showGroups();
  markTimeline();
  showEvents();
  showStructure();
  showStream();
  showLeftOut();
}

function chooseStream(stream) {
  state.stream = stream;
  showStream();
}

function showSummary() {
  const { windows, totals, clustersIn, isProvisional } = state.history;
  const latest = clustersIn.at(-1);
  const streams = latest.reduce((sum, cluster) => sum + cluster.size, 0);
  fill(
    "summary",
    "In the latest window, ",
    element(
      "b",
      {},
      `${counted(streams, "stream")} ${streams === 1 ? "forms" : "form"} ${counted(latest.length, "cluster")}`,
    ),
    `. The history covers ${counted(totals.windows, "window")}, `,
    `from ${readable(windows.start[0]).replace(" UTC", "")} to ${readable(windows.end.at(-1))}.`,
    isProvisional && " The latest is provisional, as its newest segment is incomplete.",
  );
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
  byId("group").onchange = () => chooseGroup(byId("group").selectedIndex);
  byId("window").oninput = oncePerFrame(() => chooseWindow(byId("window").valueAsNumber));
  byId("earlier").onclick = () => chooseWindow(state.choice - 1);
  byId("later").onclick = () => chooseWindow(state.choice + 1);
  byId("latest").onclick = () => chooseWindow(state.history.lastChoice);
  byId("stream-events").onchange = showEvents;
  byId("search").oninput = showMatches;
  // In a notebook's frame, following "#section" would load the notebook itself.
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      document.querySelector(link.getAttribute("href")).scrollIntoView();
    };
  }
  let width = innerWidth;
  onresize = oncePerFrame(() => {
    if (innerWidth === width) return;
    width = innerWidth;
    showTimeline();
    chooseWindow(state.choice);
  });
}

state.report = await unpack(byId("data").textContent);
fill(
  "group",
  state.report.groups.map((group) => element("option", {}, group.name)),
);
byId("group-choice").hidden = state.report.groups[0].name === null;
showRun();
chooseGroup(0);
listen();
document.body.dataset.ready = "yes";
