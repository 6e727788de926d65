// The cells to label next, fetched ahead so that a key press never waits for pixels.
import { coalesced } from "./dom.js";
import { unpackPicture } from "./picture.js";

const AHEAD = 4;

export class CellQueue {
  cells = [];
  #pictures = new Map();
  #guesses = new Map();

  constructor(call, channels) {
    Object.assign(this, { call, channels });
  }

  /** Give a cell's picture and the model's guess. */
  load(cell) {
    const picture = () => this.call("picture", { cell, channels: this.channels.names }).then(unpackPicture);
    const guess = () => this.call("guess", { cell });
    return Promise.all([this.#cached(this.#pictures, cell, picture), this.#cached(this.#guesses, cell, guess)]);
  }

  prefetch = coalesced(async () => {
    // An error is shown if and when the cell's turn comes.
    for (const cell of this.cells.slice(0, AHEAD)) await this.load(cell).catch(() => {});
    for (const cell of [...this.#pictures.keys()].slice(0, -10 * AHEAD)) this.#pictures.delete(cell);
  });

  putFirst(cell) {
    this.cells = [cell, ...this.cells.filter((own) => own !== cell)];
  }

  forgetPictures() {
    this.#pictures.clear();
  }

  forgetGuesses(cell) {
    if (cell) this.#guesses.delete(cell);
    else this.#guesses.clear();
  }

  #cached(cache, cell, fetch) {
    if (!cache.has(cell)) {
      cache.set(cell, fetch());
      cache.get(cell).catch(() => cache.delete(cell));
    }
    return cache.get(cell);
  }
}
