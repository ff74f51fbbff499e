// Uses an event in the ways that make the SDK fetch or send more than simple fields.

import camelCase from "camelcase";
import * as weir from "weir";

const { option } = weir;
/** @type {weir.Event[]} */
const held = [];
const shared = { count: 0 };

/** @param {weir.Event} event */
function lazily(event) {
  const bytes = Uint8Array.from(atob(event.string("name")), (byte) => byte.charCodeAt(0));
  event.set("name", camelCase(new TextDecoder().decode(bytes), { pascalCase: true }));
  event.time = new Date(event.string("at").split("/").reverse().join("-"));
}

export default weir.filter({
  options: {
    keyNames: option.optional(option.list(option.string)),
    limit: option.optional(option.block({ size: option.size, every: option.duration })),
    pattern: option.optional(option.regExp),
  },
  filter(event, { keyNames, limit, pattern }) {
    const value = () => /** @type {any} */ (event.get("value"));
    switch (event.get("do")) {
      case "options":
        return {
          found: [keyNames, limit?.size, Number(limit?.every) / 1000, pattern?.test("abc")],
        };
      case "nest":
        value().inner.x = "changed";
        value().list.splice(1, 0, "new");
        break;
      case "read":
        value();
        break;
      case "rebuild":
        return Object.fromEntries(event);
      case "move":
        return event.set("moved", value()).set("value", undefined);
      case "reorder": {
        const a = event.get("a");
        event.delete("a");
        event.set("a", a).delete("b");
        return event.set("keys", [...event.keys(), event.has("b")]);
      }
      case "many": {
        const numbers = Array.from({ length: 40 }, (_, n) => event.number(`k${n}`));
        return event.set(
          "sum",
          numbers.reduce((sum, n) => sum + n),
        );
      }
      case "copy": {
        const other = event.copy();
        /** @type {any} */ (other.get("value")).x = 2;
        other.tag = "copy";
        return [event, other];
      }
      case "share":
        shared.count++;
        return event.set("shared", shared);
      case "hold":
        held.push(event);
        return null;
      case "release":
        return held.pop() ?? null;
      case "large":
        return event.set("value", 2n ** 64n);
      case "unfit":
        return event.set("value", lazily);
      case "loop":
        value().push(value());
        break;
      case "tag":
        event.tag = "a\nb";
        break;
      case "nonsense":
        return /** @type {any} */ (true);
      case "surrogate":
        throw new Error("half \ud83c");
      case "library":
        lazily(event);
        break;
      case "random":
        return event.set("value", Math.random());
      case "state":
        weir.state.set(event.string("key"), { list: [2n ** 53n + 1n] });
        weir.state.delete("a");
        return event.set(
          "value",
          Array.from(weir.state.keys(), (key) => [key, weir.state.get(key)]),
        );
    }
    return event;
  },
});
