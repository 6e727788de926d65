// The labelling screen, the same in the app and in a notebook.
import { Channels } from "./channels.js";
import { button, choice, coalesced, counted, el, fill, percent, tabs } from "./dom.js";
import { Gallery } from "./gallery.js";
import { TissueMap } from "./map.js";
import { CellQueue } from "./queue.js";
import { Stage } from "./stage.js";
import { BACKGROUND, TypeList } from "./types.js";

const ROUND = 8;

export class LabellingScreen {
  #heading = el("div.bar.heading");
  #score = el("div.score");
  #side = el("div.side");
  #cell = null; // On the stage, or on its way there.
  #isReady = false; // Keys count only while the cell that they would label can be seen.
  #hasPicture = false; // A cell that cannot be shown can only be skipped.
  #isSuggested = true;
  #passed = new Set();
  #inRound = 0;
  #fromImage = null;
  #accuracy = null;
  #edits = -1;

  /** `call(name, arguments)` reaches the sitting in Python, and `start` is the result of its call of that name. */
  constructor(call, start, messages, onEdit = () => {}) {
    Object.assign(this, { call, messages, onEdit, journal: start.journal });
    const pick = (cell) => this.#correct(cell);
    this.channels = new Channels(start.view, (needsPlanes) => this.#restyle(needsPlanes));
    this.queue = new CellQueue(call, this.channels);
    this.stage = new Stage(this.channels);
    this.map = new TissueMap(call, start.view.images, messages, pick);
    this.gallery = new Gallery(call, this.channels, messages, pick);
    this.list = new TypeList({
      label: (name) => this.#label(name),
      add: (name) => this.#changeTypes("add_type", { name }),
      rename: (old, name) => this.#changeTypes("rename_type", { old, new: name }),
      leave: () => this.focus(),
    });
    this.#build(start.view.images);
    this.#setTypes(start);
    this.#showPanel("map");
    this.#next();
  }

  focus() {
    this.node.focus({ preventScroll: true });
  }

  #build(images) {
    const tool = (key, text, action) => button([el("kbd", {}, key), text], action);
    this.undoButton = tool("U", "Undo", () => this.#undo());
    const tools = el(
      "div.tools",
      {},
      tool("⏎", "Accept", () => this.#label(this.list.selected)),
      tool("S", "Skip", () => this.#skip()),
      this.undoButton,
      tool("Z", "Zoom", () => this.stage.cycleZoom()),
      tool("O", "Outline", () => this.stage.toggleOutline()),
      tool("R", "Refit", () => this.#refit()),
    );
    const sources = [
      [null, "Suggest from all images"],
      ...images.map((own, index) => [index, `Suggest from ${own.name}`]),
    ];
    const source = choice("Where suggestions come from", sources, null, (image) => {
      [this.#fromImage, this.queue.cells] = [image, []];
      this.#next();
    });
    const keepKeys = () => this.node.querySelector(":is(input:not([type]), select):focus") || this.focus();
    this.node = el(
      "div.labelling",
      {
        tabIndex: 0,
        "data-lm-suppress-shortcuts": true, // JupyterLab would take the digits for its own shortcuts.
        onkeydown: (event) => this.#onKey(event),
        onclick: keepKeys,
        onchange: (event) => event.target.matches("select") && this.focus(),
      },
      el("div.current", {}, this.#heading, this.stage.node),
      el("div.verdict", {}, this.#score, this.list.node, tools, images.length > 1 && source),
      this.#side,
    );
  }

  #onKey(event) {
    event.stopPropagation();
    if (event.target.closest("form, select") || event.altKey) return;
    const key = event.key.toLowerCase();
    const isOwnKey = event.target !== this.node && ["enter", " ", "arrowup", "arrowdown"].includes(key);
    const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
    const accept = () => this.#label(this.list.selected);
    const actions = {
      enter: accept,
      " ": accept,
      b: () => this.#label(BACKGROUND),
      s: () => this.#skip(),
      u: () => this.#undo(),
      delete: () => this.#label(null, true),
      n: () => this.list.startAdding(),
      r: () => this.#refit(),
      z: () => this.stage.cycleZoom(),
      o: () => this.stage.toggleOutline(),
      "+": () => this.channels.brighten(0.25),
      "=": () => this.channels.brighten(0.25),
      "-": () => this.channels.brighten(-0.25),
      arrowup: () => this.list.move(-1),
      arrowdown: () => this.list.move(1),
    };
    // Where digits need Shift, as on French keyboards, it does not mean the second ten.
    const byDigit = () => this.#label(this.list.typeOfKey(Number(digit), event.shiftKey && key !== digit));
    const action = event.ctrlKey || event.metaKey ? key === "z" && actions.u : digit ? byDigit : actions[key];
    if (!action || isOwnKey) return;
    event.preventDefault();
    // A key that is held down must not label cells that nobody has looked at.
    if (!event.repeat || /^(arrow|[-+=])/.test(key)) action();
  }

  /** Do something about the cell on the stage. If that fails, the cell stays. */
  async #act(work) {
    this.#setReady(false);
    try {
      await work();
    } catch (error) {
      this.messages.show(error.message);
      this.#setReady(this.#cell !== null);
    }
  }

  #label(label, mayBeNone = false) {
    if (!this.#isReady || !this.#hasPicture || !(label || mayBeNone)) return;
    this.#act(async () => {
      const cell = this.#cell;
      this.#setTypes(await this.call("label", { cell, label }));
      this.queue.forgetGuesses(cell);
      this.#passed.add(cell);
      const endsRound = !this.#isSuggested || ++this.#inRound >= ROUND;
      await this.#next();
      if (endsRound) this.#refit();
    });
  }

  #skip() {
    if (!this.#isReady) return;
    this.#act(async () => {
      await this.call("skip", { cell: this.#cell });
      this.#passed.add(this.#cell);
      await this.#next();
    });
  }

  #undo() {
    if (this.undoButton.disabled || (!this.#isReady && this.#cell !== null)) return;
    this.#act(async () => {
      const undone = await this.call("undo", {});
      this.#setTypes(undone);
      this.queue.forgetGuesses();
      // Unless a label was taken back, the same cell is shown again.
      const [cell = this.#cell] = undone.cells;
      this.#passed.delete(cell);
      await (cell === null ? this.#next() : this.#correct(cell, cell !== this.#cell || this.#isSuggested));
      this.#refit();
    });
  }

  #changeTypes(name, values) {
    return this.messages.attempt(async () => {
      this.#setTypes(await this.call(name, values));
      this.focus();
      if (name === "rename_type") this.#refit().then(() => this.#guessAgain());
      return true;
    });
  }

  async #guessAgain() {
    const cell = this.#cell;
    const loaded = cell !== null && (await this.messages.attempt(() => this.queue.load(cell)));
    if (loaded && cell === this.#cell) this.list.setGuess(loaded[1]);
  }

  /** Put a cell on the stage out of turn. The suggestion that was there comes back next. */
  #correct(cell, isSuggested = false) {
    if (this.#cell !== null && this.#isSuggested && !this.#passed.has(this.#cell)) this.queue.putFirst(this.#cell);
    this.queue.cells = this.queue.cells.filter((own) => own !== cell);
    this.#isSuggested = isSuggested;
    return this.#show(cell);
  }

  async #next() {
    [this.#cell, this.#isSuggested] = [null, true];
    this.#setReady(false);
    if (!this.queue.cells.length) {
      this.stage.say("Choosing the cells that will teach most…");
      await this.#refit();
      if (this.#cell !== null) return; // The user has picked one meanwhile.
    }
    if (this.queue.cells.length) await this.#show(this.queue.cells.shift());
    else this.stage.say("There is no cell to suggest. Pick one on the map, or press R to look again.");
  }

  async #show(cell) {
    this.#cell = cell;
    this.#setReady(false);
    const loaded = await this.messages.attempt(() => this.queue.load(cell));
    if (cell !== this.#cell) return;
    this.#hasPicture = !!loaded;
    if (loaded) {
      this.stage.show(loaded[0]);
      this.list.setGuess(loaded[1]);
      this.map.mark(loaded[0]);
    } else this.stage.say("This cell cannot be shown. Press S to skip it.");
    const title = this.#isSuggested ? "Which type is this?" : "Correct this cell";
    fill(
      this.#heading,
      el("b", {}, title),
      el("span.muted.name.grow", {}, cell),
      el("span.muted.unfocused", {}, "Click here to use the keys"),
    );
    this.#renderScore();
    this.#setReady(true);
    this.queue.prefetch();
  }

  #setReady(isReady) {
    this.#isReady = isReady;
    if (isReady) this.node.dataset.cell = this.#cell;
    else delete this.node.dataset.cell;
  }

  #refit = coalesced(() =>
    this.messages.attempt(async () => {
      const [image, besides] = [this.#fromImage, [this.#cell, this.queue.cells[0]].filter(Boolean)];
      this.#inRound = 0;
      this.#renderScore(true);
      const fit = await this.call("refit", { image, besides }).finally(() => this.#renderScore(false));
      // The first in line stays, as its picture is here already.
      const fresh =
        image === this.#fromImage ? fit.suggested.filter((cell) => cell !== this.#cell && !this.#passed.has(cell)) : [];
      this.queue.cells = [...new Set([...this.queue.cells.slice(0, 1), ...fresh])];
      this.queue.forgetGuesses();
      this.queue.prefetch();
      this.#setTypes(fit);
      fit.notices.forEach((text) => this.messages.show(text, "warning"));
      this.map.refresh();
      this.gallery.refresh();
      this.#estimate();
      if (this.#cell === null && this.queue.cells.length) this.#show(this.queue.cells.shift());
    }),
  );

  #estimate = coalesced(() =>
    this.messages.attempt(async () => {
      this.#accuracy = await this.call("accuracy", {});
      this.#renderScore();
    }),
  );

  #setTypes({ types, edits, canUndo }) {
    if (edits < this.#edits) return; // Overtaken on its way by the answer to a later label.
    this.#edits = edits;
    this.list.setTypes(types);
    this.map.setTypes(types);
    this.gallery.types = types;
    this.undoButton.disabled = !canUndo;
    this.#renderScore();
    this.onEdit();
  }

  #renderScore(isFitting = this.#score.dataset.fitting === "true") {
    this.#score.dataset.fitting = isFitting;
    const labels = this.list.types.reduce((sum, own) => sum + own.labels, 0);
    const scores = this.#accuracy;
    const details = scores
      ? [
          scores.method,
          "With a few dozen labels it can be ten points off.",
          ...scores.f1.map(([name, f1]) => `${name}: F1 ${f1.toFixed(2)}`),
        ]
      : ["Needs 30 labels, with five each of two types."];
    const figure = (value, text, title) => el("div", { title }, el("strong", {}, value), el("small", {}, text));
    const steps = Array.from({ length: ROUND }, (_, index) => el("i", { "data-done": index < this.#inRound }));
    fill(
      this.#score,
      figure(
        el("span.total", {}, labels),
        labels === 1 ? "label on disk" : "labels on disk",
        `${counted(labels, "label")}, in ${this.journal}`,
      ),
      figure(el("span.accuracy", {}, scores ? percent(scores.value) : "–"), "est. accuracy", details.join("\n")),
      figure(
        el("span.round", {}, steps),
        isFitting ? "refitting…" : "this round",
        "The classifier refits after each round",
      ),
    );
  }

  #restyle(needsPlanes) {
    this.stage.redraw();
    this.gallery.redraw();
    if (!needsPlanes) return;
    this.queue.forgetPictures();
    if (this.#cell !== null) this.#show(this.#cell);
    this.gallery.refresh();
  }

  #showPanel(name) {
    const panels = [
      ["map", "Map"],
      ["gallery", "Gallery"],
      ["channels", "Channels"],
    ];
    fill(
      this.#side,
      tabs(panels, name, (own) => this.#showPanel(own)),
      this[name].node,
    );
    this.gallery.redraw();
    this.gallery.refresh();
  }
}
