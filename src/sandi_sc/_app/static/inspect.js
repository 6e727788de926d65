// The third screen: alignment and outlines, close up.
import { button, choice, coalesced, el, fill, table, tableRow, tabs } from "./dom.js";

const SIDES = [128, 256, 512, 1024, 2048];

export class InspectScreen {
  #controls = el("div.card");
  #figure = el("div.figure", {}, el("p.hint", {}, "Drawing…"));
  #finder = el("div.finder", { title: "Click to look elsewhere", onclick: (event) => this.#moveTo(event) });
  #shown = { side: 256, centre: null, channels: [] };
  node = el("div.page.inspect", {}, this.#controls, this.#figure);

  constructor(app, { images, shifts }) {
    Object.assign(this, { app, images, shifts, outlined: images.filter((own) => own.hasCells) });
    this.#turnTo(shifts.length ? "alignment" : "outlines");
  }

  #turnTo(figure) {
    const [shift, image] = [this.shifts[0], this.outlined[0]];
    this.#set({
      figure,
      centre: null,
      ...(figure === "alignment" ? { image: shift.image, cycle: shift.cycle } : { image: image?.name }),
    });
  }

  #set(values) {
    Object.assign(this.#shown, values);
    const { figure, side } = this.#shown;
    const figures = [
      this.shifts.length && ["alignment", "Alignment"],
      this.outlined.length && ["outlines", "Outlines"],
    ].filter(Boolean);
    if (!figures.length)
      return fill(
        this.node,
        el("p.hint", {}, "There is nothing to inspect until cycles are aligned or cells are found."),
      );
    const sides = choice(
      "Size of the view",
      SIDES.map((own) => [own, `${own} pixels a side`]),
      side,
      (own) => this.#set({ side: own }),
    );
    const details = figure === "alignment" ? this.#shiftTable() : this.#imageChoice();
    const scrolled = this.#controls.querySelector(".scroll")?.scrollTop;
    fill(
      this.#controls,
      tabs(figures, figure, (own) => this.#turnTo(own)),
      el("div.bar", {}, this.#finder, sides),
      details,
    );
    this.#controls.querySelector(".scroll")?.scrollTo(0, scrolled);
    this.#draw();
  }

  #shiftTable() {
    const line = ({ image, cycle, dy, dx, angle, score, status }) => {
      const cells = [
        button(image, () => {}),
        cycle,
        ...[dy, dx, angle, score].map((own) => own?.toFixed(2) ?? "–"),
        el(status === "ok" ? "span" : "b.bad", {}, status),
      ];
      const isShown = image === this.#shown.image && cycle === this.#shown.cycle;
      return tableRow(cells, { onclick: () => this.#set({ image, cycle }), "aria-selected": isShown });
    };
    const hint = "Where the two cycles agree, nuclei are white. The least certain alignments come first.";
    return [
      el("p.muted", {}, hint),
      table(["Field", "Cycle", "dy", "dx", "Angle", "Score", "Status"], this.shifts.map(line)),
    ];
  }

  #imageChoice() {
    const { image } = this.#shown;
    const offered = this.outlined.find((own) => own.name === image).channels;
    // A channel that only the last image had would have no button to switch it off.
    const channels = (this.#shown.channels = this.#shown.channels.filter((own) => offered.includes(own)));
    const chip = (name) => {
      const toggled = channels.includes(name) ? channels.filter((own) => own !== name) : [...channels, name];
      return button(name, () => this.#set({ channels: toggled }), { "aria-pressed": channels.includes(name) });
    };
    return [
      choice(
        "Image",
        this.outlined.map((own) => [own.name, own.name]),
        image,
        (own) => this.#set({ image: own, centre: null }),
      ),
      el("p.muted", {}, "Choose channels to show in place of the usual ones."),
      el("div.chips", {}, offered.map(chip)),
    ];
  }

  #moveTo({ offsetX, offsetY }) {
    const [height, width] = this.shape;
    this.#set({
      centre: [(offsetX / this.#finder.clientWidth) * width, (offsetY / this.#finder.clientHeight) * height],
    });
  }

  #draw = coalesced(async () => {
    const { figure, image, cycle, channels, side, centre } = this.#shown;
    this.#figure.ariaBusy = true;
    await this.app.messages.attempt(async () => {
      const drawn = await this.app.call("inspection", figure, {
        image,
        side,
        centre,
        ...(figure === "alignment" ? { cycle } : { channels }),
      });
      fill(this.#figure, el("img", { src: `data:image/png;base64,${drawn.png}`, alt: `The ${figure} of ${image}` }));
      const [height, width] = (this.shape = drawn.shape);
      const [left, top, right, bottom] = drawn.window;
      const inset = [top / height, 1 - right / width, 1 - bottom / height, left / width]
        .map((own) => `${100 * own}%`)
        .join(" ");
      Object.assign(this.#finder.style, {
        width: `${(110 * width) / Math.max(...drawn.shape)}px`,
        aspectRatio: width / height,
      });
      fill(this.#finder, el("i", { style: { inset } }));
    });
    this.#figure.ariaBusy = false;
  });
}
