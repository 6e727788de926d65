// Choosing a file or folder on the computer that runs the app.
import { button, el, fill } from "./dom.js";

const ICONS = { folder: "▸", store: "◆", image: "▣", sheet: "≡" };

/** A typed path above a folder's entries. Folders open, and files and stores are chosen. */
export function browser(app, start, kinds, onChoose) {
  const input = el("input.grow", { "aria-label": "Path", value: start, spellcheck: false });
  const entries = el("div.entries");
  const entry = (icon, name, action, note) =>
    button([el("span.icon", {}, icon), el("span.name.grow", {}, name), el("small", {}, note)], action);
  const show = (path) =>
    app.messages.attempt(async () => {
      const typed = input.value;
      const folder = await app.call("app", "browse", { path });
      if (input.value === typed) input.value = folder.path;
      const shown = folder.entries.filter((own) => own.kind === "folder" || kinds.includes(own.kind));
      fill(
        entries,
        entry("↑", "Up one folder", () => show(folder.parent)),
        shown.map(({ kind, name, path }) =>
          entry(
            ICONS[kind],
            name,
            () => (kind === "folder" ? show : onChoose)(path),
            kind === "store" && "saved results",
          ),
        ),
        folder.more > 0 && el("p.hint", {}, `and ${folder.more} more; type a path to reach them`),
      );
    });
  show(start);
  const onsubmit = (event) => {
    event.preventDefault();
    onChoose(input.value);
  };
  return el("div.browser", {}, el("form.bar", { onsubmit }, input, el("button.primary", {}, "Choose")), entries);
}

export function browseInDialog(app, title, start, kinds, onChoose) {
  const choose = (path) => {
    dialog.close();
    onChoose(path);
  };
  const heading = el(
    "div.bar",
    {},
    el("h2.grow", {}, title),
    button("Cancel", () => dialog.close()),
  );
  const dialog = el("dialog", { onclose: () => dialog.remove() }, heading, browser(app, start, kinds, choose));
  document.body.append(dialog);
  dialog.showModal();
}
