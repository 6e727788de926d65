// The first screen: what to open, and how its files were understood.
import { browseInDialog, browser } from "./browse.js";
import { button, choice, counted, el, table, tableRow } from "./dom.js";
import { card, field, Form, textInput } from "./form.js";

const OPENED = ["image", "store"];
const MOST_ROWS = 300;

export function dataScreen(app) {
  const { project } = app.state;
  const open = (path) => app.change("open", { path });
  if (!project) {
    const text = "Choose a folder of raw cycles or of images, a single image, or results that you saved earlier.";
    return el("div.page.narrow", {}, card("Open your data", el("p.muted", {}, text), browser(app, "", OPENED, open)));
  }
  const { overview, isStore } = project;
  const top = el(
    "div.bar",
    {},
    el("h1.name.grow", { title: project.source }, project.source),
    button("Open other data", () => browseInDialog(app, "Open your data", project.source, OPENED, open)),
    button("Continue", () => app.go("run"), { className: "primary", disabled: !overview }),
  );
  return el(
    "div.page",
    {},
    top,
    project.problem && el("div.message.error", { role: "alert" }, project.problem),
    project.notices.map((text) => el("div.message.warning", {}, text)),
    el(
      "div.columns",
      {},
      el("div", {}, overview && files(overview), !isStore && reading(app)),
      overview && markers(app),
    ),
  );
}

function files({ fields }) {
  const shown = fields.slice(0, MOST_ROWS);
  const size = ({ shape, pixelSize }) => [
    `${shape[1]} × ${shape[0]}`,
    pixelSize ? `${+pixelSize.toPrecision(4)} µm` : "unknown",
  ];
  const more = fields.length > MOST_ROWS && el("p.hint", {}, `The first ${MOST_ROWS} are listed.`);
  if (!fields[0].rounds) {
    const rows = shown.map((own) => tableRow([own.name, own.channels, ...size(own)]));
    return card(counted(fields.length, "image"), table(["Image", "Channels", "Pixels", "Pixel size"], rows), more);
  }
  const cycles = [...new Set(fields.flatMap((own) => own.rounds.map((round) => round.cycle)))].sort((a, b) => a - b);
  const visit = ({ rounds }, cycle) => {
    const [stained, quench] = [false, true].map((isQuench) =>
      rounds.find((own) => own.cycle === cycle && own.isQuench === isQuench),
    );
    return [
      stained ? stained.channels.map((name) => el("small", {}, name)) : el("b.bad", {}, "missing"),
      quench && el("small.quench", {}, "+ quench"),
    ];
  };
  const rows = shown.map((own) =>
    tableRow([own.name, own.field, ...cycles.map((cycle) => visit(own, cycle)), ...size(own)]),
  );
  const specimens = new Set(fields.map((own) => own.name)).size;
  const title = [counted(specimens, "specimen"), counted(fields.length, "field"), counted(cycles.length, "cycle")].join(
    ", ",
  );
  return card(
    title,
    table(["Specimen", "Field", ...cycles.map((cycle) => `Cycle ${cycle}`), "Pixels", "Pixel size"], rows),
    more,
  );
}

function reading(app) {
  const form = new Form(app);
  const { cycles } = form.values;
  const onchoose = (own) =>
    app.change("configure", {
      values: { cycles: own, panel: "", channel_names: "", pattern: "", reference_cycle: "", z: "", time: "" },
    });
  return card(
    "How to read them",
    field(
      "The files are",
      choice(
        "The files are",
        [
          [true, "raw cycles, to be aligned"],
          [false, "finished images"],
        ],
        cycles,
        onchoose,
      ),
    ),
    form.text("pixel_size", "Pixel size in µm", "From the files", "If it stays unknown, lengths are in pixels."),
    cycles &&
      form.text(
        "pattern",
        "Pattern of the names",
        "Recognised by itself",
        "Only for unusual names, such as {specimen}_c{cycle}_f{fov}_{channel}.tif",
      ),
    !cycles && [
      form.text("z", "Focal plane", "Their maximum", "Only for stacks of planes: a number from 0, or max."),
      form.text("time", "Time point", "None", "Only for time series: a number from 0."),
    ],
    form.path(
      cycles ? "panel" : "channel_names",
      "Marker sheet",
      ["sheet"],
      cycles ? "Columns: cycle, channel, marker." : "One column: marker.",
    ),
    form.path("metadata", "Metadata sheet", ["sheet"], "A row for each image or specimen: patient, group, batch…"),
  );
}

function markers(app) {
  const { overview, isStore, settings } = app.state.project;
  const rename = (index, name) => app.change("rename_marker", { index, name });
  const where = (own) => (settings.cycles ? [own.cycle, own.channel] : [own.channel]);
  const inputs = overview.channels.map((own, index) =>
    textInput(`Marker of ${where(own).join(" ")}`, own.marker, (name) => rename(index, name)),
  );
  const rows = overview.channels.map((own, index) => tableRow([...where(own), isStore ? own.marker : inputs[index]]));
  return card(
    counted(rows.length, "channel"),
    table([...(settings.cycles ? ["Cycle"] : []), "Channel", "Marker"], rows),
  );
}
