// Drawing with plotly.js. Its charts are static: the page itself answers the pointer, by the place that it is at.

const TIME_MARGIN = { l: 40, r: 12 };
const ON_COLOUR = "#1d2733"; // text on a cluster's colour, in either theme

/** A colour of the theme, from style.css. */
const tone = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads some HTML in its labels. */
const plain = (text) => text.replace(/[&<>]/g, (mark) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[mark]);

/** In pixels, of the widest of some texts. */
function widthOf(texts, size) {
  const context = element("canvas", {}).getContext("2d");
  context.font = `${size}px ${getComputedStyle(document.body).fontFamily}`;
  return Math.max(...texts.map((text) => context.measureText(text).width));
}

const axis = (settings) => ({ fixedrange: true, zeroline: false, gridcolor: tone("rule"), ...settings });

function timeAxis(settings) {
  const type = state.report.clock === "ticks" ? "linear" : "date";
  return axis({
    type,
    showgrid: false,
    ticks: "outside",
    tickcolor: tone("rule"),
    tickangle: 0,
    ...settings,
  });
}

/** Plotly would read a number on a date axis in the browser's time zone; text it leaves alone. */
const onAxis = (position) =>
  position === null || state.report.clock === "ticks"
    ? position
    : new Date(position).toISOString().slice(0, -1);

/** Where a time that is written out lies on an axis. */
const positionOfTime = (time) =>
  state.report.clock === "ticks" ? Number(time) : Date.parse(/T[^Z]*$/.test(time) ? `${time}Z` : time);

/** The range of an axis for some positions, with half a step to spare at each end. */
function extentOf(positions) {
  const step = (positions.at(-1) - positions[0]) / (positions.length - 1) || 1000;
  return { extent: [positions[0] - step / 2, positions.at(-1) + step / 2], step };
}

function draw(target, traces, layout) {
  const common = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: tone("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
  };
  const margin = { ...layout.margin, autoexpand: false }; // so that `onPointer` knows where the axes are
  target.style.height = `${layout.height}px`;
  Plotly.react(
    target,
    traces,
    { ...common, ...layout, margin, width: target.clientWidth },
    { staticPlot: true },
  );
}

/** The dashed line that marks the chosen window on a chart over time. */
function chosenLine() {
  const x = onAxis(state.history.positionOf(state.choice));
  const line = { color: tone("ink"), width: 1.5, dash: "dot" };
  return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line };
}

/**
 * `describe` gives a point's tip, and `choose` answers a click. A point has `x` and `y` in the axes' units, which
 * run over `xRange` from the left and `yRange` from the bottom, and each unit's size in pixels.
 */
function onPointer(target, xRange, yRange, describe, choose) {
  const pointAt = ({ clientX, clientY }) => {
    const [box, { l, r, t, b }] = [target.getBoundingClientRect(), target.layout.margin];
    const xScale = (target.layout.width - l - r) / (xRange[1] - xRange[0]);
    const yScale = (target.layout.height - t - b) / (yRange[1] - yRange[0]);
    const x = xRange[0] + (clientX - box.left - l) / xScale;
    return { x, y: yRange[1] - (clientY - box.top - t) / yScale, xScale, yScale };
  };
  target.onpointermove = (event) => showTip(event, describe(pointAt(event)));
  target.onpointerleave = (event) => event.pointerType === "touch" || hideTip();
  target.onclick = (event) => {
    const point = pointAt(event);
    showTip(event, describe(point)); // a finger does not hover
    choose?.(point);
  };
  target.classList.toggle("clickable", Boolean(choose));
}

/** Beside the pointer, and wholly on the screen. */
function showTip({ clientX, clientY }, content) {
  const tip = byId("tip");
  fill("tip", content);
  tip.hidden = !tip.hasChildNodes();
  const place = (pointer, size, room) =>
    Math.max(4, pointer + 14 + size < room - 4 ? pointer + 14 : Math.min(pointer - 14, room - 4) - size);
  const { clientWidth, clientHeight } = document.documentElement;
  tip.style.left = `${place(clientX, tip.offsetWidth, clientWidth)}px`;
  tip.style.top = `${place(clientY, tip.offsetHeight, clientHeight)}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}

/** Standardised curves, each with its `stream`, `x` and `y`. Those of one style come together. */
function drawCurves(target, styled, height) {
  const traces = styled.map(({ curves, ...style }) => ({
    x: curves.flatMap(({ x }) => [...x.map(onAxis), null]),
    y: curves.flatMap(({ y }) => [...y, null]),
    mode: curves[0]?.x.length > 1 ? "lines" : "markers",
    ...style,
  }));
  const curves = styled.flatMap((some) => some.curves);
  const { extent } = extentOf(curves[0].x);
  const heights = curves.flatMap(({ y }) => y.filter(Number.isFinite));
  const yRange = [-1, 1].map(
    (side) => side * (0.2 + heights.reduce((most, y) => Math.max(most, side * y), 1)),
  );
  draw(target, traces, {
    height,
    margin: { l: 32, r: 14, t: 4, b: 43 },
    xaxis: timeAxis({
      range: extent.map(onAxis),
      nticks: Math.max(4, Math.floor(target.clientWidth / 70)),
      tickformatstops: [{ dtickrange: ["M1", "M11"], value: "%b\n%Y" }], // narrower than the default
    }),
    yaxis: axis({ range: yRange, nticks: 5, ticksuffix: "σ" }),
  });
  onPointer(target, extent, yRange, (point) => {
    const tick = leastBy(range(curves[0].x.length), (i) => Math.abs(curves[0].x[i] - point.x));
    const known = curves.filter(({ y }) => Number.isFinite(y[tick]));
    const nearest = leastBy(known, ({ y }) => Math.abs(y[tick] - point.y));
    return nearest && state.history.brief(nearest.stream, 120);
  });
}
