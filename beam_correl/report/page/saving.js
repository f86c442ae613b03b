// Saving a chart as a picture, and a table as CSV.

const TITLE_HEIGHT = 36;

function download(title, suffix, href) {
  const name = title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
  element("a", { href, download: `${name.slice(0, 100)}.${suffix}` }).click();
}

const titled = (title) => [title, state.history?.name].filter(Boolean).join(", ");

function pictureButton(chart, title, text = "PNG") {
  const save = async () => {
    const { margin, width, height } = chart.layout;
    const layout = {
      ...structuredClone(chart.layout),
      title: {
        text: plain(titled(title)),
        x: 0.01,
        y: 1,
        yanchor: "top",
        pad: { t: 10 },
        font: { size: 13 },
      },
      margin: { ...margin, t: margin.t + TITLE_HEIGHT },
      paper_bgcolor: tone("panel"),
    };
    const size = { width, height: height + TITLE_HEIGHT, scale: 2 };
    download(
      titled(title),
      "png",
      await Plotly.toImage({ data: chart.data, layout }, { format: "png", ...size }),
    );
  };
  return Object.assign(button(text, "save", save, text), { title: `Save as a picture: ${title}` });
}

/** A spreadsheet would run text that starts like a formula, so that gets an apostrophe. */
function csvCell(value) {
  if (typeof value !== "string") return Number.isFinite(value) ? String(Number(value.toFixed(4))) : "";
  const text = /^[=+\-@\t\r]/.test(value) && !/^-\d+$/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** `rows` gives the headings and then every row, whether or not it is shown. */
function tableButton(title, rows) {
  const save = () => {
    const lines = rows().map((row) => `${row.map(csvCell).join(",")}\r\n`);
    const file = new Blob(["\ufeff", ...lines], { type: "text/csv" }); // the mark tells Excel that it is UTF-8
    download(titled(title), "csv", URL.createObjectURL(file));
  };
  return Object.assign(button("CSV", "save", save, "CSV"), { title: `Save as a table: ${title}` });
}
