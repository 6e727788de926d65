// The labelling screen as a notebook widget.
import { el, Messages } from "./dom.js";
import { LabellingScreen } from "./labelling.js";

function caller(model) {
  const waiting = new Map();
  model.on("msg:custom", ({ id, result, error }) => {
    waiting.get(id)?.(result, error);
    waiting.delete(id);
  });
  return (name, values) =>
    new Promise((resolve, reject) => {
      // Every view of the widget hears every answer.
      const id = Math.random().toString(36);
      waiting.set(id, (result, error) => (error === undefined ? resolve(result) : reject(new Error(error))));
      model.send({ id, name, arguments: values });
    });
}

export default {
  render({ model, el: output }) {
    const [call, messages] = [caller(model), new Messages()];
    const waiting = el("p.hint", {}, "Waiting for the kernel. If it has restarted, run this cell again.");
    output.append(el("div.sandi.embedded", {}, waiting, messages.node));
    messages.attempt(async () =>
      waiting.replaceWith(new LabellingScreen(call, await call("start", {}), messages).node),
    );
  },
};
