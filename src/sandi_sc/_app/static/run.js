// The second screen: the settings of the steps, and running them.
import { button, choice, counted, el } from "./dom.js";
import { card, field, Form } from "./form.js";

const STEPS = {
  read: "Read the files",
  register: "Align the cycles",
  cells: "Find the cells",
  quantify: "Measure the markers",
  gate: "Apply marker rules",
  embed: "Learn what cells look like",
  classify: "Name the cells",
  cluster: "Cluster the cells",
};

export function runScreen(app) {
  const { project } = app.state;
  const settings = el("fieldset", { disabled: app.isBusy }, project.overview && cellSettings(app), nameSettings(app));
  return el("div.page", {}, el("div.columns", {}, settings, el("div", {}, steps(app), code(app))));
}

/** The running task's progress and a way to cancel it, or how it ended. */
export function taskStatus(app, title) {
  const { task } = app.state;
  if (task?.title !== title) return null;
  const kind = { done: "success", cancelled: "warning", failed: "error" }[task.outcome];
  const cancel = button(task.isCancelled ? "Stopping…" : "Cancel", () => app.change("cancel", {}), {
    disabled: task.isCancelled,
  });
  return el(
    "div.task",
    { "data-outcome": task.outcome },
    kind ? el(`div.message.${kind}`, { role: "status" }, task.message) : el("div.bar", {}, app.progress, cancel),
    task.notices.map((text) => el("div.message.warning", {}, text)),
  );
}

function cellSettings(app) {
  const form = new Form(app);
  const { overview, isStore } = app.state.project;
  const { cycles, masks, points, reference_cycle, nucleus, membrane } = form.values;
  const numbers = [...new Set(overview.channels.map((own) => own.cycle))].map((cycle) => [cycle, `Cycle ${cycle}`]);
  const reference = choice("Reference cycle", [[null, "Chosen by itself"], ...numbers], reference_cycle, (own) =>
    form.set("reference_cycle", own),
  );
  const found = overview.nuclear.length
    ? `With none chosen, ${overview.nuclear[0]} is used.`
    : "No name here is a known nuclear stain. A brightfield picture needs none.";
  const segmenting = [
    form.markers("nucleus", "Nuclear channels", found),
    form.markers("membrane", "Membrane channels", "With some, whole cells are outlined; with none, nuclei."),
    form.text("diameter", "Cell width in pixels", "Estimated"),
    form.tick("positive_only", "Keep only cells with a membrane marker"),
  ];
  const isOwn = masks || points;
  const own = el(
    "details",
    { open: !!isOwn },
    el("summary", {}, "Use cells found elsewhere"),
    form.path("masks", "Masks", ["image"], "A folder of label images, named like the images."),
    form.path("points", "Points", ["sheet"], "A sheet of image, x and y."),
  );
  const isInUse = nucleus.length || membrane.length || form.values.diameter || form.values.positive_only;
  return card(
    "Cells",
    cycles && field("Reference cycle", reference, "The others are moved onto it."),
    (!isOwn || !!isInUse) && segmenting,
    !isStore && own,
  );
}

function nameSettings(app) {
  const form = new Form(app);
  const { out, isStore } = app.state.project;
  return card(
    "Types and results",
    form.tick("phenotypes", "Start from the types that marker rules give"),
    form.path(
      "rules",
      "Marker rules",
      ["sheet"],
      "Lines such as “Treg: CD3+ CD4+ FOXP3+”. With none, rules for common immune types.",
    ),
    !isStore &&
      form.path("out", "Folder for the results", [], null, out, (path) => app.change("move_results", { path })),
  );
}

function steps(app) {
  const { project, task } = app.state;
  const told = task?.title === "run" ? task.steps : {};
  const disabled = app.isBusy || !project.overview;
  const run = (last) => {
    // Results made from files can be made again, but a store's may be its owner's only copy.
    const replaces = project.isStore && new Map(project.steps).get(last);
    const question = `The store already has a result of “${STEPS[last]}”. Replace it, and what was made from it? Your labels are kept.`;
    if (!replaces || confirm(question)) app.change("run", { last });
  };
  const line = ([name, isDone]) => {
    const news = told[name] === "started" && !app.isBusy ? "stopped" : told[name];
    const state =
      news === "started"
        ? "running"
        : /^(done|reused)/.test(news) || (!news && isDone && !app.isBusy)
          ? "done"
          : "open";
    const text = { started: "running…", reused: "up to date" }[news] ?? news;
    const action =
      name !== "read" &&
      button("Run", () => run(name), {
        disabled,
        "aria-label": `Run: ${STEPS[name]}`,
        title: "Run this step, and any before it that it needs",
      });
    return el(
      "li",
      { "data-step": name, "data-state": state },
      el("i"),
      el("span.grow", {}, STEPS[name], el("small", {}, text)),
      action,
    );
  };
  const actions = el(
    "div.bar",
    {},
    button("Run all", () => run(null), { className: "primary", disabled }),
    app.can("label") && button("Label cells", () => app.go("label")),
    el(
      "span.muted",
      {},
      !app.isBusy &&
        (project.isOutdated
          ? "Some results were made with other settings. Run the steps again."
          : project.cells && counted(project.cells, "cell")),
    ),
  );
  return card("Steps", actions, taskStatus(app, "run"), el("ol.steps", {}, project.steps.map(line)));
}

function code(app) {
  const { script } = app.state.project;
  const copy = (event) =>
    app.messages.attempt(() => navigator.clipboard.writeText(script).then(() => (event.target.textContent = "Copied")));
  return card([el("span.grow", {}, "The same in Python"), button("Copy", copy)], el("pre", {}, script));
}
