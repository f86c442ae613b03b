// What the sections share: the selection, elements, words, colours and chart settings.

const state = { report: null, history: null, colours: null, choice: 0, clusters: [], stream: -1 };

const byId = (id) => document.getElementById(id);
const isNarrow = () => innerWidth < 700;

/** Strings become text nodes. The page never builds HTML from text, so a name cannot become markup. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const fill = (id, ...children) => byId(id).replaceChildren(...children.flat(Infinity).filter(Boolean));
const paragraph = (...children) => element("p", {}, ...children);
const help = (...children) => element("p", { className: "help" }, ...children);

function table(headings, rows) {
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(tag, {}, cell)),
    );
  return element(
    "table",
    {},
    headings && line("th", headings),
    rows.map((row) => line("td", row)),
  );
}

/** The first few items, and a button that brings more. */
function shortList(items, first, show, className = "chips") {
  const list = element("div", { className });
  let shown = 0;
  const more = element("button", { className: "link", onclick: () => extend(200) });
  function extend(count) {
    more.remove();
    list.append(...items.slice(shown, (shown += count)).map(show));
    more.textContent = `${whole(items.length - shown)} more…`;
    if (shown < items.length) list.append(more);
  }
  extend(items.length <= first + 1 ? items.length : first);
  return list;
}

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const decimal = (value) => (Number.isNaN(value) ? "–" : value.toFixed(2).replace("-", "−"));
const readable = (time) =>
  time
    .replace("T", " ")
    .replace(/(:\d\d):00(Z?)$/, "$1$2")
    .replace("Z", " UTC");
const shortened = (text, most) =>
  text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text;

/** Plotly reads some HTML in its labels. */
const plain = (text) => text.replace(/[&<>]/g, (mark) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[mark]);

const [INK, MUTED, RULE] = ["#1d2733", "#5b6775", "#e3e7ec"];
const PALETTE = [
  "#5b93cf",
  "#f0a04b",
  "#62b98c",
  "#e27d7d",
  "#a88bd0",
  "#55bfcf",
  "#d9c14f",
  "#e39bc4",
  "#b3907a",
  "#a3c464",
  "#8fa1b8",
  "#f2bfa0",
];

/** A cluster keeps one colour: the one that its contemporaries use least. Today's clusters choose first. */
function chooseColours(history) {
  const lives = new Map();
  history.clustersIn.forEach((clusters, window) => {
    for (const { id, size } of clusters) {
      if (!lives.has(id)) lives.set(id, { id, windows: [], weight: 0 });
      lives.get(id).windows.push(window);
      lives.get(id).weight += size;
    }
  });
  const [colours, overall] = [new Map(), PALETTE.map(() => 0)];
  const inUse = history.clustersIn.map(() => PALETTE.map(() => 0));
  for (const life of [...lives.values()].sort(
    (a, b) => b.windows.at(-1) - a.windows.at(-1) || b.weight - a.weight,
  )) {
    const near = [life.windows[0] - 1, ...life.windows, life.windows.at(-1) + 1];
    const uses = PALETTE.map((_, colour) =>
      near.reduce((sum, window) => sum + (inUse[window]?.[colour] ?? 0), 0),
    );
    const free = range(PALETTE.length).filter((colour) => uses[colour] === Math.min(...uses));
    const colour = free.reduce((best, other) => (overall[other] < overall[best] ? other : best));
    overall[colour] += 1;
    colours.set(life.id, PALETTE[colour]);
    for (const window of life.windows) inUse[window][colour] += 1;
  }
  return colours;
}

const colourOf = (id) => state.colours.get(id) ?? "#cfd5dc";

/** A cluster's number on its colour. */
function badge(id) {
  const node = element("span", { className: "badge" }, String(id));
  node.style.background = colourOf(id);
  return node;
}

const clusterName = (id, word = "cluster") =>
  element("span", { className: "together" }, `${word} `, badge(id));

function streamButton(stream, className = "chip") {
  const onclick = () => {
    chooseStream(stream);
    byId("stream").scrollIntoView();
  };
  return element("button", { className, onclick }, state.history.names[stream]);
}

const axis = (settings) => ({ fixedrange: true, zeroline: false, gridcolor: RULE, ...settings });

function timeAxis(settings) {
  const type = state.report.clock === "ticks" ? "linear" : "date";
  return axis({ type, showgrid: false, ticks: "outside", tickcolor: RULE, tickangle: 0, ...settings });
}

/** Plotly would read a number on a date axis in the browser's time zone; text it leaves alone. */
const onAxis = (position) =>
  position === null || state.report.clock === "ticks"
    ? position
    : new Date(position).toISOString().slice(0, -1);

function draw(target, traces, layout) {
  const common = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    dragmode: false,
    hoverlabel: { bgcolor: "#fff", bordercolor: MUTED, font: { color: INK }, align: "left" },
  };
  target.style.height = `${layout.height}px`;
  Plotly.react(
    target,
    traces,
    { ...common, ...layout, width: target.clientWidth },
    { displayModeBar: false },
  );
}

/** The dashed line that marks the chosen window on a chart over time. */
function chosenLine() {
  const x = onAxis(state.history.positionOf(state.choice));
  return {
    type: "line",
    x0: x,
    x1: x,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: INK, width: 1.5, dash: "dot" },
  };
}

/** Every point of the chart must have its position in time as its `customdata`. */
function chooseOnClick(target) {
  target.removeAllListeners("plotly_click");
  target.on("plotly_click", ({ points }) => chooseWindow(state.history.choiceNear(points[0].customdata)));
}
