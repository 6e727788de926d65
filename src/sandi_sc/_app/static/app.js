// The standalone page: its screens, and its line to Python.
import { dataScreen } from "./data.js";
import { betweenClicks, button, coalesced, counted, el, fill, Messages } from "./dom.js";
import { InspectScreen } from "./inspect.js";
import { LabellingScreen } from "./labelling.js";
import { runScreen } from "./run.js";
import { saveScreen } from "./save.js";

const SCREENS = { data: "Data", run: "Run", inspect: "Inspect", label: "Label", save: "Save" };
const POLL_MS = 300;

class App {
  messages = new Messages();
  progress = el("div.progress.grow");
  state = { project: null, task: null, unsaved: 0 };
  #header = el("header");
  #saved = el("span.saved");
  #main = el("main");
  #screen = "data";
  #kept = new Map(); // Screens with a state of their own, until the results change.
  #changes = Promise.resolve();

  async start() {
    fill(document.body, this.#header, this.#main, this.messages.node);
    addEventListener("hashchange", () => location.reload());
    this.#main.addEventListener("click", () => this.#main.querySelector(".labelling:not(:focus-within)")?.focus());
    await this.messages.attempt(async () => {
      this.state = await this.call("app", "state", {});
      this.go(this.isBusy ? this.state.task.title : this.can("label") ? "label" : "data");
      this.#poll();
    });
  }

  async call(target, name, values) {
    const request = {
      method: "POST",
      headers: { Authorization: `Bearer ${location.hash.slice(1)}` },
      body: JSON.stringify(values),
    };
    const response = await fetch(`/call/${target}/${name}`, request).catch(() => {
      throw new Error("The app has stopped. Every label that it counted is on disk: start it again to go on.");
    });
    if (response.status === 403)
      throw new Error("This page lacks the app's key. Open the whole address that the app printed when it started.");
    if (!response.ok) throw new Error(`The app could not answer (${response.statusText}).`);
    const { result, error } = await response.json();
    if (error !== undefined) throw new Error(error);
    return result;
  }

  /** Call something that changes the state, after the changes before it. */
  change(name, values) {
    return (this.#changes = this.#changes.then(async () => {
      document.body.ariaBusy = true;
      const state = await this.messages.attempt(async () => {
        const changed = await this.call("app", name, values);
        fill(this.messages.node);
        return changed;
      });
      await this.messages.attempt(async () => this.#adopt(state ?? (await this.call("app", "state", {}))));
      document.body.ariaBusy = false;
      this.#poll();
    }));
  }

  get isBusy() {
    return this.state.task?.outcome === "running";
  }

  can(screen) {
    const done = new Map(this.state.project?.steps);
    if (this.isBusy) return screen === this.state.task.title;
    const hasImages = done.get("register") ?? done.get("read");
    return { data: true, run: done.size > 0, inspect: hasImages, label: done.get("embed"), save: hasImages }[screen];
  }

  go(screen) {
    this.#screen = screen;
    this.#render();
  }

  #poll = coalesced(() =>
    this.messages.attempt(async () => {
      while (this.isBusy) {
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        const state = await this.call("app", "state", {});
        const outline = ({ task }) => JSON.stringify({ ...task, loops: null });
        if (outline(state) !== outline(this.state)) this.#adopt(state);
        const line = ({ text, done, total }) =>
          el(
            "label",
            {},
            el("small", {}, total ? `${text}: ${done} of ${total}` : text),
            el("progress", total ? { max: total, value: done } : {}),
          );
        fill(
          this.progress,
          state.task?.loops.length ? state.task.loops.slice(0, 2).map(line) : line({ text: "Working…" }),
        );
      }
    }),
  );

  #adopt(state) {
    if (state.version !== this.state.version) this.#kept.clear();
    this.state = state;
    betweenClicks(() => this.#render());
  }

  #countUnsaved = coalesced(async () => {
    this.state.unsaved = (await this.call("app", "state", {}).catch(() => this.state)).unsaved;
    betweenClicks(() => this.#renderSaved());
  });

  #renderSaved() {
    const save = () => {
      this.go("save");
      this.change("save", { what: ["store"] });
    };
    const title =
      "They are safe in the journal beside the store. Saving, or stopping the app, puts them into the store.";
    const note = el("span.muted", { title }, `${counted(this.state.unsaved, "change")} since the store was saved`);
    fill(this.#saved, this.state.unsaved > 0 && !this.isBusy && [note, button("Save store", save)]);
  }

  #render() {
    const link = ([name, text], index) =>
      button([el("kbd", { "aria-hidden": true }, index + 1), text], () => this.go(name), {
        disabled: !this.can(name),
        "aria-current": name === this.#screen,
      });
    fill(
      this.#header,
      el("b.brand", {}, "sandi_sc"),
      el("nav.grow", {}, Object.entries(SCREENS).map(link)),
      this.#saved,
    );
    this.#renderSaved();
    const simple = { data: dataScreen, run: runScreen, save: saveScreen }[this.#screen];
    if (simple) this.#replace(simple(this));
    else this.#showKept(this.#screen);
  }

  /** Put a screen in place, and leave the user in the field that they were typing in. */
  #replace(node) {
    const { activeElement: old } = document;
    const { scrollTop } = this.#main;
    const same =
      old.matches("input:not([type])") &&
      [...node.querySelectorAll("input")].find((own) => own.ariaLabel === old.ariaLabel);
    const typed = same && old.value !== old.dataset.sent && old.value;
    old.dataset.sent = old.value; // Or taking it away would send what is half typed.
    fill(this.#main, node);
    if (same) {
      if (typed !== false) same.value = typed;
      same.focus();
      same.setSelectionRange(old.selectionStart, old.selectionEnd);
    }
    this.#main.scrollTop = scrollTop;
  }

  async #showKept(name) {
    fill(this.#main, el("p.hint", {}, "Opening…"));
    if (!this.#kept.has(name))
      this.#kept.set(
        name,
        this.messages.attempt(() => this.#open(name)),
      );
    const screen = await this.#kept.get(name);
    if (!screen) this.#kept.delete(name);
    if (name !== this.#screen) return;
    fill(this.#main, screen?.node);
    screen?.focus?.();
  }

  async #open(name) {
    if (name === "inspect") return new InspectScreen(this, await this.call("inspection", "contents", {}));
    const call = (action, values) => this.call("labelling", action, values);
    return new LabellingScreen(call, await call("start", {}), this.messages, this.#countUnsaved);
  }
}

new App().start();
