// What the sections share: the selection, elements, words, colours, and keeping the reader's place.

const state = {
  report: null,
  history: null,
  colours: null,
  choice: 0,
  clusters: [],
  pairs: null,
  stream: -1,
  partner: -1,
  opened: new Map(), // how many items of each list the reader has asked for
  touched: null, // the element that was last clicked or focused
  pin: null, // where `steadily` last held the page
};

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
const bold = (...children) => element("b", {}, ...children);
const span = (className, ...children) => element("span", { className }, ...children);

/** A button's `name` finds it again after its list is redrawn. */
const button = (name, className, onclick, ...children) =>
  element("button", { name, className, onclick }, ...children);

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

/** The first few items, and a button that brings more. The list with this key stays open when it is redrawn. */
function shortList(key, items, first, show, className = "chips") {
  const list = element("div", { className });
  let shown = 0;
  const more = button(`more ${key}`, "link more", () => {
    const next = shown;
    state.opened.set(key, shown + Math.max(30, 2 * shown));
    extend(state.opened.get(key));
    const item = list.children[next];
    focusOn(item.querySelector("button") ?? item);
  });
  function extend(count) {
    const fresh = items.slice(shown, (shown = count)).map(show);
    more.remove();
    list.append(...fresh);
    more.textContent = `${whole(items.length - shown)} more…`;
    if (shown < items.length) list.append(more);
  }
  const count = Math.max(first, state.opened.get(key) ?? 0);
  extend(items.length <= count + 1 ? items.length : count);
  return list;
}

function focusOn(node) {
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

/** Scrolls to a part of the page, and takes the keyboard along. */
function reveal(node, focused = node) {
  node.scrollIntoView();
  focusOn(focused);
}

/** What must stay where it is: what was last touched, if it is in view, or else what is in the middle. */
function anchorInView() {
  const [bar, touched] = [byId("bar").getBoundingClientRect(), state.touched?.closest("main [id]")];
  const box = touched?.getBoundingClientRect();
  if (box?.bottom > bar.bottom && box.top < innerHeight) return touched;
  const middle = document.elementFromPoint(innerWidth / 2, innerHeight / 2)?.closest("main [id]");
  return (bar.top <= 0 && middle) || byId("bar");
}

/** Redraws without moving what the reader is at, and without losing the focus. */
function steadily(redraw) {
  const [active, anchor] = [document.activeElement, anchorInView()];
  const [home, topOf] = [active.closest("[id]"), () => anchor.getBoundingClientRect().top];
  // Scrolling is rounded, which must not add up over many clicks.
  const { pin } = state;
  const wanted = pin?.anchor === anchor && pin.reached === topOf() ? pin.wanted : topOf();
  redraw();
  if (anchor.offsetParent) scrollBy(0, topOf() - wanted);
  state.pin = { anchor, wanted, reached: topOf() };
  if (home && !active.isConnected) {
    focusOn([...home.querySelectorAll("button")].find((one) => one.name === active.name) ?? home);
  }
}

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const decimal = (value) =>
  Number.isNaN(value) ? "–" : value.toFixed(2).replace("-0.00", "0.00").replace("-", "−");
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const readable = (time) =>
  time
    .replace("T", " ")
    .replace(/(:\d\d):00(Z?)$/, "$1$2")
    .replace("Z", " UTC");
const shortened = (text, most) =>
  text.length > most ? `${text.slice(0, most >> 1)}…${text.slice((most >> 1) + 1 - most)}` : text;

const SERIES = { none: "values", diff: "differences", "log-return": "log-returns", rate: "rates" };

function spanOf(window) {
  const [start, end] = [state.history.windows.start[window], state.history.windows.end[window]].map(readable);
  const isOneDay = end.includes(" ") && start.includes(" ") && start.slice(0, 10) === end.slice(0, 10);
  return `${start.replace(" UTC", "")} to ${isOneDay ? end.slice(11) : end}`;
}

/** `lag` is the ticks by which one stream follows another. */
const lagWords = (lag, other) =>
  lag
    ? `${lag < 0 ? "leads" : "follows"} ${other} by ${counted(Math.abs(lag), "tick")}`
    : `is in step with ${other}`;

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

const colourOf = (id) => state.colours.get(id) ?? "#b9c1cb";

/** A cluster's number on its colour. */
function badge(id) {
  const node = span("badge", String(id));
  node.style.background = colourOf(id);
  return node;
}

/** "cluster 3 (Utilities)", as it was about the time of a window. */
function clusterName(id, window, word = "cluster") {
  const title = state.history.titleOf(id, window);
  return [span("together", `${word} `, badge(id)), title && ` (${title})`];
}

/** It leads to the stream; and to a window, if one is given. */
function streamButton(stream, className = "chip", choice = undefined) {
  const { history } = state;
  const node = button(
    `stream ${stream}`,
    className,
    () => visitStream(stream, choice),
    history.brief(stream),
  );
  return Object.assign(node, { title: history.names[stream] });
}
