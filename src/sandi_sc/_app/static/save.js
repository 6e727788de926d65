// The last screen: saving the results.
import { button, el } from "./dom.js";
import { card } from "./form.js";
import { taskStatus } from "./run.js";

const EXPORTS = {
  store: ["The store", "Images, cells, labels and phenotypes, for scanpy, squidpy and this app."],
  sheets: ["CSV files", "A row for each cell; shifts, thresholds and clusters beside it."],
  report: ["The report", "One HTML page with every step's figures and problems."],
  images: ["Aligned images", "An OME-TIFF for each field, for QuPath or Fiji."],
  geojson: ["GeoJSON", "Each image's cells with their phenotypes, for QuPath."],
  phenotyper: ["The phenotyper", "Names the cells of new slides of this panel, with sandi-sc run --phenotyper."],
};

export function saveScreen(app) {
  const { exports } = app.state.project;
  const save = (text, what, more) =>
    button(text, () => app.change("save", { what }), { disabled: app.isBusy, ...more });
  const line = ([name, [title, text]]) =>
    el(
      "li",
      {},
      el("span.grow", {}, el("b", {}, title), el("small", {}, text), el("code", {}, exports[name])),
      save("Save", [name], { "aria-label": `Save: ${title}` }),
    );
  const all = el(
    "div.bar",
    {},
    save("Save everything", Object.keys(EXPORTS), { className: "primary" }),
    el("span.muted", {}, "Files of these names are replaced."),
  );
  return el(
    "div.page.narrow",
    {},
    card("Save", all, taskStatus(app, "save"), el("ul.steps", {}, Object.entries(EXPORTS).map(line))),
  );
}
